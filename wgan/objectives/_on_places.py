"""Terms in which every place of a critic's maps is a sample, so that a few crops make thousands."""

from dataclasses import dataclass

import torch
from torch import Tensor

from wgan._runtime import Count, Positive, WganError
from wgan.data import Condition
from wgan.objectives._base import LearnedCost, Objective
from wgan.objectives._batch import Batch, Cloud
from wgan.objectives._estimators import drift
from wgan.objectives._loss import Loss, scaled


@dataclass
class PlaceDrift(LearnedCost):
    """`Drift` between the places of each of the critic's maps. Only the generator learns from it.

    Args:
        epsilon: The weight of the entropy, relative to the typical cost in each map.
        places: About how many are drawn from each map, for each side of a problem.
        iterations: Sinkhorn stops after so many.
    """

    epsilon: Positive = 0.1
    places: Count = 256
    iterations: Count = 20
    batches = 2
    _teaches_critic = False

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        maps = zip(_hidden(real, axes=3), _hidden(fake, axes=3), strict=True)
        clouds = [self._clouds(x.detach(), y, Condition.of(real.labels)) for x, y in maps]
        drifts = (drift(x, y, "sqeuclidean", self.epsilon, self.iterations) for x, y in clouds)
        return Loss(scaled(1 / len(clouds), [term for terms in drifts for term in terms]))

    def _clouds(self, real: Tensor, fake: Tensor, condition: Condition) -> list[Cloud]:
        """Each feature has unit spread over both, so the critic gains nothing by its size."""
        count, places, _ = real.shape
        each = min(places, -(-2 * self.places // count))
        rows = torch.arange(count, device=real.device).repeat_interleave(each)
        picked = torch.rand(count, places, device=real.device).topk(each, sorted=False).indices
        x, y = (
            side.flatten(0, 1).index_select(0, rows * places + picked.flatten())
            for side in (real, fake)
        )
        both = torch.cat([x, y.detach()])
        scale = ((both - both.mean(0)).square().mean(0) + 1e-6).rsqrt()
        return [Cloud(points * scale, None, condition[rows]) for points in (x, y)]


class PlaceScore(Objective):
    """The critic scores real places 1 and generated ones −1, by least squares.

    The generator raises its own. That keeps the two clouds overlapping, as a plan needs them.
    """

    critic = "score"
    _reads_hidden = _shares_a_pass = True

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss(real.mean_score() - fake.mean_score())

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        pairs = zip(_hidden(real, axes=2), _hidden(fake, axes=2), strict=True)
        errors = [((x - 1).square() + (y + 1).square()).mean() / 2 for x, y in pairs]
        return Loss(torch.stack(errors).mean())


def _hidden(batch: Batch, axes: int) -> list[Tensor]:
    if not any(layer.ndim == 3 for layer in batch.hidden):
        raise WganError("PlaceDrift and PlaceScore need a critic's maps. Use critic=grid.")
    return [layer for layer in batch.hidden if layer.ndim == axes]
