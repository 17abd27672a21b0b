"""Sinkhorn's iteration with Anderson acceleration, in torch, for any device.

With K = exp((f ⊕ g − C) / ε), the plan is diag(a·u) K diag(b·v). The unknown is log v; u follows
from it, so the rows of the plan are always exact and the residual is the error of its columns.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

MEMORY = 6  # Past iterates that an Anderson step combines.
# Kernel exponents are clamped to ±EXPONENT_LIMIT, since subnormal floats are slow. The clamp is
# harmless while the scalings stay within e^±SCALING_LIMIT; past that they are absorbed.
EXPONENT_LIMIT = 55.0
SCALING_LIMIT = 15.0
ABSORB_EVERY = 10  # In so few plain iterations, no scaling can outgrow the kernel's clamp.
_SYNC_EVERY = 5
DIRECT_SPREAD = 2000  # Up to this spread of the costs, a cold start is the fastest.
NEWTON_AFTER = 300  # Iterations.


class Swept(NamedTuple):
    """What follows from one log v."""

    log_u: Tensor
    target: Tensor  # The next log v of the plain iteration.
    dual: Tensor | None = None  # What that iteration raises, if not ⟨a, log u⟩ + ⟨b, log v⟩.
    masses: Tensor | None = None  # The columns' due shares, if not b.


Sweep = Callable[[Tensor], Swept]


class Iterate(NamedTuple):
    """Where the iteration stands. The logarithms of the scalings are potentials over ε."""

    log_u: Tensor
    log_v: Tensor
    iterations: int
    residual: float
    settled: bool  # False if the scalings left the range in which the kernel can be trusted.


def dense_sweep(kernel: Tensor, a: Tensor, b: Tensor, symmetric: bool) -> Sweep:
    def sweep(log_v: Tensor) -> Swept:
        u = (kernel @ (b * log_v.exp())[..., None])[..., 0].reciprocal()
        log_u = u.log()
        return Swept(log_u, log_u if symmetric else -((a * u)[:, None] @ kernel)[:, 0].log())

    return sweep


def reachable(tolerance: float | None, dtype: torch.dtype, spread: float) -> float:
    """The tolerance, raised to what the input's type can reach."""
    default, floor = (1e-9, 1e-13) if dtype == torch.float64 else (1e-4, 5e-6)
    return max(tolerance or default, floor, min(spread, 1e12) * 1e-15)


def annealing(spread: float, tolerance: float) -> list[tuple[float, float]]:
    """Multiples of ε to solve for, largest first, with their tolerances."""
    stages = math.ceil(math.log(spread / 100, 4)) if spread > DIRECT_SPREAD else 0
    return [(4.0**stage, max(tolerance, 1e-2)) for stage in range(stages, 0, -1)] + [(1, tolerance)]


def iterate_in_stages(
    sweep: Callable[[float, Tensor, Tensor], Swept],
    a: Tensor,
    b: Tensor,
    symmetric: bool,
    stages: list[tuple[float, float]],
    budget: int,
) -> Iterate:
    """For a `sweep` in the log domain, which also takes the stage's multiple of ε and its start."""
    g, used = torch.zeros_like(b), 0
    sync_every = 1 if b.is_cpu else _SYNC_EVERY
    for scale, goal in stages:
        staged, allowed = functools.partial(sweep, scale, g / scale), max(1, budget - used)
        found = iterate(staged, a, b, symmetric, goal, allowed, math.inf, sync_every)
        g, used = g + scale * found.log_v, used + found.iterations
    return Iterate(found.log_u, g, used, found.residual, settled=True)


def iterate(
    sweep: Sweep,
    a: Tensor,
    b: Tensor,
    symmetric: bool,
    tolerance: float,
    budget: int,
    limit: float = SCALING_LIMIT,
    sync_every: int = _SYNC_EVERY,
) -> Iterate:
    """Iterate a batch of problems from v = 1, reading from the device every few iterations."""
    log_v = torch.zeros_like(b)
    history = b.new_zeros(2, len(b), MEMORY, b.shape[1])  # Changes of the steps and the targets.
    identity = torch.eye(MEMORY, dtype=b.dtype, device=b.device)
    rounding = 8 * torch.finfo(b.dtype).eps
    last = None
    for iteration in range(1, budget + 1):
        log_u, target, dual, masses = sweep(log_v)
        step, masses = target - log_v, b if masses is None else masses
        if iteration % sync_every == 0 or iteration == budget:
            errors = (masses * torch.expm1(-step.clamp(min=-30)).abs()).sum(-1)
            extent = torch.maximum(log_u.abs().max(), target.abs().max())
            residual, reach = torch.stack([errors.max(), extent]).tolist()
            if residual <= tolerance or reach > limit or iteration == budget:
                break
        step = step / 2 if symmetric else step  # Averaging damps the symmetric oscillation.
        current = torch.stack([step, log_v + step])
        if dual is None:
            dual = (a * log_u).sum(-1) + (b * log_v).sum(-1)
        if last is not None:
            history[:, :, iteration % MEMORY] = current - last[0]
            # A plain step never lowers the dual, so an extrapolation that did is taken back.
            worse = (dual < last[1] - rounding * (1 + dual.abs())) & (not symmetric)
            history *= ~worse[:, None, None]
            current = torch.where(worse[:, None], last[0], current)
            dual = torch.where(worse, -torch.inf, dual)
        last = current, dual
        weighted = history[0] * masses[:, None]
        gram = weighted @ history[0].mT
        gram += identity * (1e-5 * gram + 1e-30)
        mix = torch.linalg.solve_ex(gram, weighted @ current[0, ..., None])[0].nan_to_num(0, 0, 0)
        log_v = current[1] - (mix.mT @ history[1])[:, 0].clamp(-3, 3)
        log_v = log_v.clamp(-limit - 5, limit + 5)
    if reach > limit and not symmetric:
        log_v = target
    return Iterate(log_u, log_v, iteration, residual, reach <= limit)
