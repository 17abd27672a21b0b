"""Entropic transport: chooses the precision and the solver, which works in units of ε."""

import functools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wgan._runtime.device import float64_device, is_roomy_for, rounds_products
from wgan.transport._costs import add_barriers, centred, cost_matrix
from wgan.transport._forbidden import allowed_costs, priced_out
from wgan.transport._inputs import NonFiniteError, normalised
from wgan.transport._problem import Problem, Solution
from wgan.transport._solvers import gpu, logarithmic, softmin
from wgan.transport._solvers.dense import solve_dense, solve_fixed, solve_on_gpu, solve_symmetric
from wgan.transport._solvers.plans import Factored, Plans, one_block
from wgan.transport._solvers.scaling import Iterate, reachable
from wgan.transport._solvers.streamed import plan_blocks, solve_streamed

# Beyond this ratio of cost to ε, rounding in the type swamps the exponents of the kernel.
RESOLUTION = {torch.float32: 2e3, torch.float64: 1e12}
_SMALLEST_SYMMETRIC_WEIGHT = 1e-6  # Below this, only the streamed solver has the range.
_MOST_NARROW_DIMENSIONS = 8  # Beyond them, matrix products give costs and gradients sooner.


class _Scaled(NamedTuple):
    """A problem in units of its ε."""

    problem: Problem
    spread: float  # Bounds the range of the costs; 0 if nothing may be read.
    length: float | Tensor  # What the clouds were divided by.
    epsilon: float | Tensor  # A number, or (B, 1).
    like: Tensor  # Has the caller's type and device.


class _Outcome(NamedTuple):
    found: Iterate
    plans: Plans
    value: Tensor | None = None  # If it is not ⟨a, f⟩ + ⟨b, g⟩.


def solve_entropic(problem: Problem) -> Solution:
    if isinstance(problem.epsilon, float) and _is_narrow(problem):
        from wgan.transport._solvers.narrow_cpu import solve_narrow

        if (solution := solve_narrow(problem, problem.epsilon)) is not None:
            return solution
    scaled = _in_units(problem)
    outcome = _by_launches(scaled, 0 if problem.symmetric else len(problem.x))
    if outcome is None:
        counted = problem.iterations is not None and not problem.dense
        logarithms = counted or problem.rho is not None or _streams_on_gpu(scaled.problem)
        outcome = (_by_potentials if logarithms else _by_scaling)(scaled)
    return _solution(scaled, outcome)


def solve_mixed(problem: Problem, symmetric_from: int) -> Solution | None:
    """A batch whose later problems are symmetric. None unless the GPU's kernel converges on it."""
    scaled = _in_units(problem)
    outcome = _by_launches(scaled, symmetric_from)
    return None if outcome is None else _solution(scaled, outcome)


def _in_units(problem: Problem) -> _Scaled:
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
        if problem.iterations is None:  # It must also cost more than to leave the mass unmoved.
            cost = priced_out(cost, margin=100 * (1 + (problem.rho or 0) / epsilon))
    tolerance = reachable(problem.tolerance, like.dtype, spread)
    scaled = problem._replace(x=x, y=y, a=a, b=b, cost=cost, tolerance=tolerance)
    return _Scaled(scaled, spread, length, epsilon, like)


def _solution(scaled: _Scaled, outcome: _Outcome) -> Solution:
    problem, (found, plans, value) = scaled.problem, outcome
    assert problem.tolerance is not None
    f, g = found.log_u * scaled.epsilon, found.log_v * scaled.epsilon
    if value is None:
        value = (problem.a * f).sum(1).add_((problem.b * g).sum(1))
    residual = found.residual if found.settled else max(found.residual, 1.0)
    if scaled.spread > RESOLUTION[problem.x.dtype]:
        residual = math.inf
    value, f, g = (tensor.to(scaled.like) for tensor in (value, f, g))
    return Solution(value, f, g, found.iterations, residual, residual <= problem.tolerance, plans)


def _by_launches(scaled: _Scaled, symmetric_from: int) -> _Outcome | None:
    """By the GPU's dense kernel alone. None where that lacks the digits, or stalls."""
    problem = scaled.problem
    assert problem.tolerance is not None
    if not _iterates_on_gpu(scaled) or _large(problem):
        return None
    # The kernel holds whole potentials in float32, whose rounding must stay below the tolerance.
    resolves = problem.x.dtype == torch.float32 and scaled.spread * 1e-7 <= problem.tolerance
    if problem.iterations is None and not resolves:
        return None
    costs = _costs(problem)
    found, plan = solve_on_gpu(costs, problem, symmetric_from)
    if problem.iterations is None and not found.residual <= problem.tolerance:
        return None
    return _dense_outcome(scaled, costs, found, plan)


