"""Soft minima over the costs' rows, in units of ε: −log Σⱼ exp(logits[j] − C[i, j] / scale)."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from wgan.transport._costs import cost_matrix
from wgan.transport._solvers.scaling import EXPONENT_LIMIT, SCALING_LIMIT

Softmin = Callable[[Tensor, float], Tensor]  # From (B, m) logits and the scale, to (B, n).


def row_kernel(
    costs: Tensor, logits: Tensor, scale: float = 1.0, out: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The kernel with each row scaled to peak at 1, its row sums, and the soft minima."""
    kernel = torch.add(logits[:, None], costs, alpha=-1 / scale, out=out)
    peak = kernel.amax(2)
    sums = kernel.sub_(peak[..., None]).clamp_(min=-EXPONENT_LIMIT).exp_().sum(2)
    return kernel, sums, -peak - sums.log()


def row_kernels(
    x: Tensor, y: Tensor, cost: str, logits: Tensor, scale: float = 1.0
) -> Iterator[tuple[slice, Tensor, Tensor, Tensor]]:
    """Yield blocks of rows and their `row_kernel`, so that the costs are never held whole."""
    height = max(16, (2**21 if x.is_cpu else 2**24) // logits.numel())
    for start in range(0, x.shape[1], height):
        rows = slice(start, start + height)
        costs = cost_matrix(x[:, rows], y, cost)
        yield rows, *row_kernel(costs, logits, scale, out=costs)


def dense_softmin(costs: Tensor, logits: Tensor, scale: float) -> Tensor:
    return row_kernel(costs, logits, scale)[2]


def streamed_softmin(x: Tensor, y: Tensor, cost: str, logits: Tensor, scale: float) -> Tensor:
    minima = logits.new_empty(x.shape[:2])
    for rows, _, _, part in row_kernels(x, y, cost, logits, scale):
        minima[:, rows] = part
    return minima


class ReusingSoftmin:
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
        self.kernel, self.sums, self.minima = row_kernel(self.costs, logits, scale)
        self.logits, self.scale = logits, scale
        return self.minima
