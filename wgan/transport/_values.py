"""The three losses of a batch of clouds, as (B,) differentiable values."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from wgan.transport._costs import centred, forbidden_pairs
from wgan.transport._injection import inject, off_tape
from wgan.transport._inputs import Clouds, Options, check, state
from wgan.transport._masses import Masses
from wgan.transport._problem import ConvergenceError, Problem, Solution
from wgan.transport._solve import differentiable, solve
from wgan.transport._solvers import gpu
from wgan.transport._solvers.entropic import spreads
from wgan.transport._solvers.exact import Pairs
from wgan.transport._solvers.plans import Plans

Values = Callable[[Clouds, Options], Tensor]
# Entries of the costs that are solved together. On a CPU, Sinkhorn's should stay in the cache.
_CACHED_ENTRIES, _HELD_ENTRIES = 2**20, 2**24
_WIDE_SPREAD = 1e6


def evaluate(values: Values, clouds: Clouds, options: Options) -> Tensor:
    """Check the numbers, and solve a large batch in parts, whose plans are freed in between."""
    check(clouds, options)
    (count, n, _), m = clouds.x.shape, clouds.y.shape[1]
    cached = clouds.x.is_cpu and options.epsilon is not None
    size = max(1, (_CACHED_ENTRIES if cached else _HELD_ENTRIES) // max(n, m) ** 2)
    size = min(size, gpu.MOST_PROBLEMS // 3)
    if count <= size:
        return values(clouds, options)
    sizes = [min(size, count - start) for start in range(0, count, size)]
    columns = [[None] * len(sizes) if cloud is None else cloud.split(sizes) for cloud in clouds]
    return torch.cat([values(Clouds(*part), options) for part in zip(*columns, strict=True)])


def exact(clouds: Clouds, options: Options) -> Tensor:
    problem = state(clouds, options)
    (solution,) = solve(problem)
    loss = differentiable(problem, solution)
    if problem.a.requires_grad or problem.b.requires_grad:
        loss = loss + cast(Pairs, solution.coupling).mixed_term(problem)
    return loss


def entropic(clouds: Clouds, options: Options) -> Tensor:
    return _entropic(state(clouds, options), clouds.a, clouds.b)


def divergence(clouds: Clouds, options: Options) -> Tensor:
    problem = state(clouds, options)
    x, y, a, b = problem.x, problem.y, problem.a, problem.b
    # A cloud with very light points needs another kernel against itself than against others.
    if clouds.a is None and clouds.b is None and _suits_one_batch(problem):
        return _as_one_batch(problem)
    total = _entropic(problem, clouds.a, clouds.b)
    if problem.rho is not None:
        total = total + Masses(clouds.a, clouds.b, problem).gap_cost()
    if clouds.within_x is not None and clouds.within_y is not None:
        own_x = _entropic(problem._replace(y=x, b=a, cost=clouds.within_x), clouds.a, clouds.a)
        own_y = _entropic(problem._replace(x=y, a=b, cost=clouds.within_y), clouds.b, clouds.b)
        return total - (own_x + own_y) / 2
    # Each cloud keeps its side, so that a fixed count gives equal clouds a zero gradient.
    own = problem._replace(symmetric=len(x))
    total = total - _half(own._replace(y=x.detach(), b=a.detach()), clouds.a)
    total = total - _half(own._replace(x=y.detach(), a=b.detach()), clouds.b)
    # The built-in costs have positive kernels, so a negative value is only the solver's error.
    return total - total.detach().clamp(max=0)


def _suits_one_batch(problem: Problem) -> bool:
    """Whether one solve of all three problems saves more than a needless gradient costs."""
    count, n, d = problem.x.shape
    is_plain = problem.iterations is None and problem.rho is None and isinstance(problem.cost, str)
    if not is_plain or problem.x.shape != problem.y.shape:
        return False
    if gpu.takes_dense(problem):
        return count * n * n * (d + 64) <= 2**31
    return problem.x.is_cpu and count * n * n * (d + 8) <= 2**23


def _as_one_batch(problem: Problem) -> Tensor:
    """The divergence, from one solve and one injection."""
    inputs = problem[:2]
    wanted = [torch.is_grad_enabled() and tensor.requires_grad for tensor in inputs]
    value, gradients = off_tape(_with_gradients, problem, *wanted)
    return inject(value, inputs, gradients, linear=False) if any(wanted) else value


def _with_gradients(
    problem: Problem, for_x: bool, for_y: bool
) -> tuple[Tensor, list[Tensor | None]]:
    (x, y, a, b), count = problem[:4], len(problem.x)
    x, y, a, b = map(torch.cat, [(x, x, y), (y, x, y), (a, a, b), (b, a, b)])
    solution = _converged(problem._replace(x=x, y=y, a=a, b=b, symmetric=2 * count))
    assert isinstance(problem.cost, str) and isinstance(solution.coupling, Plans)
    in_left, in_right = solution.coupling.pull_back(problem.cost, for_x or for_y, for_y)
    crossed, own_x, own_y = (slice(count * part, count * (part + 1)) for part in range(3))
    # By symmetry, the gradient of half a cloud's own value is that in one side.
    gradients = [
        None if in_left is None else in_left[crossed] - in_left[own_x],
        None if in_left is None or in_right is None else in_right[crossed] - in_left[own_y],
    ]
    own = solution.value[own_x] + solution.value[own_y]
    return solution.value[crossed].sub(own, alpha=0.5).clamp_(min=0), gradients


def _entropic(problem: Problem, a: Tensor | None, b: Tensor | None) -> Tensor:
    value = differentiable(problem, _converged(problem))
    return value if problem.rho is None else Masses(a, b, problem).value(value)


def _half(own: Problem, weights: Tensor | None) -> Tensor:
    """Half the value of a cloud against itself. By symmetry, its gradient is one side's."""
    solution = _converged(own)
    half = differentiable(own, replace(solution, value=solution.value / 2))
    return half if own.rho is None else Masses(weights, weights, own).value(2 * half) / 2


def _converged(problem: Problem) -> Solution:
    (solution,) = solve(problem)
    check_forbidden(problem, solution)
    if problem.iterations is None and not solution.converged:
        raise ConvergenceError(not_converged(problem, solution))
    return solution


def check_forbidden(problem: Problem, solution: Solution) -> None:
    """Raise if a balanced Sinkhorn problem has no plan without the pairs of infinite cost."""
    if problem.epsilon is None or problem.iterations is not None or problem.rho is not None:
        return

    def check(plain: Problem) -> None:
        if (forbidden := forbidden_pairs(plain.cost)) is None:
            return
        if not solution.converged or solution.plan[forbidden].sum() > 1e-9:
            # Sinkhorn may only have been slow. The exact solver knows, and raises.
            solve(plain._replace(cost=torch.where(forbidden, torch.inf, 0.0), epsilon=None))

    if isinstance(problem.cost, Tensor):
        off_tape(check, problem)


def not_converged(problem: Problem, solution: Solution) -> str:
    spread = max(off_tape(spreads, problem, centred(problem.x, problem.y)))
    if spread > _WIDE_SPREAD:
        return (
            f"Sinkhorn did not converge: the costs range over {spread:.1g} times epsilon, which "
            "is too wide. Remove the far points, raise epsilon, or use emd."
        )
    return (
        f"Sinkhorn did not converge: the residual is {solution.residual:.2g} after "
        f"{solution.iterations} iterations. Raise epsilon, max_iterations or tolerance, or use emd."
    )
