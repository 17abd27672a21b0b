"""The default objective: debiased transport on several layers of a critic."""

from collections.abc import Iterator
from dataclasses import dataclass

from wgan._runtime.ranges import NonNegative, Positive
from wgan.objectives._base import LearnedCost
from wgan.objectives._batch import Batch, Cloud, CostName
from wgan.objectives._estimators import divergence, drift, drift_within_batch, energy
from wgan.objectives._loss import Loss, Terms, scaled


@dataclass
class CriticDrift(LearnedCost):
    """The critic ascends a debiased cost between its last features, and the generator descends it.

    The generator also drifts in spaces that keep the detail and the variety which those discard.

    Args:
        epsilon: That of the critic's features and hidden layers.
        feature_weight: The generator's weight on the critic's cost.
        score_weight: Both networks' weight on the gap in the critic's score.
        hidden_weight: The weight of the drift in the critic's hidden layers.
        sample_weight, sample_cost, sample_epsilon: The drift of the samples themselves.
        independent: Debias by a second batch, which separate modes need, and not by leaving each
            sample out of its own.
    """

    epsilon: Positive = 0.05
    feature_weight: NonNegative = 1.0
    score_weight: NonNegative = 1.0
    hidden_weight: NonNegative = 10.0
    sample_weight: NonNegative = 0.0
    sample_cost: CostName = "sqeuclidean"
    sample_epsilon: NonNegative = 0.05
    independent: bool = False

    def __post_init__(self) -> None:
        self.batches = 2 if self.independent else 1

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return self.both_losses(real, fake)[0]

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        return self.both_losses(real, fake)[1]

    def both_losses(self, real: Batch, fake: Batch) -> tuple[Loss, Loss]:
        algorithm = self._with_second_batch if self.independent else self._leaving_one_out
        game, drifts = algorithm(real, fake)
        generator = [*scaled(self.feature_weight, game), *drifts]
        critic = list(scaled(-1, game))
        if self.score_weight:
            assert real.score is not None and fake.score is not None
            # Each real score is pulled 1 above each generated one, which bounds the score without
            # a penalty: the mean of d + d²/2 over all their differences d, without the matrix.
            lead = fake.score.mean() - real.score.mean()
            square = lead.square() + fake.score.var(correction=0) + real.score.var(correction=0)
            critic.append((self.score_weight, lead + square / 2))
            generator.append((self.score_weight, real.mean_score() - fake.mean_score()))
        return Loss(generator), Loss(critic)

    def _with_second_batch(self, real: Batch, fake: Batch) -> tuple[Terms, Terms]:
        game = energy(real.directions(), fake.directions(), "sqeuclidean", self.epsilon)
        drifts: Terms = []
        for weight, x, y, cost, epsilon in self._spaces(real, fake):
            drifts = [*drifts, *scaled(weight, drift(x, y, cost, epsilon))]
        return game, drifts

    def _leaving_one_out(self, real: Batch, fake: Batch) -> tuple[Terms, Terms]:
        x, y = real.directions(), fake.directions()
        game = divergence(x, y, "sqeuclidean", self.epsilon, leave_one_out=True)
        drifts: Terms = []
        for weight, x, y, cost, epsilon in self._spaces(real, fake):
            drifts = [*drifts, *scaled(weight, drift_within_batch(x, y, cost, epsilon))]
        return game, drifts

    def _spaces(
        self, real: Batch, fake: Batch
    ) -> Iterator[tuple[float, Cloud, Cloud, CostName, float]]:
        """Where the generator drifts: a weight, the real and generated clouds, a cost and an ε."""
        if self.hidden_weight:
            for seen, made in zip(real.hidden, fake.hidden, strict=True):
                weight = self.hidden_weight / len(real.hidden)
                yield weight, real.cloud(seen), fake.cloud(made), "sqeuclidean", self.epsilon
        if self.sample_weight:
            x, y = real.cloud(), fake.cloud()
            yield self.sample_weight, x, y, self.sample_cost, self.sample_epsilon
