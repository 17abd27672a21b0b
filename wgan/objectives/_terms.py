"""Pieces that the transport objectives share."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from wgan.objectives._base import Batch, Loss, Objective, Phase
from wgan.objectives._problems import Problem, Terms
from wgan.transport._minibatch import Cloud

CostName = Literal["sqeuclidean", "euclidean", "cityblock", "cosine"]


def samples(batch: Batch) -> Cloud:
    return Cloud(batch.samples.flatten(1), batch.weights)


def directions(batch: Batch) -> Cloud:
    """The critic's features on the unit sphere, where it cannot win by scaling them up."""
    assert batch.features is not None
    return Cloud(functional.normalize(batch.features, dim=1), batch.weights)


def halves(cloud: Cloud) -> list[Cloud]:
    weights = (None, None) if cloud.weights is None else cloud.weights.chunk(2)
    return [Cloud(*half) for half in zip(cloud.points.chunk(2), weights, strict=True)]


def first_half(labels: Tensor | None) -> Tensor | None:
    return None if labels is None else labels.chunk(2)[0]


def typical_cost(real: Cloud, fake: Cloud, cost: CostName) -> float:
    """The scale of the cost between two real points, to which ε is relative.

    The generated points set a floor, for batches in which the real ones coincide.
    """
    if cost == "cosine":
        return 1.0
    x, y = real.points.detach(), fake.points.detach()
    centre = x.mean(0)
    distances = [torch.linalg.vector_norm(points - centre) for points in (x, y)]
    squared = 2 * float(torch.maximum(distances[0], distances[1] / 10)) ** 2 / len(x) + 1e-12
    if not squared < torch.inf:
        raise FloatingPointError("the samples or features are not finite")
    return {"sqeuclidean": squared, "euclidean": squared**0.5}.get(
        cost, (squared * x.shape[1]) ** 0.5
    )


def drift(real: Cloud, fake: Cloud, cost: CostName, epsilon: float, labels: Tensor | None) -> Terms:
    """W(Y, X) − W(Y, Y′) in units of the scale, where each half of `fake` is the other's Y′."""
    scale, fakes, terms = typical_cost(real, fake, cost), halves(fake), []
    for half, target, other in zip(fakes, halves(real), fakes[::-1], strict=True):
        for sign, cloud in ((0.5, target), (-0.5, other)):
            problem = Problem(half, cloud.detach(), cost, epsilon * scale, first_half(labels))
            terms.append((sign / scale, problem))
    return terms


def drift_within_batch(
    real: Cloud, fake: Cloud, cost: CostName, epsilon: float, labels: Tensor | None
) -> Terms:
    """`drift` at half the price: Y′ is Y, and no sample may go to itself.

    Y′ then has exactly Y's count in every mode, so separate modes are still drawn together.
    """
    scale = typical_cost(real, fake, cost)
    attraction = Problem(fake, real.detach(), cost, epsilon * scale, labels)
    repulsion = Problem(fake, fake.detach(), cost, epsilon * scale, labels, leave_one_out=True)
    return [(1 / scale, attraction), (-1 / scale, repulsion)]


def divergence(
    real: Cloud,
    fake: Cloud,
    cost: CostName,
    epsilon: float,
    labels: Tensor | None,
    leave_one_out: bool = False,
) -> Terms:
    """W(X, Y) − ½ W(X, X) − ½ W(Y, Y), with ε in the units of the cost."""
    own = [
        Problem(cloud, cloud, cost, epsilon, labels, leave_one_out=leave_one_out)
        for cloud in (real, fake)
    ]
    return [(1.0, Problem(fake, real, cost, epsilon, labels)), (-0.5, own[0]), (-0.5, own[1])]


def energy(real: Cloud, fake: Cloud, epsilon: float, labels: Tensor | None) -> Terms:
    """`divergence` with each self term between independent halves, which removes its bias."""
    (x, other_x), (y, other_y) = halves(real), halves(fake)
    pairs = (0.5, y, x), (0.5, other_y, other_x), (-0.5, x, other_x), (-0.5, y, other_y)
    return [(w, Problem(p, q, "sqeuclidean", epsilon, first_half(labels))) for w, p, q in pairs]


class LearnedCost(Objective):
    """A zero-sum game on the critic's features, in which one pass serves both players."""

    critic: Literal["score", "features"] | None = "features"

    def phases(self, step: int) -> Sequence[Phase]:
        return ["both"]

    def both_losses(self, real: Batch, fake: Batch) -> tuple[Loss, Loss]:
        loss = self.generator_loss(real, fake)
        return loss, Loss(-loss.value)
