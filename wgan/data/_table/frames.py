"""From decoded values to a DataFrame with the input's types, and to CSV text."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgan._runtime.errors import WganError, reading
from wgan.data._base import Array
from wgan.data._table.column import Column

_FORMULA = re.compile(r"[=@\t\r]|[-+](?![\d.]*$)")


def to_frame(columns: list[Column], values: Array, first_row: int = 0) -> pd.DataFrame:
    """Each column's type depends on the column alone, so all blocks of a sample agree."""
    parts = zip(columns, values.T, strict=True)
    return pd.DataFrame(
        {each.name: _restore(each, _series(each, v, first_row)) for each, v in parts}
    )


def to_csv(columns: list[Column], values: Array, first_row: int = 0) -> str:
    """With the header if `first_row` is 0, and missing values spelled as in the input."""
    cells = {}
    for column, part in zip(columns, values.T, strict=True):
        texts = _texts(column, _series(column, part, first_row))
        if column.categories:
            texts = texts.replace({c: defused(c) for c in column.categories if _FORMULA.match(c)})
        cells[column.name] = texts.fillna(column.missing or "")
    header = [defused(name) for name in cells] if first_row == 0 else False
    return pd.DataFrame(cells).to_csv(index=False, header=header, lineterminator="\n")


def write_frame(frame: pd.DataFrame, path: Path) -> Path:
    frame = frame.rename(columns=str).reset_index(drop=True)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise WganError(f"Two columns are named {name!r}. Rename one.")
    for name in frame.columns:
        if frame[name].dtype == object and pd.api.types.infer_dtype(frame[name]).startswith(
            "mixed"
        ):
            frame[name] = frame[name].astype("string")
        elif frame[name].dtype == "category" and frame[name].cat.categories.dtype == "interval":
            frame[name] = frame[name].cat.rename_categories(str)
    with reading("the DataFrame", "columns of numbers, text, booleans or dates"):
        frame.to_parquet(path, index=False)
    return path


def defused(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _series(column: Column, values: Array, first_row: int) -> "pd.Series[Any]":
    if column.kind == "identifier":
        numbers = pd.Series(np.arange(len(values)) + first_row + (column.first_id or 1))
        return column.id_prefix + numbers.astype("string") if column.first_id is None else numbers
    if column.categories or column.kind == "text":
        names = np.array([*column.categories, None], object)
        return pd.Series(names[np.nan_to_num(values, nan=-1).astype(int)], dtype="string")
    if column.kind == "date":
        stamps = pd.Series((values * 1000).round().astype("datetime64[ms]")).dt.as_unit("us")
        return stamps.dt.tz_localize("UTC") if column.zoned else stamps
    series = pd.Series(values + 0.0)  # Adding zero turns −0.0 into 0.0.
    whole = column.kind == "integer" or (column.kind == "constant" and column.decimals == 0)
    return series.astype("int64" if column.missing is None else "Int64") if whole else series


def _texts(column: Column, series: "pd.Series[Any]") -> "pd.Series[Any]":
    if column.kind == "date":
        layout = "%Y-%m-%d"
        if not column.whole_days:
            layout += " %H:%M:%S.%f" if column.decimals else " %H:%M:%S"
            layout += "Z" if column.zoned else ""
        series = series.dt.strftime(layout)
    elif series.dtype == np.float64 and column.decimals:
        series = series.map(f"{{:.{column.decimals}f}}".format, na_action="ignore")
    return series.astype("string")


def _restore(column: Column, series: "pd.Series[Any]") -> "pd.Series[Any]":
    dtype: Any = column.dtype.removeprefix("category:")
    if dtype == "text":
        texts = _texts(column, series)
        return texts.fillna(column.missing) if column.missing else texts
    if column.categories and {name.lower() for name in column.categories} <= {"true", "false"}:
        truth = series.str.lower() == "true"
        return truth.astype("bool" if column.missing is None else "boolean")
    if column.dtype.startswith("category:"):
        names = pd.Index(column.categories).astype(dtype)
        return series.astype(pd.CategoricalDtype(column.categories)).cat.rename_categories(names)
    if dtype.lower().startswith(("int", "uint", "float", "datetime64")):
        return (pd.to_numeric(series) if column.categories else series).astype(dtype)
    return series
