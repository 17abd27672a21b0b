"""A table that holds numbers: vectors, series, a recording or conditions."""

from collections.abc import Sequence

import numpy as np

from wgan._runtime import WganError
from wgan.data._base import Array
from wgan.data._files.missing import Markers
from wgan.data._files.samples import DecimalMark, Samples, Wanted
from wgan.data._files.tables import inference, stored
from wgan.data._files.tables.column import Kind, class_names
from wgan.data._files.tables.readings import Conventions
from wgan.data._files.tables.sheet import Sheet

USE_A_TABLE = "Mend it, or use data=table, which models text, dates and missing values."


def to_samples(
    sheet: Sheet,
    wanted: Wanted,
    stored_names: Sequence[str] = (),
    decimal: DecimalMark | None = None,
    missing: Markers = None,
    remedy: str = USE_A_TABLE,
) -> Samples:
    """A row for each sample. With `stored_names`, those columns; else all that are no index."""
    label, conditions = _extra_columns(sheet, wanted)
    if stored_names and sheet.has_header:
        sheet, names = stored.with_stored_names(sheet, stored_names), list(stored_names)
    else:
        indices = [cells.name for cells in sheet.columns if cells.is_index]
        names = [name for name in sheet.names if name not in (label, *conditions, *indices)]
        if left_out := [name for name in indices if name not in (label, *conditions)]:
            sheet.notes.append(f"Left out as an index: {', '.join(left_out)}")
    if not names:
        raise WganError(f"{sheet.origin} leaves no column of numbers to generate. Give it one.")
    sheet = sheet.without(set(sheet.names) - {label, *conditions, *names})
    types: dict[str, Kind] = dict.fromkeys([*names, *conditions], "continuous")
    markers = None if missing is None else [*map(str, missing)]
    said = Conventions(types, markers, decimal, None, remedy, label)
    try:
        columns, parsed = inference.read_columns(sheet, said)
    except WganError:
        sheet.require_header()
        raise
    is_single = all(column.dtype == "float32" for column in columns if column.name in types)

    def numbers(chosen: Sequence[str]) -> Array:
        return parsed[:, [*map(sheet.names.index, chosen)]].astype("f4" if is_single else "f8")

    if sheet.header_doubt:
        _settle_doubt(sheet, numbers(names))
    labels = None
    if label is not None:
        index = sheet.names.index(label)
        labels = class_names(columns[index], parsed[:, index])
    return Samples(
        sheet.origin,
        numbers(names),
        labels,
        numbers(conditions) if conditions else None,
        tuple(names) if sheet.has_header else (),
        tuple(sheet.notes),
        sheet.lines,
        reading=sheet.reading,
    )


def _extra_columns(sheet: Sheet, wanted: Wanted) -> tuple[str | None, list[str]]:
    """The label's name, and those of the conditions."""
    if wanted.condition is True:
        raise WganError(f"Name the columns, as in data.condition=[{sheet.names[-1]}].")
    label, conditions = str(wanted.label) if wanted.label else None, list(wanted.condition or ())
    if not wanted.required:
        has_conditions = set(conditions) <= set(sheet.names)
        return label if label in sheet.names else None, conditions if has_conditions else []
    if label is not None:
        sheet.column(label, "data.label")
    for name in conditions:
        sheet.column(name, "data.condition")
    return label, conditions


def _settle_doubt(sheet: Sheet, values: Array) -> None:
    """A first line of numbers is a sample, unless it is unlike the others or counts the columns."""
    first, rest = values[0], values[1:]
    strange = (first < rest.min(0)) | (first > rest.max(0)) if len(rest) else np.zeros(1)
    if strange.mean() > 0.5 or (len(first) > 1 and (np.diff(first) == 1).all()):
        sheet.require_header()
    sheet.notes.append("The first line is read as a sample.")
