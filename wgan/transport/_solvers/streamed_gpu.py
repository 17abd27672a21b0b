"""Soft minima of squared distances in one Triton launch, in memory that is linear in the points.

Each program holds a tile of rows in its registers, and keeps their running maximum and sum while it
passes over the columns (Milakov and Gimelshein, 2018). Import this lazily.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional

from wgan._runtime.products import in_halves
from wgan.transport._solvers.drivers import Iterate
from wgan.transport._solvers.plans import Plans
from wgan.transport._solvers.softmin import Softmin, SoftminKernel

_TILE = 64  # Rows and columns.
_OPTIONS = {"num_warps": 4, "num_stages": 3, "enable_fp_fusion": True}
_BITS = 1 / math.log(2)  # In a natural unit; `exp2` is the GPU's own instruction.


@triton.jit
def _soft_rows(
    x: tl.tensor,  # (B, n, 2, WIDTH) in float16: a rounded value, and what the rounding left.
    y: tl.tensor,  # (B, m, 2, WIDTH)
    factors: tl.tensor,  # (B,)
    offsets: tl.tensor,  # (B, m)
    logs: tl.tensor,  # (B, n): gets log₂ Σⱼ 2^(offsets[j] + factor ⟨x[i], y[j]⟩).
    means: tl.tensor,  # (B, n, WIDTH): gets the mean of y, weighted by the terms of that sum.
    n: int,
    m: int,
    TILE: tl.constexpr,
    WIDTH: tl.constexpr,
    WITH_MEANS: tl.constexpr,
) -> None:
    problem, rows = tl.program_id(1).to(tl.int64), tl.program_id(0) * TILE + tl.arange(0, TILE)
    part, in_rows = tl.arange(0, WIDTH)[None, :], (rows < n)[:, None]
    own = x + (problem * n + rows)[:, None] * 2 * WIDTH + part
    high, low = tl.load(own, in_rows, 0.0), tl.load(own + WIDTH, in_rows, 0.0)
    factor = tl.load(factors + problem)

    peak, total = tl.full([TILE], float("-inf"), tl.float32), tl.zeros([TILE], tl.float32)
    pulled, pulling = tl.zeros([TILE, WIDTH], tl.float32), tl.zeros([TILE], tl.float32)
    for start in range(0, m, TILE):
        columns = start + tl.arange(0, TILE)
        inside = columns < m
        other = y + (problem * m + columns)[:, None] * 2 * WIDTH + part
        other_high = tl.load(other, inside[:, None], 0.0)
        other_low = tl.load(other + WIDTH, inside[:, None], 0.0)
        # The small products come first, or the sum would round them away.
        products = tl.dot(high, tl.trans(other_low), tl.dot(low, tl.trans(other_high)))
        products = tl.dot(high, tl.trans(other_high), products)
        offset = tl.load(offsets + problem * m + columns, inside, float("-inf"))
        logits = offset[None, :] + factor * products

        higher = tl.maximum(peak, tl.max(logits, 1))
        terms, shrink = tl.exp2(logits - higher[:, None]), tl.exp2(peak - higher)
        peak, total = higher, total * shrink + tl.sum(terms, 1)
        if WITH_MEANS:
            # Scaled into float16's range. Their own sum divides them, so their rounding cancels.
            rounded = (terms * 2.0**14).to(tl.float16)
            pull = tl.dot(rounded, other_high, tl.dot(rounded, other_low))
            pulled = pulled * shrink[:, None] + pull
            pulling = pulling * shrink + tl.sum(rounded.to(tl.float32), 1)

    tl.store(logs + problem * n + rows, peak + tl.log2(total), rows < n)
    if WITH_MEANS:
        places = (problem * n + rows)[:, None] * WIDTH + part
        tl.store(means + places, pulled / pulling[:, None], in_rows)


class _Cloud(NamedTuple):
    """(B, n, d) points in the form that the kernel reads."""

    points: Tensor
    halves: Tensor
    unit: Tensor  # (B, 1, 1): the halves add up to the points over this.
    squares: Tensor  # Of the points' lengths.

    @staticmethod
    def of(points: Tensor) -> "_Cloud":
        high, low, unit = in_halves(points)
        spare = max(16, triton.next_power_of_2(points.shape[2])) - points.shape[2]
        halves = functional.pad(torch.stack([high, low], 2), (0, spare)).contiguous()
        return _Cloud(points, halves, unit, points.square().sum(2))


def softmin(
    x: _Cloud, y: _Cloud, logits: Tensor, scale: float, means: Tensor | None = None
) -> Tensor:
    """Over y, for each point of x. `means` gets the barycentres, in y's unit."""
    (count, n, _, width), m = x.halves.shape, y.halves.shape[1]
    factors = x.unit * y.unit * (2 * _BITS / scale)
    offsets = torch.add(logits, y.squares, alpha=-1 / scale).mul_(_BITS).contiguous()
    logs = offsets.new_empty(count, n)
    tensors = x.halves, y.halves, factors, offsets, logs, logs if means is None else means
    with torch.cuda.device_of(logs):
        launch = _soft_rows[triton.cdiv(n, _TILE), count]
        launch(*tensors, n, m, _TILE, width, means is not None, **_OPTIONS)
    return logs.mul_(-1 / _BITS).add_(x.squares, alpha=1 / scale)


class StreamedGpuKernel(SoftminKernel):
    """Takes its soft minima from the launches, and the gradients too."""

    def _softmins(self) -> tuple[Softmin, Softmin]:
        self.sweeps_once = False
        x, y = _Cloud.of(self.problem.x), _Cloud.of(self.problem.y)
        return functools.partial(softmin, x, y), functools.partial(softmin, y, x)

    def plans(self, found: Iterate, length: float | Tensor) -> Plans:
        plans = super().plans(found, length)
        return _Plans(
            plans.blocks, plans.x, plans.y, length, self.log_a + found.f, self.log_b + found.g
        )


@dataclass
class _Plans(Plans):
    """The plans exp(x_logits ⊕ y_logits − C)."""

    x_logits: Tensor
    y_logits: Tensor

    def pull_back(self, cost: str, for_x: bool, for_y: bool) -> list[Tensor | None]:
        x, y = _Cloud.of(self.x), _Cloud.of(self.y)
        return [
            self._gradient(x, y, self.x_logits, self.y_logits) if for_x else None,
            self._gradient(y, x, self.y_logits, self.x_logits) if for_y else None,
        ]

    def _gradient(self, x: _Cloud, y: _Cloud, x_logits: Tensor, y_logits: Tensor) -> Tensor:
        means = x.points.new_empty(x.halves[:, :, 0].shape)
        masses = (x_logits - softmin(x, y, y_logits, 1.0, means)).exp().unsqueeze(2)
        barycentres = means[:, :, : x.points.shape[2]] * y.unit
        return (x.points - barycentres).mul_(masses * (2 * self.length))
