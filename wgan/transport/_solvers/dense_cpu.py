"""The dense kernel, compiled for a CPU. Its iteration is that of `anderson`.

Each problem is taken from its costs to its end while it is in the cache. A sweep reads the kernel
once instead of twice, and there is no Python between the sweeps.
"""

import contextlib
import math
import threading
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray

from wgan.transport._solvers.anderson import EXPONENT_LIMIT, MEMORY, SCALING_LIMIT
from wgan.transport._solvers.compiled import exp, jit, log, lower
from wgan.transport._solvers.dense import DenseKernel
from wgan.transport._solvers.drivers import Iterate
from wgan.transport._solvers.plans import Factored

Floats = NDArray[np.floating]
_CACHED_ENTRIES = 512 * 512  # A larger count is worth all threads, which torch has at hand.
_PARALLEL_FROM = 400 * 400  # Entries; a smaller kernel stays in the cache of one core.
_SHARED_FROM = 12  # Problems; so many are shared out whole, which is worth compiling for.
_WORKQUEUE = threading.Lock()  # That pool of numba's, usual on macOS, aborts under two callers.


class CpuKernel(DenseKernel):
    """Takes one problem after the other through compiled loops."""

    def accelerate(
        self, start: Iterate | None, scale: float, tolerance: float, budget: int
    ) -> Iterate:
        (count, n, m), a, b = self.costs.shape, self.problem.a, self.problem.b
        held = start[:2] if start else (torch.empty_like(a), torch.empty_like(b))
        if not self.matrix.numel():
            self.matrix = torch.empty_like(self.costs)
        tensors = self.costs, self.matrix, a, b, *held, torch.empty_like(a), torch.empty_like(b)
        arrays = [np.ascontiguousarray(tensor.numpy()) for tensor in tensors]
        arrays.append(np.arange(count) >= self.symmetric_from)
        options = start is None, 1 / scale, float(tolerance), budget
        with _threads(count, n * m) as workers:
            if workers > 1 and count >= _SHARED_FROM:
                reports = _solve_each(*arrays, *options).tolist()
            else:
                reports = [_solve(*one, *options, workers) for one in zip(*arrays, strict=True)]
        iterations, residual, reach = map(max, zip(*reports, strict=True))
        f, g, left, right = map(torch.from_numpy, arrays[4:8])
        self.plan = Factored(left, self.matrix, right)
        return Iterate(f, g, int(iterations), residual, reach <= SCALING_LIMIT)

    def alternate(self, start: Iterate | None, steps: int, ends_on_rows: bool) -> Iterate:
        if self.costs[0].numel() > _CACHED_ENTRIES:
            return super().alternate(start, steps, ends_on_rows)
        a, b = self.problem.a.contiguous(), self.problem.b.contiguous()
        f, g = start[:2] if start else (torch.empty_like(a), torch.empty_like(b))
        self.plan = Factored(torch.empty_like(a), torch.empty_like(self.costs), b.clone())
        arrays = (tensor.numpy() for tensor in (self.costs, a, b, f, g, *self.plan))
        for one in zip(*arrays, strict=True):
            _alternate(*one, start is None, steps, ends_on_rows)
        return Iterate(f, g, steps, math.nan)


@contextlib.contextmanager
def _threads(problems: int, entries: int) -> Iterator[int]:
    """How many to use: torch's, or one. The caller's own settings come back afterwards."""
    wanted = problems >= _SHARED_FROM or entries >= _PARALLEL_FROM
    # Asking starts numba's threads: cached code may need them, and not say so.
    of_torch, before = torch.get_num_threads(), numba.get_num_threads()
    workers = min(of_torch, numba.config.NUMBA_NUM_THREADS) if wanted else 1
    if workers > 1:
        numba.set_num_threads(workers)
    takes_turns = workers > 1 and numba.threading_layer() == "workqueue"
    try:
        with _WORKQUEUE if takes_turns else contextlib.nullcontext():
            yield workers
    finally:
        if workers > 1:
            numba.set_num_threads(before)
        if torch.get_num_threads() != of_torch:  # numba's start-up resets the shared OpenMP count.
            torch.set_num_threads(of_torch)


