"""Entropic transport: chooses the precision and the solver, which works in units of ε."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from wgan._runtime.device import float64_device, rounds_products
from wgan._runtime.errors import explained
from wgan.transport._costs import add_barriers, centred, cost_matrix
from wgan.transport._inputs import NonFiniteError, check_finite, normalised
from wgan.transport._problem import Problem, Solution
from wgan.transport._solvers import logarithmic, softmin
from wgan.transport._solvers.dense import solve_dense, solve_fixed, solve_symmetric
from wgan.transport._solvers.plans import Factored, Plans, one_block
from wgan.transport._solvers.scaling import Iterate, reachable
from wgan.transport._solvers.streamed import plan_blocks, solve_streamed

STREAM_FROM = {"cpu": 2**24, "other": 2**28}  # Entries of the cost matrix.
# Beyond this ratio of cost to ε, rounding in the type swamps the exponents of the kernel.
RESOLUTION = {torch.float32: 2e3, torch.float64: 1e12}
_SMALLEST_SYMMETRIC_WEIGHT = 1e-6  # Below this, only the streamed solver has the range.
_MOST_NARROW_DIMENSIONS = 8  # Beyond them, matrix products give costs and gradients sooner.


def solve_entropic(problem: Problem) -> Solution:
    if isinstance(problem.epsilon, float) and _is_narrow(problem):
        from wgan.transport._solvers.narrow_cpu import solve_narrow

        if (solution := solve_narrow(problem, problem.epsilon)) is not None:
            return solution
    like = problem.x
    x, y, spread = _precise_enough(problem)
    a, b = problem.a, problem.b
    if x.dtype != like.dtype:
        a, b = normalised(a.to(x.device), x), normalised(b.to(x.device), y)
    epsilon: Any = problem.epsilon
    if isinstance(epsilon, Tensor):
        epsilon = epsilon.to(x.device).to(x.dtype).unsqueeze(1)
    cost = problem.cost
    length = epsilon**0.5 if isinstance(cost, str) and cost == "sqeuclidean" else epsilon
    divisor = length.unsqueeze(2) if isinstance(length, Tensor) else length
    for cloud in [x] if y is x else [x, y]:
        cloud.div_(divisor)
    if isinstance(cost, Tensor):
        cost = cost.to(x.device).to(x.dtype) / divisor
    tolerance = reachable(problem.tolerance, like.dtype, spread)
    scaled = problem._replace(x=x, y=y, a=a, b=b, cost=cost, tolerance=tolerance)

    counted = problem.iterations is not None and not problem.dense
    if counted or problem.rho is not None or _fuses(scaled):
        found, plans, value = _by_potentials(scaled, spread, length)
    else:
        found, plans, value = _by_scaling(scaled, spread, length, epsilon)
    f, g = found.log_u * epsilon, found.log_v * epsilon
    if value is None:
        value = (a * f).sum(1).add_((b * g).sum(1))
    residual = found.residual if found.settled else max(found.residual, 1.0)
    if spread > RESOLUTION[x.dtype]:
        residual = math.inf
    value, f, g = value.to(like), f.to(like), g.to(like)
    return Solution(value, f, g, found.iterations, residual, residual <= tolerance, plans)


def _by_scaling(
    problem: Problem, spread: float, length: float | Tensor, epsilon: float | Tensor
) -> tuple[Iterate, Plans, Tensor | None]:
    """The potentials, the plans, and the value if it is not ⟨a, f⟩ + ⟨b, g⟩."""
    x, y, a, b, cost = problem.x, problem.y, problem.a, problem.b, problem.cost
    tolerance, budget = problem.tolerance, problem.max_iterations
    assert tolerance is not None
    if isinstance(cost, str) and _streams(problem):
        found = solve_streamed(x, y, a, b, cost, tolerance, budget, spread, problem.symmetric)
        blocks = functools.partial(plan_blocks, x, y, a, b, cost, found.log_v)
        return found, Plans(blocks, x, y, length), None
    costs = cost_matrix(x, y, cost) if isinstance(cost, str) else cost
    costs = add_barriers(costs, problem.barriers, margin=100)
    if problem.iterations is not None:
        found, plan = solve_fixed(costs, a, b, problem.iterations)
    elif problem.symmetric:
        found, plan = solve_symmetric(costs, a, tolerance, budget)
    else:
        found, plan = solve_dense(costs, a, b, tolerance, budget, spread)
    value = ((plan.dense() * costs).sum(2) * epsilon).sum(1) if problem.primal else None
    return found, Plans(one_block(plan), x, y, length), value


def _by_potentials(
    problem: Problem, spread: float, length: float | Tensor
) -> tuple[Iterate, Plans, Tensor | None]:
    """As `_by_scaling`, for the public losses alone: ε is a number, and there are no barriers."""
    x, y, a, b, cost = problem.x, problem.y, problem.a, problem.b, problem.cost
    assert isinstance(problem.epsilon, float) and problem.tolerance is not None
    fuses = _fuses(problem)
    if isinstance(cost, str) and not fuses and not _large(problem):
        cost = cost_matrix(x, y, cost)
    rho = math.inf if problem.rho is None else problem.rho / problem.epsilon
    dual = logarithmic.Dual(*_softmins(problem._replace(cost=cost)), a, b, rho)
    if problem.iterations is None:
        limits = problem.tolerance, problem.max_iterations, spread
        found = logarithmic.solve_logarithmic(dual, *limits, problem.symmetric)
    else:
        found = logarithmic.solve_counted(dual, problem.iterations)

    f, g = found.log_u, found.log_v
    sent = (a.log() - f / rho).exp()
    if isinstance(cost, str):
        plans = Plans(functools.partial(plan_blocks, x, y, sent, b, cost, g), x, y, length)
    else:
        kernel, sums, _ = softmin.row_kernel(cost, b.log() + g, out=cost)
        plans = Plans(one_block(Factored(sent / sums, kernel, torch.ones_like(b))), x, y, length)
    if fuses:
        from wgan.transport._solvers.fused import FusedPlans

        plans = FusedPlans(plans, a, b, f, g)
    if problem.rho is None:
        return found, plans, None
    value = (rho + 1) * (a * unmoved(f, rho)).sum(1) + rho * (b * unmoved(g, rho)).sum(1)
    return found, plans, problem.epsilon * value


def unmoved(potential: Tensor, rho: float) -> Tensor:
    """The share of each point's weight that an unbalanced plan leaves out; it may be negative."""
    return -(-potential / rho).clamp(max=60).expm1()


