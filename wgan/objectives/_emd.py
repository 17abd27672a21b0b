"""The exact transport cost between two minibatches (Fatras et al. 2020)."""

from dataclasses import dataclass

from wgan.objectives import _terms
from wgan.objectives._base import Batch, Loss, Objective
from wgan.objectives._problems import Problem, total


@dataclass
class Emd(Objective):
    """On the samples themselves. It is biased: the samples shrink and blur."""

    cost: _terms.CostName = "sqeuclidean"

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = _terms.samples(real).detach(), _terms.samples(fake)
        return total([(1.0, Problem(y, x, self.cost, 0, fake.labels))])


@dataclass
class CriticEmd(_terms.LearnedCost):
    """On the critic's features, less the cost within each batch.

    Without that, the critic would win by scattering all samples, real or not, at random.
    """

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = _terms.directions(real), _terms.directions(fake)
        terms = _terms.divergence(x, y, "sqeuclidean", 0, fake.labels, leave_one_out=True)
        return total(terms)
