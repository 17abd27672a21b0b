"""How earlier formats read the cells of a table."""

import re

import numpy as np

from wgan.data import Array
from wgan.data._files.recordings import times as timing
from wgan.data._files.recordings.logs import LogReader
from wgan.data._files.recordings.times import Numbers, Times
from wgan.data._files.samples import Samples
from wgan.data._files.tables import spellings
from wgan.data._files.tables.readings import Conventions
from wgan.data._files.tables.sheet import Sheet
from wgan.data._files.tables.typed import UNNAMED_INDEX

_TIME_NAME = re.compile(
    r"(?i)t|(t|ts|sec(ond)?s?|ms|index|step|year|day)([^a-z].*)?|.*(time|date).*"
)


class LiteralConventions(Conventions):
    """Before format 5, a marker matched its own spelling alone, and 69 was the year 1969."""

    def marked(self, marker: str, texts: spellings.Texts, numbers: Array) -> Array:
        return np.asarray((texts == marker).to_numpy(bool))

    def with_centuries(self, name: str, seconds: Array) -> Array:
        return seconds


class LogReaderByNames(LogReader):
    """Before format 6, every rising column that was even, or named like a time, was left out."""

    def samples(self, sheet: Sheet, keep_index: bool = False) -> Samples:
        first = sheet.columns[0]
        if sheet.has_header and first.name == "column_1" and len(first.texts) == len(first.rows):
            sheet = sheet.without([first.name])
        columns = [cells._replace(is_index=False) for cells in sheet.columns]
        return super().samples(sheet._replace(columns=columns))

    def _written_times(self, sheet: Sheet) -> Times:
        unseen = [c.name for c in sheet.columns if c.is_index and c.name == UNNAMED_INDEX]
        digits = [c.name for c in sheet.columns if c.texts[:20].str.fullmatch(r"\d*(\.0)?").all()]
        written = super()._written_times(sheet.without([*unseen, *digits]))
        return written._replace(names=[*written.names, *unseen])

    def _times(self, written: Times, numbers: Numbers, series: Array) -> Times:
        counters = [name for name, values in numbers.items() if _counts(name, values)]
        if not counters or len(counters) == len(numbers):
            return written
        first = next(filter(_TIME_NAME.fullmatch, counters), counters[0])
        values = numbers[first] if written.values is None else written.values
        return Times([*written.names, *counters], values, written.values is not None)

    def _row_numbers(self, numbers: Numbers, times: Times) -> list[str]:
        return []


def _counts(name: str, values: Array) -> bool:
    if _TIME_NAME.fullmatch(name):
        return timing.advances(values)
    steps, usual = np.diff(values), timing.usual_step(values)
    return bool(usual and np.mean(np.abs(steps[np.isfinite(steps)] / usual - 1) < 1e-3) > 0.9)
