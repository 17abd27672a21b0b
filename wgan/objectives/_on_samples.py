"""Terms without a critic: transport between the samples themselves."""

from dataclasses import dataclass

from wgan._runtime import Count, Natural, NonNegative, Positive
from wgan.objectives._base import TransportObjective
from wgan.objectives._batch import Batch, CostName
from wgan.objectives._columns import whitened_subsets
from wgan.objectives._estimators import divergence, drift, drift_within_batch
from wgan.objectives._loss import Loss
from wgan.objectives._transport import Transport


@dataclass
class Emd(TransportObjective):
    """The exact transport cost (Fatras et al. 2020). It is biased: samples shrink and blur.

    Args:
        cost: The name of the cost between two samples.
    """

    cost: CostName = "sqeuclidean"

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = real.cloud().detach(), fake.cloud()
        scale = x.typical_cost(y, self.cost)
        return Loss([(1.0, Transport(y, x, self.cost, scale=scale))])


@dataclass
class Sinkhorn(TransportObjective):
    """The Sinkhorn divergence (Genevay, Peyré and Cuturi 2018), at half the paper's scale.

    Args:
        epsilon: The weight of the entropy, relative to the typical cost between two real samples.
        cost: The name of the cost between two samples.
    """

    epsilon: Positive = 0.05
    cost: CostName = "sqeuclidean"

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = real.cloud().detach(), fake.cloud()
        return Loss(divergence(x, y, self.cost, self.epsilon, relative=True))


@dataclass
class Drift(TransportObjective):
    """W(Y, X) − W(Y, Y′), whose expected gradient is zero when the generator is right.

    Args:
        epsilon: The weight of the entropy, relative to the typical cost between two real samples;
            0 solves exactly.
        cost: The name of the cost between two samples.
        independent: Whether Y′ is a second batch, which separate modes need; or else Y itself, with
            no sample matched to itself.
        annealing: How many times larger `epsilon` is when the run begins.
        iterations: Sinkhorn stops after so many; None runs it until it converges.
        subsets: The samples drift in so many random sets of columns, each whitened; 0 is all
            columns at once.
        subset_size: The columns in each of those.
    """

    epsilon: NonNegative = 0.05
    cost: CostName = "sqeuclidean"
    independent: bool = True
    annealing: Positive = 1.0
    iterations: Count | None = None
    subsets: Natural = 0
    subset_size: Count = 4

    def __post_init__(self) -> None:
        self.batches = 2 if self.independent else 1

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = real.cloud(), fake.cloud()
        if self.subsets:
            x, y = whitened_subsets(x, y, self.subsets, self.subset_size)
        epsilon = self.epsilon and self.epsilon * self.annealing ** (1 - self.progress)
        estimate = drift if self.independent else drift_within_batch
        return Loss(estimate(x, y, self.cost, epsilon, self.iterations))
