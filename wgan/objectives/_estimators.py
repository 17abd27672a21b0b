"""Ways to take the bias out of a transport cost W between real and generated minibatches X and Y.

Those with a Y′ need two batches a side. The others use Y twice, at half the price; Y then has
exactly its own count in every mode, so separate modes are still drawn together.
"""

from functools import partial

from torch import Tensor

from wgan.objectives._batch import Cloud, CostName
from wgan.objectives._loss import Terms
from wgan.objectives._transport import Transport


def divergence(
    real: Cloud,
    fake: Cloud,
    cost: CostName,
    epsilon: float,
    *,
    relative: bool = False,
    leave_one_out: bool = False,
) -> Terms:
    """W(Y, X) − ½ W(X, X) − ½ W(Y, Y).

    Args:
        real: The cloud X.
        fake: The cloud Y.
        cost: As for `Transport`.
        epsilon: As for `Transport`.
        relative: Whether `epsilon` is in units of the typical cost.
        leave_one_out: Whether no sample may go to itself.
    """
    scale = real.typical_cost(fake, cost) if relative else 1.0
    crossed = leave_one_out and real.has_paired_conditions
    terms = [(1.0, Transport(fake, real, cost, epsilon, scale=scale, leave_one_out=crossed))]
    for cloud in (real, fake):
        own = Transport(cloud, cloud, cost, epsilon, scale=scale, leave_one_out=leave_one_out)
        terms.append((-0.5, own))
    return terms


def energy(real: Cloud, fake: Cloud, cost: CostName, epsilon: float) -> Terms:
    """½ (W(Y, X) + W(Y′, X′) − W(X, X′) − W(Y, Y′)).

    Args:
        real: X and X′, one after the other.
        fake: Y and Y′.
        cost: As for `Transport`.
        epsilon: As for `Transport`.
    """
    (x, other_x), (y, other_y) = _partners(real), fake.halves()
    pairs = (0.5, y, x), (0.5, other_y, other_x), (-0.5, x, other_x), (-0.5, y, other_y)
    return [(weight, Transport(first, second, cost, epsilon)) for weight, first, second in pairs]


def drift(
    real: Cloud, fake: Cloud, cost: CostName, epsilon: Tensor | float, iterations: int | None = None
) -> Terms:
    """W(Y, X) − W(Y, Y′), where each half of `fake` is the other's Y′, and only Y moves.

    Args:
        real: Two batches, one after the other. The result is in units of their typical cost.
        fake: Likewise.
        cost: As for `Transport`.
        epsilon: The weight of the entropy, in those units.
        iterations: As for `Transport`.
    """
    (x, other_x), (y, other_y) = _partners(real), fake.halves()
    scale = real.typical_cost(fake, cost)
    problem = partial(Transport, cost=cost, epsilon=epsilon, scale=scale, iterations=iterations)
    pairs = (0.5, y, x), (-0.5, y, other_y), (0.5, other_y, other_x), (-0.5, other_y, y)
    return [(weight / scale, problem(moving, fixed.detach())) for weight, moving, fixed in pairs]


def drift_within_batch(
    real: Cloud, fake: Cloud, cost: CostName, epsilon: Tensor | float, iterations: int | None = None
) -> Terms:
    """`drift` on one batch: Y′ is Y without the sample itself.

    Args:
        real: The cloud X.
        fake: The cloud Y.
        cost: As for `drift`.
        epsilon: As for `drift`.
        iterations: As for `drift`.
    """
    scale = real.typical_cost(fake, cost)
    problem = partial(Transport, cost=cost, epsilon=epsilon, scale=scale, iterations=iterations)
    attraction = problem(fake, real.detach(), leave_one_out=real.has_paired_conditions)
    repulsion = problem(fake, fake.detach(), leave_one_out=True)
    return [(1 / scale, attraction), (-1 / scale, repulsion)]


def _partners(real: Cloud) -> tuple[Cloud, Cloud]:
    """The halves of `real` that the generated halves are compared with."""
    first, second = real.halves()
    return (second, first) if real.has_paired_conditions else (first, second)
