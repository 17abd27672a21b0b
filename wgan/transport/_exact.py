"""Exact transport on a cost matrix, solved on the CPU in float64."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wgan.transport._solution import ConvergenceError


class Exact(NamedTuple):
    """An optimal plan as its few non-zero entries, with its potentials."""

    rows: Tensor
    columns: Tensor
    mass: Tensor
    f: Tensor
    g: Tensor
    iterations: int


def solve_exact(costs: Tensor, a: Tensor | None, b: Tensor | None) -> Exact:
    """Solve one problem with finite costs. None stands for uniform weights."""
    n, m = costs.shape
    matrix = costs.cpu().double().contiguous().numpy()
    if a is None and b is None and n == m:
        from wgan.transport._assignment import assign

        columns, g, iterations = assign(matrix)
        rows, mass = np.arange(n), np.full(n, 1 / n)
        f = matrix[rows, columns] - g[columns]
    else:
        plan, f, g = _network_simplex(matrix, _simplex_point(a, n), _simplex_point(b, m))
        rows, columns = plan.nonzero()
        mass, iterations = plan[rows, columns], 0  # POT does not report its pivots.
    shift = g.mean()
    tensors = (torch.from_numpy(array) for array in (rows, columns, mass, f + shift, g - shift))
    return Exact._make([*tensors, iterations])


def _simplex_point(weights: Tensor | None, size: int) -> NDArray[np.float64]:
    values = np.ones(size) if weights is None else weights.cpu().double().numpy()
    return values / values.sum()


def _network_simplex(costs: Any, a: Any, b: Any) -> tuple[Any, Any, Any]:
    import ot

    # POT calls negative costs infeasible and has absolute tolerances, so it gets costs in [0, 1].
    lowest = costs.min(1)
    excess = costs - lowest[:, None]
    span = excess.max() or 1.0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The result code says the same.
        plan, log = ot.emd(a, b, excess / span, numItermax=2**31 - 1, log=True)
    if log["result_code"] != 1:
        raise ConvergenceError(f"The exact solver found no optimum: {log['warning']}")
    f, g = log["u"] * span, log["v"] * span
    # Huge entries push the others below POT's tolerance. No optimum uses an entry that costs more
    # than a whole cycle of those just used, so such entries can be lowered.
    ceiling = 2 * min(costs.shape) * excess[plan > 0].max()
    if 0 < ceiling < span / 100:
        plan, f, g = _network_simplex(np.minimum(excess, ceiling), a, b)
    f += lowest
    # A point without mass gets the tightest feasible potential: the price of adding some.
    g[b == 0] = (costs[:, b == 0] - f[:, None])[a > 0].min(0)
    f[a == 0] = (costs[a == 0] - g).min(1)
    return plan, f, g


def mass_response(solution: Exact, weight_change: Tensor) -> Tensor:
    """How the plan's entries follow a small change of the concatenated weights (a, b)."""
    ends = torch.cat([solution.rows, solution.columns + len(solution.f)])
    return _SupportSolve.apply(weight_change, ends, len(weight_change), False)


class _SupportSolve(torch.autograd.Function):
    """The pseudo-inverse of the support's incidence matrix, or of its transpose."""

    @staticmethod
    def forward(vector: Tensor, ends: Tensor, points: int, transposed: bool) -> Tensor:
        edges = len(ends) // 2
        if not vector.any():  # Always so, except within a second derivative.
            return vector.new_zeros(points if transposed else edges)
        from scipy.sparse import csr_array
        from scipy.sparse.linalg import lsqr

        entries = np.ones(2 * edges), (ends.numpy(), np.tile(np.arange(edges), 2))
        incidence = csr_array(entries, shape=(points, edges))
        system, target = incidence.T if transposed else incidence, vector.detach().cpu().double()
        answer = lsqr(system, target.numpy(), atol=1e-14, btol=1e-14, iter_lim=20 * points)[0]
        return torch.from_numpy(answer).to(vector)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, ends, ctx.points, ctx.transposed = inputs
        ctx.save_for_backward(ends)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (ends,) = ctx.saved_tensors
        return _SupportSolve.apply(upstream, ends, ctx.points, not ctx.transposed), None, None, None
