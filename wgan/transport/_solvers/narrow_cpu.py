"""Clouds of few dimensions on a CPU: costs, iteration and gradients in one compiled call.

Their costs need no matrix product, so the dozens of small torch operations around the iteration
would take most of the time. Whatever is hard is left to `dense`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from wgan.transport._problem import Problem, Solution
from wgan.transport._solvers.elementary import exp, log
from wgan.transport._solvers.jit import jit
from wgan.transport._solvers.scaling import DIRECT_SPREAD, NEWTON_AFTER, SCALING_LIMIT, reachable
from wgan.transport._solvers.scaling_cpu import Array, absorb, fill, iterate, threads
from wgan.transport._solvers.streamed import plan_blocks
from wgan.transport._solvers.sweeps_cpu import first_potentials


class _Plans(NamedTuple):
    x: Array  # (B, d, n), in units of ε.
    y: Array
    a: Tensor
    b: Tensor
    g: Tensor
    epsilon: float
    x_gradient: Tensor
    y_gradient: Tensor

    def dense(self) -> Tensor:
        x, y = torch.from_numpy(self.x).mT, torch.from_numpy(self.y).mT
        blocks = plan_blocks(x, y, self.a, self.b, "sqeuclidean", self.g / self.epsilon)
        return torch.cat([plan.dense() for _, plan in blocks], 1)

    def gradients(self, problem: Problem) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        return [problem.x, problem.y], [self.x_gradient, self.y_gradient]


def solve_narrow(problem: Problem, epsilon: float) -> Solution | None:
    """For squared distances. None if a problem needs more digits, annealing or Newton steps."""
    x, y, a, b = (np.ascontiguousarray(tensor.numpy()) for tensor in problem[:4])
    found = [np.zeros(like.shape, like.dtype) for like in (a, b, x, y)]
    x, y, lowest, spread = _in_units(x, y, epsilon**0.5)
    if not 1 < lowest <= spread < DIRECT_SPREAD:
        return None
    tolerance = reachable(problem.tolerance, problem.x.dtype, spread)
    budget, rounding = min(problem.max_iterations, NEWTON_AFTER), 8 * float(np.finfo(x.dtype).eps)
    options = epsilon, problem.symmetric, tolerance, budget, rounding
    with threads(len(a), a.shape[1] * b.shape[1]) as (each_whole, workers):
        if each_whole:
            reports = _solve_each(x, y, a, b, *found, *options).tolist()
        else:
            problems = zip(x, y, a, b, *found, strict=True)
            reports = [_solve(*one, *options, workers) for one in problems]
    values, iterations, residuals, reaches = zip(*reports, strict=True)
    if not (max(residuals) <= tolerance and max(reaches) <= SCALING_LIMIT):
        return None
    f, g, *gradients = map(torch.from_numpy, found)
    value = torch.from_numpy(np.array(values, x.dtype))
    plans = _Plans(x, y, problem.a, problem.b, g, epsilon, *gradients)
    return Solution(value, f, g, int(max(iterations)), max(residuals), True, plans)


@jit()
def _in_units(x: Array, y: Array, length: float) -> tuple[Array, Array, float, float]:
    """Both clouds as (B, d, n) from x's mean, in units of `length`; and `entropic.spreads`."""
    count, n, d = x.shape
    near_x, near_y = np.empty((count, d, n), x.dtype), np.empty((count, d, y.shape[1]), x.dtype)
    lowest, highest, centre = 1e300, 0.0, np.empty(d)
    for index in range(count):
        centre[:], span = 0, 0.0
        for i in range(n):
            for k in range(d):
                centre[k] += x[index, i, k] / n
        for cloud, near in (x[index], near_x[index]), (y[index], near_y[index]):
            farthest = 0.0
            for i in range(len(cloud)):
                square = 0.0
                for k in range(d):
                    near[k, i] = offset = (cloud[i, k] - centre[k]) / length
                    square += offset * offset
                farthest = max(farthest, square)
            span += farthest**0.5
        lowest, highest = min(lowest, span * span), max(highest, span * span)
    return near_x, near_y, lowest, highest


@jit(parallel=True)
def _solve_each(
    x: Array,
    y: Array,
    a: Array,
    b: Array,
    f: Array,
    g: Array,
    x_gradient: Array,
    y_gradient: Array,
    epsilon: float,
    symmetric: bool,
    tolerance: float,
    budget: int,
    rounding: float,
) -> Array:
    reports, parts = np.empty((len(x), 4)), np.int64(1)
    for i in numba.prange(len(x)):
        reports[i, 0], reports[i, 1], reports[i, 2], reports[i, 3] = _solve(
            x[i], y[i], a[i], b[i], f[i], g[i], x_gradient[i], y_gradient[i],
            epsilon, symmetric, tolerance, budget, rounding, parts,
        )  # fmt: skip
    return reports


