"""The default objective: debiased transport on several layers of a critic."""

from dataclasses import dataclass

from wgan._options import NonNegative, Positive
from wgan.objectives import _terms
from wgan.objectives._base import Batch, Loss
from wgan.objectives._problems import Terms, totals
from wgan.transport._minibatch import Cloud


@dataclass
class CriticDrift(_terms.LearnedCost):
    """The critic ascends a debiased Sinkhorn cost between its last features.

    The generator descends it, plus the drift form on the critic's hidden layers and on the
    samples. Those keep the detail and the variety that the last features discard.

    On images a score helps too. Every real score is pulled 1 above every generated one, which
    bounds it without the second backward pass of a gradient penalty. `independent` debiases by a
    second batch, which separate modes need, and not by leaving each sample out of its own.
    """

    epsilon: Positive = 0.05
    feature_weight: NonNegative = 1.0
    score_weight: NonNegative = 1.0
    hidden_weight: NonNegative = 10.0
    sample_weight: NonNegative = 0.0
    sample_cost: _terms.CostName = "sqeuclidean"
    sample_epsilon: NonNegative = 0.05
    independent: bool = False

    def __post_init__(self) -> None:
        self.batches = 2 if self.independent else 1

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return self.both_losses(real, fake)[0]

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        return self.both_losses(real, fake)[1]

    def both_losses(self, real: Batch, fake: Batch) -> tuple[Loss, Loss]:
        x, y, labels = _terms.directions(real), _terms.directions(fake), fake.labels
        if self.independent:
            game, drift = _terms.energy(x, y, self.epsilon, labels), _terms.drift
        else:
            game = _terms.divergence(x, y, "sqeuclidean", self.epsilon, labels, leave_one_out=True)
            drift = _terms.drift_within_batch
        terms: Terms = []
        for seen, made in zip(real.hidden, fake.hidden, strict=True) if self.hidden_weight else ():
            x, y = Cloud(seen), Cloud(made, fake.weights)
            layer = drift(x, y, "sqeuclidean", self.epsilon, labels)
            terms += _weighted(self.hidden_weight / len(real.hidden), layer)
        if self.sample_weight:
            x, y = _terms.samples(real), _terms.samples(fake)
            direct = drift(x, y, self.sample_cost, self.sample_epsilon, labels)
            terms += _weighted(self.sample_weight, direct)
        (apart, *others), statistics = totals(*filter(None, [game, terms]))
        loss, critic_loss = sum(others, self.feature_weight * apart), -apart
        if self.score_weight:
            assert real.score is not None and fake.score is not None
            # The mean of d + d²/2 over the differences d of all pairs, without their matrix.
            lead = fake.score.mean() - real.score.mean()
            square = lead.square() + fake.score.var(correction=0) + real.score.var(correction=0)
            critic_loss = critic_loss + self.score_weight * (lead + square / 2)
            loss = loss + self.score_weight * (real.mean_score() - fake.mean_score())
        return Loss(loss, statistics), Loss(critic_loss)


def _weighted(factor: float, terms: Terms) -> Terms:
    return [(factor * weight, problem) for weight, problem in terms]
