"""The iteration of `scaling`, compiled for dense problems on a CPU.

Each problem is taken from its costs to its end while it is in the cache. A sweep reads the kernel
once instead of twice, and there is no Python between the sweeps.
"""

import contextlib
import threading
from collections.abc import Iterator

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wgan.transport._solvers.elementary import exp, log
from wgan.transport._solvers.jit import jit
from wgan.transport._solvers.scaling import EXPONENT_LIMIT, MEMORY, SCALING_LIMIT, Iterate
from wgan.transport._solvers.sweeps_cpu import fill_kernel, first_potentials, sweep

Array = NDArray[np.floating]
_PARALLEL_FROM = 400 * 400  # Entries; a smaller kernel stays in the cache of one core.
_SHARED_FROM = 12  # Problems; so many are shared out whole, which is worth compiling for.
_WORKQUEUE = threading.Lock()  # That pool of numba's, usual on macOS, aborts under two callers.


def iterate_compiled(
    costs: Tensor,
    kernel: Tensor,
    potentials: tuple[Tensor, Tensor] | None,
    scale: float,
    a: Tensor,
    b: Tensor,
    symmetric: bool,
    tolerance: float,
    budget: int,
) -> tuple[Iterate, Tensor, Tensor]:
    """Fills the `kernel`, and gives the scalings with the potentials f and g that it holds."""
    count, n, m = costs.shape
    f, g = (torch.empty_like(a), torch.empty_like(b)) if potentials is None else potentials
    arrays = [np.ascontiguousarray(tensor.numpy()) for tensor in (costs, kernel, a, b, f, g)]
    arrays += [np.zeros(array.shape, array.dtype) for array in arrays[2:4]]
    rounding = 8 * torch.finfo(costs.dtype).eps
    options = potentials is None, 1 / scale, symmetric, float(tolerance), budget, rounding
    with threads(count, n * m) as (each_whole, workers):
        if each_whole:
            reports = _solve_each(*arrays, *options).tolist()
        else:
            reports = [_solve(*one, *options, workers) for one in zip(*arrays, strict=True)]
    iterations, residual, reach = (max(column) for column in zip(*reports, strict=True))
    f, g, log_u, log_v = map(torch.from_numpy, arrays[4:])
    return Iterate(log_u, log_v, int(iterations), residual, reach <= SCALING_LIMIT), f, g


@contextlib.contextmanager
def threads(problems: int, entries: int) -> Iterator[tuple[bool, int]]:
    """Whether each thread should take whole problems, and how many there are: torch's, or one.

    The caller's own settings come back afterwards.
    """
    wanted = problems >= _SHARED_FROM or entries >= _PARALLEL_FROM
    # Asking starts numba's threads: cached code may need them, and not say so.
    of_torch, before = torch.get_num_threads(), numba.get_num_threads()
    workers = min(of_torch, numba.config.NUMBA_NUM_THREADS) if wanted else 1
    if workers > 1:
        numba.set_num_threads(workers)
    takes_turns = workers > 1 and numba.threading_layer() == "workqueue"
    try:
        with _WORKQUEUE if takes_turns else contextlib.nullcontext():
            yield workers > 1 and problems >= _SHARED_FROM, workers
    finally:
        if workers > 1:
            numba.set_num_threads(before)
        if torch.get_num_threads() != of_torch:  # numba's start-up resets the shared OpenMP count.
            torch.set_num_threads(of_torch)


@jit(parallel=True)
def _solve_each(
    costs: Array,
    kernels: Array,
    a: Array,
    b: Array,
    f: Array,
    g: Array,
    log_u: Array,
    log_v: Array,
    cold: bool,
    factor: float,
    symmetric: bool,
    tolerance: float,
    budget: int,
    rounding: float,
) -> Array:
    reports, parts = np.empty((len(kernels), 3)), np.int64(1)
    for i in numba.prange(len(kernels)):
        reports[i, 0], reports[i, 1], reports[i, 2] = _solve(
            costs[i], kernels[i], a[i], b[i], f[i], g[i], log_u[i], log_v[i],
            cold, factor, symmetric, tolerance, budget, rounding, parts,
        )  # fmt: skip
    return reports


@jit()
def _solve(
    costs: Array,
    kernel: Array,
    a: Array,
    b: Array,
    f: Array,
    g: Array,
    log_u: Array,
    log_v: Array,
    cold: bool,
    factor: float,
    symmetric: bool,
    tolerance: float,
    budget: int,
    rounding: float,
    parts: int,
) -> tuple[int, float, float]:
    """Scalings that leave their range are absorbed into f and g, and the kernel is filled anew."""
    if symmetric:
        f[:], g[:] = 0, 0
    elif cold:
        first_potentials(costs, f, g, factor)
    used = 0
    while True:
        fill(costs, kernel, f, g, factor, parts)
        iterations, residual, reach = iterate(
            kernel, a, b, log_u, log_v, symmetric, tolerance, budget - used, rounding, parts
        )
        used += iterations
        if symmetric or reach <= SCALING_LIMIT or used >= budget:
            return used, residual, reach
        absorb(f, g, log_u, log_v)


@jit()
def absorb(f: Array, g: Array, log_u: Array, log_v: Array) -> None:
    for i in range(len(f)):
        f[i] += log_u[i]
    for j in range(len(g)):
        g[j], log_v[j] = g[j] + log_v[j], 0


@jit()
def fill(costs: Array, kernel: Array, f: Array, g: Array, factor: float, parts: int) -> None:
    if parts > 1:
        _fill_parts(costs, kernel, f, g, factor, parts)
    else:
        fill_kernel(costs, kernel, f, g, factor)


@jit(parallel=True)
def _fill_parts(costs: Array, kernel: Array, f: Array, g: Array, factor: float, parts: int) -> None:
    n = len(kernel)
    for part in numba.prange(parts):
        start, stop = part * n // parts, (part + 1) * n // parts
        fill_kernel(costs[start:stop], kernel[start:stop], f[start:stop], g, factor)


@jit(parallel=True)
def _sweep_parts(
    kernel: Array, a: Array, bv: Array, u: Array, sums: Array, symmetric: bool
) -> None:
    n, parts = len(kernel), len(sums)
    for part in numba.prange(parts):
        start, stop = part * n // parts, (part + 1) * n // parts
        sweep(kernel[start:stop], a[start:stop], bv, u[start:stop], sums[part], symmetric)


@jit()
def _anderson_mix(
    changes: Array, gram: Array, newest: int, step: Array, b: Array, system: Array, mix: Array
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
    kernel: Array,
    a: Array,
    b: Array,
    log_u: Array,
    log_v: Array,
    symmetric: bool,
    tolerance: float,
    budget: int,
    rounding: float,
    parts: int,
) -> tuple[int, float, float]:
    """Fill in log_u and log_v; return the iterations, the residual and the largest log scaling."""
    (n, m), real = kernel.shape, kernel.dtype.type
    u, sums = np.empty_like(a), np.empty_like(kernel[:parts])
    rows = np.zeros((6 + 2 * MEMORY, m), kernel.dtype)
    v, bv, step, target, last_step, last_target = (
        rows[0],
        rows[1],
        rows[2],
        rows[3],
        rows[4],
        rows[5],
    )
    step_changes, target_changes = rows[6 : 6 + MEMORY], rows[6 + MEMORY :]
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
            for j in range(0 if symmetric else m):
                log_v[j] = target[j]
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