@jit()
def _solve(
    x: Array,
    y: Array,
    a: Array,
    b: Array,
    f: Array,
    g: Array,
    x_gradient: Array,
    y_gradient: Array,
    epsilon: float,
    symmetric: bool,
    tolerance: float,
    budget: int,
    rounding: float,
    parts: int,
) -> tuple[float, int, float, float]:
    """Fills in the potentials, which start at 0, and the gradients.

    Gives the value, the iterations, the residual and the largest log scaling.
    """
    (d, n), m, used = x.shape, y.shape[1], 0
    kernel, log_u, log_v = np.empty((n, m), x.dtype), np.zeros(n, x.dtype), np.zeros(m, x.dtype)
    while True:  # The kernel overwrites the costs: forming them anew is cheaper than keeping them.
        if parts > 1:
            _costs_in_parts(x, y, kernel, parts)
        else:
            _costs(x, y, kernel, np.int64(0), n)
        if not (symmetric or used):
            first_potentials(kernel, f, g, np.float64(1))
        fill(kernel, kernel, f, g, np.float64(1), parts)
        iterations, residual, reach = iterate(
            kernel, a, b, log_u, log_v, symmetric, tolerance, budget - used, rounding, parts
        )
        used += iterations
        if symmetric or reach <= SCALING_LIMIT or used >= budget:
            break
        absorb(f, g, log_u, log_v)

    left, right = np.empty_like(a), np.empty_like(b)
    for i in range(n):
        left[i] = a[i] * exp(log_u[i])
    for j in range(m):
        right[j] = b[j] * exp(log_v[j])
    sums = np.zeros((parts, d + 1, m), x.dtype)
    if parts > 1:
        _pull_in_parts(x, y, left, kernel, right, x_gradient, sums)
    else:
        _pull(x, y, left, kernel, right, x_gradient, sums[0], np.int64(0), n)
    totals = sums[0]
    for part in range(1, parts):
        for k in range(d + 1):
            for j in range(m):
                totals[k, j] += sums[part, k, j]

    value, factor = 0.0, 2 * epsilon**0.5
    for i in range(n):
        f[i] = epsilon * ((log_u[i] + log_v[i]) / 2 if symmetric else f[i] + log_u[i])
        value += a[i] * f[i]
        for k in range(d):
            x_gradient[i, k] *= factor
    for j in range(m):
        # The residual hardly sees a column of little weight, so its potential is set exactly.
        g[j] = f[j] if symmetric else epsilon * (g[j] - log(totals[d, j]))
        value += b[j] * g[j]
        for k in range(d):
            y_gradient[j, k] = -factor * totals[k, j]
    return value, used, residual, reach


@jit()
def _costs(x: Array, y: Array, costs: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        row = costs[i]
        row[:] = 0
        for k in range(len(x)):
            own, others = x[k, i], y[k]
            for j in range(len(row)):
                row[j] += (own - others[j]) * (own - others[j])


@jit()
def _pull(
    x: Array,
    y: Array,
    left: Array,
    kernel: Array,
    right: Array,
    pulls: Array,
    sums: Array,
    start: int,
    stop: int,
) -> None:
    """P[i, j] (x[i] − y[j]), summed over j in `pulls`, and over i in `sums`.

    The last row of `sums` gets the plan's column sums without `right`.
    """
    plan, columns = np.empty_like(right), sums[-1]
    for i in range(start, stop):
        row, weight = kernel[i], left[i]
        for j in range(len(plan)):
            columns[j] += weight * row[j]
            plan[j] = weight * row[j] * right[j]
        for k in range(len(x)):
            own, others, by_column, total = x[k, i], y[k], sums[k], x.dtype.type(0)
            for j in range(len(plan)):
                pull = plan[j] * (own - others[j])
                total += pull
                by_column[j] += pull
            pulls[i, k] = total


@jit(parallel=True)
def _costs_in_parts(x: Array, y: Array, costs: Array, parts: int) -> None:
    n = len(costs)
    for part in numba.prange(parts):
        _costs(x, y, costs, np.int64(part) * n // parts, (np.int64(part) + 1) * n // parts)


@jit(parallel=True)
def _pull_in_parts(
    x: Array, y: Array, left: Array, kernel: Array, right: Array, pulls: Array, sums: Array
) -> None:
    n, parts = len(kernel), len(sums)
    for part in numba.prange(parts):
        start, stop = np.int64(part) * n // parts, (np.int64(part) + 1) * n // parts
        _pull(x, y, left, kernel, right, pulls, sums[part], start, stop)
