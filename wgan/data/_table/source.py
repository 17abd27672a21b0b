"""`data=table`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from wgan._runtime.errors import WganError, suggest
from wgan._runtime.ranges import Fraction
from wgan.data import _base
from wgan.data._base import Array, Data, DataSource, Spec, Split
from wgan.data._table.codec import TableCodec, fit_codec
from wgan.data._table.column import Column, DecimalMark, Kind
from wgan.data._table.description import describe
from wgan.data._table.rules.finding import find
from wgan.data._table.rules.plan import Plan
from wgan.data._table.rules.stated import checked, place, require_kept

if TYPE_CHECKING:
    from wgan.data._table.sheet import Cells, Sheet


@dataclasses.dataclass
class TableSource(DataSource):
    """A table in a file. What is left at None is detected; docs/tables.md says how.

    Args:
        path, sheet: A CSV, TSV, Parquet or xlsx file, and the name of the last one's sheet.
        label: The column to condition on.
        types: Columns' types, by their names.
        missing: The spellings of a missing value.
        separator, decimal, encoding: Those of a text file.
        day_first: Whether 01/02/2024 is 1 February.
        header: Whether the first row holds the names.
        holdout: The share that validates and tests; by default about a tenth.
        drop: Columns to leave out.
        rules: Such as 'end >= start'. Every sample keeps them.
        find_rules: Whether samples also keep the rules that hold in every row.
        reader: 1 reads as runs of formats before 5 did, which need it to find their own data.
    """

    path: str | None = None
    label: str | None = None
    types: dict[str, Kind] = dataclasses.field(default_factory=dict)
    missing: Sequence[str] | None = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    encoding: str | None = None
    header: bool | None = None
    sheet: str | None = None
    holdout: Fraction | None = None
    drop: Sequence[str] = ()
    rules: Sequence[str] = ()
    find_rules: bool = True
    reader: Literal[1, 2] = 2

    def _sheet(self, path: str | Path | None) -> "Sheet":
        from wgan.data._table import files  # It loads pandas, which is slow.

        found = _base.existing_path(path, "a CSV, TSV, Parquet or xlsx file")
        return files.read_sheet(found, self.separator, self.encoding, self.header, self.sheet)

    def _read(self, sheet: "Sheet", types: dict[str, Kind]) -> tuple[list[Column], Array]:
        from wgan.data._table import inference, readings

        said = readings.Conventions(types, self.missing, self.decimal, self.day_first)
        said.first_reader, said.label = self.reader == 1, self.label
        return inference.read_columns(sheet, said)

    def _drop_from(self, sheet: "Sheet") -> None:
        sheet.drop(self.drop)
        if self.label in self.drop:
            raise WganError(
                f"data.drop names the label, {self.label!r}. Keep it, or unset data.label."
            )
        if not sheet.columns:
            raise WganError("data.drop leaves no column. Name fewer.")

    def load(self) -> Data:
        sheet = self._sheet(self.path)
        self._drop_from(sheet)
        types = {name: kind for name, kind in self.types.items() if name not in self.drop}
        columns, values = self._read(sheet, types)
        names, label_column, label_names = [column.name for column in columns], None, None
        if self.label is not None:
            if self.label not in names:
                raise WganError(
                    f"data.label={self.label} is no column. {suggest(self.label, names)}"
                )
            label_column = names.index(self.label)
            label_names = class_names(columns[label_column], values[:, label_column])
        labels, classes = _base.number_classes(label_names, len(values))
        categories = [
            np.nan_to_num(part, nan=-1) if column.categories else np.isnan(part)
            for column, part in zip(columns, values.T, strict=True)
        ]
        train, validation, test = _base.split(values, labels, self.holdout, categories)
        train_labels = None if labels is None else labels[train.indices]
        plan = Plan(columns, values, label_column)
        stated = [
            rule for text in self.rules for rule in checked(text, columns, values, sheet.lines)
        ]
        doubtful = place(stated, plan)
        if self.find_rules:
            for forms in find(columns, values[np.r_[train.indices, validation.indices]]):
                plan.add(forms)
        codec = fit_codec(plan, train.values(), train_labels)
        require_kept(doubtful, codec)
        width = sum(map(len, codec.blocks)) + len(codec.blocks)
        spec = Spec("table", (width,), blocks=codec.blocks, **classes)
        digest = _base.fingerprint(values, labels, str([(c.name, c.categories) for c in columns]))
        notes = (*sheet.notes, *describe(codec, values))
        return Data(spec, codec, train, validation, test, digest, notes)

    def load_like(self, path: Path, data: Data) -> Split:
        assert isinstance(data.codec, TableCodec)
        return _base.shuffled(self.read_like(path, data.codec))

    def read_like(self, path: Path, codec: TableCodec) -> Array:
        """The file may be a CSV of samples, in which some text has an apostrophe before it."""
        from wgan.data._table.frames import defused

        known = codec.columns
        kinds = {column.name: _kind_to_read_as(column) for column in known}
        sheet, plain = self._sheet(path), {defused(name): name for name in kinds}
        sheet.columns[:] = [
            cells if cells.name in kinds else cells._replace(name=plain.get(cells.name, cells.name))
            for cells in sheet.columns
        ]
        if lacking := kinds.keys() - {cells.name for cells in sheet.columns}:
            raise WganError(
                f"{path} has no column {min(lacking)!r}. Give a file with the run's columns."
            )
        sheet.columns[:] = [cells for cells in sheet.columns if cells.name in kinds]
        position = {cells.name: index for index, cells in enumerate(sheet.columns)}
        values = self._read(sheet, kinds)[1][:, [position[column.name] for column in known]]
        for part, column in zip(values.T, known, strict=True):
            if column.categories:
                part[:] = _codes(sheet.columns[position[column.name]], column, np.isnan(part))
        return values


def _codes(cells: "Cells", column: Column, absent: Array) -> Array:
    """A text means what it did in training, as NA may be a category. Unseen ones share a code."""
    from wgan.data._table.frames import defused

    meanings: dict[str, float] = {name: code for code, name in enumerate(column.categories)}
    if column.missing is not None:
        meanings[column.missing] = np.nan
    meanings = {defused(text): code for text, code in meanings.items()} | meanings
    texts = cells.texts
    if column.kind == "boolean":
        texts, meanings = texts.str.lower(), {text.lower(): code for text, code in meanings.items()}
    codes = np.array([meanings.get(text, -1) for text in texts])[cells.rows]
    return np.where(codes == -1, np.where(absent, np.nan, len(column.categories)), codes)


def _kind_to_read_as(column: Column) -> Kind:
    if column.categories:
        return "category"
    if column.personal or column.kind in ("date", "time", "duration"):
        return column.kind
    return "continuous" if column.generated else "text"


def class_names(column: Column, values: Array) -> Array:
    if column.kind not in ("category", "boolean", "integer"):
        raise WganError(
            f"data.label={column.name} is {column.kind}. Choose a category, boolean or "
            "integer column."
        )
    distinct, rows = np.unique(values, return_inverse=True)
    names = ["(missing)"] * len(distinct)
    for index, value in enumerate(distinct[~np.isnan(distinct)]):  # NaN sorts last.
        names[index] = column.categories[int(value)] if column.categories else str(int(value))
    return np.array(names)[rows]
