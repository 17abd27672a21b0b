"""Cutting a recording into windows, and splitting those by time."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wgan._runtime.errors import WganError
from wgan._runtime.randomness import stream
from wgan.data._base import Array, Indices

_MOST_BLOCKS = 10  # For validation, and as many for the test.
_FEWEST_WINDOWS = 4


@dataclass
class Recording:
    name: object
    values: Array  # (rows, channels); NaN is missing.
    joins: Array  # (rows − 1,): whether each row runs on into the next.
    labels: Array | None = None  # For each row, like the conditions.
    conditions: Array | None = None
    names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def windows(self, window: int) -> Array:
        """A view of (rows − window + 1, window, channels), across the gaps too."""
        return sliding_window_view(self.values, window, axis=0).swapaxes(1, 2)

    def starts(self, window: int) -> Indices:
        """Those of the windows that hold no gap, no missing value and no change of class."""
        if window > len(self.values):
            raise WganError(
                f"data.window={window} is longer than the {len(self.values):,} rows of "
                f"{self.name}. Lower it. A recording has its time along the first axis."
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
                f"data.window={window} is longer than the longest stretch of {self.name} without "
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
    starts: Indices, window: int, holdout: float | None, name: object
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
            f"{name} is too short for data.window={window}: training, validation and test each "
            "need windows of their own, over three times as many rows. Lower it or data.holdout."
        )
    return [stream(0, "split").permutation(part) for part in (train, validation, test)]


def _clear_of(starts: Indices, others: Indices, window: int) -> Indices:
    """The windows that overlap none of the sorted `others`."""
    before, after = (np.searchsorted(others, starts + shift) for shift in (1 - window, window))
    return starts[before == after]
