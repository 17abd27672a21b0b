"""Which columns of a recording's table tell the time. Their values decide."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wgan.data._base import Array
from wgan.data._files.tables import inference, spellings, typed
from wgan.data._files.tables.column import DAY
from wgan.data._files.tables.readings import Conventions
from wgan.data._files.tables.sheet import Cells, Sheet
from wgan.data._spec import Reading

Numbers = dict[str, Array]
_TIME_NAME = re.compile(
    r"(?i)(t|ts|time|timestamp|epoch|sec(ond)?s?|ms|step)([ _]?[(\[]?m?s[)\]]?)?"
)
_DATE_NAME = re.compile(r"(?i)dat[eu]|day|time")
_COUNT_NAME = re.compile(r"(?i)(.*[^a-z])?(sec(ond)?s?|[mu]?s|step|index|sample|frame|row|id|n)\W*")
_SERIAL_1970 = 25_569
MONTHS = "%Y%m"
_BLANK = ("", "nat", "nan", "na", "null")
_CLOCK_PARTS = ((3600, 24), (60, 60), (1, 60))  # The seconds in each, and how many make the next.


class Times(NamedTuple):
    names: list[str]
    values: Array | None = None  # For each row.
    are_seconds: bool = True  # Or else they are a column's own numbers.


def written_times(
    sheet: Sheet, day_first: bool | None, first: str | None = None, finds_months: bool = True
) -> Times:
    """Dates and times of day. The values are those of the column `first`, if it is one."""
    ordered = sorted(sheet.columns, key=lambda cells: cells.name != first)
    dated = [cells for cells in ordered if _holds_dates(cells)]
    if not dated and (finds_months or sheet.reading.get("date_layout")):
        dated = [cells for cells in ordered if holds_months(cells, sheet.reading)][:1]
    clocks = [cells for cells in ordered if _holds_clocks(cells)]
    values = None
    if dated:
        remedy = "Mend it, or leave the column out with data.drop=[{name}]."
        said = Conventions({dated[0].name: "date"}, None, None, day_first, remedy)
        (column,), parsed = inference.read_columns(sheet._replace(columns=dated[:1]), said)
        values, sheet.reading["day_layout"] = parsed[:, 0], column.day_layout
    if clocks:
        seconds = spellings.parse_clocks(clocks[0].texts)[clocks[0].rows]
        if values is None:
            values = seconds - DAY * np.r_[0, np.nancumsum(np.round(np.diff(seconds) / DAY))]
        elif not np.nansum(values % DAY):
            values += seconds
    return Times([cells.name for cells in (*dated, *clocks)], values)


def completed(written: Times, numbers: Numbers) -> Times:
    """With the columns of numbers that tell the time too. Beside a timestamp, none does."""
    names = list(numbers)
    if written.values is not None:
        candidates = (_with_clock(written, numbers, names[start:]) for start in range(len(names)))
        return next((times for times in candidates if advances(times.values)), written)
    calendars = (times for times in _calendars(numbers) if advances(times.values))
    if (calendar := next(calendars, None)) is not None:
        return calendar
    # A rising column, such as a distance, is a channel, unless it counts or is called the time.
    named = [name for name in names if is_time_name(name) and advances(numbers[name])]
    even = [
        name for name in names if counts(numbers[name]) > 0.9 and not restarts(numbers[name]).any()
    ]
    return next((Times([name], numbers[name], False) for name in (*named, *even)), written)


def serial_date_column(times: Times, numbers: Numbers) -> str | None:
    """That which may count days since 1900, as spreadsheets do, from 1950 to 2100."""
    own = [] if times.are_seconds else times.names[:1]
    named = [name for name in numbers if _DATE_NAME.search(name) and advances(numbers[name])]
    for name in named if times.values is None else own:
        in_range = np.nanmin(numbers[name]) >= 18_264 and np.nanmax(numbers[name]) <= 73_051
        if in_range and not _COUNT_NAME.fullmatch(name):
            return name
    return None


def from_serial_dates(name: str, days: Array) -> Times:
    return Times([name], ((days - _SERIAL_1970) * DAY).round(0 if usual_step(days) > 1e-4 else 3))


def counts_within_years(values: Array) -> bool:
    """Such as 202452 and then 202501, for weeks; or the like for quarters or days."""
    values = values[np.isfinite(values)]
    for unit in (10, 100, 1000):
        years, parts = np.divmod(values, unit)
        turns = np.diff(years) != 0
        if turns.any() and years.min() >= 1800 and years.max() <= 2200 and parts.max() < 0.6 * unit:
            return bool(parts.min() >= 1 and turns.mean() < 0.6)
    return False


def zone_and_offsets(cells: Cells) -> tuple[str, Array | None]:
    """The zone of a typed column of dates, and each row's seconds ahead of UTC, if it has any."""
    if not spellings.has_time_zones(cells.texts):
        return "", None
    parts = cells.texts.str.extract(r":\d\d(?:\.\d+)? ?([-+])(\d\d):?(\d\d)?$").fillna("0")
    sizes = 3600 * parts[1].to_numpy(float) + 60 * parts[2].to_numpy(float)
    zone = getattr(typed.stored_type(cells.template), "tz", "") if cells.template else ""
    return zone or "", np.where(parts[0] == "-", -sizes, sizes)[cells.rows]


