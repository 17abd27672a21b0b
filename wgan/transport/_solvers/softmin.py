"""Sinkhorn on the potentials themselves, which needs only soft minima over the costs' rows.

So it serves what scaling a matrix cannot: costs that are never held whole, unbalanced problems
(Chizat and others, 2018), and a count of iterations at any ε.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from wgan.transport._costs import cost_matrix
from wgan.transport._problem import Problem
from wgan.transport._solvers import anderson
from wgan.transport._solvers.anderson import EXPONENT_LIMIT, SCALING_LIMIT, Swept
from wgan.transport._solvers.drivers import Iterate, Kernel
from wgan.transport._solvers.plans import Factored, Plans

_NO_MASS = -1e30  # The logarithm of a zero weight; differences of it are still numbers.
# From (B, m) logits and a scale to (B, n) minima: −log Σⱼ exp(logits[j] − C[i, j] / scale).
Softmin = Callable[[Tensor, float], Tensor]


class SoftminKernel(Kernel):
    """Forms the costs block by block, unless the problem holds them."""

    def __init__(self, problem: Problem) -> None:
        """The `problem` is in units of ε, like its `rho`."""
        self.problem, self.rho = problem, problem.rho or math.inf
        self.log_a, self.log_b = log_weights(problem.a), log_weights(problem.b)
        self.is_symmetric = problem.symmetric == len(problem.a)
        self.sweeps_once = isinstance(problem.cost, str) and problem.rho is None
        self.over_y, self.over_x = self._softmins()

    def _softmins(self) -> tuple[Softmin, Softmin]:
        x, y, cost = self.problem.x, self.problem.y, self.problem.cost
        if isinstance(cost, str):
            return partial(_streamed_softmin, x, y, cost), partial(_streamed_softmin, y, x, cost)
        if x.is_cpu and self.problem.iterations is None:
            return _ReusingSoftmin(cost), _ReusingSoftmin(cost.mT)
        return partial(_dense_softmin, cost), partial(_dense_softmin, cost.mT)

    def accelerate(
        self, start: Iterate | None, scale: float, tolerance: float, budget: int
    ) -> Iterate:
        """An unbalanced residual is relative to the mass that the plan moves."""
        a, b = self.problem.a, self.problem.b
        g = start.g if start else torch.zeros_like(b)
        damping = _damping(self.rho / scale)  # A step is so much shorter than its column's error.
        limits = tolerance * damping, budget, math.inf, 1 if b.is_cpu else anderson.READ_EVERY
        found = anderson.iterate(partial(self._sweep, scale, g), a, b, self.is_symmetric, *limits)
        found = found._replace(g=g + found.g, residual=found.residual / damping)
        if scale > 1:
            return found
        if self.is_symmetric and self.problem.rho is None:  # The two sides err in opposite ways.
            both = torch.where(a > 0, (found.f + found.g) / 2, found.f)
            return found._replace(f=both, g=both)
        # The residual hardly sees a column of little weight, so one plain update sets it exactly.
        exact = self.alternate(found, 1, ends_on_rows=True)
        return found._replace(f=exact.f, g=exact.g)

    def _sweep(self, scale: float, start: Tensor, change: Tensor) -> Swept:
        g, rho = start + change, self.rho / scale
        if self.sweeps_once and not self.is_symmetric:
            f, excess = self._balanced_sweep(g, scale)
            return Swept(f, change - excess)
        minima, damping = self.over_y(self.log_b + g, scale), _damping(rho)
        if self.is_symmetric:
            return Swept(damping * minima, damping * minima - start)
        sides = _soft_mean(minima, self.problem.a, rho + 1), _soft_mean(g, self.problem.b, rho)
        # Plain updates crawl along (f − t, g + t), so take the best t (Séjourné and others, 2022).
        shift = ((damping * sides[0] - sides[1]) / (1 + damping)).unsqueeze(1)
        f = damping * (minima - shift)
        target = damping * self.over_x(self.log_a + f, scale) - shift - start
        return Swept(f, target, sides[0] + sides[1], (self.log_b - g / rho).softmax(1))

    def _balanced_sweep(self, g: Tensor, scale: float) -> tuple[Tensor, Tensor]:
        """f, and the logarithm of each column's mass over its due, from one pass over the costs."""
        x, y, a, b, cost = self.problem[:5]
        assert isinstance(cost, str)
        log_b = b.clamp(min=torch.finfo(b.dtype).tiny ** 0.5).log()
        f, columns = torch.empty_like(a), torch.zeros_like(b)
        for rows, block, sums, minima in _row_kernels(x, y, cost, log_b + g, scale):
            f[:, rows] = minima
            columns += ((a[:, rows] / sums)[:, None] @ block)[:, 0]
        return f, (columns.log() - log_b) * (b > 0)

    def alternate(self, start: Iterate | None, steps: int, ends_on_rows: bool) -> Iterate:
        f, damping = start.f if start else torch.zeros_like(self.log_a), _damping(self.rho)
        for _ in range(steps):
            g = damping * self.over_x(self.log_a + f, 1.0)
            f = damping * self.over_y(self.log_b + g, 1.0)
        return Iterate(f, g, steps, math.nan)

    def plans(self, found: Iterate, length: float | Tensor) -> Plans:
        """Those of the potentials that were `found`. Costs that are held are overwritten."""
        x, y, a, b, cost = self.problem[:5]
        sent, logits, ones = (
            (a.log() - found.f / self.rho).exp(),
            b.log() + found.g,
            b.new_ones(b.shape),
        )
        if isinstance(cost, Tensor):
            matrix, sums, _ = _row_kernel(cost, logits, out=cost)
            return Plans(Factored(sent / sums, matrix, ones), x, y, length)

        def blocks() -> Iterator[tuple[slice, Factored]]:
            for rows, block, sums, _ in _row_kernels(x, y, cost, logits):
                yield rows, Factored(sent[:, rows] / sums, block, ones)

        return Plans(blocks, x, y, length)


