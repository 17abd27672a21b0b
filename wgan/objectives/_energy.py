"""The term for paired data: transport among the outcomes of one input."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Count, Positive, WganError
from wgan._statistics.block_means import repeated
from wgan.data import PairSpec, Spec
from wgan.objectives._base import Objective
from wgan.objectives._batch import Batch
from wgan.objectives._loss import Loss
from wgan.transport import set_gradients


@dataclass
class EnergyScore(Objective):
    """½ ‖y − x‖ + ½ ‖y′ − x‖ − ½ ‖y − y′‖, for two draws y and y′ at the input of a real x.

    It is the Sinkhorn divergence with a Euclidean cost as ε grows, where the plan is uniform. Only
    the true law minimises it (Gneiting and Raftery 2007), so it asks for spread as well as skill.

    Args:
        patches: The score is averaged over patches with sides of so many places. 1 takes each
            value alone, which is the CRPS; larger ones see how places and channels go together.
        repulsion: A factor on the last part. Above 1, it widens the members' spread.
    """

    patches: Sequence[Count] = (1, 4, 16, 1024)
    repulsion: Positive = 1.0
    batches = 2

    def prepare(self, spec: Spec) -> None:
        if not isinstance(spec, PairSpec):
            raise WganError("EnergyScore needs data.given, data.past or data.gaps. Leave it out.")
        weights = torch.tensor(spec.weights).view(-1, *[1] * len(spec.window))
        self.weights = nn.Buffer(weights, persistent=False)

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        outcomes = fake.samples[:, : len(self.weights)] * self.weights
        with torch.no_grad():
            first, second = outcomes.chunk(2)
            truth = real.samples[: len(first), : len(self.weights)] * self.weights
            gaps = torch.cat([first - truth, second - truth, first - second])
            lengths, slopes = _mean_lengths(gaps, self.patches)
            (miss, other_miss, apart), (pull, other_pull, push) = lengths.chunk(3), slopes.chunk(3)
            value = (miss + other_miss - self.repulsion * apart).mean() / 2
            push = self.repulsion * push
            gradient = torch.cat([pull - push, other_pull + push]) / len(outcomes)
        return Loss(set_gradients(value, outcomes, gradient))


def _mean_lengths(gaps: Tensor, patches: Sequence[int]) -> tuple[Tensor, Tensor]:
    """For each row, the mean over places of its patch's root mean square; and its gradient."""
    maps = gaps.unsqueeze(2) if gaps.ndim == 3 else gaps
    (height, width), squares = maps.shape[2:], maps.square()
    pooled, inverses = squares.mean(1, keepdim=True), list[Tensor]()
    for side in patches:
        if side == 1:
            inverses.append((squares + 1e-12).rsqrt())
            continue
        patch = min(side, height), min(side, width)
        means = functional.avg_pool2d(pooled, patch, ceil_mode=True)
        inverses.append(repeated((means + 1e-12).rsqrt(), patch)[:, :, :height, :width])
    # Over a patch, the mean of its squares over its length is that length.
    inverse = sum(inverses[1:], inverses[0]) / len(patches)
    return (squares * inverse).mean((1, 2, 3)), (maps * inverse / maps[0].numel()).view_as(gaps)
