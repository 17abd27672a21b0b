"""`data=table`. What needs pandas is imported late, since it loads slowly."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wgan._runtime import Fraction, WganError
from wgan.data import _base
from wgan.data._base import Array, Data, Schema, Split
from wgan.data._files.missing import refuse_fill_values
from wgan.data._files.samples import DecimalMark, Header
from wgan.data._files.tables.column import OTHER, Column, Kind, class_names
from wgan.data._sources.base import InputSource
from wgan.data._spec import UNREAD, TableSpec
from wgan.data._table.codec import TableCodec, fit_codec
from wgan.data._table.rules.finding import find
from wgan.data._table.rules.identities import add_identities
from wgan.data._table.rules.rule import Plan
from wgan.data._table.stated_rules import checked, place, require_kept

if TYPE_CHECKING:
    from wgan.data._files.tables.readings import Conventions
    from wgan.data._files.tables.sheet import Sheet
_TREATMENT = {"identifier": "replaced by new, numbered values", "text": "free text, left empty"}
_LISTED_RULES = 40


@dataclasses.dataclass
class TableSource(InputSource):
    """A table in a file. What is left at None is detected; docs/tables.md says how.

    Args:
        path: A CSV, TSV, Parquet or xlsx file.
        label: The column to condition on.
        types: Columns' types, by their names.
        missing: The spellings of a missing value.
        separator: What stands between the cells of a text file: a character, tab or space.
        decimal: The decimal mark of a text file: point or comma.
        day_first: Whether 01/02/2024 is 1 February.
        encoding: That of a text file.
        header: Whether a row holds the names, or the number of its line.
        sheet: The name of a workbook's sheet.
        holdout: The share that validates and tests; by default about a tenth.
        drop: Columns to leave out.
        rules: Such as 'end >= start'. Every sample keeps them.
        find_rules: Whether samples also keep the rules that the rows obey.
    """

    path: str | None = None
    label: str | None = None
    types: dict[str, Kind] = dataclasses.field(default_factory=dict)
    missing: Sequence[str] | None = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    encoding: str | None = None
    header: Header = None
    sheet: str | None = None
    holdout: Fraction | None = None
    drop: Sequence[str] = ()
    rules: Sequence[str] = ()
    find_rules: bool = True

    _accepts = "a CSV, TSV, Parquet or xlsx file"

    def _build(self, given: Any, schema: Schema | None) -> Data:
        from wgan.data._files.tables import stored

        sheet = self._open(given, schema)
        if schema is None:
            columns, values = self._infer(sheet)
            withheld = stored.withheld_labels(sheet, self._conventions(), columns)
        else:
            columns = _columns(schema)
            withheld = stored.withheld_labels(sheet, self._conventions(), columns)
            sheet = sheet._replace(reading=sheet.reading | {"withheld": withheld})
            values = self._read_like(sheet, columns)
        label_names, label_column = None, None
        if self.label is not None:
            label_column = [column.name for column in columns].index(self.label)
            label_names = class_names(columns[label_column], values[:, label_column])
        labels, classes = _base.number_classes(label_names, len(values))
        categories = [
            np.nan_to_num(part, nan=-1) if column.categories else np.isnan(part)
            for column, part in zip(columns, values.T, strict=True)
        ]
        train, validation, test = _base.split(values, labels, self.holdout, categories)
        digest = _base.fingerprint(values, labels, str([(c.name, c.categories) for c in columns]))
        if schema is not None:
            return Data(*schema, train, validation, test, digest, withheld=withheld)
        codec = self._fit(Plan(columns, values, label_column), sheet, train, validation)
        width = sum(map(len, codec.blocks)) + len(codec.blocks)
        spec = TableSpec("table", (width,), blocks=codec.blocks, reading=sheet.reading, **classes)
        notes = (*sheet.notes, *describe(codec, values))
        return Data(spec, codec, train, validation, test, digest, notes, withheld=withheld)

    def _reference(self, given: Any, schema: Schema) -> Split:
        return _base.shuffled(self._read_like(self._open(given, schema), _columns(schema)))

    def _open(self, given: Any, schema: Schema | None = None) -> "Sheet":
        from wgan.data._files.tables import files

        sheet = files.read_sheet(given, self, self.sheet, schema.spec.reading if schema else UNREAD)
        sheet.require_header()
        return sheet

    def _conventions(self) -> "Conventions":
        from wgan.data._files.tables.readings import Conventions

        types = {name: kind for name, kind in self.types.items() if name not in self.drop}
        return Conventions(types, self.missing, self.decimal, self.day_first, label=self.label)

    def _read_like(self, sheet: "Sheet", columns: list[Column]) -> Array:
        from wgan.data._files.tables import stored

        return stored.read_by_columns(sheet, self._conventions(), columns)

    def _infer(self, sheet: "Sheet") -> tuple[list[Column], Array]:
        from wgan.data._files.tables import inference

        sheet.require_no_flaw()
        for name in self.drop:
            sheet.column(name, "data.drop")
        if self.label is not None:
            sheet.column(self.label, "data.label")
        if self.label in self.drop:
            raise WganError(
                f"data.drop names the label, {self.label!r}. Keep it, or unset data.label."
            )
        if not (sheet := sheet.without(self.drop)).columns:
            raise WganError("data.drop leaves no column. Name fewer.")
        columns, values = inference.read_columns(sheet, self._conventions())
        numbers = (
            (f"Column {column.name!r}", part)
            for column, part in zip(columns, values.T, strict=True)
            if column.kind in ("continuous", "integer") and column.name != self.label
        )
        refuse_fill_values(numbers, self.missing)
        return columns, values

    def _fit(self, plan: Plan, sheet: "Sheet", train: Split, validation: Split) -> TableCodec:
        columns, values = plan.columns, plan.values
        stated = [
            rule for text in self.rules for rule in checked(text, columns, values, sheet.lines)
        ]
        doubtful = place(stated, plan)
        if self.find_rules:
            searched = values[np.r_[train.indices, validation.indices]]
            for forms in find(columns, searched):
                plan.add(forms)
            add_identities(plan, searched)
        labels = None if train.all_labels is None else train.all_labels[train.indices]
        codec = fit_codec(plan, train.values(), labels)
        require_kept(doubtful, codec)
        return codec


def _columns(schema: Schema) -> list[Column]:
    assert isinstance(schema.codec, TableCodec)
    return schema.codec.columns


def describe(codec: TableCodec, values: Array) -> list[str]:
    lines = ["Columns (change one with data.types.<name>=<type>):"]
    pad = max(len(column.name) for column in codec.columns)
    for column, part in zip(codec.columns, values.T, strict=True):
        lines.append(f"  {column.name:{pad}}  {column.kind:10}  {_facts(column, part)}".rstrip())
    if codec.rules:
        lines.append("Rules that every sample keeps (data.find_rules=false finds none):")
        lines += [f"  {rule.text(codec.columns)}" for rule in codec.rules[:_LISTED_RULES]]
        if more := len(codec.rules[_LISTED_RULES:]):
            lines.append(f"  and {more:,} more, which wgan.evaluate lists")
    shown = [
        column.name
        for column in codec.columns
        if column.categories and column.kind != "boolean" and not column.relabelled
    ]
    if shown:
        lines.append(
            f"Samples will show real values of these text columns: {', '.join(shown)}. To withhold "
            "one, use data.drop=[<name>] or data.types.<name>=identifier."
        )
    return lines


def _facts(column: Column, values: Array) -> str:
    if column.kind in _TREATMENT:
        return _TREATMENT[column.kind]
    facts = ["replaced by made-up values"] if column.personal else []
    if column.kind == "category":
        what = "groups, under new labels" if column.relabelled else "values"
        facts.append(f"{len(column.categories)} {what}")
    if column.categories[-1:] == [OTHER]:
        rows = (values == len(column.categories) - 1).sum()
        facts.append(f"{OTHER} stands for the rare ones, in {rows:,} row(s)")
    if column.missing is not None:
        facts.append(f"{np.isnan(values).sum():,} missing, as {column.missing!r}")
    return "; ".join(facts)
