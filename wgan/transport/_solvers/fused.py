"""Squared Euclidean costs, their soft minimum and the product with the plan, in one Triton kernel.

Each program keeps a running maximum and sum for a tile of rows while it passes over the columns
(Milakov and Gimelshein, 2018), so memory is linear in the points. Import this lazily.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from wgan.transport._solvers.logarithmic import log_weights
from wgan.transport._solvers.plans import Plans

TILE = 64  # Rows and columns.
_WIDEST = 64  # Dimensions at a time.
# Three passes of NVIDIA's tensor cores keep nearly all of float32's digits. AMD has no such mode.
PRECISIONS = {"cuda": "tf32x3", "hip": "ieee"}


@triton.jit
def soft_rows(
    x: tl.tensor,  # (B, n, d)
    y: tl.tensor,  # (B, m, d)
    offsets: tl.tensor,  # (B, m)
    minima: tl.tensor,  # (B, n): gets −log Σⱼ exp(offsets[j] + factor ⟨x[i], y[j]⟩).
    means: tl.tensor,  # (B, n, d): gets the mean of y, weighted by the terms of that sum.
    factor: float,
    n: int,
    m: int,
    d: int,
    TILE: tl.constexpr,
    WIDTH: tl.constexpr,
    WITH_MEANS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    tiles = tl.cdiv(n, TILE)
    problem = (tl.program_id(0) // tiles).to(tl.int64)
    rows = (tl.program_id(0) % tiles) * TILE + tl.arange(0, TILE)
    written = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)  # This program's part of the means.
    row_starts, in_rows = (problem * n + rows)[:, None] * d, rows[:, None] < n

    peak = tl.full([TILE], float("-inf"), tl.float32)
    total = tl.zeros([TILE], tl.float32)
    pulled = tl.zeros([TILE, WIDTH], tl.float32)
    for first_column in range(0, m, TILE):
        columns = first_column + tl.arange(0, TILE)
        column_starts, in_columns = (problem * m + columns)[:, None] * d, columns[:, None] < m
        products = tl.zeros([TILE, TILE], tl.float32)
        for first_dimension in range(0, d, WIDTH):
            part = first_dimension + tl.arange(0, WIDTH)[None, :]
            left = tl.load(x + row_starts + part, in_rows & (part < d), 0.0)
            right = tl.load(y + column_starts + part, in_columns & (part < d), 0.0)
            products = tl.dot(left, tl.trans(right), products, input_precision=PRECISION)
        offset = tl.load(offsets + problem * m + columns, columns < m, float("-inf"))
        logits = offset[None, :] + factor * products

        higher = tl.maximum(peak, tl.max(logits, 1))
        terms, shrink = tl.exp(logits - higher[:, None]), tl.exp(peak - higher)
        peak, total = higher, total * shrink + tl.sum(terms, 1)
        if WITH_MEANS:
            inside = in_columns & (written[None, :] < d)
            targets = tl.load(y + column_starts + written[None, :], inside, 0.0)
            pulled = tl.dot(terms, targets, pulled * shrink[:, None], input_precision=PRECISION)

    if tl.program_id(1) == 0:
        tl.store(minima + problem * n + rows, -peak - tl.log(total), rows < n)
    if WITH_MEANS:
        inside = in_rows & (written[None, :] < d)
        tl.store(means + row_starts + written[None, :], pulled / total[:, None], inside)


class FusedSoftmin:
    """The soft minimum over y, for each point of x."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.x, self.y = x.contiguous(), y.contiguous()
        self.x_norms, self.y_norms = x.square().sum(2), y.square().sum(2)

    def __call__(self, logits: Tensor, scale: float) -> Tensor:
        return self._launch(logits, scale, None)

    def with_barycentres(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        barycentres = torch.empty_like(self.x)
        return self._launch(logits, 1.0, barycentres), barycentres

    def _launch(self, logits: Tensor, scale: float, means: Tensor | None) -> Tensor:
        (count, n, d), m = self.x.shape, self.y.shape[1]
        width = min(_WIDEST, max(16, triton.next_power_of_2(d)))
        grid = count * triton.cdiv(n, TILE), 1 if means is None else triton.cdiv(d, width)
        offsets = torch.add(logits, self.y_norms, alpha=-1 / scale).contiguous()
        minima = self.x.new_empty(count, n)
        tensors = self.x, self.y, offsets, minima, minima if means is None else means
        precision = PRECISIONS["hip" if torch.version.hip else "cuda"]
        with torch.cuda.device_of(self.x):
            soft_rows[grid](*tensors, 2 / scale, n, m, d, TILE, width, means is not None, precision)
        return minima.add_(self.x_norms, alpha=1 / scale)


class FusedPlans(Plans):
    """The plans a ⊗ b · exp(f ⊕ g − C), whose gradients come from the kernel too."""

    def __init__(self, plans: Plans, a: Tensor, b: Tensor, f: Tensor, g: Tensor) -> None:
        super().__init__(plans.blocks, plans.x, plans.y, plans.length)
        self.x_logits, self.y_logits = log_weights(a) + f, log_weights(b) + g

    def _pull_back(self, cost: str, for_x: bool, for_y: bool) -> list[Tensor | None]:
        return [
            self._gradient(self.x, self.y, self.x_logits, self.y_logits) if for_x else None,
            self._gradient(self.y, self.x, self.y_logits, self.x_logits) if for_y else None,
        ]

    def _gradient(self, x: Tensor, y: Tensor, x_logits: Tensor, y_logits: Tensor) -> Tensor:
        minima, barycentres = FusedSoftmin(x, y).with_barycentres(y_logits)
        masses = (x_logits - minima).exp().unsqueeze(2)
        return (x - barycentres).mul_(masses * (2 * self.length))