def _softmins(problem: Problem) -> tuple[softmin.Softmin, softmin.Softmin]:
    x, y, cost = problem.x, problem.y, problem.cost
    if _fuses(problem):
        with explained():
            from wgan.transport._solvers.fused import FusedSoftmin
        return FusedSoftmin(x, y), FusedSoftmin(y, x)
    if isinstance(cost, str):
        streamed = softmin.streamed_softmin
        return functools.partial(streamed, x, y, cost), functools.partial(streamed, y, x, cost)
    if x.is_cpu and problem.iterations is None:
        return softmin.ReusingSoftmin(cost), softmin.ReusingSoftmin(cost.mT)
    dense = softmin.dense_softmin
    return functools.partial(dense, cost), functools.partial(dense, cost.mT)


def _precise_enough(problem: Problem) -> tuple[Tensor, Tensor, float]:
    """Centred copies of the clouds, in float64 if float32 would not do, and the costs' spread."""
    x, y = centred(problem.x, problem.x if problem.symmetric else problem.y)
    enough, spread = problem.backend == "triton" or not rounds_products(x.device), 0.0
    if problem.iterations is None:
        lowest, spread = spreads(problem, x, y)
        # A huge ε multiplies the rounding of the scalings' logarithms into the value.
        enough = enough and lowest > 1 and spread < RESOLUTION[torch.float32]
    if not enough and x.dtype != torch.float64:
        device = float64_device(x.device)
        x = problem.x.to(device).double()
        x, y = centred(x, x if problem.symmetric else problem.y.to(device).double())
    return x, y, spread


def spreads(problem: Problem, x: Tensor, y: Tensor) -> tuple[float, float]:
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
    ratios = [span / epsilon for span, epsilon in zip(spans.tolist(), epsilons, strict=True)]
    if not math.isfinite(sum(ratios)):
        raise NonFiniteError(
            f"The costs between x and y overflow {x.dtype}; scale the points down."
        )
    return min(ratios), max(ratios)


def _is_narrow(problem: Problem) -> bool:
    is_plain = not problem.dense and problem.iterations is None and problem.rho is None
    return (
        is_plain
        and isinstance(problem.cost, str)
        and problem.cost == "sqeuclidean"
        and problem.x.shape[2] <= _MOST_NARROW_DIMENSIONS
        and problem.x.is_cpu
        and not (_fuses(problem) or _streams(problem))
    )


def _fuses(problem: Problem) -> bool:
    return problem.backend == "triton" and problem.x.dtype == torch.float32


def _large(problem: Problem) -> bool:
    entries = problem.a.numel() * problem.b.shape[1]
    return entries > STREAM_FROM.get(problem.x.device.type, STREAM_FROM["other"])


def _streams(problem: Problem) -> bool:
    if problem.dense:
        return False
    return _large(problem) or (
        problem.symmetric and float(problem.a.min()) < _SMALLEST_SYMMETRIC_WEIGHT
    )
