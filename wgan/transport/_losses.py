"""The public losses: check the input, state the problem, and solve it."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import ParamSpec, TypeVar, cast

import torch
from torch import Tensor

from wgan._runtime.device import require_memory
from wgan.transport import _costs, _inputs
from wgan.transport._costs import Cost
from wgan.transport._injection import off_tape, outside_compiler
from wgan.transport._problem import (
    ConvergenceError,
    ConvergenceWarning,
    Problem,
    Solution,
    unbatched,
)
from wgan.transport._solve import differentiable, solve
from wgan.transport._solvers.exact import Pairs

P = ParamSpec("P")
T = TypeVar("T")
MAX_ITERATIONS = 5000
_CLOUD_ARGUMENTS = """

    Args:
        x, y: (n, d) and (m, d) points.
        a, b: Their weights, which each sum to 1; uniform by default.
        cost: "sqeuclidean", "euclidean", "cityblock", "cosine", or a function of x and y that
            returns the (n, m) costs."""
_SINKHORN_ARGUMENTS = f"""{_CLOUD_ARGUMENTS}
        epsilon: The weight of the entropy, in the units of the cost.
        tolerance: The L1 error of the plan's marginals to reach; 1e-4, or 1e-9 in float64.
        max_iterations: After these a loss raises ConvergenceError, and `solve_sinkhorn` warns."""


def _entry_point(arguments: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Keep autocast and the compiler out of a solve, and document the arguments."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            x = args[0] if args else kwargs.get("x")
            device = x.device.type if isinstance(x, Tensor) else "cpu"
            if not torch.is_autocast_enabled(device):
                return function(*args, **kwargs)
            with torch.autocast(device, enabled=False):
                return function(*args, **kwargs)

        call.__doc__ = f"{function.__doc__}{arguments}"
        return outside_compiler(call)

    return decorate


@_entry_point(_CLOUD_ARGUMENTS)
def emd(
    x: Tensor,
    y: Tensor,
    a: Tensor | None = None,
    b: Tensor | None = None,
    cost: Cost = "sqeuclidean",
) -> Tensor:
    """The exact transport cost min ⟨P, C⟩, twice differentiable in points, weights and cost."""
    problem = _with_costs(_state(x, y, a, b, cost), cost)
    solution = solve(problem)
    loss = differentiable(problem, solution)
    if problem.a.requires_grad or problem.b.requires_grad:
        loss = loss + cast(Pairs, solution.coupling).mixed_term(problem)
    return loss.squeeze(0)


@_entry_point(_CLOUD_ARGUMENTS)
def solve_emd(
    x: Tensor,
    y: Tensor,
    a: Tensor | None = None,
    b: Tensor | None = None,
    cost: Cost = "sqeuclidean",
) -> Solution:
    """The full solution behind `emd`."""
    with torch.no_grad():
        return unbatched(solve(_with_costs(_state(x, y, a, b, cost), cost)))


@_entry_point(_SINKHORN_ARGUMENTS)
def sinkhorn(
    x: Tensor,
    y: Tensor,
    a: Tensor | None = None,
    b: Tensor | None = None,
    cost: Cost = "sqeuclidean",
    epsilon: float = 0.05,
    *,
    tolerance: float | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Tensor:
    """The entropic cost min ⟨P, C⟩ + ε KL(P | a⊗b)."""
    problem = _entropic(_state(x, y, a, b, cost), epsilon, tolerance, max_iterations)
    return _converged_loss(_with_costs(problem, cost)).squeeze(0)


@_entry_point(_SINKHORN_ARGUMENTS)
def sinkhorn_divergence(
    x: Tensor,
    y: Tensor,
    a: Tensor | None = None,
    b: Tensor | None = None,
    cost: Cost = "sqeuclidean",
    epsilon: float = 0.05,
    *,
    tolerance: float | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Tensor:
    """OT(x, y) − ½ OT(x, x) − ½ OT(y, y), where OT is `sinkhorn`; zero for equal clouds."""
    problem = _entropic(_state(x, y, a, b, cost), epsilon, tolerance, max_iterations)
    x, y, a, b = problem.x, problem.y, problem.a, problem.b
    if callable(cost):
        own_x = _converged_loss(_with_costs(problem._replace(y=x, b=a), cost))
        own_y = _converged_loss(_with_costs(problem._replace(x=y, a=b), cost))
        return (_converged_loss(_with_costs(problem, cost)) - (own_x + own_y) / 2).squeeze(0)
    divergence = _converged_loss(problem)
    for points, weights in ((x, a), (y, b)):
        own = problem._replace(
            x=points, y=points.detach(), a=weights, b=weights.detach(), symmetric=True
        )
        # By symmetry, the gradient in one side is that of half the value.
        half = _converged(own)
        divergence = divergence - differentiable(own, replace(half, value=half.value / 2))
    # The built-in costs have positive kernels, so a negative value can only be rounding.
    return (divergence - divergence.detach().clamp(max=0)).squeeze(0)


@_entry_point(_SINKHORN_ARGUMENTS)
def solve_sinkhorn(
    x: Tensor,
    y: Tensor,
    a: Tensor | None = None,
    b: Tensor | None = None,
    cost: Cost = "sqeuclidean",
    epsilon: float = 0.05,
    *,
    tolerance: float | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Solution:
    """The full solution behind `sinkhorn`."""
    with torch.no_grad():
        problem = _entropic(_state(x, y, a, b, cost), epsilon, tolerance, max_iterations)
        solution = solve(_with_costs(problem, cost))
    if not solution.converged:
        warnings.warn(_not_converged(solution), ConvergenceWarning, stacklevel=4)
    return unbatched(solution)


def _state(x: Tensor, y: Tensor, a: Tensor | None, b: Tensor | None, cost: Cost) -> Problem:
    """The checked arguments as a batch of one exact problem. `_with_costs` calls a function."""
    _inputs.check_clouds(x, y, a, b)
    _costs.check_cost(cost)
    off_tape(_inputs.check_values, x, y, a, b)
    dtype = _inputs.working_dtype(x, y)
    x, y, name = _costs.reduce_cosine(x.to(dtype), y.to(dtype), "" if callable(cost) else cost)
    x, y = x.unsqueeze(0), y.unsqueeze(0)
    return Problem(x, y, _inputs.normalised(a, x), _inputs.normalised(b, y), name)


def _entropic(problem: Problem, epsilon: float, tolerance: float | None, budget: int) -> Problem:
    _inputs.check_positive("epsilon", epsilon)
    _inputs.check_positive("max_iterations", budget)
    if tolerance is not None:
        _inputs.check_positive("tolerance", tolerance)
    return problem._replace(epsilon=float(epsilon), tolerance=tolerance, max_iterations=int(budget))


def _with_costs(problem: Problem, cost: Cost) -> Problem:
    if not callable(cost):
        return problem
    (x,), (y,) = problem.x, problem.y
    remedy = "Use sinkhorn with a built-in cost, which streams in blocks, or fewer points."
    require_memory(32 * len(x) * len(y), x.device, f"A {len(x):,}×{len(y):,} cost", remedy)
    costs = cost(x, y)
    if not isinstance(costs, Tensor) or costs.shape != (len(x), len(y)):
        raise ValueError(f"cost(x, y) must return a tensor of shape {(len(x), len(y))}.")
    return problem._replace(cost=costs.to(x.dtype)[None])


def _converged_loss(problem: Problem) -> Tensor:
    return differentiable(problem, _converged(problem))


def _converged(problem: Problem) -> Solution:
    solution = solve(problem)
    if not solution.converged:
        raise ConvergenceError(_not_converged(solution))
    return solution


def _not_converged(solution: Solution) -> str:
    return (
        f"Sinkhorn did not converge: the residual is {solution.residual:.2g} after "
        f"{solution.iterations} iterations. Raise epsilon, max_iterations or tolerance, or use emd."
    )
