"""Transport debiased by an independent batch: W(Y, X) − W(Y, Y′), with Y′ held fixed."""

from dataclasses import dataclass

from wgan._options import NonNegative
from wgan.objectives import _terms
from wgan.objectives._base import Batch, Loss, Objective
from wgan.objectives._problems import total


@dataclass
class Drift(Objective):
    """Its expected gradient is zero when the generator is right. `epsilon=0` solves exactly."""

    epsilon: NonNegative = 0.05
    cost: _terms.CostName = "sqeuclidean"
    batches = 2

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = _terms.samples(real), _terms.samples(fake)
        return total(_terms.drift(x, y, self.cost, self.epsilon, fake.labels))