@jit(parallel=True)
def _solve_each(
    costs: Floats,
    kernels: Floats,
    a: Floats,
    b: Floats,
    f: Floats,
    g: Floats,
    left: Floats,
    right: Floats,
    symmetric: Any,
    cold: bool,
    factor: float,
    tolerance: float,
    budget: int,
) -> Floats:
    reports, parts = np.empty((len(kernels), 3)), np.int64(1)
    for i in numba.prange(len(kernels)):
        reports[i, 0], reports[i, 1], reports[i, 2] = _solve(
            costs[i], kernels[i], a[i], b[i], f[i], g[i], left[i], right[i],
            symmetric[i], cold, factor, tolerance, budget, parts,
        )  # fmt: skip
    return reports


@jit()
def _solve(
    costs: Floats,
    kernel: Floats,
    a: Floats,
    b: Floats,
    f: Floats,
    g: Floats,
    left: Floats,
    right: Floats,
    symmetric: bool,
    cold: bool,
    factor: float,
    tolerance: float,
    budget: int,
    parts: int,
) -> tuple[int, float, float]:
    """Moves f and g to the solution, and fills in the plan's three factors.

    Scalings that leave their range are absorbed into f and g, and the kernel is filled anew.
    """
    log_u, log_v, target = np.zeros_like(a), np.zeros_like(b), np.zeros_like(b)
    if symmetric:
        for i in range(len(f)):
            f[i] = g[i] = costs[i, i] = 0
    elif cold:
        first_potentials(costs, f, g, factor)
    used = 0
    while True:
        if parts > 1:
            _fill_parts(costs, kernel, f, g, factor, parts)
        else:
            fill_kernel(costs, kernel, f, g, factor)
        iterations, residual, reach = iterate(
            kernel, a, b, log_u, log_v, target, symmetric, tolerance, budget - used, parts
        )
        used += iterations
        # The residual hardly sees a column of little weight, so g takes the plain step too.
        for i in range(len(f)):
            f[i], left[i] = f[i] + log_u[i], a[i] * np.exp(log_u[i])
        for j in range(len(g)):
            g[j], right[j] = g[j] + target[j], b[j] * np.exp(log_v[j])
        for i in range(len(f) if symmetric else 0):
            f[i] = g[i] = (log_u[i] + log_v[i]) / 2
        if symmetric or reach <= SCALING_LIMIT or used >= budget:
            return used, residual, reach
        log_v[:] = 0


@jit(parallel=True)
def _fill_parts(
    costs: Floats, kernel: Floats, f: Floats, g: Floats, factor: float, parts: int
) -> None:
    n = len(kernel)
    for part in numba.prange(parts):
        start, stop = part * n // parts, (part + 1) * n // parts
        fill_kernel(costs[start:stop], kernel[start:stop], f[start:stop], g, factor)


@jit(parallel=True)
def _sweep_parts(
    kernel: Floats, a: Floats, bv: Floats, u: Floats, sums: Floats, symmetric: bool
) -> None:
    n, parts = len(kernel), len(sums)
    for part in numba.prange(parts):
        start, stop = part * n // parts, (part + 1) * n // parts
        sweep(kernel[start:stop], a[start:stop], bv, u[start:stop], sums[part], symmetric)


