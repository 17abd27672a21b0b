"""Continuous conditions: from a user's numbers to those that the networks get."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgan._runtime.errors import WganError, notify, reading
from wgan.data import _base
from wgan.data._base import Array, Data, Schema, Split
from wgan.data._condition import Condition
from wgan.data._condition_law import ConditionLaw, fit_condition_law
from wgan.data._handfuls import isolated
from wgan.data._spec import Spec

MAX_SIZE = 1024


def law_of(spec: Spec) -> ConditionLaw:
    if not spec.condition_size:
        raise WganError("condition= needs a run that was trained with data.condition.")
    return ConditionLaw(**spec.condition_law)


def draw_condition(
    spec: Spec, count: int, rng: np.random.Generator, label: object, vectors: Tensor | None = None
) -> Condition:
    """What is not given is drawn as the training data has it."""
    classes = Condition.draw(spec, count, rng, label).labels
    if not spec.condition_size:
        return Condition(classes)
    law = law_of(spec)
    if vectors is None:
        vectors = law.draw_vectors(torch.zeros(count).long() if classes is None else classes, rng)
    elif classes is not None and label is None:
        classes = law.draw_classes(vectors, rng)
    return Condition(classes, law.standardise(vectors))


def with_conditions(data: Data, values: Any, origin: object, schema: Schema | None) -> Data:
    """`values` has a row for each sample of the store, or is None."""
    if values is None:
        return data
    vectors, count = checked_vectors(values, f"The conditions of {origin}"), len(data.train.store)
    if len(vectors) != count or vectors.shape[1] > MAX_SIZE:
        raise WganError(
            f"The conditions of {origin} have shape {tuple(vectors.shape)}. Give one row of at "
            f"most {MAX_SIZE:,} numbers for each of the {count:,} samples."
        )
    labels, rows = data.train.all_labels, data.train.indices
    notes = []
    if (law_of(schema.spec).skips_isolated if schema else True) and not data.train.overlap:
        alone = isolated(vectors[rows])
        if labels is not None:  # Every class stays in training.
            alone &= np.isin(labels[rows], labels[rows[~alone]])
        if alone.any():
            rows, data = (
                rows[~alone],
                replace(data, train=replace(data.train, indices=rows[~alone])),
            )
            notes.append(
                f"{alone.sum():,} sample(s) are not trained on, since hardly any other has a "
                "condition near theirs. The model would give them away."
            )
    classes = torch.zeros(count).long() if labels is None else torch.from_numpy(labels)
    law = law_of(schema.spec) if schema else fit_condition_law(vectors[rows], classes[rows])
    joined = Condition(classes, law.standardise(vectors)).labels
    assert joined is not None
    train, validation, test = (
        replace(split, all_labels=joined.numpy())
        for split in (data.train, data.validation, data.test)
    )
    return replace(
        data,
        spec=replace(data.spec, condition_size=len(law.mean), condition_law=law._asdict()),
        train=train,
        validation=validation,
        test=test,
        fingerprint=_base.fingerprint(data.fingerprint, vectors.numpy()),
        notes=(*data.notes, f"Conditions: {_ranges(law)}", *notes),
    )


def attach_conditions(split: Split, spec: Spec, labels: Array | None, values: Any) -> Split:
    """To other samples than the run's own, if they come with all that it is conditioned on."""
    if not spec.condition_size or values is None or (spec.classes and labels is None):
        return split
    vectors, count = checked_vectors(values, "The conditions of against="), len(split.store)
    if vectors.shape != (count, spec.condition_size):
        raise WganError(
            f"The conditions of against= have shape {tuple(vectors.shape)}. Give "
            f"{spec.condition_size} number(s) for each of its {count:,} samples."
        )
    classes = None
    if spec.classes:
        indices, found = _base.number_classes(labels, count)
        names = np.array(found["classes"])[indices]
        classes = Condition.draw(spec, count, np.random.default_rng(0), names).labels
    joined = Condition(classes, law_of(spec).standardise(vectors)).labels
    assert joined is not None
    return replace(split, all_labels=joined.numpy())


def requested_vectors(spec: Spec, given: Any) -> Tensor:
    """One row for all samples, or one for each."""
    size, vectors = len(law_of(spec).mean), checked_vectors(given, "condition=")
    if size > 1 and np.ndim(given) < 2:
        vectors = vectors.T
    if vectors.shape[1] != size:
        raise WganError(
            f"condition= has a width of {vectors.shape[1]}, and this run's conditions have {size}. "
            f"Give {size} number(s), or a row of as many for each sample."
        )
    return vectors


def check_request(spec: Spec, vectors: Tensor, count: int) -> None:
    law, size = law_of(spec), spec.condition_size
    if len(vectors) not in (1, count):
        raise WganError(
            f"condition= has {len(vectors):,} rows of width {size}, but n={count:,}. Give one row "
            "for all samples, or one for each."
        )
    if (outside := (vectors < law.lowest) | (vectors > law.highest)).any():
        row, column = outside.nonzero()[0].tolist()
        notify(
            f"The condition {vectors[row, column]:g} lies outside the training range, "
            f"{law.lowest[column]:g} to {law.highest[column]:g}. Samples there are a guess."
        )


def checked_vectors(values: Any, name: str) -> Tensor:
    with reading(name, "numbers, in rows of one length"):
        numbers = values.detach().cpu().double().numpy() if isinstance(values, Tensor) else values
        filled = np.ma.filled(np.ma.array(numbers, np.float64, copy=True, ndmin=1), np.nan)
    vectors = torch.from_numpy(filled[:, None] if filled.ndim == 1 else filled)
    if vectors.ndim != 2 or not vectors.numel():
        raise WganError(f"{name}: the shape is {tuple(vectors.shape)}. Give (samples, numbers).")
    if not vectors.isfinite().all():
        row = int(vectors.isfinite().all(1).int().argmin())
        raise WganError(f"{name}: row {row} has a missing or infinite value. Fill or remove it.")
    return vectors


def _ranges(law: ConditionLaw) -> str:
    pairs = zip(law.lowest[:6].tolist(), law.highest.tolist(), strict=False)
    more = len(law.lowest) - 6
    listed = ", ".join(f"{low:g} to {high:g}" for low, high in pairs)
    return f"{listed}, and {more} more" if more > 0 else listed
