"""Tables that have types: Parquet files, and DataFrames by way of one.

A column's template is an Arrow table of that column without rows. It holds the type, pandas' own
notes and the categories, so that samples come back as the input was.
"""

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from wgan._runtime.errors import WganError, reading
from wgan.data._table.sheet import Cells, Sheet, check_size


def write_frame(frame: pd.DataFrame, path: Path) -> Path:
    frame = frame.reset_index(drop=True)
    names = frame.columns.map(str)
    if names.has_duplicates:
        raise WganError(f"Two columns are named {names[names.duplicated()][0]!r}. Rename one.")
    numbered = pd.api.types.is_integer_dtype(frame.columns)
    frame.columns = frame.columns.rename(None) if numbered else pd.Index(list(names))
    for name, series in frame.items():
        if series.dtype == object and pd.api.types.infer_dtype(series).startswith("mixed"):
            frame[name] = series.astype("string")
        elif series.dtype == "category" and series.cat.categories.dtype == "interval":
            frame[name] = series.cat.rename_categories(str)
    with reading("the DataFrame", "columns of numbers, text, booleans or dates"):
        table = pa.Table.from_pandas(frame, preserve_index=False)
        # Parquet keeps neither unused categories nor their order, unless they are text.
        templates = {
            str(name): _template(series, table.field(str(name)).type)
            for name, series in frame.items()
        }
        notes = table.schema.metadata | {b"wgan": json.dumps(templates)}
        parquet.write_table(table.replace_schema_metadata(notes), path)
    return path


def read_parquet(path: Path) -> Sheet:
    with reading(path, "a Parquet file of plain columns"), path.open("rb") as file:
        source = parquet.ParquetFile(file)
        check_size(path, source.metadata.num_rows, source.metadata.num_columns)
        table = source.read()
        frame = table.to_pandas(integer_object_nulls=True)
        frame = frame.reset_index(drop=not all(frame.index.names))
        notes = (table.schema.pandas_metadata or {}).get("columns", [])
        categorical = {each["name"]: each for each in notes if each["pandas_type"] == "categorical"}
        templates = json.loads((table.schema.metadata or {}).get(b"wgan", "{}"))
        columns = []
        for key, series in frame.items():
            name = str(key)
            if name in categorical:  # Arrow loses it for numbers.
                series = series.astype("category")
                if categorical[name]["metadata"]["ordered"]:
                    series = series.cat.as_ordered()
            if name not in templates and name in table.column_names:
                templates[name] = _template(series, table.field(name).type)
            columns.append(_cells(name, series, templates.get(name, "")))
    return Sheet(columns, np.arange(len(frame)) + 1, None, [])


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


def restored(template: str, values: "pd.Series[Any]", texts: "pd.Series[Any]") -> "pd.Series[Any]":
    """The column in its template's type, under its name. `texts` spells the `values`."""
    table = _opened(template)
    ((name, empty),) = table.to_pandas().items()
    stored_as = table.schema.types[0]
    if empty.dtype == "category":
        known = pd.Index([str(each) for each in empty.cat.categories])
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
