"""The step of a recording's times, and the times that follow its last. pandas has the calendars."""

from typing import Any

import numpy as np
import pandas as pd

from wgan.data._base import Array
from wgan.data._files.recordings.recording import Timeline
from wgan.data._files.recordings.times import usual_step
from wgan.data._files.tables.column import DAY
from wgan.data._spec import Reading

Calendar = tuple[str, dict[str, int | str]]
_MONTHLY, _TWICE_MONTHLY = (
    ("MonthEnd", "BMonthEnd", "BMonthBegin"),
    ("SemiMonthBegin", "SemiMonthEnd"),
)
_OFFSETS = {
    name: getattr(pd.offsets, name)
    for name in ("DateOffset", "CustomBusinessDay", *_MONTHLY, *_TWICE_MONTHLY)
}
_DAYS_IN_A_MONTH, _LOOKED_AT = 30.44, 1000


def calendar_of(line: Timeline) -> Calendar | None:
    """For steps of whole days or more. Dates may be missing, as holidays are."""
    if not line.are_seconds:
        return None
    seconds = np.unique(line.on_the_clock[np.isfinite(line.values)])[-_LOOKED_AT:]
    days, dates = np.diff(seconds) / DAY, pd.to_datetime(seconds, unit="s")
    if not len(days) or (usual := float(np.quantile(days, 0.5, method="lower"))) < 1:
        return None
    months = round(usual / _DAYS_IN_A_MONTH)
    is_monthly = months > 0 and abs(usual - months * _DAYS_IN_A_MONTH) < 4
    by_month: Calendar = "DateOffset", {"months": months, "day": int(np.median(dates.day))}
    if is_monthly and dates.day.nunique() == 1 and not dates.is_month_end.all():
        return by_month
    for name in _MONTHLY if is_monthly else _TWICE_MONTHLY if 13 <= usual <= 17 else ():
        if np.mean([*map(_OFFSETS[name]().is_on_offset, dates)]) > 0.8:
            return name, {"n": months if is_monthly else 1}
    if is_monthly and (days % usual).any():
        return by_month
    counts = np.bincount(dates.day_of_week, minlength=7)
    worked = counts > counts.max() / 5
    if usual < 7 and not worked.all() and days.sum() >= 7 and days.mean() < 10 / worked.sum():
        return "CustomBusinessDay", {"weekmask": "".join(str(int(day)) for day in worked)}
    return ("DateOffset", {"days": int(usual)}) if usual % 1 == 0 else None


def following(line: Timeline, count: int, like: Reading) -> Any:
    """An index of the next times. A short file may not show its calendar, which the run knows."""
    calendar = like.get("calendar") or calendar_of(line)
    known = np.flatnonzero(np.isfinite(line.values))[-1]
    step = like["time_step"] if has_the_same_time(line, like) else usual_step(line.values)
    if calendar is None or not line.are_seconds:
        return shown(line, line.values[known] + step * np.arange(1, count + 1))
    last = pd.to_datetime(line.on_the_clock[known], unit="s")
    dates = pd.date_range(last, periods=count + 1, freq=_OFFSETS[calendar[0]](**calendar[1]))
    dates = dates[dates > last + pd.Timedelta(seconds=min(step, 28 * DAY) / 2)][:count]
    if line.zone:
        dates = dates.tz_localize(line.zone, np.ones(count, bool), "shift_forward")
    return _in_layout(line, dates)


def has_the_same_time(line: Timeline, like: Reading) -> bool:
    """Whether the run's step is in this line's units."""
    own = "" if line.are_seconds else line.name.casefold()
    return "time_step" in like and like["time_column"] == own


def shown(line: Timeline, values: Array) -> Any:
    """An index of these `values`, as the line's table has them."""
    if not line.are_seconds:
        return pd.Index(values.astype(np.int64) if (values % 1 == 0).all() else values.round(9))
    dates = pd.to_datetime(values, unit="s").round("us")
    if 0 <= np.nanmin(line.values) < DAY and abs(usual_step(line.values)) < DAY:
        return pd.Index(dates.time)
    return _in_layout(line, dates.tz_localize("UTC").tz_convert(line.zone) if line.zone else dates)


def zone_of(line: Timeline, like: Reading) -> str:
    """A text file gives only offsets. Those may be the run's zone's; or else the last one holds."""
    if line.zone or line.offsets is None:
        return line.zone
    known = np.isfinite(line.values)
    instants, offsets = pd.to_datetime(line.values[known], unit="s"), line.offsets[known]
    if zone := like.get("zone"):
        local = instants.tz_localize("UTC").tz_convert(zone).tz_localize(None)
        if ((local - instants).total_seconds() == offsets).all():
            return zone
    hours, minutes = divmod(abs(int(offsets[-1])) // 60, 60)
    return f"{'-' if offsets[-1] < 0 else '+'}{hours:02}:{minutes:02}"


def _in_layout(line: Timeline, dates: pd.DatetimeIndex) -> Any:
    return dates.strftime(line.layout).astype(np.int64) if line.layout else dates
