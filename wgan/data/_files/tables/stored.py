"""Reading a table by the columns that a run has stored. Nothing is guessed."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from wgan._runtime import WganError
from wgan.data._base import Array
from wgan.data._files.tables.column import OTHER, Column, defused
from wgan.data._files.tables.inference import ColumnReader
from wgan.data._files.tables.readings import Conventions, Readings
from wgan.data._files.tables.sheet import Sheet
from wgan.data._files.tables.stand_ins import real_labels


def with_stored_names(sheet: Sheet, names: Collection[str]) -> Sheet:
    """The file may be a CSV of samples, in which some names have an apostrophe before them."""
    plain = {defused(name): name for name in names} | {name: name for name in names}
    renamed = [cells._replace(name=plain.get(cells.name, cells.name)) for cells in sheet.columns]
    sheet = sheet._replace(columns=renamed).spelled_like(names)
    if lacking := [name for name in names if name not in sheet.names]:
        raise WganError(f"{sheet.origin} has no column {lacking[0]!r}. Give it the run's columns.")
    return sheet


def read_by_columns(sheet: Sheet, said: Conventions, columns: list[Column]) -> Array:
    names = [column.name for column in columns]
    sheet = with_stored_names(sheet, names)
    reader = ColumnReader(sheet.without(set(sheet.names) - set(names)), said)
    values = np.empty((len(sheet.lines), len(columns)))
    for index, column in enumerate(columns):
        values[:, index] = _distinct_values(reader, column)[reader.columns[column.name].cells.rows]
    return values


def withheld_labels(sheet: Sheet, said: Conventions, columns: list[Column]) -> dict[str, list[str]]:
    """The real labels of the relabelled columns, from the table that a run was trained on."""
    sheet = with_stored_names(sheet, names := [c.name for c in columns if c.relabelled])
    cells = (sheet.column(name, "The run") for name in names)
    return {own.name: real_labels(Readings(own, sheet.lines, said)) for own in cells}


def _distinct_values(reader: ColumnReader, column: Column) -> Array:
    readings = reader.columns[column.name]
    if column.relabelled:
        real = reader.sheet.reading.get("withheld", {}).get(column.name)
        if real is None and not readings.texts.isin(column.categories).any():
            raise WganError(
                f"The run keeps no real label of column {column.name!r}, so only its training "
                f"data can tell the groups of {reader.sheet.origin}. Give that, with "
                "data.path= or data=."
            )
        known = pd.Index(real or []).get_indexer(readings.cells.texts)
        codes = np.where(known < 0, _codes(readings, column), known)
        return np.where(readings.no_value, np.nan, codes)
    if column.categories:
        return _codes(readings, column)
    if column.personal:
        return np.where(readings.no_value, np.nan, 0.0)
    if column.kind == "identifier":
        return np.zeros(len(readings.counts))
    if column.kind == "text" or (column.missing is not None and not column.numeric):
        return np.full(len(readings.counts), np.nan)
    is_time = column.kind in ("date", "time", "duration")
    return reader.read(column.name, column.kind if is_time else "continuous")[1]


def _codes(readings: Readings, column: Column) -> Array:
    """A text means what it did in training, as NA may be a category. Unseen ones share a code."""
    meanings: dict[str, float] = {name: code for code, name in enumerate(column.categories)}
    if column.missing is not None:
        meanings[column.missing] = np.nan
    meanings = {defused(text): code for text, code in meanings.items()} | meanings
    texts, absent = readings.cells.texts, readings.absent
    if column.kind == "boolean":
        meanings = {text.lower(): code for text, code in meanings.items()}
        texts, absent = texts.str.lower(), readings.no_value
    unseen = np.where(absent, np.nan, meanings.get(OTHER, len(column.categories)))
    return np.array([meanings.get(text, code) for text, code in zip(texts, unseen, strict=True)])
