"""The grid on which a column's values lie, and rounding to it."""

import numpy as np
import torch
from torch import Tensor, nn

from wgan.data._base import Array
from wgan.data._files.tables.column import DAY, Column

_FAR = 3  # A gap of so many times the span of most values sets the rest apart.
_ENOUGH = 20  # Distinct values, from which a common step is no accident.


def note_precision(column: Column, known: Array) -> None:
    """Sets the column's decimals and grid from its values."""
    distinct = np.unique(known)
    with np.errstate(all="ignore"):
        fitting = (places for places in range(13) if (distinct.round(places) == distinct).all())
        column.decimals = next(fitting, None)
    if column.kind in ("date", "time", "duration") and column.decimals != 0:
        column.decimals = 3 if column.decimals in (1, 2, 3) else 6
    if column.decimals is None or len(distinct) < 2:
        column.whole_days = column.kind == "date" and bool((distinct % DAY == 0).all())
        return
    units = (distinct / column.unit).round()
    if np.abs(units).max() < 2**53 and (len(distinct) >= _ENOUGH or column.kind != "continuous"):
        step = np.gcd.reduce(np.diff(units).astype(np.int64))
        if step > 1:
            column.grid, column.phase = (
                float(step * column.unit),
                float(units[0] % step * column.unit),
            )
    if column.kind == "date":
        column.whole_days = bool((distinct % DAY == 0).all())
        column.seen_only = _follows_the_calendar(distinct, column.whole_days)


def _follows_the_calendar(seconds: Array, whole_days: bool) -> bool:
    """The first or last of months, working days, or a few times of day such as local midnight."""
    if not whole_days:
        return len(np.unique(seconds % DAY)) <= min(6, len(seconds) / 4)
    days = seconds.astype("datetime64[s]").astype("datetime64[D]")
    monthly = (
        len(np.unique(dates - dates.astype("datetime64[M]"))) == 1 for dates in (days, days + 1)
    )
    return any(monthly) or (len(days) >= 2 * _ENOUGH and bool(np.is_busday(days).all()))


def usual_range(values: Array, open_ended: bool = False) -> Array:
    """The least and the greatest value, without those that lie far out, as 9999-12-31 does.

    If `open_ended`, a side without any far values has no limit.
    """
    distinct = np.unique(values[np.isfinite(values)])
    if not len(distinct):
        return np.array([-np.inf, np.inf])
    outer = min(max(2, len(distinct) // 20), (len(distinct) - 1) // 3)
    far = np.flatnonzero(
        np.diff(distinct) > _FAR * (distinct[-1 - outer] - distinct[outer])
    ).tolist()
    low = max((index + 1 for index in far if index < outer), default=0)
    high = min((index for index in far if index >= len(distinct) - 1 - outer), default=-1)
    if not open_ended:
        return distinct[[low, high]]
    return np.array([distinct[low] if low else -np.inf, distinct[high] if high >= 0 else np.inf])


class Rounding(nn.Module):
    """Its numbers are buffers: an export would hold plain ones in single precision."""

    scale: Tensor
    step: Tensor
    phase: Tensor

    def __init__(self, column: Column, on_grid: bool = True) -> None:
        super().__init__()
        self.has_decimals = column.decimals is not None
        grid = (column.grid if on_grid else 0) or (DAY if column.whole_days else 0)
        self.has_grid = bool(grid)
        numbers = {
            "scale": 10.0 ** (column.decimals or 0),
            "step": grid or column.unit,
            "phase": column.phase if on_grid else 0.0,
        }
        for name, number in numbers.items():
            self.register_buffer(name, torch.tensor(number, dtype=torch.float64), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        if self.has_grid:
            values = ((values - self.phase) / self.step).round() * self.step + self.phase
        return (values * self.scale).round() / self.scale if self.has_decimals else values

    def towards(self, values: Tensor, sign: int) -> Tensor:
        """Rounded up if `sign` is 1, and down if it is −1."""
        if not self.has_decimals:
            return values
        nearest = self(values)
        short = sign * (values - nearest) * self.scale > 1e-6  # More than a sum's own error.
        rounded: Tensor = self(nearest + sign * self.step * short)
        return rounded
