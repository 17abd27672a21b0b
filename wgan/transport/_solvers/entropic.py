"""Entropic transport: chooses the precision and the kernel, and works in units of ε."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from wgan._runtime.device import float64_device, is_roomy_for, rounds_products
from wgan.transport._costs import add_barriers, allowed_costs, centred, cost_matrix, priced_out
from wgan.transport._problem import NonFiniteError, Problem, Solution, normalised
from wgan.transport._solvers import gpu
from wgan.transport._solvers.dense import DenseKernel
from wgan.transport._solvers.drivers import Iterate, converge, count
from wgan.transport._solvers.plans import Factored, Plans
from wgan.transport._solvers.softmin import SoftminKernel

# Beyond this ratio of cost to ε, rounding in the type swamps the exponents of the kernel.
_RESOLUTION = {torch.float32: 2e3, torch.float64: 1e12}
_JOINED = "a", "b", "epsilon"
_COMPILED_FOR = ("cpu",)
_SMALLEST_SYMMETRIC_WEIGHT = 1e-6  # Below this, only soft minima have the range.


def solve_entropic(problems: Sequence[Problem]) -> list[Solution]:
    """Several problems must be `dense`, and differ only in their clouds, barriers and ε.

    Their costs are formed at each one's own width, and then solved as one batch.
    """
    like = problems[0].x
    scaled, lengths, spread = _in_units(problems)
    whole, sizes = scaled[0], [len(problem.a) for problem in scaled]
    if len(scaled) > 1:
        joined: Any = {key: torch.cat([getattr(one, key) for one in scaled]) for key in _JOINED}
        whole = whole._replace(**joined)
    usual, least = (1e-9, 1e-13) if like.dtype == torch.float64 else (1e-4, 5e-6)
    tolerance = max(whole.tolerance or usual, least, min(spread, 1e12) * 1e-15)
    kernel = _kernel(scaled, whole._replace(tolerance=tolerance), like.dtype, spread)
    if whole.iterations is not None and whole.from_zero and isinstance(kernel, DenseKernel):
        found = _counted_from_zero(kernel, whole.iterations)
    elif whole.iterations is not None:
        found = count(kernel, whole.iterations)
    else:
        is_symmetric = whole.symmetric == len(whole.a)
        found = converge(kernel, tolerance, whole.max_iterations, 0 if is_symmetric else spread)

    values = (whole.a * found.f).sum(1) + (whole.b * found.g).sum(1)
    if whole.rho is not None:
        left_out = (whole.a * unmoved(found.f, whole.rho), whole.b * unmoved(found.g, whole.rho))
        values = (whole.rho + 1) * left_out[0].sum(1) + whole.rho * left_out[1].sum(1)
    if isinstance(kernel, SoftminKernel):
        plans = [kernel.plans(found, lengths[0])]
    else:
        values = (kernel.plan.dense() * kernel.costs).sum((1, 2)) if whole.primal else values
        parts = map(Factored, *(factor.split(sizes) for factor in kernel.plan))
        plans = list(
            map(Plans, parts, [one.x for one in scaled], [one.y for one in scaled], lengths)
        )
    residual = found.residual if found.settled else max(found.residual, 1.0)
    residual = math.inf if spread > _RESOLUTION[whole.x.dtype] else residual
    values, f, g = (
        (side * cast(Any, whole.epsilon)).to(like)
        for side in (values.unsqueeze(1), found.f, found.g)
    )
    return [
        Solution(*own[:3], found.iterations, residual, residual <= tolerance, own[3])
        for own in zip(
            values[:, 0].split(sizes), f.split(sizes), g.split(sizes), plans, strict=True
        )
    ]


def _counted_from_zero(kernel: DenseKernel, iterations: int) -> Iterate:
    """The first iteration is in logarithms: a far column gets less mass than a kernel resolves."""
    costs, a, b = kernel.costs, kernel.problem.a, kernel.problem.b
    f, g = -(b.log().unsqueeze(1) - costs).logsumexp(2), torch.zeros_like(b)
    if iterations > 1:
        g = -((a.log() + f).unsqueeze(2) - costs).logsumexp(1)
    found = count(kernel, max(1, iterations - 1), Iterate(f, g, 0, math.nan))
    return found._replace(iterations=iterations)


def _in_units(problems: Sequence[Problem]) -> tuple[list[Problem], list[Any], float]:
    """Centred and in units of ε, in float64 if float32 would not do. ε is a number or (B, 1).

    With them come what the clouds were divided by, and a bound on the range of the costs.
    """
    first, is_symmetric = problems[0], problems[0].symmetric == len(problems[0].a)
    clouds = [centred(one.x, one.x if is_symmetric else one.y) for one in problems]
    enough, spread = not rounds_products(first.x.device) or _streams_on_gpu(first), 0.0
    if first.iterations is None:
        ratios = list(itertools.chain(*map(spreads, problems, clouds)))
        # A huge ε multiplies the rounding of the scalings' logarithms into the value.
        enough = enough and min(ratios) > 1 and max(ratios) < _RESOLUTION[torch.float32]
        spread = max(ratios)
    scaled, lengths = [], []
    for problem, (x, y) in zip(problems, clouds, strict=True):
        a, b, cost, rho = problem.a, problem.b, problem.cost, problem.rho
        if not enough and x.dtype != torch.float64:
            x = problem.x.to(float64_device(x.device)).double()
            x, y = centred(x, x if is_symmetric else problem.y.to(x.device).double())
            a, b = normalised(a.to(x.device), x), normalised(b.to(x.device), y)
        epsilon: Any = problem.epsilon
        if isinstance(epsilon, Tensor):
            epsilon = epsilon.to(x.device).to(x.dtype).unsqueeze(1)
        length = epsilon**0.5 if isinstance(cost, str) and cost == "sqeuclidean" else epsilon
        divisor = length.unsqueeze(2) if isinstance(length, Tensor) else length
        for cloud in [x] if y is x else [x, y]:
            cloud.div_(divisor)
        rho = rho and rho / epsilon
        if isinstance(cost, Tensor):
            cost = cost.to(x.device).to(x.dtype) / divisor
            if problem.iterations is None:  # It must also cost more than to leave the mass unmoved.
                cost = priced_out(cost, margin=100 * (1 + (rho or 0)))
        scaled.append(problem._replace(x=x, y=y, a=a, b=b, cost=cost, epsilon=epsilon, rho=rho))
        lengths.append(length)
    return scaled, lengths, spread


def _kernel(
    problems: Sequence[Problem], whole: Problem, dtype: torch.dtype, spread: float
) -> DenseKernel | SoftminKernel:
    """`whole` has the weights of all the `problems`, and `dtype` is the caller's."""
    # A caller in float64 wants more digits than the launches have.
    on_gpu = dtype == torch.float32 and gpu.takes_dense(whole)
    # They hold whole potentials in float32, whose rounding must stay below the tolerance.
    resolves = whole.x.dtype == torch.float32 and spread * 1e-7 <= (whole.tolerance or 0)
    if not whole.dense and (soft := _softmin_kernel(whole, on_gpu, resolves)):
        return soft
    parts = [
        cost_matrix(one.x, one.y, one.cost) if isinstance(one.cost, str) else one.cost
        for one in problems
    ]
    for costs, problem in zip(parts, problems, strict=True):
        if problem.barriers is not None:
            add_barriers(costs, problem.barriers, margin=100)
    costs = torch.cat(parts) if len(parts) > 1 else parts[0]
    if on_gpu:
        from wgan.transport._solvers.dense_gpu import GpuKernel

        return GpuKernel(costs, whole, resolves)
    if costs.device.type in _COMPILED_FOR:
        from wgan.transport._solvers.dense_cpu import CpuKernel

        return CpuKernel(costs, whole)
    return DenseKernel(costs, whole)


