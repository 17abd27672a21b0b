"""A table file that holds numbers: vectors, series, a recording or conditions."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wgan._runtime.errors import WganError, suggest
from wgan.data._base import Array
from wgan.data._table import files, inference
from wgan.data._table.column import Dialect, Kind
from wgan.data._table.readings import Conventions
from wgan.data._table.sheet import Sheet
from wgan.data._table.source import class_names

_USE_A_TABLE = "Mend it, or use data=table, which models text, dates and missing values."


class Numbers(NamedTuple):
    values: Array  # NaN is a missing one.
    names: tuple[str, ...]
    named: bool  # Whether the names are the file's own.
    labels: Array | None
    lines: Array
    notes: tuple[str, ...]

    def apart_from_conditions(self, names: bool | Sequence[str]) -> tuple["Numbers", Array | None]:
        """The other columns, and those that `data.condition` names."""
        if not names:
            return self, None
        if names is True:
            raise WganError(f"Name the columns, as in data.condition=[{self.names[-1]}].")
        for name in names:
            if name not in self.names:
                hint = suggest(name, self.names)
                raise WganError(f"data.condition names {name!r}, no column of numbers. {hint}")
        others = tuple(name for name in self.names if name not in names)
        if not others:
            raise WganError("data.condition leaves no column to generate. Name fewer.")
        kept, taken = ([*map(self.names.index, each)] for each in (others, names))
        return self._replace(values=self.values[:, kept], names=others), self.values[:, taken]

    def require_filled(self, path: Path, remedy: str = _USE_A_TABLE) -> None:
        if np.isnan(self.values).any():
            row, index = np.argwhere(np.isnan(self.values))[0]
            where = f"Column {self.names[index]!r} of {path} has no value on line {self.lines[row]}"
            raise WganError(f"{where}. {remedy}")


def read_numbers(
    path: Path,
    dialect: Dialect | None = None,
    label: bool | str = False,
    classes_needed: bool = True,
    prepare: Callable[[Sheet], None] = lambda sheet: None,
    remedy: str = _USE_A_TABLE,
) -> Numbers:
    """`label` names a column of classes. `prepare` may take columns out before they are parsed."""
    dialect = dialect or Dialect()

    def read(header: bool | None) -> Numbers:
        sheet = files.read_sheet(path, dialect.separator, dialect.encoding, header, None)
        first = sheet.columns[0]
        prepare(sheet)
        unnamed = header is not False and sheet.columns and sheet.columns[0].name == "column_1"
        if unnamed and len(first.texts) == len(first.rows):
            sheet.notes.append("The first column has no name, and is left out as an index.")
            del sheet.columns[0]
        if isinstance(label, str) and not classes_needed:
            sheet.drop([label], strict=False)
        numbers = _parse(path, sheet, dialect, classes_needed and label, remedy)
        return numbers._replace(named=header is not False)

    try:
        return read(dialect.header)
    except files.HeaderDoubtError as doubt:
        try:
            numbers = read(False)
        except WganError:
            raise doubt from None
        first, rest = numbers.values[0], numbers.values[1:]
        strange = (first < rest.min(0)) | (first > rest.max(0)) if len(rest) else np.zeros(1)
        if strange.mean() > 0.5 or (len(first) > 1 and (np.diff(first) == 1).all()):
            raise
        return numbers._replace(notes=(*numbers.notes, "The first line is read as a sample."))


def _parse(path: Path, sheet: Sheet, dialect: Dialect, label: bool | str, remedy: str) -> Numbers:
    names = [cells.name for cells in sheet.columns]
    if label and label not in names:
        raise WganError(f"data.label={label} is no column of {path}. {suggest(str(label), names)}")
    types: dict[str, Kind] = {name: "continuous" for name in names if name != label}
    if not types:
        raise WganError(f"{path} has no column of numbers to generate. Give it at least one.")
    said = Conventions(types, None, dialect.decimal, None, remedy)
    columns, parsed = inference.read_columns(sheet, said)
    values, labels = parsed[:, [name in types for name in names]], None
    if label:
        index = names.index(str(label))
        labels = class_names(columns[index], parsed[:, index])
    if all(column.dtype == "float32" for column in columns if column.name in types):
        values = values.astype(np.float32)
    return Numbers(values, tuple(types), True, labels, sheet.lines, tuple(sheet.notes))
