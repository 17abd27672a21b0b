"""Continuous conditions. A run remembers a fitted law of them, and none of the real ones."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wgan._runtime import WganError, notify, randomness, reading
from wgan._runtime.device import CPU
from wgan._statistics.gaussians import FEWEST_IN_CLUSTER, mixture_of_clusters, principal_axes
from wgan.data import _base
from wgan.data._base import Array, Data, Schema, Split
from wgan.data._condition import Condition
from wgan.data._spec import Spec

_FITTED_ROWS = 10_000
_COMPONENTS, _AXES = 32, 32
_ROWS_PER_AXIS = 10  # With fewer, the axes would span the rows themselves.
_MOST_LEVELS = 32
_EXAMPLES, _NEIGHBOURS = 4096, 16
MAX_SIZE = 1024
_COMPARED_VALUES = 2**15


class ConditionLaw(NamedTuple):
    """Gaussians in the user's units, for k numbers. Each Gaussian belongs to one class."""

    mean: Tensor  # (k,), like the next three.
    scale: Tensor
    lowest: Tensor  # Rounded outward.
    highest: Tensor
    classes: Tensor  # (Gaussians,), like the weights.
    weights: Tensor
    centres: Tensor  # (Gaussians, k)
    roots: Tensor  # (Gaussians, rank, rank): of the covariances along the axes.
    axes: Tensor  # (rank, k)
    remainder: Tensor  # (k,): the spread that the axes leave.
    levels: Tensor  # (k, levels): those of a number that takes few values, or NaN.
    skips_isolated: bool = False  # Whether samples with a lone condition are kept from training.

    def standardise(self, vectors: Tensor) -> Tensor:
        return ((vectors - self.mean) / self.scale).float()

    def draw_vectors(self, classes: Tensor, rng: np.random.Generator) -> Tensor:
        """One for each of the `classes`."""
        ordered, order = self.classes.sort(stable=True)
        edges = torch.cat([self.weights.new_zeros(1), self.weights[order].cumsum(0)])
        start, stop = (
            edges[torch.searchsorted(ordered, classes, right=end)] for end in (False, True)
        )
        places = start + torch.from_numpy(rng.random(len(classes))) * (stop - start)
        return self._draw_from(order[torch.searchsorted(edges[1:-1], places, right=True)], rng)

    def draw_classes(self, vectors: Tensor, rng: np.random.Generator) -> Tensor:
        """For each vector, one of the classes that occur near it."""
        examples, classes = self.examples()
        count = min(_NEIGHBOURS, len(examples))
        distances = torch.cdist((vectors / self.scale).float(), (examples / self.scale).float())
        near = distances.topk(count, largest=False).indices
        return classes[near[np.arange(len(near)), rng.integers(count, size=len(near))]]

    def examples(self) -> tuple[Tensor, Tensor]:
        """Some thousand typical vectors, and their classes; always the same."""
        if not len(self.axes):  # Gaussians without a width are their own examples.
            return self.centres, self.classes
        counts = (_EXAMPLES * self.weights / self.weights.sum()).ceil().long()
        chosen = torch.repeat_interleave(counts)
        return self._draw_from(chosen, randomness.stream(0, "conditions")), self.classes[chosen]

    def _draw_from(self, chosen: Tensor, rng: np.random.Generator) -> Tensor:
        rank, size = self.axes.shape
        along, across = (
            randomness.normal(rng, len(chosen), rank + size).double().split([rank, size], 1)
        )
        offsets = (self.roots[chosen] @ along[:, :, None])[:, :, 0] @ self.axes
        vectors = self.centres[chosen] + offsets + self.remainder * across
        for index, levels in enumerate(self.levels):
            if levels.isfinite().any():
                vectors[:, index] = levels[(vectors[:, index, None] - levels).abs().argmin(1)]
        return vectors.clamp(self.lowest, self.highest)


def fit_condition_law(vectors: Tensor, classes: Tensor) -> ConditionLaw:
    lowest, highest = vectors.aminmax(dim=0)
    mean, scale = vectors.mean(0), torch.where(highest > lowest, vectors.std(0), 1.0)
    standard = (vectors - mean) / scale
    rank = max(1, min(_AXES, len(vectors) // _ROWS_PER_AXIS))
    with randomness.seeded(randomness.stream(0, "conditions"), CPU):
        axes = principal_axes(standard[:_FITTED_ROWS], rank)
        along, owners, parts = standard @ axes.T, [], []
        for label in classes.unique():
            own = along[classes == label]
            mixture = mixture_of_clusters(own[:_FITTED_ROWS], _COMPONENTS)
            if len(own) < FEWEST_IN_CLUSTER:  # The class's own Gaussian would give its rows away.
                mixture = mixture_of_clusters(along[:_FITTED_ROWS], 1)
            owners += [label] * len(mixture.weights)
            parts.append(mixture._replace(weights=mixture.weights * len(own)))
    weights, centres, roots = map(torch.cat, zip(*parts, strict=True))
    unit = 10 ** ((highest - lowest).clamp(min=1e-300).log10().floor() - 1)
    varies = highest > lowest
    return ConditionLaw(
        mean=mean,
        scale=scale,
        lowest=torch.where(varies, (lowest / unit).floor() * unit, lowest).minimum(lowest),
        highest=torch.where(varies, (highest / unit).ceil() * unit, highest).maximum(highest),
        classes=torch.stack(owners),
        weights=weights,
        centres=mean + centres @ axes * scale,
        roots=roots,
        axes=axes * scale,
        remainder=(standard - along @ axes).square().mean(0).sqrt() * scale,
        levels=torch.stack([_levels(column) for column in vectors.T]),
        skips_isolated=True,
    )


def _levels(column: Tensor) -> Tensor:
    """Those that many rows share, if they are few and hold nearly all; the last fills the row."""
    values, counts = column.unique(return_counts=True)
    shared = counts >= FEWEST_IN_CLUSTER
    if shared.sum() > _MOST_LEVELS or counts[shared].sum() < 0.95 * len(column):
        return column.new_full((_MOST_LEVELS,), torch.nan)
    return values[shared][torch.arange(_MOST_LEVELS).clamp(max=int(shared.sum()) - 1)]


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


def isolated(vectors: Tensor) -> Array:
    """The conditions that lie far from all but a handful of others."""
    from sklearn.neighbors import NearestNeighbors

    if len(vectors) < 4 * FEWEST_IN_CLUSTER:
        return np.zeros(len(vectors), bool)
    points = ((vectors - vectors.mean(0)) / vectors.std(0).clamp(min=1e-300)).numpy()

    def reach(queries: Array, among: Array) -> Array:
        search = NearestNeighbors(n_neighbors=FEWEST_IN_CLUSTER).fit(among)
        return np.asarray(search.kneighbors(queries)[0][:, -1])

    found = reach(points, points[: max(500, _COMPARED_VALUES // points.shape[1])])
    limit = max(1.0, 2 * np.median(found))
    if (suspects := found > limit).any():
        found[suspects] = reach(points[suspects], points)
    return np.asarray(found > limit)
