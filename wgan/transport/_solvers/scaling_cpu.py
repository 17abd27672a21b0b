"""The iteration of `scaling`, compiled for dense problems on a CPU.

It reads the kernel once a sweep instead of twice, and has no Python between the sweeps.
"""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wgan.transport._solvers.jit import jit
from wgan.transport._solvers.scaling import MEMORY, SCALING_LIMIT, Iterate

Array = NDArray[np.floating]
_PARALLEL_FROM = 400 * 400  # Entries; a smaller kernel stays in the cache of one core.
_SHARED_FROM = 12  # Problems; so many are shared out whole, which is worth compiling for.


def iterate_compiled(
    kernel: Tensor, a: Tensor, b: Tensor, symmetric: bool, tolerance: float, budget: int
) -> Iterate:
    threads = torch.get_num_threads()
    workers = min(threads, numba.config.NUMBA_NUM_THREADS)
    shared_out = workers > 1 and len(kernel) >= _SHARED_FROM
    parts = workers if a.shape[1] * b.shape[1] >= _PARALLEL_FROM and not shared_out else 1
    # Also for one part, since it starts numba's threads: cached code may need them, and not say so.
    numba.set_num_threads(workers if shared_out else parts)
    arrays = [np.ascontiguousarray(tensor.numpy()) for tensor in (kernel, a, b)]
    arrays += [np.zeros(array.shape, array.dtype) for array in arrays[1:]]
    limits = symmetric, float(tolerance), budget, 8 * torch.finfo(kernel.dtype).eps
    if shared_out:
        reports = _iterate_each(*arrays, *limits).tolist()
    else:
        reports = [_iterate(*problem, *limits, parts) for problem in zip(*arrays, strict=True)]
    iterations, residual, reach = (max(column) for column in zip(*reports, strict=True))
    if torch.get_num_threads() != threads:  # numba's start-up resets the shared OpenMP count.
        torch.set_num_threads(threads)
    log_u, log_v = map(torch.from_numpy, arrays[3:])
    return Iterate(log_u, log_v, int(iterations), residual, reach <= SCALING_LIMIT)


@jit()
def _sweep_rows(kernel: Array, a: Array, bv: Array, u: Array, sums: Array, symmetric: bool) -> None:
    """Set u = 1 / (K bv) and sums = Kᵀ(a u), using each row twice while it is in the cache."""
    n, m = kernel.shape
    sums[:] = 0
    for i in range(0, n - n % 4, 4):
        k0, k1, k2, k3 = kernel[i], kernel[i + 1], kernel[i + 2], kernel[i + 3]
        s0 = s1 = s2 = s3 = kernel.dtype.type(0)
        for j in range(m):
            s0 += k0[j] * bv[j]
            s1 += k1[j] * bv[j]
            s2 += k2[j] * bv[j]
            s3 += k3[j] * bv[j]
        u[i], u[i + 1], u[i + 2], u[i + 3] = 1 / s0, 1 / s1, 1 / s2, 1 / s3
        if not symmetric:
            s0, s1, s2, s3 = a[i] / s0, a[i + 1] / s1, a[i + 2] / s2, a[i + 3] / s3
            for j in range(m):
                sums[j] += k0[j] * s0 + k1[j] * s1 + k2[j] * s2 + k3[j] * s3
    for i in range(n - n % 4, n):
        total = kernel.dtype.type(0)
        for j in range(m):
            total += kernel[i, j] * bv[j]
        u[i] = 1 / total
        for j in range(m):
            sums[j] += kernel[i, j] * (a[i] / total)


@jit(parallel=True)
def _sweep_parts(
    kernel: Array, a: Array, bv: Array, u: Array, sums: Array, symmetric: bool
) -> None:
    n, parts = len(kernel), len(sums)
    for part in numba.prange(parts):
        start, stop = part * n // parts, (part + 1) * n // parts
        _sweep_rows(kernel[start:stop], a[start:stop], bv, u[start:stop], sums[part], symmetric)


