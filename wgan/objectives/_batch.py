"""What an objective sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

import torch
from torch import Tensor
from torch.nn import functional

from wgan.data import Condition

CostName = Literal["sqeuclidean", "euclidean", "cityblock", "cosine"]


@dataclass(frozen=True, eq=False)
class Cloud:
    """One side of a transport problem, from `Batch.cloud`; or of a batch of problems.

    Args:
        points: (n, d); or (..., n, d), with a problem for each index of the leading axes.
        weights: (n,) relative weights of the points, or None where all weigh the same.
        condition: The classes and continuous conditions of the n points.
    """

    points: Tensor
    weights: Tensor | None
    condition: Condition

    def detach(self) -> "Cloud":
        return Cloud(self.points.detach(), None, self.condition)

    def halves(self) -> tuple["Cloud", "Cloud"]:
        """The two independent batches of an objective with `batches = 2`."""
        points, middle = self.points.chunk(2, -2), self.points.shape[-2] // 2
        weights = (None, None) if self.weights is None else self.weights.chunk(2)
        first = Cloud(points[0], weights[0], self.condition[:middle])
        return first, Cloud(points[1], weights[1], self.condition[middle:])

    @staticmethod
    def _stacked(clouds: Sequence["Cloud"]) -> "Cloud":
        """Along a new first axis, which their weights and conditions get too."""
        points, first = torch.stack([cloud.points for cloud in clouds]), clouds[0].condition
        spread = (slice(None), *[None] * (points.ndim - 3))
        weights = classes = vectors = None
        if any(cloud.weights is not None for cloud in clouds):
            ones = points.new_ones(points.shape[-2])
            weights = torch.stack([ones if c.weights is None else c.weights for c in clouds])[
                spread
            ]
        if first.classes is not None:
            classes = torch.stack([cast(Tensor, c.condition.classes) for c in clouds])[spread]
        if first.vectors is not None:
            vectors = torch.stack([cast(Tensor, c.condition.vectors) for c in clouds])[spread]
        return Cloud(points, weights, Condition(classes, vectors))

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
        """The scale of the `cost` between two points, in each problem; `fake` sets a floor."""
        if cost == "cosine":
            return 1.0
        x, y = self.points.detach(), fake.points.detach()
        centre = x.mean(-2, keepdim=True)
        own, other = (torch.linalg.vector_norm(side - centre, dim=(-2, -1)) for side in (x, y))
        squared = torch.maximum(own, other / 10).square() * (2 / x.shape[-2]) + 1e-12
        if cost == "sqeuclidean":
            return squared
        return (squared if cost == "euclidean" else squared * x.shape[-1]).sqrt()


@dataclass(frozen=True)
class Batch:
    """One side of a step, whole: over all chunks and processes, in float32 and the model's units.

    Args:
        samples: (n, *spec.shape).
        labels: (n,) classes, if the run has any. With `data.condition`, (n, 1 + k) floats: the
            class, or 0, and then the standardised condition. Row i is the same on both sides.
        weights: (n,) ones. Where present, weigh the samples by them, so that the prior learns too.
        score: (n,) scores of the critic, if a term needs a critic.
        features: (n, k) values of the critic's last layer, if a term needs a critic.
        hidden: The critic's hidden layers, each with n rows, if a term reads its features.
        given: For paired data, the input that each generated sample was drawn for.
        plain: The samples before any augmentation or noise, if a term of `wgan` needs them.
    """

    samples: Tensor
    labels: Tensor | None = None
    weights: Tensor | None = None
    score: Tensor | None = None
    features: Tensor | None = None
    hidden: tuple[Tensor, ...] = ()
    given: Tensor | None = None
    plain: Tensor | None = None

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