def log_weights(weights: Tensor) -> Tensor:
    return weights.log().clamp_(min=_NO_MASS)


def _damping(rho: float) -> float:
    return 1 / (1 + 1 / rho)


def _soft_mean(values: Tensor, weights: Tensor, temperature: float) -> Tensor:
    """−T log Σ weights · exp(−values / T), without losing the digits that a large T hides."""
    if temperature == math.inf:
        return (weights * values).sum(1)
    rough = -temperature * (log_weights(weights) - values / temperature).logsumexp(1)
    excess = ((rough.unsqueeze(1) - values) / temperature).clamp(max=60).expm1()
    return rough - temperature * (weights * excess).sum(1).log1p()


def _dense_softmin(costs: Tensor, logits: Tensor, scale: float) -> Tensor:
    return _row_kernel(costs, logits, scale)[2]


def _streamed_softmin(x: Tensor, y: Tensor, cost: str, logits: Tensor, scale: float) -> Tensor:
    minima = logits.new_empty(x.shape[:2])
    for rows, _, _, part in _row_kernels(x, y, cost, logits, scale):
        minima[:, rows] = part
    return minima


def _row_kernel(
    costs: Tensor, logits: Tensor, scale: float = 1.0, out: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The kernel with each row scaled to peak at 1, its row sums, and the soft minima."""
    kernel = torch.add(logits[:, None], costs, alpha=-1 / scale, out=out)
    peak = kernel.amax(2)
    sums = kernel.sub_(peak[..., None]).clamp_(min=-EXPONENT_LIMIT).exp_().sum(2)
    return kernel, sums, -peak - sums.log()


def _row_kernels(
    x: Tensor, y: Tensor, cost: str, logits: Tensor, scale: float = 1.0
) -> Iterator[tuple[slice, Tensor, Tensor, Tensor]]:
    """Yield blocks of rows and their `_row_kernel`, so that the costs are never held whole."""
    height = max(16, (2**21 if x.is_cpu else 2**24) // logits.numel())
    for start in range(0, x.shape[1], height):
        rows = slice(start, start + height)
        costs = cost_matrix(x[:, rows], y, cost)
        yield rows, *_row_kernel(costs, logits, scale, out=costs)


class _ReusingSoftmin:
    """Keeps its kernel while the logits stay near those it was made for, which it must read."""

    logits: Tensor
    kernel: Tensor
    sums: Tensor
    minima: Tensor

    def __init__(self, costs: Tensor) -> None:
        self.costs, self.scale = costs, 0.0

    def __call__(self, logits: Tensor, scale: float) -> Tensor:
        if scale == self.scale:
            change = logits - self.logits
            if change.abs().max() <= SCALING_LIMIT:
                sums = change.exp().unsqueeze(1).bmm(self.kernel.mT).squeeze(1)
                return self.minima - (sums / self.sums).log()
        self.kernel, self.sums, self.minima = _row_kernel(self.costs, logits, scale)
        self.logits, self.scale = logits, scale
        return self.minima
