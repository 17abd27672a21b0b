"""OT-GAN's minibatch energy distance (Salimans et al. 2018, arXiv 1803.05573)."""

from collections.abc import Sequence
from dataclasses import dataclass

from wgan._options import Count, Positive
from wgan.objectives import _terms
from wgan.objectives._base import Batch, Loss, Phase
from wgan.objectives._problems import Problem, total


@dataclass
class OtGan(_terms.LearnedCost):
    """W(X,Y) + W(X,Y′) + W(X′,Y) + W(X′,Y′) − 2W(X,X′) − 2W(Y,Y′), with W = ⟨P, C⟩.

    The cost is the cosine distance between the critic's features, and the plans are held fixed.
    """

    epsilon: Positive = 0.02
    critic_every: Count = 1
    batches = 2

    def phases(self, step: int) -> Sequence[Phase]:
        return ["both" if step % self.critic_every == 0 else "generator"]

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        xs, ys = (_terms.halves(_terms.directions(batch)) for batch in (real, fake))
        pairs = [(1.0, x, y) for x in xs for y in ys] + [(-2.0, xs[0], xs[1]), (-2.0, ys[0], ys[1])]
        labels, terms = _terms.first_half(fake.labels), []
        for weight, x, y in pairs:
            # On the unit sphere, the squared distance is twice the cosine distance.
            problem = Problem(x, y, "sqeuclidean", 2 * self.epsilon, labels, primal=True)
            terms.append((weight / 2, problem))
        loss = total(terms)
        return Loss(loss.value, {**loss.statistics, "loss/critic": -loss.value.detach()})
