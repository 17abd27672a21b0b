"""`data=signals`: a set of series, or a recording that is cut into windows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from annotated_types import Ge

from wgan._runtime import Count, Fraction, Positive, WganError
from wgan._runtime.randomness import stream
from wgan.data import _base
from wgan.data._base import Data, Schema, Split
from wgan.data._condition_vectors import attach_conditions, with_conditions
from wgan.data._files.folders import counting_order
from wgan.data._files.missing import Markers, columns_of, refuse_fill_values, with_nan
from wgan.data._files.recordings.recording import Recording
from wgan.data._files.recordings.sound import is_sound, read_sound
from wgan.data._files.samples import (
    DecimalMark,
    Header,
    Samples,
    Wanted,
    is_table,
    no_conditions,
    read_samples,
)
from wgan.data._grids.samples import SHORTEST, SIGNALS, like, storable
from wgan.data._pairs import assembly, cutting
from wgan.data._pairs.inputs import Inputs, from_array, from_recording, of_inputs
from wgan.data._sources.base import InputSource
from wgan.data._spec import UNREAD, GridSpec, Reading

if TYPE_CHECKING:  # They load pandas, which is slow.
    from wgan.data._files.recordings.logs import LogReader
    from wgan.data._files.tables.sheet import Sheet


@dataclass
class SignalSource(InputSource):
    """Signals in a file.

    Args:
        path: An npy or npz file of (n, length[, channels]) series, or a table with a series in
            each row. With `window` or `series`, a table has a column for each channel. With
            `window`, also a sound file, or a folder or zip of them.
        key: The name of the npz file's array.
        window: Cuts windows of so many rows from a recording.
        label: Whether to condition on the npz file's `labels`; or a table's column of classes.
        condition: Whether to condition on the npz file's `conditions`; or a table's columns of
            numbers. A window has their mean.
        max_gap: No window spans a step in time that is longer than so many usual ones.
        drop: Columns to leave out.
        holdout: The share that validates and tests; by default about a tenth.
        header: Whether a table has a header, or the number of its line. None detects it.
        separator: The character between a text file's columns. None detects it.
        decimal: The decimal mark, "point" or "comma". None detects it.
        encoding: A text file's encoding. None detects it.
        day_first: Whether 01/02 is the first of February. None detects it.
        missing: The marks of a missing value, such as -9999. No window holds one.
        series: The column that tells the series of a long table apart.
        time: The column of times, or false for none. By default it is found from the values.
        rate: Steps a second, for spectra and WAV files. A sound file gives its own.
        aligned: Whether a step's position matters. By default the data decides.
        given: A file with an input for each signal, at the same rate or a lower one; or true, for
            the npz file's `given`, or for (signals, inputs) in memory.
        past: Forecasts each window from so many rows before it.
        gaps: Whether to learn to fill gaps.
        serial_dates: Whether the column of times counts days since 1900, as spreadsheets do.
    """

    path: str | None = None
    key: str | None = None
    window: Count | None = None
    label: bool | str = False
    condition: bool | Sequence[str] = False
    max_gap: Annotated[float, Ge(1)] = 1.5
    drop: Sequence[str] = ()
    holdout: Fraction | None = None
    header: Header = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None
    day_first: bool | None = None
    missing: Markers = None
    series: str | None = None
    time: str | Literal[False] | None = None
    rate: Positive | None = None
    aligned: bool | None = None
    given: bool | str = False
    past: Count | None = None
    gaps: bool = False
    serial_dates: bool | None = None

    _accepts = "an npy, npz, CSV, Parquet or sound file"

    def _build(self, given: Any, schema: Schema | None) -> Data:
        if cutting.is_paired(self):
            return assembly.assemble(self._pairs(given, schema), self.aligned, schema)
        wanted = Wanted(self.label, self.condition)
        if self.window is None:
            samples = self._series(given, wanted, schema)
            layout = replace(SIGNALS, aligned=self.aligned)
            return layout.from_samples(
                samples, self.missing, self.holdout, schema, rate=self.rate or 0.0
            )
        return self._cut(self._recording(given, wanted, schema), self.window, schema)

    def _reference(self, given: Any, schema: Schema) -> Split:
        wanted = Wanted(self.label, self.condition, required=False)
        if self.window is None:
            return SIGNALS.as_reference(self._series(given, wanted, schema), self.missing, schema)
        recording = self._recording(given, wanted, schema)
        self._mark_missing(recording, is_new=True)
        starts = stream(0, "split").permutation(recording.starts(self.window))
        store = like(recording.windows(self.window), schema, recording.origin)
        labels = None if recording.labels is None else recording.labels[: len(store)]
        conditions = recording.mean_conditions(self.window)
        return attach_conditions(
            Split(store, starts, overlap=self.window), schema.spec, labels, conditions
        )

    def _pairs(self, data: Any, schema: Schema | None) -> assembly.Pairs:
        outcomes, inputs = cutting.outcomes_and_inputs(data, self.given)
        keyless, like_inputs = replace(self, key=None, drop=()), schema and of_inputs(schema)
        cut = self._markers(outcomes, inputs), self.holdout
        if self.window is not None:
            recording, coarse = self._recording(outcomes, Wanted(), schema), None
            if inputs is not None:
                coarse = keyless._recording(inputs, Wanted(), like_inputs)
            if coarse is not None and is_sound(outcomes) and is_sound(inputs):
                coarse = self._paired_sounds(recording, coarse)
            pairs = cutting.of_windows(recording, coarse, self.window, self.past or 0, *cut)
        elif self.past:
            raise WganError("data.past needs the rows to forecast. Add one such as data.window=24.")
        else:
            given = None if inputs is None else keyless._series(inputs, Wanted(), like_inputs)
            pairs = cutting.of_samples(self._series(outcomes, Wanted(), schema), given, 1, *cut)
        return pairs._replace(rate=self.rate or pairs.rate)

    def _paired_sounds(self, outcomes: Recording, inputs: Recording) -> Recording:
        order = self._pairing(outcomes.series_names, inputs.series_names, inputs.origin)
        if order is None or outcomes.series is None or inputs.series is None:
            return inputs
        factors = np.bincount(outcomes.series) / np.bincount(inputs.series)[order]
        if (odd := factors != np.median(factors)).any():
            raise WganError(
                f"{outcomes.series_names[odd.argmax()]} and its input in {inputs.origin} differ in "
                "duration. Cut them to one."
            )
        return inputs.in_order(order)

    def _inputs(self, given: Any, schema: Schema) -> Inputs:
        wanted, own = Wanted(required=False), of_inputs(schema)
        source = replace(self, drop=()) if self.given and own.spec.names else self
        if not (is_sound(given) or is_table(given)):
            samples = read_samples(given, None, wanted)
        elif self.window is None and self.series is None:
            samples = source._series(given, wanted, own)
        else:
            recording = source._recording(given, wanted, own)
            if is_sound(given) and recording.series_names:
                recording = recording.in_order(counting_order(recording.series_names))
            return from_recording(recording, self._markers(given), schema)
        return from_array(samples.origin, samples.values, self.missing, schema)

    def _markers(self, *given: Any) -> Markers:
        """A sound's largest number is a clipped peak, and no mark of a missing value."""
        return () if self.missing is None and any(map(is_sound, given)) else self.missing

    def _mark_missing(self, recording: Recording, is_new: bool) -> None:
        origin = recording.origin
        recording.values = storable(recording.values, self.missing, origin)
        if recording.conditions is not None:
            recording.conditions = with_nan(recording.conditions, self.missing)
        if is_new and "sound_type" not in recording.reading:
            rows = Samples(origin, recording.values, None, recording.conditions, recording.names)
            refuse_fill_values(columns_of(rows), self.missing)

    def _cut(self, recording: Recording, window: int, schema: Schema | None) -> Data:
        origin, dtype = recording.origin, recording.values.dtype
        self._mark_missing(recording, is_new=schema is None)
        starts = recording.starts(window)
        SIGNALS.check_size((window, recording.values.shape[1]), origin)
        store = recording.windows(window)
        parts = recording.split(starts, window, self.holdout)
        labels, classes = None, dict[str, Any]()
        if recording.labels is not None:
            # A class that is only held out could not be learned.
            taught = np.isin(recording.labels, recording.labels[parts[0]])
            parts, starts = [part[taught[part]] for part in parts], starts[taught[starts]]
            indices, classes = _base.number_classes(recording.labels[starts], len(starts))
            labels = np.zeros(len(store), np.int64)
            labels[starts] = np.asarray(indices)
        notes = list(recording.notes)
        if recording.parts is not None:
            notes.append("The files in test and validation folders are held out.")
        if lost := len(store) - len(starts):
            notes.append(f"{lost:,} of {len(store):,} windows span a gap, and are left out.")
        splits = [Split(store, part, labels, overlap=window) for part in parts]
        digest = recording.fingerprint(starts, labels)
        described = classes | {"names": recording.names, "rate": self.rate or recording.rate}
        described["reading"] = recording.reading
        layout = replace(SIGNALS, aligned=self.aligned)
        data = layout.assemble(splits, dtype, digest, notes, schema, **described)
        return with_conditions(data, recording.mean_conditions(window), origin, schema)

    def _series(self, given: Any, wanted: Wanted, schema: Schema | None) -> Samples:
        if is_sound(given):
            raise WganError(f"{given} holds recordings. Cut them, as with data.window=512.")
        if not is_table(given):
            return self._arrays(given, wanted)
        reader = self._reader(given, wanted, schema)
        is_own_output = reader.sheet.names[:2] == ["sample", "step"] and not wanted.required
        if self.series is not None or is_own_output:
            return self._table_recording(reader, schema).as_series()
        from wgan.data._files.recordings.times import written_times

        has_times = bool(written_times(reader.sheet, self.day_first).names)
        samples = None if has_times else reader.samples(reader.sheet)
        stems = {re.sub(r"[\d.,-]+", "", name) for name in samples.names} if samples else set()
        if samples is None or len(stems) > 1 or len(samples.names) < SHORTEST:
            raise WganError(
                f"{reader.sheet.origin} looks like a recording, with a column for each channel. "
                "Add data.window=<rows>, or data.series=<column> for a long table. If each row is "
                "a series, name the other columns in data.drop or data.label."
            )
        return samples._replace(names=())

    def _recording(self, given: Any, wanted: Wanted, schema: Schema | None) -> Recording:
        if is_sound(given):
            self._refuse_columns(given, wanted)
            if wanted.required and wanted.condition:
                raise no_conditions(given)
            labelled = wanted.required and _base.label_switch(wanted.label)
            return self._sound(given, labelled, _sound_of(schema))
        if is_table(given):
            return self._table_recording(self._reader(given, wanted, schema), schema)
        return Recording.of(self._arrays(given, wanted), is_new=schema is None)

    def _sound(self, path: Path, labelled: bool, like: Reading) -> Recording:
        return read_sound(path, labelled, like)

    def _arrays(self, given: Any, wanted: Wanted) -> Samples:
        samples = read_samples(given, self.key, wanted)
        self._refuse_columns(samples.origin, wanted)
        return samples

    def _refuse_columns(self, origin: object, wanted: Wanted) -> None:
        for option in ("drop", "series", "time") if wanted.required else ():
            if getattr(self, option):
                raise WganError(
                    f"data.{option} names columns, and {origin} has none. Leave it out."
                )

    def _reader(self, given: Any, wanted: Wanted, schema: Schema | None) -> "LogReader":
        from wgan.data._files.tables import files

        sheet = files.read_sheet(given, self, like=schema.spec.reading if schema else UNREAD)
        if schema is None:
            sheet.require_no_flaw()
            for name in self.drop:
                sheet.column(name, "data.drop")
        else:
            conditions = () if isinstance(self.condition, bool) else self.condition
            named = self.series, self.time, self.label, *self.drop, *conditions, *schema.spec.names
            sheet = sheet.spelled_like([name for name in named if isinstance(name, str)])
        return self._reader_of(sheet.without(self.drop), wanted, is_new=schema is None)

    def _reader_of(self, sheet: "Sheet", wanted: Wanted, is_new: bool) -> "LogReader":
        from wgan.data._files.recordings.logs import LogReader

        return LogReader(self, sheet, wanted, is_new)

    def _table_recording(self, reader: "LogReader", schema: Schema | None) -> Recording:
        has_series = reader.wanted.required or self.series in reader.sheet.names
        channels = schema.spec.names if schema else ()
        return reader.recording(self.series if has_series else None, channels).with_channels(
            channels
        )


def _sound_of(schema: Schema | None) -> Reading:
    """A run that learned from an array may know its rate and its full scale all the same."""
    if schema is None or not isinstance(schema.spec, GridSpec) or not schema.spec.rate:
        return schema.spec.reading if schema else UNREAD
    implied: Reading = {"rate": round(schema.spec.rate)}
    if (dtype := schema.codec.settings()["dtype"]) in ("uint8", "int16"):
        implied["sound_type"] = dtype
    return implied | schema.spec.reading
