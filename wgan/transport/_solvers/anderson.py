"""Sinkhorn's iteration with Anderson acceleration, in torch, for any device.

With K = exp((f ⊕ g − C) / ε), the plan is diag(a·u) K diag(b·v). The unknown is log v; u follows
from it, so the rows of the plan are always exact and the residual is the error of its columns.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from wgan.transport._solvers.drivers import Iterate

MEMORY = 6  # Past iterates that an Anderson step combines.
# Kernel exponents are clamped to ±EXPONENT_LIMIT, since subnormal floats are slow. The clamp is
# harmless while the scalings stay within e^±SCALING_LIMIT; past that they are absorbed.
EXPONENT_LIMIT = 55.0
SCALING_LIMIT = 15.0
READ_EVERY = 5  # Iterations, on a device.


class Swept(NamedTuple):
    """What follows from one log v."""

    log_u: Tensor
    target: Tensor  # The next log v of the plain iteration.
    dual: Tensor | None = None  # What that iteration raises, if not ⟨a, log u⟩ + ⟨b, log v⟩.
    masses: Tensor | None = None  # The columns' due shares, if not b.


Sweep = Callable[[Tensor], Swept]


def iterate(
    sweep: Sweep,
    a: Tensor,
    b: Tensor,
    symmetric: bool,
    tolerance: float,
    budget: int,
    limit: float = SCALING_LIMIT,
    read_every: int = READ_EVERY,
) -> Iterate:
    """From v = 1. The potentials of the result are log u and log v."""
    log_v = torch.zeros_like(b)
    history = b.new_zeros(2, len(b), MEMORY, b.shape[1])  # Changes of the steps and the targets.
    identity = torch.eye(MEMORY, dtype=b.dtype, device=b.device)
    rounding = 8 * torch.finfo(b.dtype).eps
    last = None
    for iteration in range(1, budget + 1):
        log_u, target, dual, masses = sweep(log_v)
        step, masses = target - log_v, b if masses is None else masses
        if iteration % read_every == 0 or iteration == budget:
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
