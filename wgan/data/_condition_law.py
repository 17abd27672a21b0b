"""What a run remembers of its continuous conditions: a fitted law, and none of the real ones."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wgan._runtime import randomness
from wgan._runtime.device import CPU
from wgan._statistics.gaussians import FEWEST_IN_CLUSTER, mixture_of_clusters, principal_axes

_FITTED_ROWS = 10_000
_COMPONENTS, _AXES = 32, 32
_ROWS_PER_AXIS = 10  # With fewer, the axes would span the rows themselves.
_MOST_LEVELS = 32
_EXAMPLES, _NEIGHBOURS = 4096, 16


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

    def restore(self, standardised: Tensor) -> Tensor:
        return standardised * self.scale + self.mean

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
