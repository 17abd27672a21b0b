"""Exact transport, solved on the CPU in float64."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wgan._runtime.device import CPU, float64_device, require_memory, upload
from wgan.transport._costs import (
    NO_PLAN,
    add_barriers,
    centred,
    cost_matrix,
    forbidden_pairs,
    paired_costs,
    priced_out,
)
from wgan.transport._problem import ConvergenceError, Problem, Solution, check_finite

_PARALLEL_FROM = 64 * 64  # Entries; a smaller problem is mostly Python, which threads cannot share.
_PRODUCT_ERROR = 1e-6  # A squared distance below this share of the squared norms is in doubt.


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
            costs = problem.cost.flatten(0, 1)[self.rows, self.columns % self.m]
            return costs.nan_to_num(posinf=0.0)  # A forbidden entry is here only without mass.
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
        moved = torch.zeros_like(costs).masked_scatter(used, moved)
        return (moved * (costs - costs.detach())).sum(1)


def solve_exact(problem: Problem) -> Solution:
    like, (count, n), m = problem.x, problem.a.shape, problem.b.shape[1]
    _require_room(count, n, m, bytes_each=16)
    matrices, a, b = _on_host(problem)
    assignment = n == m and (a == a[0, 0]).all() and (b == b[0, 0]).all()
    if not assignment:
        _require_room(count, n, m, bytes_each=56)  # Beside the matrices.
    entries = np.zeros((2, count, n if assignment else n + m - 1), np.int64)
    mass, f, g = np.zeros(entries.shape[1:], a.dtype), np.empty_like(a), np.empty_like(b)

    def fill(index: int) -> tuple[int, float]:
        found = (
            _assigned(matrices[index]) if assignment else _flow(matrices[index], a[index], b[index])
        )
        used = len(found.rows)
        entries[:, index, :used] = found.rows + index * n, found.columns + index * m
        mass[index, :used] = found.mass
        shift = found.g.mean()
        f[index], g[index] = found.f + shift, found.g - shift
        return found.iterations, found.residual

    workers = min(count, torch.get_num_threads())
    if workers > 1 and n * m >= _PARALLEL_FROM:
        with ThreadPoolExecutor(workers) as pool:  # Both solvers let go of the interpreter's lock.
            reports = list(pool.map(fill, range(count)))
    else:
        reports = [fill(index) for index in range(count)]
    iterations, residual = (max(column) for column in zip(*reports, strict=True))
    if (forbidden := forbidden_pairs(problem.cost)) is not None:
        barred = forbidden.flatten(0, 1).cpu().numpy()[entries[0], entries[1] % m]
        if (mass * barred).sum(1).max() > 10 * np.finfo(mass.dtype).eps:  # The weights' rounding.
            raise ValueError(NO_PLAN)
        mass[barred] = 0
    indices, masses, *potentials = (
        upload(torch.from_numpy(part), like.device) for part in (entries, mass, f, g)
    )
    pairs = Pairs(indices[0], indices[1], masses, n, m)
    value = torch.linalg.vecdot(pairs.mass, pairs.costs(problem))
    if not problem.dense:  # Training checks its losses later, and need not wait here again.
        check_finite(f"The cost in {like.dtype}", value)
    return Solution(value, potentials[0], potentials[1], iterations, residual, True, pairs)


def _require_room(count: int, n: int, m: int, bytes_each: int) -> None:
    remedy = "Use sinkhorn or sinkhorn_divergence, which stream in blocks, or fewer points."
    require_memory(
        count * n * m * bytes_each, CPU, f"A dense {n:,}×{m:,} transport problem", remedy
    )


class _Optimum(NamedTuple):
    """One plan's non-zero entries, and its potentials."""

    rows: Any
    columns: Any
    mass: Any
    f: Any
    g: Any
    iterations: int = 0
    residual: float = 0.0


def _assigned(costs: Any) -> _Optimum:
    from wgan.transport._solvers.assignment import assign

    (columns, g, bids), rows = assign(costs), np.arange(len(costs))
    return _Optimum(rows, columns, 1 / len(costs), costs[rows, columns] - g[columns], g, bids)


def _flow(costs: Any, a: Any, b: Any) -> _Optimum:
    a, b = a / a.sum(dtype=np.float64), b / b.sum(dtype=np.float64)
    plan, f, g = _network_simplex(costs, a, b)
    rows, columns = plan.nonzero()
    residual = float(np.abs(np.r_[plan.sum(1) - a, plan.sum(0) - b]).sum())
    return _Optimum(rows, columns, plan[rows, columns], f, g, residual=residual)


def _squared_distances(x: Tensor, y: Tensor, a: Tensor) -> Tensor:
    """By one product; where a far point makes its rounding matter, from the differences."""
    near_x, near_y = centred(x, y)
    costs = cost_matrix(near_x, near_y, "sqeuclidean")
    # Only the norms of x count: a point of y that is much farther out has no small cost.
    doubt = _PRODUCT_ERROR * torch.linalg.vector_norm(near_x, dim=2).square_()
    # A few rows' nearest neighbours bound the value from below, nearly always far above the doubt.
    if ((costs[:, ::16].amin(2) * a[:, ::16]).sum(1) > (doubt * a).sum(1)).all():
        return costs
    doubtful = (costs < doubt.unsqueeze(2)).nonzero()
    for part in doubtful.split(max(1, 2**22 // x.shape[2])):
        problems, rows, columns = part.unbind(1)
        exact = paired_costs(x[problems, rows], y[problems, columns], "sqeuclidean")
        costs[problems, rows, columns] = exact
    return costs


def _on_host(problem: Problem) -> list[Any]:
    """The costs in float64 and both weights, as arrays. An accelerator is waited for once."""
    tensors = [_matrices(problem), problem.a, problem.b]
    if not problem.a.is_cpu:
        flat = torch.cat([tensor.to(tensors[0].device).flatten() for tensor in tensors]).cpu()
        parts = zip(flat.split([tensor.numel() for tensor in tensors]), tensors, strict=True)
        tensors = [part.view(like.shape).to(like.dtype) for part, like in parts]
    check_finite("cost(x, y)", tensors[0])
    return [tensor.numpy() for tensor in tensors]


def _matrices(problem: Problem) -> Tensor:
    device = float64_device(problem.x.device)
    if isinstance(problem.cost, Tensor):
        costs = priced_out(problem.cost.to(device).double(), margin=1e-30)
    else:
        x, y = problem.x.to(device).double(), problem.y.to(device).double()
        if problem.cost != "sqeuclidean":
            costs = cost_matrix(x, y, problem.cost)
        elif x.is_cpu:
            costs = _squared_distances(x, y, problem.a.to(device))
        else:  # Finding the doubtful products would be another wait.
            costs = cost_matrix(x, y, "euclidean").square_()
    if problem.barriers is not None:
        # A cloud against itself has tied plans. Short numbers add exactly, so the ties break alike.
        costs = add_barriers(costs.to(problem.x), problem.barriers, margin=1e-30).to(device)
    return costs.double().contiguous()


def _network_simplex(costs: Any, a: Any, b: Any) -> tuple[Any, Any, Any]:
    import ot

    # POT calls negative costs infeasible and has absolute tolerances, so it gets costs in [0, 1].
    lowest = costs.min(1)
    excess = costs - lowest[:, None]
    span = excess.max() or 1.0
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
