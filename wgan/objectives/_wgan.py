"""The dual Wasserstein GANs, whose critic is a score that is kept Lipschitz."""

from dataclasses import dataclass

import torch
from torch import nn

from wgan._options import Count, NonNegative, Positive
from wgan.objectives._base import Batch, GradientPenalty, Loss, Objective


class ScoreGame(Objective):
    critic = "score"
    generator_needs_real = False

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss(-fake.mean_score())

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss(fake.mean_score() - real.mean_score())


@dataclass
class WganGp(ScoreGame):
    """A penalty on the gradient's norm at interpolates (Gulrajani et al. 2017).

    `centring` keeps the scores near zero (Karras et al. 2018); 0 gives the original loss.
    """

    critic_steps: Count = 1
    penalty: NonNegative = 10.0
    centring: NonNegative = 0.001

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        assert real.score is not None
        x, y = real.samples.detach(), fake.samples.detach()
        mix = torch.rand(len(x), *[1] * (x.ndim - 1), device=x.device)
        penalty = GradientPenalty(x.lerp(y, mix), x.new_ones(len(x)), self.penalty)
        value = super().critic_loss(real, fake).value + self.centring * real.score.square().mean()
        return Loss(value, penalty=penalty)


@dataclass
class WganClip(ScoreGame):
    """Clipped weights (Arjovsky, Chintala and Bottou 2017)."""

    critic_steps: Count = 5
    clip: Positive = 0.01

    def constrain(self, critic: nn.Module) -> None:
        for parameter in critic.parameters():
            parameter.clamp_(-self.clip, self.clip)
