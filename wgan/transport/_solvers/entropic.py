"""Entropic transport: chooses the precision, and dense or streamed, and works in units of ε."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wgan.transport._costs import add_barriers, centred, cost_matrix
from wgan.transport._injection import off_tape
from wgan.transport._inputs import NonFiniteError, check_finite, normalised
from wgan.transport._problem import Problem, Solution
from wgan.transport._solvers.dense import Factored, solve_dense, solve_fixed, solve_symmetric
from wgan.transport._solvers.streamed import plan_blocks, solve_streamed

STREAM_FROM = {"cpu": 2**24, "other": 2**28}  # Entries of the cost matrix.
# Beyond this ratio of cost to ε, rounding in the type swamps the exponents of the kernel.
_RESOLUTION = {torch.float32: 2e3, torch.float64: 1e12}
_SMALLEST_SYMMETRIC_WEIGHT = 1e-6  # Below this, only the streamed solver has the range.
_ALL = slice(None)


class Blocks(NamedTuple):
    """Plans as blocks of rows, between clouds that are centred and scaled to units of ε."""

    blocks: Callable[[], Iterable[tuple[slice, Factored]]]
    x: Tensor
    y: Tensor
    length: float | Tensor  # What they were divided by.

    def dense(self) -> Tensor:
        return _join([plan.dense() for _, plan in self.blocks()])

    def gradients(self, problem: Problem) -> tuple[list[Tensor], Sequence[Tensor | None]]:
        if isinstance(problem.cost, Tensor):
            return [problem.cost], [off_tape(self.dense) if problem.cost.requires_grad else None]
        if not (problem.x.requires_grad or problem.y.requires_grad):
            return [], []
        wanted = problem.x.requires_grad, problem.y.requires_grad
        return [problem.x, problem.y], off_tape(self._pull_back, problem.cost, *wanted)

    def _pull_back(self, cost: str, for_x: bool, for_y: bool) -> list[Tensor | None]:
        """The gradients of ⟨P, C(x, y)⟩ in x and in y, where wanted."""
        x_parts, y_total = [], None
        for rows, plan in self.blocks():
            x, y = self.x if rows == _ALL else self.x[:, rows], self.y
            if cost == "sqeuclidean":
                plan = plan._replace(left=plan.left * (-2 * self.length))
                x_part = plan.towards_barycentres(x, y) if for_x else None
                y_part = plan.transposed().towards_barycentres(y, x) if for_y else None
            else:
                with torch.enable_grad():
                    x, y = x.detach().requires_grad_(), y.detach().requires_grad_()
                    costs = cost_matrix(x, y, cost)
                x_part, y_part = torch.autograd.grad(costs, (x, y), plan.dense())
            if x_part is not None:
                x_parts.append(x_part)
            if y_part is not None:
                y_total = y_part if y_total is None else y_total.add_(y_part)
        return [_join(x_parts) if for_x else None, y_total]


def _join(blocks: list[Tensor]) -> Tensor:
    return blocks[0] if len(blocks) == 1 else torch.cat(blocks, 1)


def solve_entropic(problem: Problem) -> Solution:
    given, a, b, cost = problem.x.dtype, problem.a, problem.b, problem.cost
    x, y = _centred(problem, given)
    in_range, spread = True, 0.0
    if problem.iterations is None:
        lowest, spread = _spread(problem, x, y)
        # A huge ε multiplies the rounding of the scalings' logarithms into the value.
        in_range = lowest > 1 and spread < _RESOLUTION[torch.float32]
    if not in_range and x.device.type != "mps":
        x, y = _centred(problem, torch.float64)
        a, b = normalised(a, x), normalised(b, y)
    epsilon: Any = problem.epsilon
    if isinstance(epsilon, Tensor):
        epsilon = epsilon.to(x).unsqueeze(1)
    length = epsilon**0.5 if isinstance(cost, str) and cost == "sqeuclidean" else epsilon
    divisor = length.unsqueeze(2) if isinstance(length, Tensor) else length
    for cloud in [x] if y is x else [x, y]:
        cloud.div_(divisor)
    tolerance, budget = _reachable(problem.tolerance, given, spread), problem.max_iterations

    blocks: Callable[[], Iterable[tuple[slice, Factored]]]
    if isinstance(cost, str) and _streams(problem):
        found = solve_streamed(x, y, a, b, cost, tolerance, budget, spread, problem.symmetric)
        blocks = functools.partial(plan_blocks, x, y, a, b, cost, found.log_v)
    else:
        costs = cost_matrix(x, y, cost) if isinstance(cost, str) else cost.to(x) / divisor
        costs = add_barriers(costs, problem.barriers, margin=100)
        if problem.iterations is not None:
            found, plan = solve_fixed(costs, a, b, problem.iterations)
        elif problem.symmetric:
            found, plan = solve_symmetric(costs, a, tolerance, budget)
        else:
            found, plan = solve_dense(costs, a, b, tolerance, budget, spread)
        blocks = [(_ALL, plan)].copy

    f, g = found.log_u * epsilon, found.log_v * epsilon
    if problem.primal:
        value = ((plan.dense() * costs).sum(2) * epsilon).sum(1)
    else:
        value = (a * f).sum(1).add_((b * g).sum(1))
    residual = found.residual if found.settled else max(found.residual, 1.0)
    if spread > _RESOLUTION[x.dtype]:
        residual = math.inf
    value, f, g = value.to(given), f.to(given), g.to(given)
    coupling = Blocks(blocks, x, y, length)
    return Solution(value, f, g, found.iterations, residual, residual <= tolerance, coupling)


def _centred(problem: Problem, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    x = problem.x.to(dtype)
    return centred(x, x if problem.symmetric else problem.y.to(dtype))


def _spread(problem: Problem, x: Tensor, y: Tensor) -> tuple[float, float]:
    """Bounds on the range of each problem's costs, over its ε: the lowest and the highest."""
    if isinstance(problem.cost, Tensor):
        check_finite("cost(x, y)", problem.cost)
        spans = 2 * problem.cost.abs().amax((1, 2))
    else:
        order = 1 if problem.cost == "cityblock" else 2
        spans = torch.linalg.vector_norm(x, order, dim=2).amax(1)
        spans += spans if y is x else torch.linalg.vector_norm(y, order, dim=2).amax(1)
        if problem.cost == "sqeuclidean":
            spans *= spans
    epsilon = problem.epsilon
    epsilons = epsilon.tolist() if isinstance(epsilon, Tensor) else [epsilon] * len(x)
    ratios = [span / each for span, each in zip(spans.tolist(), epsilons, strict=True)]
    if not math.isfinite(sum(ratios)):
        raise NonFiniteError(
            f"The costs between x and y overflow {x.dtype}; scale the points down."
        )
    return min(ratios), max(ratios)


def _reachable(tolerance: float | None, dtype: torch.dtype, spread: float) -> float:
    """The tolerance, raised to what the input's type can reach."""
    default, floor = (1e-9, 1e-13) if dtype == torch.float64 else (1e-4, 5e-6)
    return max(tolerance or default, floor, min(spread, 1e12) * 1e-15)


def _streams(problem: Problem) -> bool:
    if problem.dense or problem.primal or problem.iterations or problem.barriers is not None:
        return False
    entries = problem.a.numel() * problem.b.shape[1]
    large = entries > STREAM_FROM.get(problem.x.device.type, STREAM_FROM["other"])
    return large or (problem.symmetric and float(problem.a.min()) < _SMALLEST_SYMMETRIC_WEIGHT)
