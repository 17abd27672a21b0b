"""Terms whose cost a critic learns: transport between its features, or in its hidden layers."""

from collections.abc import Sequence
from dataclasses import dataclass

from wgan._runtime import Count, Positive
from wgan.objectives._base import LearnedCost, Phase
from wgan.objectives._batch import Batch
from wgan.objectives._estimators import as_one_batch, divergence, drift, drift_within_batch, energy
from wgan.objectives._loss import Loss, scaled


@dataclass
class FeatureDivergence(LearnedCost):
    """A debiased Sinkhorn cost between the critic's last features, scaled to norm 1.

    Args:
        epsilon: The weight of the entropy.
        independent: Debias by a second batch, which separate modes need, and not by leaving each
            sample out of its own.
    """

    epsilon: Positive = 0.05
    independent: bool = False

    def __post_init__(self) -> None:
        self.batches = 2 if self.independent else 1

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = real.directions(), fake.directions()
        if self.independent:
            return Loss(energy(x, y, "sqeuclidean", self.epsilon))
        return Loss(divergence(x, y, "sqeuclidean", self.epsilon, leave_one_out=True))


@dataclass
class HiddenDrift(FeatureDivergence):
    """`Drift` in the critic's hidden layers, which keep the detail that its last one discards.

    Only the generator learns from it.

    Args:
        epsilon: The weight of the entropy, relative to the typical cost in each layer.
        independent: Whether Y′ is a second batch, and not Y without the sample itself.
    """

    _teaches_critic = False

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        estimate = drift if self.independent else drift_within_batch
        layers = zip(map(real.cloud, real.hidden), map(fake.cloud, fake.hidden), strict=True)
        terms = [term for x, y in layers for term in estimate(x, y, "sqeuclidean", self.epsilon)]
        return Loss(scaled(1 / max(1, len(real.hidden)), terms))


@dataclass
class CriticEmd(LearnedCost):
    """The exact cost, less that within each batch, or the critic would just scatter all samples."""

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = real.directions(), fake.directions()
        return Loss(divergence(x, y, "sqeuclidean", 0, leave_one_out=True))


@dataclass
class CriticSinkhorn(LearnedCost):
    """The Sinkhorn divergence of the features. Their norm bounds it, where the paper clips weights.

    Args:
        epsilon: The weight of the entropy.
    """

    epsilon: Positive = 0.2

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss(divergence(real.directions(), fake.directions(), "sqeuclidean", self.epsilon))


@dataclass
class OtGan(LearnedCost):
    """W(X,Y) + W(X,Y′) + W(X′,Y) + W(X′,Y′) − 2W(X,X′) − 2W(Y,Y′) (Salimans et al. 2018).

    W is ⟨P, C⟩ for the cosine cost and a Sinkhorn plan, which is held fixed.

    Args:
        epsilon: The weight of the plan's entropy.
        critic_every: The critic learns in one of so many steps.
    """

    epsilon: Positive = 0.02
    critic_every: Count = 1
    batches = 2

    def phases(self, step: int) -> Sequence[Phase]:
        return ["both" if step % self.critic_every == 0 else "generator"]

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        xs, ys = real.directions().halves(), fake.directions().halves()
        pairs = [(1.0, x, y) for x in xs for y in ys] + [(-2.0, *xs), (-2.0, *ys)]
        # On the unit sphere, the squared distance is twice the cosine distance.
        return Loss(as_one_batch(pairs, "sqeuclidean", 2 * self.epsilon, unit=2.0, primal=True))
