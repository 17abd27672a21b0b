"""Entropic transport between two clouds: chooses the precision, and dense or streamed."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from wgan.transport._costs import Cost, centred, cost_matrix, pull_back
from wgan.transport._inputs import check_finite, check_positive, normalised
from wgan.transport._sinkhorn import Entropic, Factored, solve_dense, solve_symmetric
from wgan.transport._solution import Solution
from wgan.transport._streaming import plan_blocks, pull_back_blocks, solve_streamed

STREAM_FROM = {"cpu": 2**24, "other": 2**28}  # Entries of the cost matrix.
# Beyond this ratio of cost to ε, rounding in the type swamps the exponents of the kernel.
_RESOLUTION = {torch.float32: 2e3, torch.float64: 1e12}
_SMALLEST_SYMMETRIC_WEIGHT = 1e-6  # Below this, only the streamed solver has the range.


@dataclass(frozen=True)
class Settings:
    epsilon: float
    tolerance: float | None
    max_iterations: int

    def __post_init__(self) -> None:
        check_positive("epsilon", self.epsilon)
        check_positive("max_iterations", self.max_iterations)
        if self.tolerance is not None:
            check_positive("tolerance", self.tolerance)

    def goal(self, dtype: torch.dtype, ratio: float) -> float:
        """The tolerance, raised to what the input's type can reach."""
        default, floor = (1e-9, 1e-13) if dtype == torch.float64 else (1e-4, 5e-6)
        return max(self.tolerance or default, floor, min(ratio, 1e12) * 1e-15)


class Term(NamedTuple):
    """A solution, and the gradients of its value in the points (or in the given cost matrix)."""

    solution: Solution
    grads: tuple[Tensor | None, ...]


def solve_points(
    x: Tensor,
    y: Tensor,
    a: Tensor,
    b: Tensor,
    cost: Cost,
    settings: Settings,
    wanted: tuple[bool, bool],
    symmetric: bool = False,
) -> Term:
    dtype = x.dtype
    near_x, near_y = _centred(x, y, symmetric)
    order = 1 if cost == "cityblock" else 2
    clouds = (near_x,) if symmetric else (near_x, near_y)
    radii = [float(torch.linalg.vector_norm(cloud, order, dim=1).max()) for cloud in clouds]
    diameter = radii[0] + radii[-1]
    spread = diameter * diameter if cost == "sqeuclidean" else diameter
    if not spread < torch.finfo(dtype).max:
        raise ValueError(f"The costs between x and y overflow {dtype}; scale the points down.")
    if _needs_double(x, spread, settings):
        near_x, near_y = _centred(x.double(), y.double(), symmetric)
        a, b = normalised(a, near_x), normalised(b, near_y)
    x, y, epsilon = near_x, near_y, float(settings.epsilon)
    goal, budget = settings.goal(dtype, spread / epsilon), int(settings.max_iterations)
    small = len(x) * len(y) <= STREAM_FROM.get(x.device.type, STREAM_FROM["other"])
    if small and not (symmetric and float(a.min()) < _SMALLEST_SYMMETRIC_WEIGHT):
        costs = cost_matrix(x, y, cost)
        if symmetric:
            found = solve_symmetric(costs.fill_diagonal_(0)[None], a[None], epsilon, goal, budget)
        else:
            found = solve_dense(costs[None], a[None], b[None], epsilon, goal, budget, spread)
        assert found.plan is not None
        plan = Factored._make(part[0] for part in found.plan)
        grads, build_plan = pull_back(x, y, cost, plan, wanted), None
    else:
        found = solve_streamed(x, y, a, b, cost, epsilon, goal, budget, symmetric, spread)
        blocks = functools.partial(plan_blocks, x, y, a, b, cost, epsilon, found.g[0])
        grads = pull_back_blocks(x, y, cost, blocks(), wanted)

        def build_plan() -> Tensor:
            return torch.cat([block.dense() for _, block in blocks()]).to(dtype)

    return Term(_record(found, a, b, dtype, goal, spread / epsilon, build_plan), grads)


def solve_matrix(costs: Tensor, a: Tensor, b: Tensor, settings: Settings) -> Term:
    """For a user's own cost, about which nothing is assumed."""
    check_finite("cost(x, y)", costs)
    dtype, spread, epsilon = costs.dtype, 2 * float(costs.abs().max()), float(settings.epsilon)
    if _needs_double(costs, spread, settings):
        costs = costs.double()
        a, b = normalised(a, costs), normalised(b, costs.T)
    goal, budget = settings.goal(dtype, spread / epsilon), int(settings.max_iterations)
    found = solve_dense(costs[None], a[None], b[None], epsilon, goal, budget, spread=spread)
    solution = _record(found, a, b, dtype, goal, spread / epsilon, None)
    return Term(solution, (solution.plan,))


def _centred(x: Tensor, y: Tensor, symmetric: bool) -> tuple[Tensor, Tensor]:
    return (x - x.mean(0),) * 2 if symmetric else centred(x, y)


def _needs_double(like: Tensor, spread: float, settings: Settings) -> bool:
    # A huge ε multiplies the rounding of the scalings' logarithms into the value.
    ratio = spread / float(settings.epsilon)
    return not 1 < ratio < _RESOLUTION[torch.float32] and like.device.type != "mps"


def _record(
    found: Entropic,
    a: Tensor,
    b: Tensor,
    dtype: torch.dtype,
    goal: float,
    ratio: float,
    build_plan: Callable[[], Tensor] | None,
) -> Solution:
    f, g, plan = found.f[0], found.g[0], found.plan
    value = (a @ f + b @ g).to(dtype)
    residual = found.residual if ratio <= _RESOLUTION[f.dtype] else math.inf
    if build_plan is None:

        def build_plan() -> Tensor:
            assert plan is not None
            return plan.dense()[0].to(dtype)

    converged = residual <= goal
    return Solution(
        value, f.to(dtype), g.to(dtype), found.iterations, residual, converged, build_plan
    )
