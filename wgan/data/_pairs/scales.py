"""The scales of paired data. They are plain and open, since an input may lead anywhere."""

from typing import Any

import numpy as np
import torch

from wgan.data._base import Array
from wgan.data._grids import levels as exact
from wgan.data._grids.codec import GridCodec, orders_of
from wgan.data._grids.phases import MOST_PHASES, with_phases

_SKEWED = 1.0


def fit_open_codec(rows: Array, dtype: np.dtype[Any], finds_phases: bool) -> GridCodec:
    """From (rows, channels) values with NaN for what is missing. It decodes to float64."""
    columns = [column[np.isfinite(column)] for column in rows.T]
    scales = [_scale_of(column, dtype) for column in columns]
    tensors = {key: torch.tensor(np.array([scale[key] for scale in scales])) for key in scales[0]}
    levels = [
        found if len(found) <= MOST_PHASES else found[:0] for found in map(exact.levels_of, columns)
    ]
    whole = rows[np.isfinite(rows).all(1)][None]
    orders = orders_of(whole) if whole.size else []
    codec = GridCodec("float64", True, orders, exact.level_table(levels), None, None, **tensors)
    return with_phases(codec, whole) if finds_phases and whole.size else codec


def _scale_of(values: Array, dtype: np.dtype[Any]) -> dict[str, Any]:
    ticks = exact.decimal_ticks(values)
    values = values.astype(np.float64)
    if ticks and values.any():  # Steps such as 0.12 are multiples of the last decimal.
        ticks /= np.gcd.reduce((values * ticks).round().astype(np.int64))
    unit = np.abs(values - values[0]).max() + np.finfo(np.float64).tiny  # Squares cannot overflow.
    offsets = (values - values[0]) / unit
    lowest, highest = _bounds(values, offsets - offsets.mean(), dtype)
    return {
        "logged": False,
        "shift": 0.0,
        "ranked": False,
        "knots": np.zeros(0),
        "mean": values[0] + offsets.mean() * unit,
        "scale": offsets.std() * unit,
        "lowest": lowest,
        "highest": highest,
        "ticks": ticks,
    }


def _bounds(values: Array, centred: Array, dtype: np.dtype[Any]) -> tuple[float, float]:
    """Those of the type; an extreme that many values share; or 0, where values crowd above it."""
    lowest, highest = -np.inf, np.inf
    if dtype.kind in "iub":
        lowest, highest = (
            (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
    if values.min() >= 0 and (centred**3).mean() > _SKEWED * centred.std() ** 3:
        lowest = 0
    common = exact.common_values(values)
    lowest = values.min() if values.min() in common else lowest
    highest = values.max() if values.max() in common else highest
    # A type's far end is no bound to scale from.
    reach = 1000 * np.ptp(values)
    return (
        float(lowest) if lowest >= values.min() - reach else -np.inf,
        float(highest) if highest <= values.max() + reach else np.inf,
    )
