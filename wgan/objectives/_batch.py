"""What an objective sees."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from wgan.data._condition import Condition

CostName = Literal["sqeuclidean", "euclidean", "cityblock", "cosine"]


@dataclass(frozen=True, eq=False)
class Cloud:
    """One side of a transport problem, from `Batch.cloud`.

    Args:
        points: (n, d).
        weights: The batch's.
        condition: The batch's classes and continuous conditions.
    """

    points: Tensor
    weights: Tensor | None
    condition: Condition

    def detach(self) -> "Cloud":
        return Cloud(self.points.detach(), None, self.condition)

    def halves(self) -> tuple["Cloud", "Cloud"]:
        """The two independent batches of an objective with `batches = 2`."""
        points, middle = self.points.chunk(2), len(self.points) // 2
        weights = (None, None) if self.weights is None else self.weights.chunk(2)
        first = Cloud(points[0], weights[0], self.condition[:middle])
        return first, Cloud(points[1], weights[1], self.condition[middle:])

    @property
    def has_paired_conditions(self) -> bool:
        """Whether only the same row of the other side has a row's condition.

        That pair is then as cheap as a sample and itself, and as biased.
        """
        return self.condition.vectors is not None

    def centred(self, values: Tensor) -> Tensor:
        """(n,) `values`, less their mean in each group that transport stays inside."""
        return values - self.condition.group_means(values)

    def typical_cost(self, fake: "Cloud", cost: CostName) -> Tensor | float:
        """The scale of the `cost` between two of these points; `fake` sets a floor."""
        if cost == "cosine":
            return 1.0
        x, y = self.points.detach(), fake.points.detach()
        centre = x.mean(0)
        own, other = torch.linalg.vector_norm(x - centre), torch.linalg.vector_norm(y - centre)
        squared = torch.maximum(own, other / 10).square() * (2 / len(x)) + 1e-12
        if cost == "sqeuclidean":
            return squared
        return (squared if cost == "euclidean" else squared * x.shape[1]).sqrt()


@dataclass(frozen=True)
class Batch:
    """One side of a step, whole: over all chunks and processes, in float32 and the model's units.

    Args:
        samples: (n, *spec.shape).
        labels: (n,) classes, if the run has any. With `data.condition`, (n, 1 + k) floats: the
            class, or 0, and then the standardised condition. Row i is the same on both sides.
        weights: (n,) ones. Where present, weigh the samples by them, so that the prior learns too.
        score: The critic's, if a term needs a critic; see `Verdict`.
        features: Likewise.
        hidden: Likewise, if a term reads the features.
    """

    samples: Tensor
    labels: Tensor | None = None
    weights: Tensor | None = None
    score: Tensor | None = None
    features: Tensor | None = None
    hidden: tuple[Tensor, ...] = ()

    def cloud(self, points: Tensor | None = None) -> Cloud:
        """The samples, or other `points` for the same rows, with their weights and condition."""
        points = self.samples if points is None else points
        return Cloud(points.flatten(1), self.weights, Condition.of(self.labels))

    def directions(self) -> Cloud:
        """The critic's features on the unit sphere, where it cannot win by scaling them up."""
        assert self.features is not None
        return self.cloud(functional.normalize(self.features, dim=1))

    def mean_score(self) -> Tensor:
        assert self.score is not None
        if self.weights is None:
            return self.score.mean()
        return (self.score * self.weights).sum() / self.weights.sum()
