"""What the user is told about a table before training."""

import numpy as np

from wgan.data._base import Array
from wgan.data._table.codec import TableCodec
from wgan.data._table.column import OTHER, Column

_TREATMENT = {"identifier": "replaced by new, numbered values", "text": "free text, left empty"}
_LISTED_RULES = 40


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
