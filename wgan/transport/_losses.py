"""The three losses: check the input, solve off the tape, inject the gradients."""

import functools
import warnings
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor

from wgan.transport import _costs, _inputs
from wgan.transport._costs import Cost
from wgan.transport._entropic import Settings, Term, solve_matrix, solve_points
from wgan.transport._exact import Exact, mass_response, solve_exact
from wgan.transport._injection import off_tape, outside_compiler, set_gradients
from wgan.transport._solution import ConvergenceError, ConvergenceWarning, Solution

P = ParamSpec("P")
T = TypeVar("T")
MAX_ITERATIONS = 5000


def _entry_point(function: Callable[P, T]) -> Callable[P, T]:
    """Keep autocast and the compiler out of a solve."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        x = args[0] if args else kwargs.get("x")
        kind = x.device.type if isinstance(x, Tensor) else "cpu"
        with torch.autocast(kind, enabled=False):
            return function(*args, **kwargs)

    return outside_compiler(call)


def _prepare(
    x: Tensor, y: Tensor, a: Tensor | None, b: Tensor | None, cost: Cost
) -> tuple[Tensor, Tensor, Tensor, Tensor, Cost]:
    _inputs.check_clouds(x, y, a, b)
    _costs.check_cost(cost)
    off_tape(_inputs.check_values, x, y, a, b)
    dtype = _inputs.working_dtype(x, y)
    x, y, cost = _costs.reduce_cosine(x.to(dtype), y.to(dtype), cost)
    return x, y, _inputs.normalised(a, x), _inputs.normalised(b, y), cost


@_entry_point
def emd(
    x: Tensor,
    y: Tensor,
    a: Tensor | None = None,
    b: Tensor | None = None,
    cost: Cost = "sqeuclidean",
) -> Tensor:
    """The exact transport cost min ⟨P, C⟩ between (n, d) and (m, d) points with weights a and b.

    Twice differentiable in the points, the weights and the parameters of a callable cost.
    """
    found, pair_costs, a, b = _solve_pairs(x, y, a, b, cost)
    mass = found.mass.to(pair_costs)
    weights, potentials = torch.cat([a, b]), torch.cat([found.f, found.g]).to(mass)
    value = mass @ pair_costs.detach()
    loss = set_gradients(value, (pair_costs, weights), (mass, potentials), linear=True)
    if weights.requires_grad and pair_costs.requires_grad:
        # Zero, with a zero gradient: it carries the mixed second derivative.
        moved = mass_response(found, weights - weights.detach())
        loss = loss + moved @ (pair_costs - pair_costs.detach())
    return loss


@_entry_point
def solve_emd(
    x: Tensor,
    y: Tensor,
    a: Tensor | None = None,
    b: Tensor | None = None,
    cost: Cost = "sqeuclidean",
) -> Solution:
    """The full solution behind `emd`."""
    with torch.no_grad():
        found, pair_costs, a, b = _solve_pairs(x, y, a, b, cost)
    mass, f, g = (tensor.to(pair_costs) for tensor in (found.mass, found.f, found.g))
    rows, columns = found.rows.to(mass.device), found.columns.to(mass.device)
    errors = torch.cat([a.index_add(0, rows, -mass), b.index_add(0, columns, -mass)])

    def build_plan() -> Tensor:
        return mass.new_zeros(len(f), len(g)).index_put_((rows, columns), mass)

    residual = float(errors.abs().sum())
    return Solution(mass @ pair_costs, f, g, found.iterations, residual, True, build_plan)


def _solve_pairs(
    x: Tensor, y: Tensor, given_a: Tensor | None, given_b: Tensor | None, cost: Cost
) -> tuple[Exact, Tensor, Tensor, Tensor]:
    """The exact solution, the differentiable costs of its pairs, and the weights."""
    x, y, a, b, cost = _prepare(x, y, given_a, given_b, cost)
    assignment = given_a is None and given_b is None and len(x) == len(y)
    remedy = "Use sinkhorn or sinkhorn_divergence, which stream in blocks, or fewer points."
    _inputs.check_fits(len(x), len(y), 16 if assignment else 64, torch.device("cpu"), remedy)
    own_costs = _costs.cost_matrix(x, y, cost) if callable(cost) else None

    def solve(x: Tensor, y: Tensor, a: Tensor, b: Tensor, costs: Tensor | None) -> Exact:
        if costs is None:
            x, y = (x.cpu(), y.cpu()) if x.device.type == "mps" else (x, y)
            costs = _costs.cost_matrix(*_costs.centred(x.double(), y.double()), cost)
        _inputs.check_finite("cost(x, y)", costs)
        return solve_exact(costs, a, b)

    found = off_tape(solve, x, y, given_a, given_b, own_costs)
    rows, columns = found.rows.to(x.device), found.columns.to(x.device)
    if own_costs is not None:
        return found, own_costs[rows, columns], a, b
    pairs = _costs.paired_costs(x.index_select(0, rows), y.index_select(0, columns), cost)
    off_tape(functools.partial(_inputs.check_finite, f"The cost in {x.dtype}"), pairs)
    return found, pairs, a, b


@_entry_point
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
    """The entropic cost min ⟨P, C⟩ + ε KL(P | a⊗b), with ε in the units of the cost.

    Raises ConvergenceError if the L1 error of the plan's marginals stays above `tolerance`
    (by default 1e-4, or 1e-9 for float64 points).
    """
    settings = Settings(epsilon, tolerance, max_iterations)
    return _entropic_loss(*_prepare(x, y, a, b, cost), settings)


@_entry_point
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
    settings = Settings(epsilon, tolerance, max_iterations)
    x, y, a, b, cost = _prepare(x, y, a, b, cost)
    symmetric = not callable(cost)
    own_x = _entropic_loss(x, x, a, a, cost, settings, symmetric)
    own_y = _entropic_loss(y, y, b, b, cost, settings, symmetric)
    divergence = _entropic_loss(x, y, a, b, cost, settings) - (own_x + own_y) / 2
    # The built-in costs have positive kernels, so a negative value can only be rounding.
    return divergence - divergence.detach().clamp(max=0) if symmetric else divergence


@_entry_point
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
    """The full solution behind `sinkhorn`. If it has not converged, it comes with a warning."""
    settings = Settings(epsilon, tolerance, max_iterations)
    with torch.no_grad():
        solution = _solve_term(*_prepare(x, y, a, b, cost), settings, False)[0].solution
    if not solution.converged:
        warnings.warn(_not_converged(solution), ConvergenceWarning, stacklevel=4)
    return solution


def _solve_term(
    x: Tensor, y: Tensor, a: Tensor, b: Tensor, cost: Cost, settings: Settings, symmetric: bool
) -> tuple[Term, tuple[Tensor, ...]]:
    """A solved term, and the tensors to which its gradients belong."""
    if callable(cost):
        remedy = "Use a built-in cost, which streams in blocks, or fewer points."
        _inputs.check_fits(len(x), len(y), 32, x.device, remedy)
        costs = _costs.cost_matrix(x, y, cost)
        return off_tape(functools.partial(solve_matrix, settings=settings), costs, a, b), (costs,)
    recording = torch.is_grad_enabled()
    wanted = recording and x.requires_grad, recording and y.requires_grad and not symmetric
    solve = functools.partial(
        solve_points, cost=cost, settings=settings, wanted=wanted, symmetric=symmetric
    )
    return off_tape(solve, x, y, a, b), (x, y)


def _entropic_loss(
    x: Tensor,
    y: Tensor,
    a: Tensor,
    b: Tensor,
    cost: Cost,
    settings: Settings,
    symmetric: bool = False,
) -> Tensor:
    (solution, grads), inputs = _solve_term(x, y, a, b, cost, settings, symmetric)
    if not solution.converged:
        raise ConvergenceError(_not_converged(solution))
    if not (torch.is_grad_enabled() and any(each.requires_grad for each in (*inputs, a, b))):
        return solution.value
    if symmetric:
        doubled = None if grads[0] is None else 2 * grads[0]
        return set_gradients(solution.value, (x, a), (doubled, 2 * solution.f))
    return set_gradients(solution.value, (*inputs, a, b), (*grads, solution.f, solution.g))


def _not_converged(solution: Solution) -> str:
    return (
        f"Sinkhorn did not converge: the residual is {solution.residual:.2g} after "
        f"{solution.iterations} iterations. Raise epsilon, max_iterations or tolerance, or use emd."
    )
