"""Objectives without a critic: transport between the samples themselves."""

from dataclasses import dataclass

from wgan._runtime.ranges import NonNegative, Positive
from wgan.objectives._base import TransportObjective
from wgan.objectives._batch import Batch, CostName
from wgan.objectives._estimators import divergence, drift
from wgan.objectives._loss import Loss
from wgan.objectives._transport import Transport


@dataclass
class Emd(TransportObjective):
    """The exact transport `cost` (Fatras et al. 2020). It is biased: samples shrink and blur."""

    cost: CostName = "sqeuclidean"

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = real.cloud().detach(), fake.cloud()
        scale = x.typical_cost(y, self.cost)
        return Loss([(1.0, Transport(y, x, self.cost, scale=scale))])


@dataclass
class Sinkhorn(TransportObjective):
    """The Sinkhorn divergence (Genevay, Peyré and Cuturi 2018), at half the paper's scale.

    `epsilon` is relative to the typical `cost` between two real samples.
    """

    epsilon: Positive = 0.05
    cost: CostName = "sqeuclidean"

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = real.cloud().detach(), fake.cloud()
        return Loss(divergence(x, y, self.cost, self.epsilon, relative=True))


@dataclass
class Drift(TransportObjective):
    """W(Y, X) − W(Y, Y′), whose expected gradient is zero when the generator is right.

    `epsilon` is relative to the typical `cost` between two real samples, and 0 solves exactly.
    """

    epsilon: NonNegative = 0.05
    cost: CostName = "sqeuclidean"
    batches = 2

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss(drift(real.cloud(), fake.cloud(), self.cost, self.epsilon))
