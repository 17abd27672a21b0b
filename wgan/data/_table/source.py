"""`data=table`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wgan._runtime.errors import WganError, suggest
from wgan._runtime.ranges import Fraction
from wgan.data import _base
from wgan.data._base import Array, Data, DataSource, Spec, Split
from wgan.data._table.codec import TableCodec, fit_codec
from wgan.data._table.column import Column, DecimalMark, Kind

if TYPE_CHECKING:
    from wgan.data._table.files import Sheet

_TREATMENT = {"identifier": "replaced by new, numbered values", "text": "free text, left empty"}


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

    def _read(self, path: str | Path | None) -> tuple["Sheet", list[Column], Array]:
        from wgan.data._table import files, inference  # They load pandas, which is slow.

        found = _base.existing_path(path, "a CSV, TSV, Parquet or xlsx file")
        sheet = files.read_sheet(found, self.separator, self.encoding, self.header, self.sheet)
        said = inference.Conventions(self.types, self.missing, self.decimal, self.day_first)
        return sheet, *inference.read_columns(sheet, said)

    def load(self) -> Data:
        sheet, columns, values = self._read(self.path)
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
        codec = fit_codec(columns, train.values(), train_labels, label_column)
        width = sum(map(len, codec.blocks)) + len(codec.blocks)
        spec = Spec("table", (width,), blocks=codec.blocks, **classes)
        digest = _base.fingerprint(values, labels, str([(c.name, c.categories) for c in columns]))
        notes = (*sheet.notes, *_describe(codec, values))
        return Data(spec, codec, train, validation, test, digest, notes)

    def load_like(self, path: Path, data: Data) -> Split:
        assert isinstance(data.codec, TableCodec)
        return _base.shuffled(self.read_like(path, data.codec))

    def read_like(self, path: Path, codec: TableCodec) -> Array:
        known = codec.columns
        kinds = {column.name: _kind_to_read_as(column) for column in known}
        _, columns, values = dataclasses.replace(self, types=kinds)._read(path)
        position = {column.name: index for index, column in enumerate(columns)}
        values = values[:, [position[column.name] for column in known]]
        for part, column in zip(values.T, known, strict=True):
            if column.categories:  # Unseen categories share one new code.
                codes = {name: code for code, name in enumerate(column.categories)}
                theirs = columns[position[column.name]].categories
                table = np.array([*(codes.get(name, len(codes)) for name in theirs), np.nan])
                part[:] = table[np.nan_to_num(part, nan=-1).astype(int)]
        return values


def _kind_to_read_as(column: Column) -> Kind:
    if column.categories:
        return "category"
    if column.kind == "date":
        return "date"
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


def _describe(codec: TableCodec, values: Array) -> list[str]:
    lines = ["Columns (change one with data.types.<name>=<type>):"]
    pad = max(len(column.name) for column in codec.columns)
    for column, coding, part in zip(codec.columns, codec.codings, values.T, strict=True):
        facts = [_TREATMENT[column.kind]] if not column.generated else []
        if column.kind == "category":
            facts.append(f"{len(column.categories)} values")
        if column.generated and column.missing is not None:
            facts.append(f"{np.isnan(part).sum():,} missing, as {column.missing!r}")
        if coding.lookup is not None and coding.source < 0:
            facts.append("follows from the label")
        elif coding.lookup is not None:
            facts.append(f"follows from {codec.columns[codec.modelled[coding.source]].name}")
        lines.append(f"  {column.name:{pad}}  {column.kind:10}  {'; '.join(facts)}".rstrip())
    return lines