@jit()
def _anderson_mix(
    changes: Floats, gram: Floats, newest: int, step: Floats, b: Floats, system: Floats, mix: Floats
) -> None:
    """`mix` gets the combination of past changes closest to `step`; `system` is scratch."""
    for k in range(MEMORY):
        product = projection = b.dtype.type(0)
        for j in range(len(b)):
            product += b[j] * changes[k, j] * changes[newest, j]
            projection += b[j] * changes[k, j] * step[j]
        gram[k, newest] = gram[newest, k] = product
        mix[k] = projection
    for k in range(MEMORY):
        for column in range(MEMORY):
            system[k, column] = gram[k, column]
        system[k, k] += (1e-6 if b.itemsize == 4 else 1e-7) * system[k, k] + 1e-200
    for k in range(MEMORY):  # Gauss-Jordan; the system is positive definite.
        for row in range(MEMORY):
            if row != k:
                factor = system[row, k] / system[k, k]
                mix[row] -= factor * mix[k]
                for column in range(MEMORY):
                    system[row, column] -= factor * system[k, column]
    for k in range(MEMORY):
        mix[k] /= system[k, k]


@jit()
def iterate(
    kernel: Floats,
    a: Floats,
    b: Floats,
    log_u: Floats,
    log_v: Floats,
    target: Floats,
    symmetric: bool,
    tolerance: float,
    budget: int,
    parts: int,
) -> tuple[int, float, float]:
    """Return the iterations, the residual and the largest log scaling.

    It fills in log_u, log_v, and the `target` to which a plain step would take log_v.
    """
    (n, m), real = kernel.shape, kernel.dtype.type
    rounding = 8 * np.finfo(kernel.dtype).eps
    u, sums = np.empty_like(a), np.empty_like(kernel[:parts])
    v, bv, step = np.zeros_like(b), np.zeros_like(b), np.zeros_like(b)
    last_step, last_target = np.zeros_like(b), np.zeros_like(b)
    step_changes, target_changes = np.zeros((MEMORY, m), real), np.zeros((MEMORY, m), real)
    gram, system, mix = np.zeros((MEMORY, MEMORY)), np.empty((MEMORY, MEMORY)), np.empty(MEMORY)
    columns, last_dual, iteration = sums[0], -1e300, 0
    while True:
        iteration += 1
        for j in range(m):
            v[j] = exp(min(max(log_v[j], real(-EXPONENT_LIMIT)), real(EXPONENT_LIMIT)))
            bv[j] = b[j] * v[j]
        if parts > 1:
            _sweep_parts(kernel, a, bv, u, sums, symmetric)
        else:
            sweep(kernel, a, bv, u, columns, symmetric)
        for part in range(1, parts):
            for j in range(m):
                columns[j] += sums[part, j]
        for j in range(m if symmetric else 0):
            columns[j] = real(1) / u[j]
        dual, residual, reach = 0.0, real(0), real(0)
        for i in range(n):
            log_u[i] = log(u[i])
            dual += a[i] * log_u[i]
            reach = max(reach, abs(log_u[i]))
        for j in range(m):
            target[j] = -log(columns[j])
            dual += b[j] * log_v[j]
            residual += b[j] * abs(columns[j] * v[j] - real(1))
            reach = max(reach, abs(target[j]))
        if (residual <= tolerance and reach <= SCALING_LIMIT) or iteration >= budget:
            return iteration, float(residual), float(reach)
        if not symmetric and dual < last_dual - rounding * (1 + abs(dual)):
            for j in range(m):
                log_v[j] = last_target[j]
            step_changes[:], target_changes[:], gram[:], last_dual = 0, 0, 0, -1e300
            continue
        if reach > SCALING_LIMIT:
            return iteration, float(residual), float(reach)
        slot, last_dual = iteration % MEMORY, dual
        share, is_later = real(0.5 if symmetric else 1.0), real(iteration > 1)
        for j in range(m):
            step[j] = (target[j] - log_v[j]) * share
            target[j] = log_v[j] + step[j]
        for j in range(m):
            step_changes[slot, j], last_step[j] = is_later * (step[j] - last_step[j]), step[j]
        for j in range(m):
            target_changes[slot, j] = is_later * (target[j] - last_target[j])
            last_target[j], v[j] = target[j], 0
        _anderson_mix(step_changes, gram, slot, step, b, system, mix)
        for k in range(MEMORY):
            weight = real(mix[k])
            for j in range(m):
                v[j] += weight * target_changes[k, j]
        for j in range(m):
            log_v[j] = target[j] - min(max(v[j], real(-3)), real(3))


