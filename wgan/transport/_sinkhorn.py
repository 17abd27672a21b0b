"""Entropic transport on dense cost matrices: annealing, absorption and a Newton finish."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from wgan.transport._scaling import EXPONENT_LIMIT, Scalings, dense_sweep, iterate

_DIRECT_SPREAD = 2000  # Up to this ratio of cost spread to ε, a cold start is the fastest.
_NEWTON_AFTER = 300
_NEWTON_MAX_COLUMNS = 2048


class Factored(NamedTuple):
    """The plan diag(left) · kernel · diag(right), whose rows are exact."""

    left: Tensor
    kernel: Tensor
    right: Tensor

    def dense(self) -> Tensor:
        return (self.kernel * self.right[..., None, :]).mul_(self.left[..., None])

    def towards_barycentres(self, x: Tensor, y: Tensor) -> Tensor:
        """The gradient in x of Σ P[i, j] |x[i] − y[j]|²."""
        if x.shape[-1] > len(x):  # Here the plan is the smaller thing to scale.
            plan = self.dense().mul_(2)
            return (x * plan.sum(-1, keepdim=True)).addmm_(plan, y, alpha=-1)
        right, left = self.right[..., None], -2 * self.left[..., None]
        pulls = self.kernel @ torch.cat([y * right, right], -1)
        return torch.addcmul(pulls[..., :-1], pulls[..., -1:], x, value=-1).mul_(left)

    def transposed(self) -> "Factored":
        return Factored(self.right, self.kernel.mT, self.left)


class Entropic(NamedTuple):
    """A batch of solved problems. A streamed one has no plan."""

    f: Tensor
    g: Tensor
    plan: Factored | None
    iterations: int
    residual: float


def annealing(spread: float, epsilon: float) -> list[float]:
    """Multiples of ε to solve for, largest first; each solution starts the next."""
    ratio = spread / epsilon
    stages = math.ceil(math.log(ratio / 100, 4)) if ratio > _DIRECT_SPREAD else 0
    return [4.0**stage for stage in range(stages, -1, -1)]


def solve_dense(
    costs: Tensor,
    a: Tensor,
    b: Tensor,
    epsilon: float,
    tolerance: float,
    budget: int,
    spread: float = 0.0,
) -> Entropic:
    """Solve (batch, n, m) problems within `budget` iterations; the caller judges the residual.

    `spread` bounds the range of the costs; 0 turns annealing off.
    """
    f, g = costs.amin(-1), None
    kernel, used = torch.empty_like(costs), 0
    for factor in annealing(spread, epsilon):
        scale, goal = epsilon * factor, tolerance if factor == 1 else max(tolerance, 1e-2)
        stage_start = used
        while True:
            g = _fill_kernel(kernel, costs, f, g, scale)
            allowed = max(1, min(budget - used, _NEWTON_AFTER))
            found = _run(kernel, a, b, False, goal, allowed)
            used += found.iterations
            f, g = f.add(found.log_u, alpha=scale), g.add(found.log_v, alpha=scale)
            if (found.settled and found.residual <= goal) or used >= budget:
                break
            stalled = used - stage_start >= _NEWTON_AFTER
            if stalled and costs.shape[-1] <= _NEWTON_MAX_COLUMNS:
                f, g, steps = _newton(costs, a, b, g, scale, goal / 2)
                used += steps
        if used >= budget and factor != 1:
            break
    plan = Factored(a * found.log_u.exp(), kernel, b * found.log_v.exp())
    assert g is not None
    # The residual hardly sees a column of little weight, so its potential is set exactly.
    g = g.sub(found.log_v + (plan.left[:, None] @ kernel)[:, 0].log(), alpha=scale)
    residual = found.residual if found.settled and factor == 1 else max(found.residual, 1.0)
    return Entropic(f, g, plan, used, residual)


def solve_symmetric(
    costs: Tensor, a: Tensor, epsilon: float, tolerance: float, budget: int
) -> Entropic:
    """A cloud against itself, for a symmetric cost with a zero diagonal. Overwrites `costs`.

    The diagonal keeps the scalings within the range of the weights, so nothing is absorbed.
    """
    kernel = costs.mul_(-1 / epsilon).clamp_(min=-EXPONENT_LIMIT).exp_()
    found = _run(kernel, a, a, True, tolerance, budget)
    f = (found.log_u + found.log_v).mul_(epsilon / 2)
    plan = Factored(a * found.log_u.exp(), kernel, a * found.log_v.exp())
    return Entropic(f, f, plan, found.iterations, found.residual if found.settled else math.inf)


def _fill_kernel(
    kernel: Tensor, costs: Tensor, f: Tensor, g: Tensor | None, epsilon: float
) -> Tensor:
    """Write exp((f ⊕ g − C) / ε). A missing g is chosen so that each column peaks at 1."""
    torch.add((f / epsilon)[..., None], costs, alpha=-1 / epsilon, out=kernel)
    g = kernel.amax(-2).mul_(-epsilon) if g is None else g
    kernel.add_((g / epsilon)[:, None]).clamp_(-EXPONENT_LIMIT, EXPONENT_LIMIT).exp_()
    return g


def _run(
    kernel: Tensor, a: Tensor, b: Tensor, symmetric: bool, tolerance: float, budget: int
) -> Scalings:
    if kernel.device.type == "cpu":
        from wgan.transport._scaling_cpu import iterate_compiled

        return iterate_compiled(kernel, a, b, symmetric, tolerance, budget)
    return iterate(dense_sweep(kernel, a, b, symmetric), a, b, symmetric, tolerance, budget)


def _newton(
    costs: Tensor, a: Tensor, b: Tensor, g: Tensor, epsilon: float, tolerance: float
) -> tuple[Tensor, Tensor, int]:
    """Damped Newton ascent of the semi-dual, for nearly sparse plans on which sweeps crawl."""
    like = costs
    device = "cpu" if costs.device.type == "mps" else costs.device
    costs, a, b, g = (tensor.to(device).double() for tensor in (costs, a, b, g))
    a, b = a / a.sum(-1, keepdim=True), b / b.sum(-1, keepdim=True)

    def evaluate(log_v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits = (log_v + b.log())[:, None] - costs / epsilon
        log_u = -logits.logsumexp(-1)
        rows = (logits + log_u[..., None]).clamp(min=-200).exp()
        return (a * log_u).sum() + (b * log_v).sum(), log_u, rows

    log_v, damping, steps = g / epsilon, 1e-2, 0
    dual, log_u, rows = evaluate(log_v)
    while steps < 50:
        steps += 1
        plan = a[..., None] * rows
        slope = b - plan.sum(-2)
        error = float(slope.abs().sum(-1).max())
        if error <= tolerance:
            break
        diagonal = plan.sum(-2) + (damping * error + 1e-12) * (b + 1e-12)
        hessian = torch.diag_embed(diagonal) - rows.mT @ plan
        trial = log_v + torch.linalg.solve_ex(hessian, slope)[0]
        outcome = evaluate(trial)
        if outcome[0] >= dual - 1e-14 * (1 + dual.abs()):
            log_v, (dual, log_u, rows), damping = trial, outcome, damping / 3
        else:
            damping *= 10
    return (epsilon * log_u).to(like), (epsilon * log_v).to(like), steps
