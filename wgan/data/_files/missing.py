"""Missing numbers, however they are marked. From here on, each of them is NaN."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import DTypeLike

from wgan._runtime import WganError
from wgan.data._base import Array
from wgan.data._files.samples import Samples

Markers = Sequence[float | str] | None  # The option data.missing.
_FILL_DIGITS = re.compile(
    r"99(\.9+)?|999+(\.(9+|25))?|777+7|888+8|3276[78]|65535|214748364[78]|4294967295"
)
HUGE = 1e20  # netCDF, GRIB and GDAL fill with powers of ten and float limits from here on.
_FAR = 3  # A gap of so many times the span of all other values.
_SKEWED = 6  # How many times longer one tail may be than the other.
_OUTERMOST = 3  # Values at each end of a column that may be fills.


class Settled(tuple[float | str, ...]):
    """The markers of data that a run has learned from, in which no other value is in doubt."""


def with_nan(values: Array, markers: Markers, dtype: DTypeLike = float) -> Array:
    """A copy in `dtype`, with NaN for what is masked or is one of the `markers`."""
    numbers = np.array(values, dtype, order="C")
    if np.ma.is_masked(values):
        numbers[np.ma.getmaskarray(values)] = np.nan
    for marker in _as_numbers(markers or ()):
        # A huge one is typed with a few digits, and any other may have been saved as float32.
        tolerance = 1e-5 if abs(marker) >= HUGE else 1e-7
        with np.errstate(over="ignore"):
            numbers[np.abs(numbers - marker) <= tolerance * abs(marker)] = np.nan
    return numbers


def markers_for(values: Array, markers: Markers) -> Markers:
    """A mask says that holes are meant, as data.missing does."""
    return ["nan"] if markers is None and np.ma.is_masked(values) else markers


def _as_numbers(markers: Sequence[float | str]) -> list[float]:
    texts = map(str, markers)
    return [float(text) for text in texts if re.fullmatch(r"[-+]?[\d.]*\d\.?([eE][-+]?\d+)?", text)]


def refuse_fill_values(columns: Iterable[tuple[str, Array]], markers: Markers) -> None:
    """Each column comes with what a message calls it. `data.missing=[]` says that none is one."""
    if (markers is not None and not len(markers)) or isinstance(markers, Settled):
        return
    found = {place: fills for place, values in columns if (fills := _fill_values(values))}
    if found:
        fills = sorted({fill for some in found.values() for fill in some})
        listed = ",".join([*map(str, markers or ()), *map(_spelled, fills)])
        place, (first, *_) = next(iter(found.items()))
        raise WganError(
            f"{place} holds {_spelled(first)}, which is far from all its other values and looks "
            f"like a mark for a missing one. If it is, add data.missing=[{listed}]; if it is a "
            "real value, add data.missing=[]."
        )


def _fill_values(values: Array) -> list[float]:
    ends = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
    if not any(map(_looks_like_a_fill, ends)):
        return []
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    outermost = {*distinct[:_OUTERMOST], *distinct[-_OUTERMOST:]}
    suspects = [float(value) for value in outermost if _looks_like_a_fill(value)]
    is_other = ~np.isin(distinct, suspects)
    if is_other.sum() < 2:  # Then they are levels, such as 0 and 65535.
        return []
    others, ranks = distinct[is_other].astype(float), counts[is_other].cumsum()
    low, middle, high = others[[0, ranks.searchsorted(ranks[-1] / 2), -1]]

    def is_far(value: float) -> bool:
        gap = max(low - value, value - high)
        near, far = (middle - low, high - middle)[:: 1 if value < low else -1]
        # In a long tail, as of incomes, wide gaps are usual.
        stands_apart = gap > (high - low) / 2 and near < _SKEWED * far and len(others) > _OUTERMOST
        repeats = counts[distinct == value].sum() > 1
        return bool(gap > _FAR * (high - low) or value < 0 <= low or (stands_apart and repeats))

    return sorted(filter(is_far, suspects))


def _looks_like_a_fill(value: float) -> bool:
    return bool(HUGE <= abs(value) < np.inf or _FILL_DIGITS.fullmatch(_spelled(abs(value))))


def _spelled(value: float) -> str:
    return f"{value:.0f}" if abs(value) < HUGE and value % 1 == 0 else f"{value:.6g}"


def checked_samples(
    samples: Samples, markers: Markers, is_new: bool, ignored: Array | bool = False
) -> Samples:
    """Those without a hole outside the `ignored` places. The values are floats, channels last.

    Leaving samples out may bias the rest, so that takes `markers` from the user.
    """
    if samples.conditions is not None and np.asarray(samples.conditions).dtype.kind in "fiub":
        samples = samples._replace(conditions=with_nan(samples.conditions, markers))
    if is_new:
        refuse_fill_values(columns_of(samples), markers)
    holes = ~(np.isfinite(samples.values) | ignored)
    incomplete, conditions = np.asarray(holes.reshape(len(holes), -1).any(1)), samples.conditions
    if markers is not None and conditions is not None and conditions.shape[:1] == incomplete.shape:
        incomplete |= np.isnan(conditions.reshape(len(holes), -1)).any(1)
    if not incomplete.any():
        return samples
    count = f"{incomplete.sum():,} of {len(holes):,} samples"
    if markers is None or incomplete.all():
        remedy = "" if incomplete.all() else ", or leave them out with data.missing=[nan]"
        raise WganError(
            f"{_first_hole(samples, holes)}; {count} are incomplete. Fill them, cut ragged ones to "
            f"one size{remedy}. For rows with gaps, use data=table."
        )
    note = f"{count} have missing values, and are left out."
    return samples.only(~incomplete)._replace(notes=(*samples.notes, note))


def columns_of(samples: Samples) -> Iterator[tuple[str, Array]]:
    """The channels and the conditions, each after what a message calls it."""
    for index, values in enumerate(np.moveaxis(samples.values, -1, 0)):
        name = repr(samples.names[index]) if samples.names else index
        yield f"{samples.origin}, in column or channel {name},", values
    if samples.conditions is not None and samples.conditions.dtype.kind == "f":
        for index, values in enumerate(samples.conditions.reshape(len(samples.conditions), -1).T):
            yield f"{samples.origin}, in condition {index},", values


def _first_hole(samples: Samples, holes: Array) -> str:
    row, *place = map(int, np.unravel_index(holes.argmax(), holes.shape))
    if samples.lines is not None and samples.names and len(place) == 1:
        name, line = samples.names[place[0]], samples.lines[row]
        return f"Column {name!r} of {samples.origin} has no value on line {line}"
    where = f"column {place[0]}" if len(place) == 1 else f"at {place}"
    return f"{samples.origin} has a masked, missing or non-finite value in row {row}, {where}"
