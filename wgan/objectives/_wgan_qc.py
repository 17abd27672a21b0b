"""WGAN-QC (Liu, Gu and Samaras 2019): the critic regresses on exact dual potentials."""

from dataclasses import dataclass

from wgan._options import Count, NonNegative
from wgan.objectives import _terms
from wgan.objectives._base import Batch, GradientPenalty, Loss
from wgan.objectives._problems import solver_statistics
from wgan.objectives._wgan import ScoreGame
from wgan.transport._minibatch import centred_by_class, transport


@dataclass
class WganQc(ScoreGame):
    """The cost is K‖x − y‖²/2, with K = 1/dimensions."""

    critic_steps: Count = 1
    gamma: NonNegative = 0.1

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = _terms.samples(real).detach(), _terms.samples(fake).detach()
        solved, k = transport(y, x, labels=fake.labels), 1 / x.points.shape[1]
        assert solved.partners is not None and fake.score is not None
        # Targets with H(x) − H(y) ≤ cost(x, y); their free constant centres them, class by class.
        real_targets, fake_targets = solved.g * k / 2, -solved.f * k / 2
        middle = (real_targets + fake_targets) / 2
        offset = middle - centred_by_class(middle, fake.labels)
        real_error = real.mean_score() - (real_targets - offset).mean()
        fake_errors = fake.score - (fake_targets - offset)
        value = (real_error.square() + fake_errors.square().mean()) / 2
        distances = (y.points - x.points[solved.partners]).norm(dim=1)
        penalty = GradientPenalty(fake.samples.detach(), k * distances, self.gamma / (2 * k**0.5))
        return Loss(value, solver_statistics(solved.iterations, solved.residual), penalty)
