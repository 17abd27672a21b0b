"""The Sinkhorn divergence (Genevay, Peyré and Cuturi 2018), at half the paper's scale."""

from dataclasses import dataclass

from wgan._options import Positive
from wgan.objectives import _terms
from wgan.objectives._base import Batch, Loss, Objective
from wgan.objectives._problems import total


@dataclass
class Sinkhorn(Objective):
    """On the samples themselves."""

    epsilon: Positive = 0.05
    cost: _terms.CostName = "sqeuclidean"

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = _terms.samples(real).detach(), _terms.samples(fake)
        epsilon = self.epsilon * _terms.typical_cost(x, y, self.cost)
        return total(_terms.divergence(x, y, self.cost, epsilon, fake.labels))


@dataclass
class CriticSinkhorn(_terms.LearnedCost):
    """On the critic's features, bounded by their norm where the paper clips the weights."""

    epsilon: Positive = 0.2

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = _terms.directions(real), _terms.directions(fake)
        return total(_terms.divergence(x, y, "sqeuclidean", self.epsilon, fake.labels))
