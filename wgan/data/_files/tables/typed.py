"""Tables that have types: DataFrames and Parquet files.

A column's template is an Arrow table of that column without rows. It holds the type, pandas' own
notes and the categories, so that samples come back as the input was.
"""

import base64
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from wgan._runtime import reading
from wgan.data._files.tables.sheet import Cells, Sheet, check_size

UNNAMED_INDEX = "index"


def read_parquet(path: Path) -> Sheet:
    with reading(path, "a Parquet file of plain columns"), path.open("rb") as file:
        source = parquet.ParquetFile(file)
        check_size(path, source.metadata.num_rows, source.metadata.num_columns)
        table = source.read()
        frame = table.to_pandas(integer_object_nulls=True)
        described = (table.schema.pandas_metadata or {}).get("columns", [])
        categorical = {c["name"]: c for c in described if c["pandas_type"] == "categorical"}
        for key in frame.columns:
            if str(key) in categorical:  # Arrow loses it for numbers.
                frame[key] = frame[key].astype("category")
                if categorical[str(key)]["metadata"]["ordered"]:
                    frame[key] = frame[key].cat.as_ordered()
    return from_frame(frame, path, dict(zip(table.column_names, table.schema.types, strict=True)))


def from_frame(
    frame: pd.DataFrame, origin: object, types: Mapping[str, pa.DataType] | None = None
) -> Sheet:
    """An index that has a name, or holds times, becomes a column."""
    check_size(origin, *frame.shape)
    keeps_numbers = pd.api.types.is_integer_dtype(frame.columns) and not _index_columns(frame)
    parts = [(series, True) for series in _index_columns(frame)]
    parts += [
        (series if keeps_numbers else series.rename(str(key)), False)
        for key, series in frame.items()
    ]
    columns = []
    for series, is_index in parts:
        name = str(series.name)
        with reading(f"column {name!r} of {origin}", "numbers, text, booleans or dates"):
            series = _storable(series)
            stored_as = (types or {}).get(name) or pa.array(series, from_pandas=True).type
            columns.append(
                _cells(name, series, _template(series, stored_as))._replace(is_index=is_index)
            )
    sheet = Sheet(origin, columns, np.arange(len(frame)) + 1, None, [], {})
    sheet.require_distinct_names()
    return sheet


def _index_columns(frame: pd.DataFrame) -> "list[pd.Series[Any]]":
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    timed = pd.DatetimeIndex, pd.TimedeltaIndex, pd.PeriodIndex
    kept = [level for level in levels if level.name is not None or isinstance(level, timed)]
    columns = [pd.Series(level, name=str(level.name or UNNAMED_INDEX)) for level in kept]
    return [column for column in columns if column.name not in map(str, frame.columns)]


def _storable(series: "pd.Series[Any]") -> "pd.Series[Any]":
    """In a type that Arrow has."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        return series.astype(dtype.newbyteorder("="))
    if isinstance(dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    if dtype == "object" and pd.api.types.infer_dtype(series).startswith("mixed"):
        return series.astype("string")
    if dtype == "category":
        series = series.cat.remove_unused_categories()
        if series.cat.categories.dtype == "interval":
            return series.cat.rename_categories(str)
    return series


def _cells(name: str, series: "pd.Series[Any]", template: str) -> Cells:
    rows, distinct = series.factorize()
    dtype = str(series.dtype)
    if isinstance(series.dtype, pd.CategoricalDtype):
        dtype = f"category:{series.dtype.categories.dtype}"
    elif series.dtype == object or pd.api.types.is_string_dtype(series):
        dtype = "text" if all(isinstance(value, str) for value in distinct) else ""
    values = distinct.to_numpy() if dtype == "float32" else distinct  # Their shortest spelling.
    texts = [str(value) for value in values]
    if (rows < 0).any():
        texts.append("")
    return Cells(name, pd.Series(texts, dtype="string"), rows % max(1, len(texts)), dtype, template)


def _template(series: "pd.Series[Any]", stored_as: pa.DataType) -> str:
    empty = series.iloc[:0].reset_index(drop=True).to_frame()
    batch = pa.RecordBatch.from_pandas(empty)
    if series.dtype != "category":  # Without rows, a column of objects shows no type.
        notes = batch.schema.metadata | {b"held_as": type(series.dtype).__name__}
        batch = pa.RecordBatch.from_pylist([], pa.schema({str(series.name): stored_as}, notes))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return base64.b64encode(sink.getvalue()).decode()


def _opened(template: str) -> pa.Table:
    return pa.ipc.open_stream(base64.b64decode(template)).read_all()


def stored_type(template: str) -> pa.DataType:
    return _opened(template).schema.types[0]


def without_values(template: str) -> str:
    """The template, or for categories that of their plain values."""
    ((_, empty),) = _opened(template).to_pandas().items()
    if empty.dtype != "category":
        return template
    return _template(empty.astype(empty.cat.categories.dtype), stored_type(template).value_type)


def is_ordered(template: str) -> bool:
    return bool(template and getattr(stored_type(template), "ordered", False))


def holds_text(template: str) -> bool:
    """Also true without a template, as for a CSV file."""
    stored_as = stored_type(without_values(template)) if template else pa.string()
    return bool(stored_as in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()))


def with_categories(template: str, names: Collection[str]) -> str:
    """The template; one of categories then lists those `names` alone, in its own order."""
    if not template:
        return template
    ((_, empty),) = _opened(template).to_pandas().items()
    if empty.dtype != "category":
        return template
    known = {str(category): category for category in empty.cat.categories}
    kept = [category for name, category in known.items() if name in names]
    kept += [name for name in names if name not in known]
    categories = pd.Index(kept, dtype=empty.cat.categories.dtype)
    return _template(empty.cat.set_categories(categories), stored_type(template))


def restored(template: str, values: "pd.Series[Any]", texts: "pd.Series[Any]") -> "pd.Series[Any]":
    """The column in its template's type, under its name. `texts` spells the `values`."""
    table = _opened(template)
    ((name, empty),) = table.to_pandas().items()
    stored_as = table.schema.types[0]
    if empty.dtype == "category":
        known = pd.Index([str(category) for category in empty.cat.categories])
        codes = known.get_indexer(texts.fillna("\0"))
        return pd.Series(pd.Categorical.from_codes(codes, dtype=empty.dtype), name=name)
    times = pa.types.is_temporal(stored_as) and values.dtype != "string"
    if pa.types.is_null(stored_as):
        array = pa.nulls(len(values))
    elif times or (pa.types.is_floating(stored_as) and values.dtype != "string"):
        array = pa.array(values, from_pandas=True).cast(stored_as, safe=False)
    else:
        array = pa.array(texts).cast(stored_as)
    held_as = table.schema.metadata[b"held_as"]
    if held_as == b"ArrowDtype":
        return pd.Series(array, dtype=pd.ArrowDtype(stored_as), name=name)
    filled = pa.Table.from_arrays([array], schema=table.schema)
    series: pd.Series[Any] = filled.to_pandas(integer_object_nulls=True)[name]
    return series.astype(object) if held_as == b"ObjectDType" else series
