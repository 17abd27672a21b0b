"""A recording in a table: its column of times, and the gaps that this shows."""

import re
from pathlib import Path

import numpy as np

from wgan._runtime.errors import WganError
from wgan.data._base import Array
from wgan.data._table import inference, spellings
from wgan.data._table.column import DAY
from wgan.data._table.numbers import Numbers
from wgan.data._table.readings import Conventions
from wgan.data._table.sheet import Cells, Sheet

_TIME_NAME = re.compile(
    r"(?i)t|(t|ts|sec(ond)?s?|ms|index|step|year|day)([^a-z].*)?|.*(time|date).*"
)
_BLANK = ("", "nat", "nan", "na", "null")


class Times:
    """Takes the columns of times out of a table, and keeps what they say."""

    def __init__(self, day_first: bool | None) -> None:
        self.day_first = day_first
        self.names: list[str] = []
        self.values: Array | None = None

    def take_written(self, sheet: Sheet) -> None:
        """Dates, and times of day."""
        dated = [cells for cells in sheet.columns if _holds_dates(cells)]
        clocks = [cells for cells in sheet.columns if _holds_clocks(cells)]
        self.names, self.values = [cells.name for cells in (*dated, *clocks)], None
        if dated:
            remedy = "Mend it, or leave the column out with data.drop=[{name}]."
            said = Conventions({dated[0].name: "date"}, None, None, self.day_first, remedy)
            self.values = inference.read_columns(sheet._replace(columns=dated[:1]), said)[1][:, 0]
        if clocks and self.values is None:
            seconds = _seconds(clocks[0])
            self.values = seconds - DAY * np.r_[0, np.nancumsum(np.round(np.diff(seconds) / DAY))]
        elif clocks and self.values is not None and not np.nansum(self.values % DAY):
            self.values += _seconds(clocks[0])
        sheet.drop(self.names)

    def take_counted(self, numbers: Numbers) -> Numbers:
        """Columns of numbers that only rise or only fall: evenly, or under a name for time."""
        counters = [
            i for i, name in enumerate(numbers.names) if _counts(name, numbers.values[:, i])
        ]
        if not counters or len(counters) == len(numbers.names):
            return numbers
        if self.values is None:
            named = [index for index in counters if _TIME_NAME.fullmatch(numbers.names[index])]
            self.values = numbers.values[:, (named or counters)[0]].astype(np.float64)
        self.names += [numbers.names[index] for index in counters]
        kept = tuple(name for name in numbers.names if name not in self.names)
        return numbers._replace(values=np.delete(numbers.values, counters, 1), names=kept)

    def steps(self, path: Path) -> tuple[Array, bool]:
        """From row to row, in units of the usual step; and whether the newest row comes first."""
        assert self.values is not None
        steps = np.diff(self.values)
        usual = np.nanmedian(steps) if np.isfinite(steps).any() else 0
        if not usual or np.mean(steps * usual < 0) > 0.1:
            raise WganError(
                f"The times in column {self.names[0]!r} of {path} repeat or are not in order. Sort "
                f"the rows, one series after another, or leave it out: data.drop=[{self.names[0]}]."
            )
        return steps / usual, bool(usual < 0)


def _some_texts(cells: Cells) -> spellings.Texts:
    texts = cells.texts[:200]
    return texts[~texts.str.lower().isin(_BLANK)]


def _holds_dates(cells: Cells) -> bool:
    texts = _some_texts(cells)
    readings = (spellings.parse_dates(texts, first) for first in (True, False))
    return len(texts) > 0 and any(np.isfinite(each).mean() > 0.8 for each in readings)


def _holds_clocks(cells: Cells) -> bool:
    texts = _some_texts(cells)
    return len(texts) > 0 and np.isfinite(spellings.parse_clocks(texts)).mean() > 0.8


def _seconds(cells: Cells) -> Array:
    return spellings.parse_clocks(cells.texts)[cells.rows]


def _counts(name: str, values: Array) -> bool:
    steps = np.diff(values.astype(np.float64))
    steps = steps[np.isfinite(steps)]
    if not len(steps) or not (usual := np.median(steps)):
        return False
    if _TIME_NAME.fullmatch(name):
        return bool(np.mean(steps / usual > 0) > 0.9)
    return bool(np.mean(np.abs(steps / usual - 1) < 1e-3) > 0.9)
