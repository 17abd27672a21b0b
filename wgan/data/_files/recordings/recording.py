"""Cutting a recording into windows, and splitting those by time."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wgan._runtime import WganError
from wgan._runtime.randomness import stream
from wgan.data import _base
from wgan.data._base import TEST, TRAIN, VALIDATION, Array, Indices, Split
from wgan.data._files.samples import Samples
from wgan.data._spec import Reading

_MOST_BLOCKS = 10  # For validation, and as many for the test.
_FEWEST_WINDOWS = 4


class Timeline(NamedTuple):
    """The time of each row of a table."""

    name: str
    values: Array
    are_seconds: bool  # Since 1970, or since midnight; or else they are a column's own numbers.
    offsets: Array | None = None  # The seconds by which each row's clock is ahead of UTC.
    zone: str = ""
    layout: str = ""  # For strftime, if dates are written as numbers such as 195001.

    @property
    def on_the_clock(self) -> Array:
        return self.values if self.offsets is None else self.values + self.offsets

    def only(self, rows: Array | slice) -> "Timeline":
        offsets = None if self.offsets is None else self.offsets[rows]
        return self._replace(values=self.values[rows], offsets=offsets)


@dataclass
class Recording:
    origin: object
    values: Array  # (rows, channels); NaN is missing.
    joins: Array  # (rows − 1,): whether each row runs on into the next.
    labels: Array | None = None  # For each row, like the conditions.
    conditions: Array | None = None
    names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    series: Array | None = None  # For each row, the number of its series.
    rate: float = 0.0  # Rows a second, if the file says so.
    timeline: Timeline | None = None
    series_names: tuple[str, ...] = ()
    is_reversed: bool = False  # Whether its table has the newest row first.
    parts: Array | None = None  # The split of each row, if the user has made one.
    reading: Reading = field(default_factory=lambda: Reading())

    @staticmethod
    def of(samples: Samples, is_new: bool) -> "Recording":
        """From an array of one recording, or of several."""
        origin, values = samples.origin, samples.values
        if not 1 <= values.ndim <= 3 or not values.size:
            raise WganError(
                f"{origin} has shape {values.shape}, not (rows[, channels]), nor (recordings, "
                "rows, channels). Reshape it."
            )
        several = values if values.ndim == 3 else values.reshape(1, len(values), -1)
        count, rows, channels = several.shape
        if is_new and channels > max(2 * rows, 64):
            raise WganError(
                f"{origin} has shape {values.shape}, which would be {rows:,} rows of {channels:,} "
                "channels. Give (rows, channels), as values.swapaxes(-1, -2) does; or, for "
                "separate recordings, (recordings, rows, 1), as values[..., None] does."
            )

        def by_row(given: Array | None) -> Array | None:
            if given is not None and given.shape[:1] != values.shape[:1]:
                raise WganError(f"{origin} needs a label or condition for each of {len(values):,}.")
            repeats = count * rows // len(values)
            return None if given is None else given.repeat(repeats, 0).reshape(count * rows, -1)

        labels, joins = by_row(samples.labels), np.arange(1, count * rows) % rows > 0
        labels = None if labels is None else labels[:, 0]
        flat, conditions = several.reshape(-1, channels), by_row(samples.conditions)
        series = np.arange(count).repeat(rows) if count > 1 else None
        return Recording(origin, flat, joins, labels, conditions, series=series)

    def with_channels(self, names: tuple[str, ...]) -> "Recording":
        """Those of a run, in its order, where both have names."""
        if not (names and self.names):
            return self
        if absent := [name for name in names if name not in self.names]:
            raise WganError(
                f"{self.origin} has no column {absent[0]!r}. Give it the run's columns."
            )
        return replace(self, values=self.values[:, [*map(self.names.index, names)]], names=names)

    def as_series(self) -> Samples:
        """Each series of a long table as one sample."""
        assert self.series is not None
        lengths = np.unique(self.series, return_counts=True)[1]
        if np.ptp(lengths):
            raise WganError(
                f"The series of {self.origin} have {lengths.min():,} to {lengths.max():,} rows. "
                "Cut windows of one length from them with data.window=<rows>."
            )
        shape = len(lengths), lengths[0], -1
        labels = None if self.labels is None else self.labels[:: lengths[0]]
        conditions = None if self.conditions is None else self.conditions.reshape(shape).mean(1)
        described = labels, conditions, self.names, self.notes
        return Samples(self.origin, self.values.reshape(shape), *described, reading=self.reading)

    def in_order(self, order: Indices) -> "Recording":
        """A folder's sounds, in that order of their files."""
        assert self.series is not None
        series = np.argsort(order)[self.series]
        rows, names = series.argsort(kind="stable"), tuple(self.series_names[i] for i in order)
        values, series = self.values[rows], series[rows]
        joins = series[1:] == series[:-1]
        return replace(self, values=values, joins=joins, series=series, series_names=names)

    def split(self, starts: Indices, window: int, holdout: float | None) -> list[Indices]:
        """As `split_by_time`, but for what the user has held out. A lone such part is the test."""
        if self.parts is None:
            return split_by_time(starts, window, holdout, self.origin)
        train, validation, test = (
            starts[self.parts[starts] == part] for part in (TRAIN, VALIDATION, TEST)
        )
        if len(test) < 2:
            validation, test = test, validation
        if len(test) < 2 or not len(train):
            raise WganError(
                f"The training or the held-out files of {self.origin} are too short for windows "
                f"of {window:,} steps. Lower data.window."
            )
        if len(validation) < 2:
            rest, validation, spare = split_by_time(train, window, holdout, self.origin)
            train = np.sort(np.r_[rest, spare])
        return [stream(0, "split").permutation(part) for part in (train, validation, test)]

    def fingerprint(self, *more: Array | None) -> str:
        return _base.fingerprint(self.values, *more, *([] if self.parts is None else [self.parts]))

    def windows(self, window: int) -> Array:
        """A view of (rows − window + 1, window, channels), across the gaps too."""
        return sliding_window_view(self.values, window, axis=0).swapaxes(1, 2)

    def starts(self, window: int, option: str = "data.window") -> Indices:
        """Those of the windows that hold no gap, no missing value and no change of class."""
        if window > len(self.values):
            raise WganError(
                f"{option}={window} is longer than the {len(self.values):,} rows of "
                f"{self.origin}. Lower it. A recording has its time along the first axis."
            )
        filled = np.asarray(np.isfinite(self.values).all(1))
        if self.conditions is not None:
            filled &= np.isfinite(self.conditions).all(1)
        joins = self.joins & filled[:-1] & filled[1:]
        if self.labels is not None:
            joins &= self.labels[:-1] == self.labels[1:]
        stretch = np.r_[0, np.cumsum(~joins)]
        found = np.flatnonzero(stretch[: len(stretch) - window + 1] == stretch[window - 1 :])
        if not len(found):
            raise WganError(
                f"{option}={window} is longer than the longest stretch of {self.origin} without "
                f"a gap, {np.bincount(stretch).max():,} rows. Lower it, fill the missing values, "
                "or let windows span longer steps of time, such as weekends, with data.max_gap=5."
            )
        return found

    def mean_conditions(self, window: int) -> Array | None:
        """For each of `windows`."""
        if self.conditions is None:
            return None
        filled = np.nan_to_num(self.conditions.astype(np.float64), posinf=0, neginf=0)
        return sliding_window_view(filled, window, axis=0).mean(2)


