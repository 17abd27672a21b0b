"""Ways to take the bias out of a transport cost W between real and generated minibatches X and Y.

Those with a Y′ need two batches a side. The others use Y twice, at half the price; Y then has
exactly its own count in every mode, so separate modes are still drawn together.

Each states its problems as one batch. For clouds with leading axes, it gives the mean over those.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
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
        cost: The name of the cost between two points.
        epsilon: The weight of the entropy; 0 solves exactly.
        relative: Whether `epsilon` is in units of the typical cost.
        leave_one_out: Whether no sample may go to itself.
    """
    scale = real.typical_cost(fake, cost) if relative else 1.0
    skipped = leave_one_out and real.has_paired_conditions, leave_one_out, leave_one_out
    pairs = (1.0, fake, real), (-0.5, real, real), (-0.5, fake, fake)
    return as_one_batch(pairs, cost, epsilon, skipped=skipped, scale=scale)


def energy(real: Cloud, fake: Cloud, cost: CostName, epsilon: float) -> Terms:
    """½ (W(Y, X) + W(Y′, X′) − W(X, X′) − W(Y, Y′)).

    Args:
        real: X and X′, one after the other.
        fake: Y and Y′, one after the other.
        cost: The name of the cost between two points.
        epsilon: The weight of the entropy; 0 solves exactly.
    """
    (x, other_x), (y, other_y) = _partners(real), fake.halves()
    pairs = (0.5, y, x), (0.5, other_y, other_x), (-0.5, x, other_x), (-0.5, y, other_y)
    return as_one_batch(pairs, cost, epsilon)


def drift(
    real: Cloud, fake: Cloud, cost: CostName, epsilon: Tensor | float, iterations: int | None = None
) -> Terms:
    """W(Y, X) − W(Y, Y′), where each half of `fake` is the other's Y′, and only Y moves.

    Args:
        real: Two batches, one after the other. The result is in units of their typical cost.
        fake: Two generated batches, one after the other.
        cost: The name of the cost between two points.
        epsilon: The weight of the entropy, in those units; 0 solves exactly.
        iterations: Sinkhorn stops after so many; None runs it until it converges.
    """
    (x, other_x), (y, other_y) = _partners(real.detach()), fake.halves()
    still, other_still = fake.detach().halves()
    scale = real.typical_cost(fake, cost)
    pairs = (0.5, y, x), (-0.5, y, other_still), (0.5, other_y, other_x), (-0.5, other_y, still)
    return as_one_batch(pairs, cost, epsilon, unit=scale, scale=scale, iterations=iterations)


def drift_within_batch(
    real: Cloud, fake: Cloud, cost: CostName, epsilon: Tensor | float, iterations: int | None = None
) -> Terms:
    """`drift` on one batch: Y′ is Y without the sample itself.

    Args:
        real: The cloud X. The result is in units of its typical cost.
        fake: The cloud Y.
        cost: The name of the cost between two points.
        epsilon: The weight of the entropy, in those units; 0 solves exactly.
        iterations: Sinkhorn stops after so many; None runs it until it converges.
    """
    scale, skipped = real.typical_cost(fake, cost), (real.has_paired_conditions, True)
    pairs = (1.0, fake, real.detach()), (-1.0, fake, fake.detach())
    return as_one_batch(pairs, cost, epsilon, skipped, scale, scale=scale, iterations=iterations)


def as_one_batch(
    pairs: Sequence[tuple[float, Cloud, Cloud]],
    cost: CostName,
    epsilon: Tensor | float,
    skipped: Sequence[bool] = (),
    unit: Tensor | float = 1.0,
    **options: Any,
) -> Terms:
    """Σ factor · W(x, y) / `unit` over the `pairs`. `skipped` is each one's `leave_one_out`."""
    factors, xs, ys = zip(*pairs, strict=True)
    points, skipped = xs[0].points, skipped or [False] * len(pairs)
    unit = unit * points.shape[:-2].numel() if points.ndim > 2 else unit
    if len({(x.points.shape, y.points.shape) for _, x, y in pairs}) > 1:  # No tensor holds them.
        return [
            (factor / unit, Transport(x, y, cost, epsilon, leave_one_out=skips, **options))
            for (factor, x, y), skips in zip(pairs, skipped, strict=True)
        ]
    x, y = Cloud._stacked(xs), Cloud._stacked(ys)
    weights = _kept_on(points.device, factors).view(-1, *[1] * (points.ndim - 2)) / unit
    return [(weights, Transport(x, y, cost, epsilon, leave_one_out=skipped, **options))]


@functools.cache
def _kept_on(device: torch.device, numbers: tuple[float, ...]) -> Tensor:
    """A CUDA graph cannot copy numbers from the host."""
    with torch.inference_mode(False):
        return torch.tensor(numbers, device=device)


def _partners(real: Cloud) -> tuple[Cloud, Cloud]:
    """The halves of `real` that the generated halves are compared with."""
    first, second = real.halves()
    return (second, first) if real.has_paired_conditions else (first, second)