def holds_months(cells: Cells, like: Reading) -> bool:
    """As 195001. Within one year those could be any count, unless the run's dates were so."""
    if spellings.short_date_layout(_some_texts(cells).str.removesuffix(".0"), True) != MONTHS:
        return False
    every = cells.texts[~cells.texts.str.lower().isin(_BLANK)].str.removesuffix(".0")
    is_certain = every.str[:4].nunique() > 1 or like.get("date_layout") == MONTHS
    return is_certain and spellings.short_date_layout(every, asked=True) == MONTHS


def is_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(name))


def usual_step(values: Array) -> float:
    steps = np.diff(values)
    return float(np.nanmedian(steps)) if np.isfinite(steps).any() else 0.0


def advances(values: Array | None) -> bool:
    """Whether it moves one way from nearly every row to the next."""
    if values is None:
        return False
    steps = np.diff(values)
    return bool((steps * usual_step(values) > 0).sum() > 0.9 * np.isfinite(steps).sum())


def counts(values: Array) -> float:
    """The share of its steps that are the usual one."""
    usual = usual_step(values)
    return float(np.mean(np.abs(np.diff(values) / usual - 1) < 1e-3)) if usual else 0.0


def restarts(values: Array) -> Array:
    return np.asarray(np.diff(values) * usual_step(values) < 0)


def _calendars(numbers: Numbers) -> Iterator[Times]:
    """Neighbouring columns such as year, month, day and hour, in the orders that people use."""
    names = list(numbers)

    def within(index: int, low: int, high: int) -> bool:
        values = numbers[names[index]] if 0 <= index < len(names) else np.array([np.nan])
        return bool(((low <= values) & (values <= high) & (values % 1 == 0)).all())

    for year in (index for index in range(len(names)) if within(index, 1800, 2200)):
        orders = [(year + 1, year + 2), (year - 1, year - 2), (year - 2, year - 1)]
        for month, day in [*orders, (year + 1, None), (None, year + 1)]:
            last_day = 366 if month is None else 31
            if (month is None or within(month, 1, 12)) and (
                day is None or within(day, 1, last_day)
            ):
                months, days = (1 if i is None else numbers[names[i]] for i in (month, day))
                first = ((numbers[names[year]] - 1970) * 12 + months - 1).astype("datetime64[M]")
                seconds = first.astype("datetime64[s]").astype(float) + (days - 1) * DAY
                used = sorted(index for index in (year, month, day) if index is not None)
                dates = Times([names[index] for index in used], seconds)
                yield _with_clock(dates, numbers, names[used[-1] + 1 :])


def _with_clock(dates: Times, numbers: Numbers, following: list[str]) -> Times:
    """Where rows share a date, the `following` columns may be the hour, minute and second."""
    for name, (seconds, cycle) in zip(following, _CLOCK_PARTS, strict=False):
        assert dates.values is not None
        distinct = np.unique(numbers[name])
        step = np.diff(distinct).min(initial=cycle)
        # The numbers of a few stations would repeat each day too, but would not fill it.
        fills = np.ptp(distinct) + step == cycle or np.ptp(dates.values) == 0
        is_part = 0 <= distinct[0] <= distinct[-1] <= cycle and (distinct % 1 == 0).all()
        if advances(dates.values) or not (is_part and fills):
            break
        dates = Times([*dates.names, name], dates.values + seconds * numbers[name])
    return dates


def _some_texts(cells: Cells) -> spellings.Texts:
    texts = cells.texts[:200]
    return texts[~texts.str.lower().isin(_BLANK)]


def _holds_dates(cells: Cells) -> bool:
    if not len(texts := _some_texts(cells)):
        return False
    if len(texts) > 2 and spellings.short_date_layout(texts.str.removesuffix(".0")):
        every = cells.texts[~cells.texts.str.lower().isin(_BLANK)].str.removesuffix(".0")
        return bool(spellings.short_date_layout(every))
    readings = (spellings.parse_dates(texts, first) for first in (True, False))
    return any(np.isfinite(seconds).mean() > 0.8 for seconds in readings)


def _holds_clocks(cells: Cells) -> bool:
    texts = _some_texts(cells)
    return len(texts) > 0 and np.isfinite(spellings.parse_clocks(texts)).mean() > 0.8