def split_by_time(
    starts: Indices, window: int, holdout: float | None, origin: object
) -> list[Indices]:
    """Train, validation and test starts, each in a random order. No two parts share a row.

    Blocks are held out all along the recording, so that each part has every season and level.
    """
    usual = min(len(starts) / 10, 20_000)
    each = max(2, round((usual if holdout is None else holdout * len(starts)) / 2))
    blocks = int(np.clip(each // (3 * window), 1, _MOST_BLOCKS))
    length = min(-(-each // blocks), len(starts) // (2 * blocks))
    # A block costs a window of rows on both sides, but at an end of the recording on one only.
    places = (np.arange(2 * blocks) + 0.5) / (2 * blocks)
    places = places if len(starts) >= 20 * window or blocks > 1 else np.array([0, 1])
    held = (places * (len(starts) - length)).astype(int)[:, None] + np.arange(length)
    test = starts[held[1::2].ravel()]
    validation = _clear_of(starts[held[::2].ravel()], test, window)
    train = _clear_of(_clear_of(starts, test, window), validation, window)
    if len(train) < _FEWEST_WINDOWS or min(len(validation), len(test)) < 2:
        raise WganError(
            f"{origin} is too short for data.window={window}: training, validation and test each "
            "need windows of their own, over three times as many rows. Lower it or data.holdout."
        )
    return [stream(0, "split").permutation(part) for part in (train, validation, test)]


def alternate_stretches(windows: Split) -> tuple[Split, Split | None]:
    """Two parts that share no row. If the windows overlap nowhere or everywhere, all and None."""
    starts, length = windows.indices, windows.overlap
    is_even = starts // max(4 * length, int(starts.max()) // 100) % 2 == 0
    others = _clear_of(starts[~is_even], np.sort(starts[is_even]), length)
    if min(len(others), is_even.sum()) < 2 or np.diff(np.sort(starts)).min() >= length:
        return windows, None
    return replace(windows, indices=starts[is_even]), replace(windows, indices=others)


def timelines(signals: Split, most_rows: int) -> list[Array]:
    """(rows, channels): a recording, with NaN outside the split; or some of a set's series."""
    store: Any = signals.store
    if not signals.overlap:
        some = signals.values(slice(max(1, most_rows // store.shape[1])))
        return list(some.reshape(*some.shape[:2], -1).astype(float))
    starts = signals.indices - signals.indices.min()
    starts = starts[starts < most_rows]
    rows = np.full((starts.max() + 1, store.shape[2]), np.nan)
    rows[starts] = store[starts + signals.indices.min(), 0]
    return [rows]


def _clear_of(starts: Indices, others: Indices, window: int) -> Indices:
    """The windows that overlap none of the sorted `others`."""
    before, after = (np.searchsorted(others, starts + shift) for shift in (1 - window, window))
    return starts[before == after]
