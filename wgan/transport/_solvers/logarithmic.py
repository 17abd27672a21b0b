"""Sinkhorn on the potentials themselves, in units of ε. It needs only the soft minima.

So it serves what scaling a kernel cannot: unbalanced problems (Chizat and others, 2018), a count
of iterations at any ε, and the fused kernel. A `rho` of infinity is the balanced problem.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from wgan.transport._solvers.scaling import Iterate, Swept, annealing, iterate_in_stages
from wgan.transport._solvers.softmin import Softmin

_NO_MASS = -1e30  # The logarithm of a zero weight; differences of it are still numbers.


class Dual(NamedTuple):
    """A problem as the iteration sees it."""

    over_y: Softmin
    over_x: Softmin
    a: Tensor
    b: Tensor
    rho: float


def log_weights(weights: Tensor) -> Tensor:
    return weights.log().clamp_(min=_NO_MASS)


def solve_counted(dual: Dual, iterations: int) -> Iterate:
    """Update both potentials so many times, f last, and read nothing from the device."""
    log_a, log_b, damping = log_weights(dual.a), log_weights(dual.b), _damping(dual.rho)
    f = torch.zeros_like(dual.a)
    for _ in range(iterations):
        g = damping * dual.over_x(log_a + f, 1.0)
        f = damping * dual.over_y(log_b + g, 1.0)
    return Iterate(f, g, iterations, math.nan, settled=True)


def solve_logarithmic(
    dual: Dual, tolerance: float, budget: int, spread: float, symmetric: bool
) -> Iterate:
    """Like `solve_dense`. An unbalanced residual is relative to the mass that the plan moves."""
    log_a, log_b = log_weights(dual.a), log_weights(dual.b)

    def sweep(scale: float, start: Tensor, change: Tensor) -> Swept:
        g, rho = start + change, dual.rho / scale
        minima, damping = dual.over_y(log_b + g, scale), _damping(rho)
        if symmetric:
            return Swept(damping * minima, damping * minima - start)
        sides = _soft_mean(minima, dual.a, rho + 1), _soft_mean(g, dual.b, rho)
        # Plain updates crawl along (f − t, g + t), so take the best t (Séjourné and others, 2022).
        shift = ((damping * sides[0] - sides[1]) / (1 + damping)).unsqueeze(1)
        f = damping * (minima - shift)
        target = damping * dual.over_x(log_a + f, scale) - shift - start
        return Swept(f, target, sides[0] + sides[1], (log_b - g / rho).softmax(1))

    # A step is shorter than its column's error, by the damping.
    stages = annealing(0 if symmetric else spread, tolerance)
    stages = [(scale, goal * _damping(dual.rho / scale)) for scale, goal in stages]
    found = iterate_in_stages(sweep, dual.a, dual.b, symmetric, stages, budget)
    damping = _damping(dual.rho)
    # The residual hardly sees a column of little weight, so one plain update sets it exactly.
    g = damping * dual.over_x(log_a + found.log_u, 1.0)
    f = damping * dual.over_y(log_b + g, 1.0)
    return Iterate(f, g, found.iterations, found.residual / damping, settled=True)


def _damping(rho: float) -> float:
    return 1 / (1 + 1 / rho)


def _soft_mean(values: Tensor, weights: Tensor, temperature: float) -> Tensor:
    """−T log Σ weights · exp(−values / T), without losing the digits that a large T hides."""
    if temperature == math.inf:
        return (weights * values).sum(1)
    rough = -temperature * (log_weights(weights) - values / temperature).logsumexp(1)
    excess = ((rough.unsqueeze(1) - values) / temperature).clamp(max=60).expm1()
    return rough - temperature * (weights * excess).sum(1).log1p()
