"""`data=signals`: a set of series, or a recording that is cut into windows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from annotated_types import Ge

from wgan._runtime.errors import WganError
from wgan._runtime.randomness import stream
from wgan._runtime.ranges import Fraction
from wgan.data import _base
from wgan.data._arrays import read_conditions, read_numpy
from wgan.data._base import Array, Data, DataSource, Split
from wgan.data._condition_vectors import with_conditions
from wgan.data._grids.recording import Recording, split_by_time
from wgan.data._grids.samples import SHORTEST, SIGNALS, like, storable
from wgan.data._table.column import TABLE_SUFFIXES, DecimalMark, Dialect

if TYPE_CHECKING:  # They load pandas, which is slow.
    from wgan.data._grids.times import Times
    from wgan.data._table.numbers import Numbers
    from wgan.data._table.sheet import Sheet

_FILES = "an npy, npz, CSV or Parquet file"
_REMEDY = "Mend it, or leave the column out with data.drop=[{name}]."
_Series = tuple[Array, Array | None, Array | None, Sequence[str]]  # Labels, conditions and notes.


@dataclass
class SignalSource(DataSource):
    """Signals in a file.

    Args:
        path, key: An npy or npz file of (n, length[, channels]) series, and the name of the
            latter's array; or a table with a series in each row.
        window: Cuts windows of so many rows from a recording, which has a column for each channel.
        label, condition: Whether to condition on the npz file's `labels` and `conditions`; or a
            table's column of classes and its columns of numbers. A window has their mean.
        max_gap: No window spans a step in time that is longer than so many usual ones.
        drop: Columns to leave out.
        holdout: The share that validates and tests; by default about a tenth.
        header, separator, decimal, encoding, day_first: As for `TableSource`.
    """

    path: str | None = None
    key: str | None = None
    window: Annotated[int, Ge(SHORTEST)] | None = None
    label: bool | str = False
    condition: bool | Sequence[str] = False
    max_gap: Annotated[float, Ge(1)] = 1.5
    drop: Sequence[str] = ()
    holdout: Fraction | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None
    day_first: bool | None = None

    def load(self) -> Data:
        path = _base.existing_path(self.path, _FILES)
        if self.window is not None:
            return self._cut(self._recording(path, labelled=True), self.window)
        values, labels, conditions, notes = self._series(path, labelled=True)
        data = SIGNALS.from_samples(values, labels, self.holdout, path, notes)
        return with_conditions(data, conditions, path)

    def load_like(self, path: Path, data: Data) -> Split:
        path = _base.existing_path(path, _FILES)
        if self.window is None:
            values = self._series(path, labelled=False)[0]
            return _base.shuffled(like(SIGNALS.checked(values, path), data, path))
        recording = self._recording(path, labelled=False)
        if recording.names and data.spec.names:
            if absent := [name for name in data.spec.names if name not in recording.names]:
                raise WganError(f"{path} has no column {absent[0]!r}. Give it the run's columns.")
            recording.values = recording.values[:, [*map(recording.names.index, data.spec.names)]]
        recording.values = storable(recording.values, path)
        starts = stream(0, "split").permutation(recording.starts(self.window))
        return Split(like(recording.windows(self.window), data, path), starts)

    def _cut(self, recording: Recording, window: int) -> Data:
        name, dtype = recording.name, recording.values.dtype
        recording.values = storable(recording.values, name)
        starts = recording.starts(window)
        SIGNALS.check_size((window, recording.values.shape[1]), name)
        store, parts = recording.windows(window), split_by_time(starts, window, self.holdout, name)
        labels, classes = None, dict[str, Any]()
        if recording.labels is not None:
            # A class that is only held out could not be learned.
            taught = np.isin(recording.labels, recording.labels[parts[0]])
            parts, starts = [part[taught[part]] for part in parts], starts[taught[starts]]
            indices, classes = _base.number_classes(recording.labels[starts], len(starts))
            labels = np.zeros(len(store), np.int64)
            labels[starts] = np.asarray(indices)
        notes = list(recording.notes)
        if lost := len(store) - len(starts):
            notes.append(f"{lost:,} of {len(store):,} windows span a gap, and are left out.")
        splits = [Split(store, part, labels) for part in parts]
        digest = _base.fingerprint(recording.values, starts, labels)
        data = SIGNALS.assemble(splits, dtype, digest, notes, names=recording.names, **classes)
        return with_conditions(data, recording.mean_conditions(window), name)

    def _series(self, path: Path, labelled: bool) -> _Series:
        if path.suffix.lower() not in TABLE_SUFFIXES:
            return *self._arrays(path, labelled), ()
        numbers, times = self._table(path, labelled)
        numbers, conditions = numbers.apart_from_conditions(self._conditions_in(numbers, labelled))
        stems = {re.sub(r"[\d.,-]+", "", name) for name in numbers.names}
        if times.names or len(stems) > 1 or len(numbers.names) < SHORTEST:
            raise WganError(
                f"{path} looks like a recording, with a column for each channel. Add data.window="
                "<rows>. If each row is a series, name the other columns in data.drop or "
                "data.label."
            )
        numbers.require_filled(path, "Series must be of one length: cut or fill ragged ones.")
        return numbers.values, numbers.labels, conditions, numbers.notes

    def _arrays(self, path: Path, labelled: bool) -> tuple[Array, Array | None, Array | None]:
        if self.drop:
            raise WganError(f"data.drop names columns, and {path} has none. Leave it out.")
        values, labels = read_numpy(path, self.key, labelled and _base.label_switch(self.label))
        return values, labels, read_conditions(path, labelled and self.condition)

    def _recording(self, path: Path, labelled: bool) -> Recording:
        if path.suffix.lower() in TABLE_SUFFIXES:
            return self._table_recording(path, labelled)
        values, labels, conditions = self._arrays(path, labelled)
        if not 1 <= values.ndim <= 3 or not values.size:
            raise WganError(
                f"{path} has shape {values.shape}, not (rows[, channels]), nor (recordings, rows, "
                "channels). Reshape it."
            )
        several = values if values.ndim == 3 else values.reshape(1, len(values), -1)
        count, rows, channels = several.shape
        extras = []
        for given in (labels, conditions):
            if given is not None and given.shape[:1] != values.shape[:1]:
                raise WganError(f"{path} needs a label or condition for each of {len(values):,}.")
            repeats = count * rows // len(values)
            extras.append(
                None if given is None else given.repeat(repeats, 0).reshape(count * rows, -1)
            )
        labels, conditions = extras
        joins = np.arange(1, count * rows) % rows > 0
        labels = None if labels is None else labels[:, 0]
        return Recording(path, several.reshape(-1, channels), joins, labels, conditions)

    def _table_recording(self, path: Path, labelled: bool) -> Recording:
        numbers, times = self._table(path, labelled)
        numbers, conditions = numbers.apart_from_conditions(self._conditions_in(numbers, labelled))
        numbers = times.take_counted(numbers)
        if (empty := np.isnan(numbers.values).all(0)).any():
            name = numbers.names[empty.argmax()]
            raise WganError(f"Column {name!r} of {path} is empty. {_REMEDY.format(name=name)}")
        joins, order, notes = np.ones(len(numbers.values) - 1, bool), slice(None), [*numbers.notes]
        if times.names:
            steps, backwards = times.steps(path)
            joins = (steps > 0) & (steps <= self.max_gap)
            notes.append(f"Taken as time, and left out: {', '.join(times.names)}")
            if backwards:
                order = slice(None, None, -1)
                notes.append("The newest row comes first, so the rows are reversed.")
        labels, conditions = (
            each if each is None else each[order] for each in (numbers.labels, conditions)
        )
        names = numbers.names if numbers.named else ()
        return Recording(
            path, numbers.values[order], joins[order], labels, conditions, names, tuple(notes)
        )

    def _conditions_in(self, numbers: "Numbers", labelled: bool) -> bool | Sequence[str]:
        """A file to score against need not have those columns."""
        if labelled or isinstance(self.condition, bool):
            return labelled and self.condition
        return [name for name in self.condition if name in numbers.names]

    def _table(self, path: Path, labelled: bool) -> tuple["Numbers", "Times"]:
        from wgan.data._grids.times import Times
        from wgan.data._table.numbers import read_numbers

        times = Times(self.day_first)

        def prepare(sheet: "Sheet") -> None:
            sheet.drop(self.drop, strict=labelled)
            times.take_written(sheet)

        dialect = Dialect(self.header, self.separator, self.decimal, self.encoding)
        return read_numbers(path, dialect, self.label, labelled, prepare, _REMEDY), times