def _by_scaling(scaled: _Scaled) -> _Outcome:
    problem, spread = scaled.problem, scaled.spread
    x, y, a, b, cost = problem.x, problem.y, problem.a, problem.b, problem.cost
    tolerance, budget = problem.tolerance, problem.max_iterations
    assert tolerance is not None
    if isinstance(cost, str) and _streams(problem):
        found = solve_streamed(x, y, a, b, cost, tolerance, budget, spread, problem.symmetric)
        blocks = functools.partial(plan_blocks, x, y, a, b, cost, found.log_v)
        return _Outcome(found, Plans(blocks, x, y, scaled.length))
    costs, on_gpu = _costs(problem), _iterates_on_gpu(scaled)
    if problem.iterations is not None:
        found, plan = solve_fixed(costs, a, b, problem.iterations)
    elif problem.symmetric:
        found, plan = solve_symmetric(costs, a, tolerance, budget, on_gpu)
    else:
        found, plan = solve_dense(costs, a, b, tolerance, budget, spread, on_gpu)
    return _dense_outcome(scaled, costs, found, plan)


def _costs(problem: Problem) -> Tensor:
    cost = problem.cost
    costs = cost_matrix(problem.x, problem.y, cost) if isinstance(cost, str) else cost
    return add_barriers(costs, problem.barriers, margin=100)


def _dense_outcome(scaled: _Scaled, costs: Tensor, found: Iterate, plan: Factored) -> _Outcome:
    problem = scaled.problem
    value = ((plan.dense() * costs).sum(2) * scaled.epsilon).sum(1) if problem.primal else None
    return _Outcome(found, Plans(one_block(plan), problem.x, problem.y, scaled.length), value)


def _by_potentials(scaled: _Scaled) -> _Outcome:
    """For the public losses alone: ε is a number, and there are no barriers."""
    problem, length = scaled.problem, scaled.length
    x, y, a, b, cost = problem.x, problem.y, problem.a, problem.b, problem.cost
    assert isinstance(problem.epsilon, float) and problem.tolerance is not None
    on_gpu = gpu.takes_streamed(problem)
    if isinstance(cost, str) and not on_gpu and not _large(problem):
        cost = cost_matrix(x, y, cost)
    rho = math.inf if problem.rho is None else problem.rho / problem.epsilon
    dual = logarithmic.Dual(*_softmins(problem._replace(cost=cost)), a, b, rho)
    if problem.iterations is None:
        limits = problem.tolerance, problem.max_iterations, scaled.spread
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
    if on_gpu:
        from wgan.transport._solvers.streamed_gpu import StreamedPlans

        plans = StreamedPlans(plans, a, b, f, g)
    if problem.rho is None:
        return _Outcome(found, plans)
    value = (rho + 1) * (a * unmoved(f, rho)).sum(1) + rho * (b * unmoved(g, rho)).sum(1)
    return _Outcome(found, plans, problem.epsilon * value)


def unmoved(potential: Tensor, rho: float) -> Tensor:
    """The share of each point's weight that an unbalanced plan leaves out; it may be negative."""
    return -(-potential / rho).clamp(max=60).expm1()


def _softmins(problem: Problem) -> tuple[softmin.Softmin, softmin.Softmin]:
    x, y, cost = problem.x, problem.y, problem.cost
    if gpu.takes_streamed(problem):
        from wgan.transport._solvers import streamed_gpu

        left, right, launched = *map(streamed_gpu.Cloud.of, (x, y)), streamed_gpu.softmin
        return functools.partial(launched, left, right), functools.partial(launched, right, left)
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
    enough, spread = not rounds_products(x.device) or _streams_on_gpu(problem), 0.0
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
        spans = 2 * allowed_costs(problem.cost).abs().amax((1, 2))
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
        and not (gpu.takes_dense(problem) or gpu.takes_streamed(problem) or _streams(problem))
    )


def _iterates_on_gpu(scaled: _Scaled) -> bool:
    """A caller in float64 wants more digits than the kernel has."""
    return scaled.like.dtype == torch.float32 and gpu.takes_dense(scaled.problem)


def _streams_on_gpu(problem: Problem) -> bool:
    return gpu.takes_streamed(problem) and (not gpu.takes_dense(problem) or _large(problem))


def _large(problem: Problem) -> bool:
    """Whether its costs and their kernel are too much to hold, and need not be."""
    if problem.dense or isinstance(problem.cost, Tensor):
        return False
    size = 2 * problem.a.nbytes * problem.b.shape[1]
    return not is_roomy_for(size, problem.x.device)


def _streams(problem: Problem) -> bool:
    if problem.dense:
        return False
    return _large(problem) or (
        problem.symmetric and float(problem.a.min()) < _SMALLEST_SYMMETRIC_WEIGHT
    )
