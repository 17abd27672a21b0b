"""What is exact in signals and fields: a channel's levels, its common values, and fixed places."""

import numpy as np
import torch
from torch import Tensor, nn

from wgan._runtime.randomness import stream
from wgan._statistics.quantiles import count_below
from wgan.data._base import Array

_MOST_LEVELS, _VALUES_PER_LEVEL = 256, 10
_MOST_DECIMALS = 6
_MOST_COMMON, _COMMON_SHARE = 4, 0.03
_FEW_LEVELS = 32
_LOOKED_AT = 100_000  # Values that settle most questions before all are read.
_FEWEST_SAMPLES = 16  # With fewer, a place may be the same in all by chance.


def decimal_ticks(values: Array) -> float:
    """The power of ten that makes all values whole; 0 if there is none."""
    if np.abs(values).max() >= 2**53:
        return 0.0
    parts = _some(values), values
    for places in range(_MOST_DECIMALS + 1):
        if all((part.round(places) == part).all() for part in parts):
            return 10.0**places
    return 0.0


def levels_of(values: Array) -> Array:
    """All values of a channel that has few; else none."""
    most = min(_MOST_LEVELS, max(2, values.size // _VALUES_PER_LEVEL))
    if len(np.unique(_some(values))) > most:
        return np.zeros(0)
    levels = np.unique(values)
    return levels if len(levels) <= most else np.zeros(0)


def common_values(values: Array) -> Array:
    """Those that a large share has exactly, as dry places have no rain; NaN fills the row."""
    distinct, counts = np.unique(_some(values), return_counts=True)
    beside = np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
    common = counts >= np.maximum(max(5, _COMMON_SHARE * counts.sum()), 2 * beside)
    found = distinct[common][np.argsort(-counts[common])][:_MOST_COMMON]
    return np.r_[found, [np.nan] * (_MOST_COMMON - len(found))]


def is_stepped(levels: Array, common: Array) -> bool:
    """Whether no smooth law of values comes close."""
    return len(levels) != 1 and (0 < len(levels) <= _FEW_LEVELS or bool(np.isfinite(common).any()))


def fixed_places(samples: Array) -> Array:
    """Where all of (n, *grid, channels) samples agree, as on a wall or at a walk's start."""
    masked = np.isnan(samples[0])
    fixed = (samples == samples[0]).all(0) & (len(samples) >= _FEWEST_SAMPLES)
    for channel in range(samples.shape[-1]):
        # In sparse fields, many places are 0 throughout by chance.
        free = ~(fixed | masked)[..., channel]
        for value in np.unique(samples[0, ..., channel][fixed[..., channel]])[:_MOST_LEVELS]:
            share = (samples[:256, ..., channel][:, free] == value).mean() if free.any() else 1
            if share ** len(samples) * free.size > 0.01:
                fixed[..., channel] &= samples[0, ..., channel] != value
    return np.asarray(fixed | masked)


def nearest_known(holes: Array) -> Array:
    """For each value of one (*grid, channels) sample, the flat index of one that can fill it."""
    from scipy.ndimage import distance_transform_edt

    if holes.all():
        return np.arange(holes.size)
    spacing = [1] * (holes.ndim - 1) + [2 * sum(holes.shape)]  # Its own channel is always nearer.
    _, places = distance_transform_edt(holes, spacing, return_indices=True)
    return np.asarray(np.ravel_multi_index(tuple(places), holes.shape)).ravel()


def _some(values: Array) -> Array:
    """At random, since a stride may meet one column alone."""
    if values.size <= _LOOKED_AT:
        return values.ravel()
    return np.asarray(values.flat[stream(0, "levels").integers(values.size, size=_LOOKED_AT)])


class Levels(nn.Module):
    """Moves values to their channel's levels. Each row's last level fills it; NaN is none."""

    table: Tensor
    starts: Tensor

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.register_buffer("table", table)
        self.register_buffer("starts", torch.arange(len(table)) * table.shape[1], persistent=False)

    def nearest(self, values: Tensor) -> Tensor:
        return self._first_beyond((self.table[:, :-1] + self.table[:, 1:]) / 2, values)

    def at_least(self, values: Tensor) -> Tensor:
        return self._first_beyond(self.table[:, :-1], values)

    def _first_beyond(self, edges: Tensor, values: Tensor) -> Tensor:
        passed = count_below(edges, values.flatten(0, -2).T).T.reshape(values.shape)
        levels = self.table.flatten()[self.starts + passed]
        return torch.where(levels.isnan() | values.isnan(), values, levels)


def level_table(levels: list[Array]) -> Tensor | None:
    if not (most := max(map(len, levels))):
        return None
    rows = [row if len(row) else np.array([np.nan]) for row in levels]
    return torch.tensor(
        np.stack([np.pad(row, (0, max(2, most) - len(row)), "edge") for row in rows])
    )
