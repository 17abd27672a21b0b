"""From a table to a recording: its channels, its series, and the gaps that its times show."""

from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np

from wgan._runtime import WganError, for_shell
from wgan.data._base import Array
from wgan.data._files.missing import Markers
from wgan.data._files.recordings import calendars
from wgan.data._files.recordings import times as timing
from wgan.data._files.recordings.recording import Recording, Timeline
from wgan.data._files.recordings.times import Numbers, Times
from wgan.data._files.samples import DecimalMark, Samples, Wanted
from wgan.data._files.tables import spellings
from wgan.data._files.tables.column import DAY
from wgan.data._files.tables.numbers import to_samples
from wgan.data._files.tables.sheet import Cells, Sheet
from wgan.data._spec import Reading

_MOST_STRETCH = 1.15  # Months differ by a tenth.
_REMEDY = (
    "Mend it, or leave the column out with data.drop=[{name}]. If it tells series apart, add "
    "data.series={name}."
)


class LogOptions(Protocol):
    """Those of `SignalSource` that say how its table is read."""

    decimal: DecimalMark | None
    day_first: bool | None
    missing: Markers
    time: str | Literal[False] | None
    serial_dates: bool | None
    max_gap: float


@dataclass
class LogReader:
    """Reads a `sheet` as the options of `source` say."""

    source: LogOptions
    sheet: Sheet
    wanted: Wanted
    is_new: bool  # Whether a new run is to learn from it.

    def recording(self, series_name: str | None, channels: tuple[str, ...] = ()) -> Recording:
        """With the `channels` of a stored run, other columns of words are passed over."""
        sheet, series = self.sheet, np.zeros(len(self.sheet.lines), int)
        series_names: tuple[str, ...] = ()
        if series_name is not None:
            named = sheet.column(series_name, "data.series")
            rows, series_names = named.rows, tuple(named.texts)
            order = np.argsort(rows, kind="stable")
            columns = [cells._replace(rows=cells.rows[order]) for cells in sheet.columns]
            sheet, series = sheet._replace(columns=columns, lines=sheet.lines[order]), rows[order]
            sheet = sheet if series_name == self.wanted.label else sheet.without([series_name])
        written, remarks = self._written_times(sheet), self._remarks(sheet, channels)
        samples = self.samples(sheet.without([*written.names, *remarks]), keep_index=True)
        numbers = dict(zip(samples.names, samples.values.T.astype(np.float64), strict=True))
        try:
            times = self._times(written, numbers, series)
        except _SeveralSeriesError as several:
            if self.wanted.required or series_name is not None:
                raise
            return self.recording(several.column, channels)  # Such as the product's own samples.
        left_out = [*times.names, *self._row_numbers(numbers, times)]
        recording = self._assemble(samples, self._timeline(sheet, times), series, left_out)
        return replace(recording, series_names=series_names)

    def samples(self, sheet: Sheet, keep_index: bool = False) -> Samples:
        """Its columns always have names. With `keep_index`, one of numbers may tell the time."""
        columns = [
            cells._replace(is_index=False) if keep_index and not _names_rows(cells) else cells
            for cells in sheet.columns
        ]
        sheet, source = sheet._replace(columns=columns, has_header=True), self.source
        return to_samples(sheet, self.wanted, (), source.decimal, source.missing, _REMEDY)

    def _remarks(self, sheet: Sheet, channels: tuple[str, ...]) -> list[str]:
        if not channels or not set(channels) <= set(sheet.names):
            return []
        conditions = () if isinstance(self.wanted.condition, bool) else self.wanted.condition
        needed = {*channels, self.wanted.label, *conditions}
        others = (cells for cells in sheet.columns if cells.name not in needed)
        return [cells.name for cells in others if _is_mostly_words(cells)]

    def _written_times(self, sheet: Sheet) -> Times:
        named = self.source.time if isinstance(self.source.time, str) else None
        if named is not None and self.wanted.required:
            sheet.column(named, "data.time")
        finds_months = self.is_new or not self.wanted.required
        return timing.written_times(sheet, self.source.day_first, named, finds_months)

    def _times(self, written: Times, numbers: Numbers, series: Array) -> Times:
        option = self.source.time
        if option is False:
            return Times(written.names)
        if option in numbers:
            times = Times([str(option), *written.names], numbers[str(option)], False)
        else:
            longest = series == np.bincount(series).argmax()  # Series may be short and many.
            times = _times_by(written, numbers, longest)
        if not series.any():
            _refuse_several_series(self.sheet.origin, times, numbers)
        return self._as_dates(times, numbers)

    def _as_dates(self, times: Times, numbers: Numbers) -> Times:
        """Numbers that may be dates are never taken either way unasked."""
        origin, said = self.sheet.origin, self.source.serial_dates
        name = None if said is False else timing.serial_date_column(times, numbers)
        had_dates = self.sheet.reading.get("time_column") == ""
        if said and not name and not times.are_seconds:
            name = times.names[0]
        if name and (said or had_dates):
            return timing.from_serial_dates(name, numbers[name])
        if name and self.is_new:
            raise WganError(
                f"Column {name!r} of {origin} starts at {numbers[name][0]:g}, which may be a "
                "spreadsheet's number for a date. Add data.serial_dates=true if it is, or "
                "data.serial_dates=false."
            )
        is_dated = times.values is not None and times.are_seconds
        for name in numbers if self.is_new and not is_dated else ():
            rises = name != self.source.time and timing.advances(numbers[name])
            if rises and timing.counts_within_years(numbers[name]):
                raise WganError(
                    f"Column {name!r} of {origin} has numbers such as {numbers[name][0]:.0f}, "
                    "which may be a year with its week, quarter or day. Write them as dates, or "
                    f"add {for_shell(f'data.time={name}')} if they are plain numbers."
                )
        return times

    def _timeline(self, sheet: Sheet, times: Times) -> Timeline | None:
        if times.values is None:
            return None
        first = times.names[0]
        name = first if len(times.names) == 1 or not times.are_seconds else "time"
        line, cells = (
            Timeline(name, times.values, times.are_seconds),
            sheet.column(first, "data.time"),
        )
        if not times.are_seconds:
            return line
        zone, offsets = timing.zone_and_offsets(cells)
        layout = timing.MONTHS if timing.holds_months(cells, sheet.reading) else ""
        return line._replace(zone=zone, offsets=offsets, layout=layout)

    def _row_numbers(self, numbers: Numbers, times: Times) -> list[str]:
        """An index, or a first column that numbers the rows."""
        indices = [cells.name for cells in self.sheet.columns if cells.is_index]
        first = numbers.get(self.sheet.names[0], np.zeros(2))
        if first[0] in (0, 1) and (np.diff(first) == 1).all() and len(numbers) > 1:
            indices.append(self.sheet.names[0])
        return [name for name in numbers if name in indices and name not in times.names]

    def _assemble(
        self, samples: Samples, timeline: Timeline | None, series: Array, left_out: list[str]
    ) -> Recording:
        origin, notes = samples.origin, list(samples.notes)
        names = [name for name in samples.names if name not in left_out]
        if not names:
            raise WganError(f"{origin} has only times. If they are values, add data.time=false.")
        values = samples.values[:, [*map(samples.names.index, names)]]
        if (empty := np.isnan(values).all(0)).any():
            name = names[empty.argmax()]
            raise WganError(f"Column {name!r} of {origin} is empty. Add data.drop=[{name}].")
        joins, order, reading = series[1:] == series[:-1], slice(None), self.sheet.reading
        if left_out:
            notes.append(f"Taken as time, and left out: {', '.join(left_out)} (see data.time)")
        if timeline is not None:
            step = _usual_step(origin, timeline, joins, reading)
            steps = np.diff(timeline.values) / step
            joins = joins & (steps > 0) & (steps <= self.source.max_gap)
            if step < 0:
                order = slice(None, None, -1)
                notes.append("The newest row comes first, so the rows are reversed.")
            timeline = timeline.only(order)
            timeline = timeline._replace(zone=calendars.zone_of(timeline, reading))
            reading = reading | _described(timeline, abs(step))
        labels, conditions = (
            part if part is None else part[order] for part in (samples.labels, samples.conditions)
        )
        kept = tuple(names) if self.sheet.has_header else ()
        return Recording(
            origin,
            values[order],
            joins[order],
            labels,
            conditions,
            kept,
            tuple(notes),
            series[order],
            timeline=timeline,
            is_reversed=order.step == -1,
            reading=reading,
        )


