"""Compiled passes over one dense problem, in units of ε, and a fixed count of them."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wgan.transport._solvers.elementary import exp, log, lower
from wgan.transport._solvers.jit import jit
from wgan.transport._solvers.scaling import ABSORB_EVERY, EXPONENT_LIMIT

Array = NDArray[np.floating]


@jit()
def first_potentials(costs: Array, f: Array, g: Array, factor: float) -> None:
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
def fill_kernel(costs: Array, kernel: Array, f: Array, g: Array, factor: float) -> None:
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
def sweep(kernel: Array, a: Array, bv: Array, u: Array, sums: Array, symmetric: bool) -> None:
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


def count_compiled(costs: Tensor, a: Tensor, b: Tensor, iterations: int) -> list[Tensor]:
    """As `dense.solve_fixed`: f, g, and the plan's left factor, kernel and right factor."""
    found = [torch.empty(like.shape, dtype=like.dtype) for like in (a, b, a, costs, b)]
    given = [np.ascontiguousarray(tensor.numpy()) for tensor in (costs, a, b)]
    for one in zip(*given, *(tensor.numpy() for tensor in found), strict=True):
        _count(*one, iterations)
    return found


@jit()
def _count(
    costs: Array,
    a: Array,
    b: Array,
    f: Array,
    g: Array,
    left: Array,
    kernel: Array,
    right: Array,
    iterations: int,
) -> None:
    first_potentials(costs, f, g, 1.0)
    columns, latest = np.empty_like(b), np.empty_like(b)
    for done in range(0, iterations, ABSORB_EVERY):
        fill_kernel(costs, kernel, f, g, 1.0)
        for j in range(len(b)):
            right[j], columns[j] = b[j], 1
        for iteration in range(done + 1, min(done + ABSORB_EVERY, iterations) + 1):
            sweep(kernel, a, right, left, latest, iteration == iterations)
            for j in range(len(b) if iteration < iterations else 0):
                right[j], columns[j] = b[j] / latest[j], latest[j]
        for i in range(len(a)):
            f[i] += log(left[i])
            left[i] *= a[i]
        for j in range(len(b)):
            g[j] -= log(columns[j])
