"""Continuous conditions: between the user's units and the model's, and their law in the data."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wgan._runtime.errors import WganError, notify, reading
from wgan.data import _base
from wgan.data._arrays import read_numpy
from wgan.data._base import Array, Data, Spec
from wgan.data._condition import Condition

MAX_SIZE = 1024
_KEPT_ROWS = 4096  # Of the training data's conditions, which sampling draws from.
_NEIGHBOURS = 16


class VectorLaw(NamedTuple):
    """What a run remembers of its training conditions, in the user's units."""

    mean: Tensor
    scale: Tensor
    lowest: Tensor
    highest: Tensor
    known: Tensor  # Some of them,
    known_classes: Tensor  # and their classes.

    @staticmethod
    def of(spec: Spec) -> "VectorLaw":
        if not spec.condition_size:
            raise WganError("condition= needs a run that was trained with data.condition.")
        return VectorLaw(**spec.condition_law)

    def encode(self, classes: Tensor | None, vectors: Tensor) -> Condition:
        return Condition.joined(classes, ((vectors - self.mean) / self.scale).float())

    def decode(self, condition: Condition) -> Tensor:
        assert condition.vectors is not None
        return condition.vectors * self.scale + self.mean

    def draw_vectors(self, classes: Tensor, rng: np.random.Generator) -> Tensor:
        """For each class, one of the vectors that the training data has with it."""
        ordered, order = self.known_classes.sort(stable=True)
        first, after = (torch.searchsorted(ordered, classes, right=end) for end in (False, True))
        shares = torch.from_numpy(rng.random(len(classes)))
        return self.known[order[first + (shares * (after - first)).long()]]

    def draw_classes(self, vectors: Tensor, rng: np.random.Generator) -> Tensor:
        """For each vector, one of the classes that the training data has near it."""
        count = min(_NEIGHBOURS, len(self.known))
        distances = torch.cdist((vectors / self.scale).float(), (self.known / self.scale).float())
        near = distances.topk(count, largest=False).indices
        return self.known_classes[near[np.arange(len(near)), rng.integers(count, size=len(near))]]


def draw_condition(
    spec: Spec, count: int, rng: np.random.Generator, label: object, vectors: Tensor | None = None
) -> Condition:
    """What is not given is drawn as the training data has it."""
    classes = Condition.draw(spec, count, rng, label).labels
    if not spec.condition_size:
        return Condition(classes)
    law = VectorLaw.of(spec)
    if vectors is None:
        vectors = law.draw_vectors(torch.zeros(count).long() if classes is None else classes, rng)
    elif classes is not None and label is None:
        classes = law.draw_classes(vectors, rng)
    return law.encode(classes, vectors)


def with_conditions(data: Data, values: Any, name: object) -> Data:
    """`values` has a row for each sample of the store, or is None."""
    if values is None:
        return data
    vectors, count = _checked(values, f"The conditions of {name}"), len(data.train.store)
    if len(vectors) != count or vectors.shape[1] > MAX_SIZE:
        raise WganError(
            f"The conditions of {name} have shape {tuple(vectors.shape)}. Give one row of at most "
            f"{MAX_SIZE:,} numbers for each of the {count:,} samples."
        )
    labels = data.train.all_labels
    classes = torch.zeros(count).long() if labels is None else torch.from_numpy(labels)
    seen, seen_classes = vectors[data.train.indices], classes[data.train.indices]
    some_of_each = [rows[:_NEIGHBOURS] for rows in Condition(seen_classes).members.values()]
    kept = np.unique(np.concatenate([np.arange(min(len(seen), _KEPT_ROWS)), *some_of_each]))
    lowest, highest = seen.aminmax(dim=0)
    scale = torch.where(highest > lowest, seen.std(0), 1.0)
    law = VectorLaw(seen.mean(0), scale, lowest, highest, seen[kept], seen_classes[kept])
    joined = law.encode(classes, vectors).labels
    assert joined is not None
    train, validation, test = (
        replace(each, all_labels=joined.numpy())
        for each in (data.train, data.validation, data.test)
    )
    return replace(
        data,
        spec=replace(data.spec, condition_size=len(scale), condition_law=law._asdict()),
        train=train,
        validation=validation,
        test=test,
        fingerprint=_base.fingerprint(data.fingerprint, vectors.numpy()),
        notes=(*data.notes, f"Conditions: {_ranges(law)}"),
    )


def requested_vectors(spec: Spec, given: Any) -> Tensor:
    """One row for all samples, or one for each; from numbers, or from a file."""
    size = len(VectorLaw.of(spec).mean)
    if isinstance(given, str | Path):
        given = _read(_base.existing_path(given, "an npy, npz or CSV file of conditions"))
    vectors = _checked(given, "condition=")
    if size > 1 and np.ndim(given) < 2:
        vectors = vectors.T
    if vectors.shape[1] != size:
        raise WganError(
            f"condition= has a width of {vectors.shape[1]}, and this run's conditions have {size}. "
            f"Give {size} number(s), or a row of as many for each sample."
        )
    return vectors


def check_request(spec: Spec, vectors: Tensor, count: int) -> None:
    law, size = VectorLaw.of(spec), spec.condition_size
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


def _read(path: Path) -> Array:
    if path.suffix.lower() == ".npy":
        return read_numpy(path, None, False)[0]
    if path.suffix.lower() == ".npz":
        return read_numpy(path, "conditions", False)[0]
    from wgan.data._table.numbers import read_numbers  # It loads pandas, which is slow.

    return read_numbers(path).values


def _checked(values: Any, name: str) -> Tensor:
    with reading(name, "numbers, in rows of one length"):
        numbers = values.detach().cpu().double().numpy() if isinstance(values, Tensor) else values
        vectors = torch.from_numpy(np.array(numbers, np.float64, ndmin=1))
    vectors = vectors[:, None] if vectors.ndim == 1 else vectors
    if vectors.ndim != 2 or not vectors.numel():
        raise WganError(f"{name}: the shape is {tuple(vectors.shape)}. Give (samples, numbers).")
    if not vectors.isfinite().all():
        row = int(vectors.isfinite().all(1).int().argmin())
        raise WganError(f"{name}: row {row} has a missing or infinite value. Fill or remove it.")
    return vectors


def _ranges(law: VectorLaw) -> str:
    pairs = zip(law.lowest[:6].tolist(), law.highest.tolist(), strict=False)
    more = len(law.lowest) - 6
    listed = ", ".join(f"{low:g} to {high:g}" for low, high in pairs)
    return f"{listed}, and {more} more" if more > 0 else listed
