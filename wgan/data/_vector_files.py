"""`data=array`: vectors in a NumPy file, or in a table of numbers."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wgan._runtime.errors import WganError, suggest
from wgan._runtime.ranges import Fraction
from wgan.data import _base
from wgan.data._arrays import read_numpy
from wgan.data._base import Array, Data, DataSource, Split
from wgan.data._points import checked_points, from_points
from wgan.data._table.column import TABLE_SUFFIXES, DecimalMark, Kind
from wgan.data._table.source import class_names

_USE_A_TABLE = "Mend it, or use data=table, which models text, dates and missing values."


class _Vectors(NamedTuple):
    points: Array
    labels: Array | None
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

    def load(self) -> Data:
        points, labels, names, notes = self._read(self.path, labelled=True)
        data = from_points(points, labels, holdout=self.holdout, normal_scores=self.normal_scores)
        spec = dataclasses.replace(data.spec, names=names)
        return dataclasses.replace(data, spec=spec, notes=notes)

    def load_like(self, path: Path, data: Data) -> Split:
        points, _, names, _ = self._read(path, labelled=False)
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
        return _Vectors(checked_points(values, path), labels)

    def _read_table(self, path: Path, labelled: bool) -> _Vectors:
        from wgan.data._table.files import HeaderDoubtError

        try:
            return self._read_columns(path, self.header, labelled)
        except HeaderDoubtError as doubt:
            try:
                vectors = self._read_columns(path, False, labelled)
            except WganError:
                raise doubt from None
            first, rest = vectors.points[0], vectors.points[1:]
            strange = (first < rest.min(0)) | (first > rest.max(0))
            if strange.mean() > 0.5 or (len(first) > 1 and (np.diff(first) == 1).all()):
                raise
            return vectors._replace(notes=(*vectors.notes, "The first line is read as a sample."))

    def _read_columns(self, path: Path, header: bool | None, labelled: bool) -> _Vectors:
        from wgan.data._table import files, inference  # They load pandas, which is slow.

        sheet = files.read_sheet(path, self.separator, self.encoding, header, None)
        first = sheet.columns[0]
        if header is not False and first.name == "column_1" and len(first.texts) == len(first.rows):
            sheet.notes.append("The first column has no name, and is left out as an index.")
            del sheet.columns[0]
        names = [cells.name for cells in sheet.columns]
        if labelled and self.label and self.label not in names:
            raise WganError(
                f"data.label={self.label} is no column of {path}. {suggest(str(self.label), names)}"
            )
        types: dict[str, Kind] = {name: "continuous" for name in names if name != self.label}
        said = inference.Conventions(types, [], self.decimal, None, _USE_A_TABLE)
        columns, values = inference.read_columns(sheet, said)
        points, labels = values[:, [name in types for name in names]], None
        if np.isnan(points).any():
            row, index = np.argwhere(np.isnan(points))[0]
            where = f"Column {list(types)[index]!r} of {path} is empty on line {sheet.lines[row]}"
            raise WganError(f"{where}. {_USE_A_TABLE}")
        if labelled and self.label:
            index = names.index(str(self.label))
            labels = class_names(columns[index], values[:, index])
        if all(column.dtype == "float32" for column in columns if column.name in types):
            points = points.astype(np.float32)
        shown = () if header is False else tuple(types)
        return _Vectors(checked_points(points, path), labels, shown, tuple(sheet.notes))