def _described(line: Timeline, step: float) -> Reading:
    column = "" if line.are_seconds else line.name.casefold()
    found: Reading = {"time_column": column, "time_step": step}
    found |= {"zone": line.zone, "date_layout": line.layout}
    return found | {"calendar": calendar} if (calendar := calendars.calendar_of(line)) else found


class _SeveralSeriesError(WganError):
    column: str


def _names_rows(cells: Cells) -> bool:
    is_number = np.isfinite(spellings.parse_numbers(cells.texts[:20], "."))
    return len(cells.texts) == len(cells.rows) and not is_number.all()


def _is_mostly_words(cells: Cells) -> bool:
    """Or empty. A column with digits may be times with a flaw, which must not go unnoticed."""
    return bool(2 * cells.texts.str.contains(r"\d").sum() <= len(cells.texts))


def _times_by(written: Times, numbers: Numbers, rows: Array) -> Times:
    """The columns that tell the time in some `rows`, with their values in all."""
    times = timing.completed(written, numbers)
    if times.values is not None or rows.all():
        return times
    found = timing.completed(written, {name: values[rows] for name, values in numbers.items()})
    return found._replace(values=numbers[found.names[0]]) if len(found.names) == 1 else times


def _refuse_several_series(origin: object, times: Times, numbers: Numbers) -> None:
    """In a long table, the time starts anew wherever another column changes."""
    clocks = {times.names[0]: times.values} if times.values is not None else {}
    if not clocks:
        clocks = {
            name: values
            for name, values in numbers.items()
            if timing.counts(values) >= 0.5 or timing.is_time_name(name)
        }
    for clock, ticks in clocks.items():
        restarts = timing.restarts(ticks)
        for name, values in numbers.items() if restarts.any() else ():
            changes = np.diff(values) != 0
            if changes[restarts].all() and changes.sum() <= min(
                2 * restarts.sum(), len(values) / 2
            ):
                column = clock if timing.is_time_name(name) else name  # The series take turns.
                error = _SeveralSeriesError(
                    f"{origin} holds several series: {clock!r} starts anew whenever {name!r} "
                    f"changes. Add {for_shell(f'data.series={column}')}, or data.time=false if "
                    "both are channels."
                )
                error.column = column
                raise error