def _softmin_kernel(problem: Problem, on_gpu: bool, resolves: bool) -> SoftminKernel | None:
    """None where a dense kernel serves the problem."""
    is_large, is_counted = _is_large(problem), problem.iterations is not None
    if not is_large and on_gpu and (resolves or is_counted):
        return None
    needs_range = is_large or is_counted or problem.rho is not None or _streams_on_gpu(problem)
    if not needs_range and not (problem.symmetric and problem.a.min() < _SMALLEST_SYMMETRIC_WEIGHT):
        return None
    if gpu.takes_streamed(problem):
        from wgan.transport._solvers.streamed_gpu import StreamedGpuKernel

        return StreamedGpuKernel(problem)
    if isinstance(problem.cost, str) and not is_large:
        problem = problem._replace(cost=cost_matrix(problem.x, problem.y, problem.cost))
    return SoftminKernel(problem)


def _streams_on_gpu(problem: Problem) -> bool:
    return gpu.takes_streamed(problem) and (not gpu.takes_dense(problem) or _is_large(problem))


def _is_large(problem: Problem) -> bool:
    """Whether its costs and their matrix are too much to hold, and need not be."""
    size = 2 * problem.a.nbytes * problem.b.shape[1]
    return isinstance(problem.cost, str) and not is_roomy_for(size, problem.x.device)


def unmoved(potential: Tensor, rho: float) -> Tensor:
    """The share of each point's weight that an unbalanced plan leaves out; it may be negative."""
    return -(-potential / rho).clamp(max=60).expm1()


def spreads(problem: Problem, clouds: tuple[Tensor, Tensor]) -> list[float]:
    """A bound on the range of each problem's costs, over its ε. The `clouds` are centred."""
    x, y = clouds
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
    return ratios
