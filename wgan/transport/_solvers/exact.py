"""Exact transport, solved on the CPU in float64."""

import functools
import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wgan._runtime.device import CPU, require_memory
from wgan.transport._costs import add_barriers, centred, cost_matrix, paired_costs
from wgan.transport._inputs import check_finite
from wgan.transport._problem import ConvergenceError, Problem, Solution


class Pairs(NamedTuple):
    """Optimal plans as their few non-zero entries, (B, k) each, padded with massless ones."""

    rows: Tensor  # Counted through the whole batch, as the columns are.
    columns: Tensor
    mass: Tensor
    n: int
    m: int

    def dense(self) -> Tensor:
        plans = self.mass.new_zeros(len(self.mass) * self.n, self.m)
        plans.index_put_((self.rows, self.columns % self.m), self.mass, accumulate=True)
        return plans.view(-1, self.n, self.m)

    def costs(self, problem: Problem) -> Tensor:
        """The entries' costs, twice differentiable."""
        if isinstance(problem.cost, Tensor):
            return problem.cost.flatten(0, 1)[self.rows, self.columns % self.m]
        x = problem.x
        if not self.rows.shape[1] == self.n == self.m:  # An assignment has the rows in order.
            x = functional.embedding(self.rows, x.flatten(0, 1))
        y = functional.embedding(self.columns, problem.y.flatten(0, 1))
        return paired_costs(x, y, problem.cost)

    def gradients(self, problem: Problem) -> tuple[list[Tensor], list[Tensor]]:
        return [self.costs(problem)], [self.mass]

    def mixed_term(self, problem: Problem) -> Tensor:
        """Zero, with a zero gradient. It carries the second derivative in weights and costs."""
        weights, used = torch.cat([problem.a.flatten(), problem.b.flatten()]), self.mass > 0
        ends = torch.cat([self.rows[used], self.columns[used] + problem.a.numel()])
        moved = _SupportSolve.apply(weights - weights.detach(), ends.cpu(), len(weights), False)
        costs = self.costs(problem)
        return (torch.zeros_like(costs).masked_scatter(used, moved) * (costs - costs.detach())).sum(
            1
        )


def solve_exact(problem: Problem) -> Solution:
    like, (count, n), m = problem.x, problem.a.shape, problem.b.shape[1]
    a, b = problem.a.cpu().numpy(), problem.b.cpu().numpy()
    assignment = n == m and (a == a[0, 0]).all() and (b == b[0, 0]).all()
    remedy = "Use sinkhorn or sinkhorn_divergence, which stream in blocks, or fewer points."
    size = count * n * m * (16 if assignment else 64)
    require_memory(size, CPU, f"A dense {n:,}×{m:,} transport problem", remedy)
    entries = np.zeros((2, count, n if assignment else n + m - 1), np.int64)
    mass, f, g = np.zeros(entries.shape[1:], a.dtype), np.empty_like(a), np.empty_like(b)
    iterations, residual = 0, 0.0
    for index, costs in enumerate(_matrices(problem)):
        if assignment:
            from wgan.transport._solvers.assignment import assign

            columns, column_prices, bids = assign(costs)
            rows, shares = np.arange(n), 1 / n
            row_prices = costs[rows, columns] - column_prices[columns]
            iterations = max(iterations, bids)
        else:
            sources, sinks = (each[index] / each[index].sum(dtype=np.float64) for each in (a, b))
            plan, row_prices, column_prices = _network_simplex(costs, sources, sinks)
            rows, columns = plan.nonzero()
            shares = plan[rows, columns]
            errors = np.r_[plan.sum(1) - sources, plan.sum(0) - sinks]
            residual = max(residual, float(np.abs(errors).sum()))
        entries[:, index, : len(rows)] = rows + index * n, columns + index * m
        mass[index, : len(rows)] = shares
        shift = column_prices.mean()
        f[index], g[index] = row_prices + shift, column_prices - shift
    tensor = functools.partial(torch.as_tensor, device=like.device)
    pairs = Pairs(tensor(entries[0]), tensor(entries[1]), tensor(mass), n, m)
    value = torch.linalg.vecdot(pairs.mass, pairs.costs(problem))
    check_finite(f"The cost in {like.dtype}", value)
    return Solution(value, tensor(f), tensor(g), iterations, residual, True, pairs)


def _matrices(problem: Problem) -> Any:
    device = CPU if problem.x.device.type == "mps" else problem.x.device  # It has no float64.
    if isinstance(problem.cost, Tensor):
        costs = problem.cost.to(device).double()
    else:
        x, y = centred(problem.x.to(device).double(), problem.y.to(device).double())
        costs = cost_matrix(x, y, problem.cost)
    check_finite("cost(x, y)", costs)
    if problem.barriers is not None:
        # A cloud against itself has tied plans. Short numbers add exactly, so the ties break alike.
        costs = add_barriers(costs.to(problem.x), problem.barriers, margin=1e-30)
    return costs.cpu().double().contiguous().numpy()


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
