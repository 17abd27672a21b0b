"""Squared Euclidean costs, their soft minimum and the product with the plan, in one Triton kernel.

Each program keeps a running maximum and sum for a tile of rows while it passes over the columns
(Milakov and Gimelshein, 2018), so memory is linear in the points. A coordinate is the sum of two
float16 numbers: three products on the tensor cores then keep nearly all of float32's digits
(Markidis and others, 2018). Import this lazily.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional

from wgan.transport._solvers.logarithmic import Dual, log_weights
from wgan.transport._solvers.plans import Plans
from wgan.transport._solvers.softmin import Softmin

ROWS, COLUMNS, WARPS, STAGES = 64, 64, 4, 3  # Of a tile.
_WIDEST = 64  # Dimensions at a time.
_LOG2_E = tl.constexpr(math.log2(math.e))
_HEADROOM = tl.constexpr(14.0)  # Terms peak at 2¹⁴, so that small ones survive in float16.


@triton.jit
def _halves(starts: tl.tensor, inside: tl.tensor, D: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    return tl.load(starts, inside, 0.0), tl.load(starts + D, inside, 0.0)


@triton.jit(do_not_specialize=["n", "m"])
def soft_rows(
    x: tl.tensor,  # (B, n, 2 D): the high halves, then the low ones.
    y: tl.tensor,  # (B, m, 2 D)
    x_norms: tl.tensor,  # (B, n)
    offsets: tl.tensor,  # (B, m)
    minima: tl.tensor,  # (B, n): gets −log Σⱼ exp(offsets[j] + rate (2⟨x[i], y[j]⟩ − |x[i]|²)).
    means: tl.tensor,  # (B, n, D): gets the mean of y, weighted by the terms of that sum.
    rate: float,
    n: int,
    m: int,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    WITH_MEANS: tl.constexpr,
) -> None:
    tiles = tl.cdiv(n, ROWS)
    problem = (tl.program_id(0) // tiles).to(tl.int64)
    rows = (tl.program_id(0) % tiles) * ROWS + tl.arange(0, ROWS)
    part = tl.arange(0, WIDTH)[None, :]
    written = tl.program_id(1) * WIDTH  # This program's part of the means.
    own, in_rows = x + (problem * n + rows)[:, None] * (2 * D) + part, rows[:, None] < n
    x_high, x_low = _halves(own, in_rows, D)

    peak = tl.full([ROWS], float("-inf"), tl.float32)
    total = tl.zeros([ROWS], tl.float32)
    pulled = tl.zeros([ROWS, WIDTH], tl.float32)
    for first_column in range(0, m, COLUMNS):
        columns = first_column + tl.arange(0, COLUMNS)
        others = y + (problem * m + columns)[:, None] * (2 * D) + part
        in_columns = columns[:, None] < m
        products = tl.zeros([ROWS, COLUMNS], tl.float32)
        for first in range(0, D, WIDTH):
            high, low = _halves(own + first, in_rows, D) if D > WIDTH else (x_high, x_low)
            y_high, y_low = _halves(others + first, in_columns, D)
            products = tl.dot(low, y_high.T, tl.dot(high, y_low.T, products))
            products = tl.dot(high, y_high.T, products)
        offset = tl.load(offsets + problem * m + columns, columns < m, float("-inf"))
        logits = (offset * _LOG2_E)[None, :] + (2 * _LOG2_E * rate) * products

        higher = tl.maximum(peak, tl.max(logits, 1) - _HEADROOM)
        terms, shrink = tl.exp2(logits - higher[:, None]), tl.exp2(peak - higher)
        peak, total = higher, total * shrink + tl.sum(terms, 1)
        if WITH_MEANS:
            y_high, y_low = _halves(others + written, in_columns, D)
            rounded = terms.to(tl.float16)
            rest = (terms - rounded).to(tl.float16)
            added = tl.dot(rounded, y_high, tl.dot(rounded, y_low, tl.dot(rest, y_high)))
            pulled = pulled * shrink[:, None] + added

    if tl.program_id(1) == 0:
        norms = tl.load(x_norms + problem * n + rows, rows < n)
        found = rate * norms - (peak + tl.log2(total)) / _LOG2_E
        tl.store(minima + problem * n + rows, found, rows < n)
    if WITH_MEANS:
        places = (problem * n + rows)[:, None] * D + written + part
        tl.store(means + places, pulled / total[:, None], in_rows)


class Halved:
    """A cloud as the kernel reads it."""

    def __init__(self, points: Tensor) -> None:
        self.points, self.norms, d = points, points.square().sum(2).contiguous(), points.shape[2]
        self.width = min(_WIDEST, max(16, triton.next_power_of_2(d)))
        padded = functional.pad(points, (0, -d % self.width)) if d % self.width else points
        high = padded.half()
        self.halves = torch.cat([high, (padded - high).half()], 2).contiguous()


class FusedSoftmin:
    """The soft minimum over y, for each point of x."""

    def __init__(self, x: Halved, y: Halved) -> None:
        self.x, self.y = x, y

    def __call__(self, logits: Tensor, scale: float) -> Tensor:
        return self._launch(logits, scale, None)

    def with_barycentres(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        count, n, d = self.x.points.shape
        means = logits.new_empty(count, n, self.x.halves.shape[2] // 2)
        return self._launch(logits, 1.0, means), means[:, :, :d]

    def _launch(self, logits: Tensor, scale: float, means: Tensor | None) -> Tensor:
        x, y = self.x, self.y
        (count, n), m, padded = x.norms.shape, y.norms.shape[1], x.halves.shape[2] // 2
        grid = count * math.ceil(n / ROWS), 1 if means is None else padded // x.width
        offsets = torch.add(logits, y.norms, alpha=-1 / scale).contiguous()
        minima = torch.empty_like(x.norms)
        tensors = x.halves, y.halves, x.norms, offsets, minima, minima if means is None else means
        sizes = n, m, padded, x.width, ROWS, COLUMNS
        with torch.cuda.device_of(minima):
            soft_rows[grid](
                *tensors, 1 / scale, *sizes, means is not None, num_warps=WARPS, num_stages=STAGES
            )
        return minima


def fused_softmins(x: Tensor, y: Tensor) -> tuple[FusedSoftmin, FusedSoftmin]:
    """Over y, and over x."""
    left = Halved(x)
    right = left if y is x else Halved(y)
    return FusedSoftmin(left, right), FusedSoftmin(right, left)


class FusedPlans(Plans):
    """The plans a ⊗ b · exp(f ⊕ g − C), whose gradients come from the kernel too."""

    def __init__(self, plans: Plans, dual: Dual, f: Tensor, g: Tensor) -> None:
        super().__init__(plans.blocks, plans.x, plans.y, plans.length)
        self.dual, self.f, self.g = dual, f, g

    def _pull_back(self, cost: str, for_x: bool, for_y: bool) -> list[Tensor | None]:
        x_logits, y_logits = log_weights(self.dual.a) + self.f, log_weights(self.dual.b) + self.g
        return [
            self._gradient(self.dual.over_y, x_logits, y_logits) if for_x else None,
            self._gradient(self.dual.over_x, y_logits, x_logits) if for_y else None,
        ]

    def _gradient(self, softmin: Softmin, own_logits: Tensor, other_logits: Tensor) -> Tensor:
        assert isinstance(softmin, FusedSoftmin)
        minima, barycentres = softmin.with_barycentres(other_logits)
        masses = (own_logits - minima).exp().unsqueeze(2)
        return (softmin.x.points - barycentres).mul_(masses * (2 * self.length))
