"""`data=array`: vectors in a NumPy file, or in a table of numbers."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wgan._runtime.errors import WganError
from wgan._runtime.ranges import Fraction
from wgan.data import _base
from wgan.data._arrays import read_conditions, read_numpy
from wgan.data._base import Array, Data, DataSource, Split
from wgan.data._condition_vectors import with_conditions
from wgan.data._points import checked_points, from_points
from wgan.data._table.column import TABLE_SUFFIXES, DecimalMark, Dialect


class _Vectors(NamedTuple):
    points: Array
    labels: Array | None
    conditions: Array | None
    names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclasses.dataclass
class ArraySource(DataSource):
    """Vectors in a file.

    Args:
        path, key: An npy or npz file, and the name of the latter's array; or a CSV, Parquet or
            xlsx file of numbers.
        label: Whether to condition on the npz file's `labels`; or the column to condition on.
        holdout: The share that validates and tests; by default about a tenth.
        normal_scores: Whether the model sees each column's ranks as normal numbers, which keeps
            samples in range. Otherwise the columns are only standardised.
        header, separator, decimal, encoding: As for `TableSource`.
        condition: Whether to condition on the npz file's `conditions`; or the columns of numbers
            to condition on.
    """

    path: str | None = None
    key: str | None = None
    label: bool | str = False
    holdout: Fraction | None = None
    normal_scores: bool = True
    header: bool | None = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None
    condition: bool | Sequence[str] = False

    def load(self) -> Data:
        points, labels, conditions, names, notes = self._read(self.path, labelled=True)
        data = from_points(points, labels, holdout=self.holdout, normal_scores=self.normal_scores)
        spec = dataclasses.replace(data.spec, names=names)
        data = dataclasses.replace(data, spec=spec, notes=notes)
        return with_conditions(data, conditions, self.path)

    def load_like(self, path: Path, data: Data) -> Split:
        points, _, _, names, _ = self._read(path, labelled=False)
        if names and data.spec.names:
            from wgan.data._table.frames import defused

            wanted = [name if name in names else defused(name) for name in data.spec.names]
            if absent := [name for name in wanted if name not in names]:
                raise WganError(f"{path} has no column {absent[0]!r}. Give it the run's columns.")
            points = points[:, [names.index(name) for name in wanted]]
        if points.shape[1:] != data.spec.shape:
            raise WganError(
                f"{path} has {points.shape[1]} columns; the run has {data.spec.shape[0]}."
            )
        return _base.shuffled(points)

    def _read(self, given: str | Path | None, labelled: bool) -> _Vectors:
        path = _base.existing_path(given, "an npy, npz, CSV or Parquet file")
        if path.suffix.lower() in TABLE_SUFFIXES:
            return self._read_table(path, labelled)
        values, labels = read_numpy(path, self.key, labelled and _base.label_switch(self.label))
        conditions = read_conditions(path, labelled and self.condition)
        return _Vectors(checked_points(values, path), labels, conditions)

    def _read_table(self, path: Path, labelled: bool) -> _Vectors:
        from wgan.data._table.numbers import read_numbers  # It loads pandas, which is slow.

        dialect = Dialect(self.header, self.separator, self.decimal, self.encoding)
        numbers = read_numbers(path, dialect, self.label, classes_needed=labelled)
        numbers.require_filled(path)
        numbers, conditions = numbers.apart_from_conditions(labelled and self.condition)
        names = numbers.names if numbers.named else ()
        points = checked_points(numbers.values, path)
        return _Vectors(points, numbers.labels, conditions, names, numbers.notes)
