"""Objectives whose cost a critic learns: transport between its features, scaled to norm 1."""

from collections.abc import Sequence
from dataclasses import dataclass

from wgan._runtime.ranges import Count, Positive
from wgan.objectives._base import LearnedCost, Phase
from wgan.objectives._batch import Batch
from wgan.objectives._estimators import divergence
from wgan.objectives._loss import Loss
from wgan.objectives._transport import Transport


@dataclass
class CriticEmd(LearnedCost):
    """The exact cost, less that within each batch, or the critic would just scatter all samples."""

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = real.directions(), fake.directions()
        return Loss(divergence(x, y, "sqeuclidean", 0, leave_one_out=True))


@dataclass
class CriticSinkhorn(LearnedCost):
    """The Sinkhorn divergence at `epsilon`. The norm bounds it, where the paper clips weights."""

    epsilon: Positive = 0.2

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss(divergence(real.directions(), fake.directions(), "sqeuclidean", self.epsilon))


@dataclass
class OtGan(LearnedCost):
    """W(X,Y) + W(X,Y′) + W(X′,Y) + W(X′,Y′) − 2W(X,X′) − 2W(Y,Y′) (Salimans et al. 2018).

    W is ⟨P, C⟩ for the cosine cost and the plan at `epsilon`, which is held fixed. The critic
    learns in one of every `critic_every` steps.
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
        return Loss(
            [(w / 2, Transport(x, y, epsilon=2 * self.epsilon, primal=True)) for w, x, y in pairs]
        )
