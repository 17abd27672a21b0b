"""Entropic transport that recomputes the cost block by block and never holds it whole."""

import functools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from wgan.transport._costs import Cost, cost_matrix, pull_back
from wgan.transport._scaling import EXPONENT_LIMIT, SYNC_EVERY, iterate
from wgan.transport._sinkhorn import Entropic, Factored, annealing


def _blocks(
    x: Tensor, y: Tensor, cost: Cost, epsilon: float, column_logits: Tensor
) -> Iterator[tuple[slice, Tensor, Tensor, Tensor]]:
    """Yield rows, their kernel scaled to peak at 1, its row sums, and their f / ε."""
    height = max(16, (2**21 if x.device.type == "cpu" else 2**24) // len(y))
    for start in range(0, len(x), height):
        rows = slice(start, start + height)
        block = cost_matrix(x[rows], y, cost)
        torch.add(column_logits, block, alpha=-1 / epsilon, out=block)
        peak = block.amax(1)
        sums = block.sub_(peak[:, None]).clamp_(min=-EXPONENT_LIMIT).exp_().sum(1)
        yield rows, block, sums, -peak - sums.log()


def solve_streamed(
    x: Tensor,
    y: Tensor,
    a: Tensor,
    b: Tensor,
    cost: Cost,
    epsilon: float,
    tolerance: float,
    budget: int,
    symmetric: bool,
    spread: float,
) -> Entropic:
    """Like `solve_dense` for one problem, but in the log domain, so nothing is absorbed."""
    floor = torch.finfo(b.dtype).tiny ** 0.5  # Keeps the potential of a zero weight finite.
    log_b = b.clamp(min=floor).log()

    def sweep(scale: float, offset: Tensor, log_v: Tensor) -> tuple[Tensor, Tensor]:
        log_u, columns = torch.empty_like(a), torch.zeros_like(b)
        for rows, block, sums, row_logs in _blocks(x, y, cost, scale, log_b + offset + log_v[0]):
            log_u[rows] = row_logs
            if not symmetric:
                columns.addmv_(block.T, a[rows] / sums)
        if symmetric:
            return log_u[None], log_u[None]
        return log_u[None], log_v + (log_b - columns.log()) * (b > 0)

    g, used = torch.zeros_like(b), 0
    sync_every = 1 if x.device.type == "cpu" else SYNC_EVERY
    for factor in [1.0] if symmetric else annealing(spread, epsilon):
        scale, goal = epsilon * factor, tolerance if factor == 1 else max(tolerance, 1e-2)
        staged, allowed = functools.partial(sweep, scale, g / scale), max(1, budget - used)
        found = iterate(staged, a[None], b[None], symmetric, goal, allowed, math.inf, sync_every)
        f, g, used = scale * found.log_u[0], g + scale * found.log_v[0], used + found.iterations
    if symmetric:
        f = g = torch.where(a > 0, (f + g) / 2, f)
    elif (b == 0).any():
        idle = _blocks(y[b == 0], x, cost, epsilon, a.log() + f / epsilon)
        g[b == 0] = epsilon * torch.cat([row_logs for *_, row_logs in idle])
    return Entropic(f[None], g[None], None, used, found.residual)


def plan_blocks(
    x: Tensor, y: Tensor, a: Tensor, b: Tensor, cost: Cost, epsilon: float, g: Tensor
) -> Iterator[tuple[slice, Factored]]:
    for rows, block, sums, _ in _blocks(x, y, cost, epsilon, b.log() + g / epsilon):
        yield rows, Factored(a[rows] / sums, block, torch.ones_like(b))


def pull_back_blocks(
    x: Tensor,
    y: Tensor,
    cost: Cost,
    blocks: Iterator[tuple[slice, Factored]],
    wanted: tuple[bool, bool],
) -> tuple[Tensor | None, Tensor | None]:
    grad_x, grad_y = torch.zeros_like(x), torch.zeros_like(y)
    for rows, plan in blocks if any(wanted) else ():
        part_x, part_y = pull_back(x[rows], y, cost, plan, wanted)
        if part_x is not None:
            grad_x[rows] = part_x
        if part_y is not None:
            grad_y += part_y
    return grad_x if wanted[0] else None, grad_y if wanted[1] else None
