"""Sinkhorn's iterations on costs that are held whole, in torch, for any device."""

import math

import torch
from torch import Tensor

from wgan._runtime.device import float64_device
from wgan.transport._problem import Problem
from wgan.transport._solvers import anderson
from wgan.transport._solvers.anderson import EXPONENT_LIMIT, SCALING_LIMIT, Swept
from wgan.transport._solvers.drivers import Iterate, Kernel
from wgan.transport._solvers.plans import Factored

_NEWTON_MAX_COLUMNS = 2048


class DenseKernel(Kernel):
    """Scales the matrix exp(f ⊕ g − C), and fills it anew before the scalings grow too large."""

    steps_at_once = 10  # In so few, no scaling can outgrow the clamp of the exponents.
    plan: Factored  # That of the last call.

    def __init__(self, costs: Tensor, problem: Problem) -> None:
        """The `costs` are (B, n, m), in units of ε. Those of symmetric problems are overwritten."""
        self.costs, self.problem = costs.contiguous(), problem
        self.symmetric_from = len(costs) - problem.symmetric
        # A zero diagonal keeps the scalings within the range of the weights, so one fill is enough.
        self.is_symmetric = not self.symmetric_from
        self.may_restart = not self.is_symmetric
        is_filled_once = self.is_symmetric and problem.iterations is None
        self.matrix = self.costs if is_filled_once else costs.new_empty(0)  # Until it is filled.

    def accelerate(
        self, start: Iterate | None, scale: float, tolerance: float, budget: int
    ) -> Iterate:
        symmetric = slice(self.symmetric_from, None)
        if self.problem.symmetric:
            self.costs[symmetric].diagonal(dim1=1, dim2=2).zero_()
        scalings, held_f, held_g = self._scalings(start, scale, tolerance, budget)
        left, right = self.problem.a * scalings.f.exp(), self.problem.b * scalings.g.exp()
        self.plan = Factored(left, self.matrix, right)
        f, g = held_f + scalings.f, held_g + scalings.g
        if self.problem.symmetric:
            f[symmetric] = g[symmetric] = (f[symmetric] + g[symmetric]) / 2
        if not self.is_symmetric:
            # The residual hardly sees a column of little weight, so its potential is set exactly.
            crossed = slice(self.symmetric_from)
            columns = left[crossed].unsqueeze(1).bmm(self.matrix[crossed]).squeeze(1)
            g[crossed] = held_g[crossed] - columns.log()
        return scalings._replace(f=f, g=g)

    def _scalings(
        self, start: Iterate | None, scale: float, tolerance: float, budget: int
    ) -> tuple[Iterate, Tensor, Tensor]:
        """The logarithms of the scalings, and the potentials that the matrix was filled with."""
        held = self._fill(start, scale)
        return self._iterate(tolerance, budget, anderson.READ_EVERY), *held

    def _fill(self, start: Iterate | None, scale: float) -> tuple[Tensor, Tensor]:
        """Write exp(f ⊕ g − C / scale). From a cold start, each row and then column peaks at 1."""
        f = start.f if start else self.costs.amin(2) / scale
        self.matrix.resize_as_(self.costs)
        torch.add(f.unsqueeze(2), self.costs, alpha=-1 / scale, out=self.matrix)
        g = start.g if start else self.matrix.amax(1).neg_()
        self.matrix.add_(g.unsqueeze(1)).clamp_(-EXPONENT_LIMIT, EXPONENT_LIMIT).exp_()
        return f, g

    def _iterate(self, tolerance: float, budget: int, read_every: int) -> Iterate:
        a, b = self.problem.a, self.problem.b

        def sweep(log_v: Tensor) -> Swept:
            u = (self.matrix @ (b * log_v.exp())[..., None])[..., 0].reciprocal()
            target = u.log() if self.is_symmetric else -((a * u)[:, None] @ self.matrix)[:, 0].log()
            return Swept(u.log(), target)

        limits = tolerance, budget, SCALING_LIMIT, read_every
        return anderson.iterate(sweep, a, b, self.is_symmetric, *limits)

    def unstall(self, found: Iterate, scale: float, tolerance: float) -> Iterate:
        a, b, (left, matrix, right) = self.problem.a, self.problem.b, self.plan
        if b.shape[1] > _NEWTON_MAX_COLUMNS:
            return found._replace(iterations=0)
        errors = (left.unsqueeze(1).bmm(matrix).squeeze(1) * right - b).abs().sum(1)
        slow = ~(errors <= tolerance) | (errors == errors.max())
        found.f[slow], found.g[slow], steps = _newton(
            self.costs[slow], a[slow], b[slow], found.g[slow], scale, tolerance
        )
        return found._replace(iterations=steps)

    def alternate(self, start: Iterate | None, steps: int, ends_on_rows: bool) -> Iterate:
        f, g = self._fill(start, 1.0)
        a, b = self.problem.a.unsqueeze(1), self.problem.b.unsqueeze(1)
        right, columns = b, torch.ones_like(b)
        for step in range(1, steps + 1):
            rows = right.bmm(self.matrix.mT)
            left = a / rows
            if step < steps or not ends_on_rows:
                columns = left.bmm(self.matrix)
                right = b / columns
        self.plan = Factored(left.squeeze(1), self.matrix, right.squeeze(1))
        return Iterate(f - rows.log().squeeze(1), g - columns.log().squeeze(1), steps, math.nan)


def _newton(
    costs: Tensor, a: Tensor, b: Tensor, g: Tensor, scale: float, tolerance: float
) -> tuple[Tensor, Tensor, int]:
    """Damped Newton ascent of the semi-dual, for nearly sparse plans on which sweeps crawl."""
    like = costs
    device = float64_device(costs.device)
    costs, a, b, g = (tensor.to(device).double() for tensor in (costs, a, b, g))
    a, b = a / a.sum(-1, keepdim=True), b / b.sum(-1, keepdim=True)

    def evaluate(log_v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits = (log_v + b.log())[:, None] - costs / scale
        log_u = -logits.logsumexp(-1)
        rows = (logits + log_u[..., None]).clamp(min=-200).exp()
        return (a * log_u).sum() + (b * log_v).sum(), log_u, rows

    log_v, damping, steps = g, 1e-2, 0
    dual, log_u, rows = evaluate(log_v)
    while steps < 50:
        steps += 1
        plan = a[..., None] * rows
        gradient = b - plan.sum(-2)
        error = float(gradient.abs().sum(-1).max())
        if error <= tolerance:
            break
        diagonal = plan.sum(-2) + (damping * error + 1e-12) * (b + 1e-12)
        hessian = torch.diag_embed(diagonal) - rows.mT @ plan
        trial = log_v + torch.linalg.solve_ex(hessian, gradient)[0]
        outcome = evaluate(trial)
        if outcome[0] >= dual - 1e-14 * (1 + dual.abs()):
            log_v, (dual, log_u, rows), damping = trial, outcome, damping / 3
        else:
            damping *= 10
    return log_u.to(like), log_v.to(like), steps
