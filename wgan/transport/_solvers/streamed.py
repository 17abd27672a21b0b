"""Sinkhorn in units of ε that recomputes the costs block by block, and never holds them whole."""

from collections.abc import Iterator

import torch
from torch import Tensor

from wgan.transport._solvers.plans import Factored
from wgan.transport._solvers.scaling import Iterate, Swept, annealing, iterate_in_stages
from wgan.transport._solvers.softmin import row_kernels, streamed_softmin


def solve_streamed(
    x: Tensor,
    y: Tensor,
    a: Tensor,
    b: Tensor,
    cost: str,
    tolerance: float,
    budget: int,
    spread: float,
    symmetric: bool,
) -> Iterate:
    """Like `solve_dense`, but in the log domain, so nothing is absorbed."""
    floor = torch.finfo(b.dtype).tiny ** 0.5  # Keeps the potential of a zero weight finite.
    log_b = (b if symmetric else b.clamp(min=floor)).log()

    def sweep(scale: float, offset: Tensor, log_v: Tensor) -> Swept:
        log_u, columns = torch.empty_like(a), torch.zeros_like(b)
        for rows, block, sums, row_logs in row_kernels(x, y, cost, log_b + offset + log_v, scale):
            log_u[:, rows] = row_logs
            if not symmetric:
                columns += ((a[:, rows] / sums)[:, None] @ block)[:, 0]
        return Swept(log_u, log_u if symmetric else log_v + (log_b - columns.log()) * (b > 0))

    stages = annealing(0 if symmetric else spread, tolerance)
    found = iterate_in_stages(sweep, a, b, symmetric, stages, budget)
    f, g = found.log_u, found.log_v
    if symmetric:
        f = g = torch.where(a > 0, (f + g) / 2, f)
    elif (b == 0).any():
        g = torch.where(b > 0, g, streamed_softmin(y, x, cost, a.log() + f, 1.0))
    return found._replace(log_u=f, log_v=g)


def plan_blocks(
    x: Tensor, y: Tensor, row_masses: Tensor, b: Tensor, cost: str, g: Tensor
) -> Iterator[tuple[slice, Factored]]:
    for rows, block, sums, _ in row_kernels(x, y, cost, b.log() + g):
        yield rows, Factored(row_masses[:, rows] / sums, block, torch.ones_like(b))
