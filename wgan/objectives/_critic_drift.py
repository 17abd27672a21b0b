"""The default objective: debiased transport on several layers of a critic."""

from collections.abc import Sequence
from dataclasses import dataclass

from wgan._runtime.ranges import Count, Natural, NonNegative, Positive
from wgan.objectives._base import LearnedCost, Phase
from wgan.objectives._batch import Batch, CostName
from wgan.objectives._changes import change_distance
from wgan.objectives._columns import whitened_subsets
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
        sample_annealing: How many times larger `sample_epsilon` is when the run begins.
        sample_iterations: Sinkhorn's iterations there; by default, until it converges.
        subsets, subset_size: The samples drift in so many random sets of so many columns, each
            whitened, and not in all columns at once.
        class_gain: How many times more the score weighs where samples have classes, which keeps
            more samples true to theirs.
        change_weight: For signals, the weight of exact transport between each channel's changes.
    """

    epsilon: Positive = 0.05
    feature_weight: NonNegative = 1.0
    score_weight: NonNegative = 1.0
    hidden_weight: NonNegative = 10.0
    sample_weight: NonNegative = 0.0
    sample_cost: CostName = "sqeuclidean"
    sample_epsilon: NonNegative = 0.05
    independent: bool = False
    sample_annealing: Positive = 1.0
    sample_iterations: Count | None = None
    subsets: Natural = 0
    subset_size: Count = 4
    class_gain: Positive = 1.0
    change_weight: NonNegative = 0.0

    def __post_init__(self) -> None:
        self.batches = 2 if self.independent else 1
        self._drift = drift if self.independent else drift_within_batch
        if not (self.feature_weight or self.score_weight or self.hidden_weight):
            self.critic = None

    def phases(self, step: int) -> Sequence[Phase]:
        return ["both" if self.critic else "generator"]

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return self.both_losses(real, fake)[0]

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        return self.both_losses(real, fake)[1]

    def both_losses(self, real: Batch, fake: Batch) -> tuple[Loss, Loss]:
        game = self._game(real, fake) if self.feature_weight or self.hidden_weight else []
        drifts = [*self._hidden_drifts(real, fake), *self._sample_drifts(real, fake)]
        generator = [*scaled(self.feature_weight, game), *drifts]
        if self.change_weight:
            generator.append((self.change_weight, change_distance(real.samples, fake.samples)))
        critic = list(scaled(-1, game))
        if self.score_weight:
            assert real.score is not None and fake.score is not None
            # Each real score is pulled 1 above each generated one, which bounds the score without
            # a penalty: the mean of d + d²/2 over all their differences d, without the matrix.
            lead = fake.score.mean() - real.score.mean()
            square = lead.square() + fake.score.var(correction=0) + real.score.var(correction=0)
            weight = self.score_weight * (self.class_gain if self._has_classes else 1)
            critic.append((weight, lead + square / 2))
            generator.append((weight, real.mean_score() - fake.mean_score()))
        nothing = [(0.0, fake.samples.sum())]
        return Loss(generator or nothing), Loss(critic or nothing)

    def _game(self, real: Batch, fake: Batch) -> Terms:
        x, y = real.directions(), fake.directions()
        if self.independent:
            return energy(x, y, "sqeuclidean", self.epsilon)
        return divergence(x, y, "sqeuclidean", self.epsilon, leave_one_out=True)

    def _hidden_drifts(self, real: Batch, fake: Batch) -> Terms:
        if not self.hidden_weight:
            return []
        layers = zip(map(real.cloud, real.hidden), map(fake.cloud, fake.hidden), strict=True)
        drifts = [self._drift(x, y, "sqeuclidean", self.epsilon) for x, y in layers]
        return _mean(self.hidden_weight, drifts)

    def _sample_drifts(self, real: Batch, fake: Batch) -> Terms:
        if not self.sample_weight:
            return []
        pairs = [(real.cloud(), fake.cloud())]
        if self.subsets:
            pairs = whitened_subsets(*pairs[0], self.subsets, self.subset_size)
        cost, iterations = self.sample_cost, self.sample_iterations
        annealing = self.sample_annealing ** (1 - self.progress)
        epsilon = self.sample_epsilon and self.sample_epsilon * annealing
        drifts = [self._drift(x, y, cost, epsilon, iterations) for x, y in pairs]
        return _mean(self.sample_weight, drifts)


def _mean(weight: float, sums: Sequence[Terms]) -> Terms:
    return [term for terms in sums for term in scaled(weight / len(sums), terms)]