@jit()
def first_potentials(costs: Floats, f: Floats, g: Floats, factor: float) -> None:
    """Those for which each row of the kernel peaks at 1, and then each column."""
    g[:], scale = 1e37, costs.dtype.type(factor)
    for i in range(len(costs)):
        row = costs[i]
        lowest = row[0]
        for j in range(len(g)):
            lowest = lower(lowest, row[j])
        f[i] = lowest * scale
        for j in range(len(g)):
            g[j] = lower(g[j], (row[j] - lowest) * scale)


@jit()
def fill_kernel(costs: Floats, kernel: Floats, f: Floats, g: Floats, factor: float) -> None:
    """Write exp(f ⊕ g − factor · C). The kernel may be the costs themselves."""
    limit, scale = costs.dtype.type(EXPONENT_LIMIT), costs.dtype.type(factor)
    exponents = np.empty_like(g)  # Were the two arrays one, a single loop would not be vectorised.
    for i in range(len(costs)):
        row, written, own = costs[i], kernel[i], f[i]
        for j in range(len(g)):
            exponents[j] = min(max(own - scale * row[j] + g[j], -limit), limit)
        for j in range(len(g)):
            written[j] = exp(exponents[j])


@jit()
def sweep(kernel: Floats, a: Floats, bv: Floats, u: Floats, sums: Floats, symmetric: bool) -> None:
    """Set u = 1 / (K bv) and sums = Kᵀ(a u), using each row twice while it is in the cache.

    One loop sums four rows and adds the four before them, in half the time that two loops take.
    """
    (n, m), zero = kernel.shape, kernel.dtype.type(0)
    sums[:] = 0
    i0 = i1 = i2 = i3 = 0
    w0 = w1 = w2 = w3 = zero
    for i in range(0, n if symmetric else n + 4, 4):
        p0, p1, p2, p3 = i0, i1, i2, i3
        # The last row stands in for those beyond it, with a weight of zero.
        i0, i1, i2, i3 = min(i, n - 1), min(i + 1, n - 1), min(i + 2, n - 1), min(i + 3, n - 1)
        s0 = s1 = s2 = s3 = zero
        for j in range(m):
            s0 += kernel[i0, j] * bv[j]
            s1 += kernel[i1, j] * bv[j]
            s2 += kernel[i2, j] * bv[j]
            s3 += kernel[i3, j] * bv[j]
            if not symmetric:
                pair = kernel[p0, j] * w0 + kernel[p1, j] * w1
                sums[j] += pair + kernel[p2, j] * w2 + kernel[p3, j] * w3
        u[i0], u[i1], u[i2], u[i3] = 1 / s0, 1 / s1, 1 / s2, 1 / s3
        w0, w1 = a[i0] / s0, a[i1] / s1 if i1 > i0 else zero
        w2, w3 = a[i2] / s2 if i2 > i1 else zero, a[i3] / s3 if i3 > i2 else zero


@jit()
def _alternate(
    costs: Floats,
    a: Floats,
    b: Floats,
    f: Floats,
    g: Floats,
    left: Floats,
    kernel: Floats,
    right: Floats,
    cold: bool,
    steps: int,
    ends_on_rows: bool,
) -> None:
    """Moves f and g on, and fills in the plan's three factors. `right` starts as b."""
    if cold:
        first_potentials(costs, f, g, np.float64(1))
    fill_kernel(costs, kernel, f, g, np.float64(1))
    sums, columns = np.empty_like(b), np.ones_like(b)
    for step in range(1, steps + 1):
        skips_columns = ends_on_rows and step == steps
        sweep(kernel, a, right, left, sums, skips_columns)
        for j in range(0 if skips_columns else len(b)):
            right[j], columns[j] = b[j] / sums[j], sums[j]
    for i in range(len(a)):
        f[i] += log(left[i])
        left[i] *= a[i]
    for j in range(len(b)):
        g[j] -= log(columns[j])