def _usual_step(origin: object, line: Timeline, same_series: Array, like: Reading) -> float:
    """From row to row; negative if the newest comes first. A run's own holds for other files."""
    steps = np.diff(line.values)
    within = steps[same_series & np.isfinite(steps)]
    due = like["time_step"] if calendars.has_the_same_time(line, like) else 0.0
    usual = float(np.median(within)) if len(within) else due
    if not usual or (within * usual < 0).sum() > 0.1 * len(within):
        raise WganError(
            f"The times in column {line.name!r} of {origin} repeat or are not in order. If it "
            "holds several series, name the column that tells them apart in data.series. Else sort "
            f"the rows, or leave the column out: data.drop=[{line.name}]."
        )
    shortest = np.abs(within[within != 0]).min(initial=abs(usual))
    if due and (shortest > _MOST_STRETCH * due or abs(usual) < due / _MOST_STRETCH):
        own, wanted = (_spelled(step, line) for step in (abs(usual), due))
        raise WganError(
            f"{origin} has a row every {own}, and this run learned from one every {wanted}. Give "
            "rows at the run's step."
        )
    return float(np.copysign(due, usual)) if due else usual


def _spelled(step: float, line: Timeline) -> str:
    if not line.are_seconds:
        return f"{step:g} in {line.name!r}"
    units = {"day": DAY, "hour": 3600, "minute": 60}
    name = next((name for name, seconds in units.items() if step >= seconds), "second")
    return name if (count := step / units.get(name, 1)) == 1 else f"{count:.4g} {name}s"
