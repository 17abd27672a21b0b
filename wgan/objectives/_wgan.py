"""Terms in the critic's score: the dual Wasserstein GANs, and a gap that needs no penalty."""

from dataclasses import dataclass

import torch
from torch import nn

from wgan._runtime import Count, NonNegative, Positive
from wgan.data import Spec
from wgan.objectives._base import Objective, TransportObjective
from wgan.objectives._batch import Batch
from wgan.objectives._loss import GradientPenalty, Loss
from wgan.objectives._transport import Transport


class _ScoreGame(Objective):
    critic = "score"
    generator_needs_real = False

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss(-fake.mean_score())

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss(fake.mean_score() - real.mean_score())


@dataclass
class ScoreGap(Objective):
    """The gap between the critic's scores of real and of generated samples, in one shared pass.

    The critic fits a margin of 1 by least squares, which bounds its score without a penalty.

    Args:
        class_gain: How many times more it weighs where samples have classes, which keeps more
            samples true to theirs.
    """

    class_gain: Positive = 1.0
    critic = "score"
    _gain = 1.0
    _shares_a_pass = True

    def prepare(self, spec: Spec) -> None:
        self._gain = self.class_gain if spec.classes else 1.0

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss([(self._gain, real.mean_score() - fake.mean_score())])

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        assert real.score is not None and fake.score is not None
        # The mean of d + d²/2 over all differences d of a generated and a real score.
        lead = fake.score.mean() - real.score.mean()
        square = lead.square() + fake.score.var(correction=0) + real.score.var(correction=0)
        return Loss([(self._gain, lead + square / 2)])


@dataclass
class WganGp(_ScoreGame):
    """A penalty on the gradient's norm at interpolates (Gulrajani et al. 2017).

    Args:
        critic_steps: The critic's updates in each step.
        penalty: The penalty's weight.
        centring: Keeps the scores near zero (Karras et al. 2018); 0 gives the original loss.
    """

    critic_steps: Count = 1
    penalty: NonNegative = 10.0
    centring: NonNegative = 0.001

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        assert real.score is not None
        x, y = real.samples.detach(), fake.samples.detach()
        mix = torch.rand(len(x), *[1] * (x.ndim - 1), device=x.device)
        penalty = GradientPenalty(x.lerp(y, mix), 1.0, self.penalty)
        value = fake.mean_score() - real.mean_score() + self.centring * real.score.square().mean()
        return Loss(value, penalty=penalty)


@dataclass
class WganClip(_ScoreGame):
    """A critic whose weights are clipped (Arjovsky et al. 2017).

    Args:
        critic_steps: The critic's updates in each step.
        clip: After each, its weights are brought within ± this.
    """

    critic_steps: Count = 5
    clip: Positive = 0.01

    def constrain(self, critic: nn.Module) -> None:
        for parameter in critic.parameters():
            parameter.clamp_(-self.clip, self.clip)


@dataclass
class WganQc(_ScoreGame, TransportObjective):
    """The critic regresses on exact potentials (Liu, Gu and Samaras 2019).

    The cost is K‖x − y‖²/2, with K = 1/dimensions.

    Args:
        critic_steps: The critic's updates in each step.
        gamma: The weight of the gradient penalty.
    """

    critic_steps: Count = 1
    gamma: NonNegative = 0.1

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        assert fake.score is not None
        x, y = real.cloud().detach(), fake.cloud().detach()
        solution = Transport(y, x, scale=x.typical_cost(y, "sqeuclidean")).solve()
        k = 1 / x.points.shape[1]
        # Targets with H(x) − H(y) ≤ cost(x, y); their free constant centres them, class by class.
        real_targets, fake_targets = solution.g * k / 2, -solution.f * k / 2
        middle = (real_targets + fake_targets) / 2
        offset = middle - y.centred(middle)
        real_error = real.mean_score() - (real_targets - offset).mean()
        fake_errors = fake.score - (fake_targets - offset)
        value = (real_error.square() + fake_errors.square().mean()) / 2
        distances = (y.points - x.points[solution.plan.argmax(1)]).norm(dim=1)
        penalty = GradientPenalty(fake.samples.detach(), k * distances, self.gamma / (2 * k**0.5))
        statistics = {"solver/iterations": float(solution.iterations), "solver/residual": 0.0}
        return Loss(value, statistics, penalty)