@jit()
def _anderson_mix(changes: Array, gram: Array, newest: int, step: Array, b: Array) -> Array:
    """The combination of past changes closest to `step`; row `newest` of `gram` is refreshed."""
    mix = np.empty(MEMORY)
    for k in range(MEMORY):
        product = projection = 0.0
        for j in range(len(b)):
            product += b[j] * changes[k, j] * changes[newest, j]
            projection += b[j] * changes[k, j] * step[j]
        gram[k, newest] = gram[newest, k] = product
        mix[k] = projection
    system = gram.copy()
    for k in range(MEMORY):
        system[k, k] += 1e-7 * system[k, k] + 1e-200
    for k in range(MEMORY):  # Gauss-Jordan; the system is positive definite.
        for row in range(MEMORY):
            if row != k:
                factor = system[row, k] / system[k, k]
                mix[row] -= factor * mix[k]
                for column in range(MEMORY):
                    system[row, column] -= factor * system[k, column]
    for k in range(MEMORY):
        mix[k] /= system[k, k]
    return mix


@jit()
def _iterate(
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
    n, m = kernel.shape
    u, v, bv = np.empty_like(a), np.empty_like(b), np.empty_like(b)
    sums = np.empty_like(kernel[:parts])
    step, target, last_step, last_target = np.zeros(m), np.zeros(m), np.zeros(m), np.zeros(m)
    step_changes, target_changes = np.zeros((MEMORY, m)), np.zeros((MEMORY, m))
    gram = np.zeros((MEMORY, MEMORY))
    last_dual, iteration = -1e300, 0
    while True:
        iteration += 1
        for j in range(m):
            v[j] = np.exp(log_v[j])
            bv[j] = b[j] * v[j]
        if parts > 1:
            _sweep_parts(kernel, a, bv, u, sums, symmetric)
        else:
            _sweep_rows(kernel, a, bv, u, sums[0], symmetric)
        dual = residual = reach = 0.0
        for i in range(n):
            log_u[i] = np.log(u[i])
            dual += a[i] * log_u[i]
            reach = max(reach, abs(log_u[i]))
        for j in range(m):
            for part in range(1, len(sums)):
                sums[0, j] += sums[part, j]
            column = 1 / u[j] if symmetric else sums[0, j]
            target[j] = log_u[j] if symmetric else -np.log(sums[0, j])
            dual += b[j] * log_v[j]
            residual += b[j] * abs(column * v[j] - 1)
            reach = max(reach, abs(target[j]))
        if (residual <= tolerance and reach <= SCALING_LIMIT) or iteration >= budget:
            return iteration, residual, reach
        if not symmetric and dual < last_dual - rounding * (1 + abs(dual)):
            for j in range(m):
                log_v[j] = last_target[j]
            step_changes[:], target_changes[:], gram[:], last_dual = 0, 0, 0, -1e300
            continue
        if reach > SCALING_LIMIT:
            if not symmetric:
                for j in range(m):
                    log_v[j] = target[j]
            return iteration, residual, reach
        slot, last_dual = iteration % MEMORY, dual
        for j in range(m):
            step[j] = (target[j] - log_v[j]) * (0.5 if symmetric else 1.0)
            target[j] = log_v[j] + step[j]
            if iteration > 1:
                step_changes[slot, j] = step[j] - last_step[j]
                target_changes[slot, j] = target[j] - last_target[j]
            last_step[j], last_target[j] = step[j], target[j]
        mix = _anderson_mix(step_changes, gram, slot, step, b)
        for j in range(m):
            correction = 0.0
            for k in range(MEMORY):
                correction += mix[k] * target_changes[k, j]
            log_v[j] = target[j] - min(max(correction, -3.0), 3.0)


@jit(parallel=True)
def _iterate_each(
    kernels: Array,
    a: Array,
    b: Array,
    log_u: Array,
    log_v: Array,
    symmetric: bool,
    tolerance: float,
    budget: int,
    rounding: float,
) -> Array:
    reports, parts = np.empty((len(kernels), 3)), np.int64(1)
    for i in numba.prange(len(kernels)):
        reports[i, 0], reports[i, 1], reports[i, 2] = _iterate(
            kernels[i],
            a[i],
            b[i],
            log_u[i],
            log_v[i],
            symmetric,
            tolerance,
            budget,
            rounding,
            parts,
        )
    return reports
