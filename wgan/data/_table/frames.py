"""From decoded values to a DataFrame with the input's types, and to CSV text."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wgan.data._base import Array
from wgan.data._files.tables import typed
from wgan.data._files.tables.column import Column, defused
from wgan.data._files.tables.spellings import in_day_layout
from wgan.data._files.tables.stand_ins import stand_ins
from wgan.data._spec import UNREAD, Reading, csv_marks

_LARGEST_INTEGER = np.nextafter(2.0**63, 0)
_LAST_MOMENT = np.datetime64("9999-12-31T23:59:59.999999")


def to_frame(columns: list[Column], values: Array, first_row: int = 0) -> pd.DataFrame:
    """Each column's type depends on the column alone, so all blocks of a sample agree."""
    parts = zip(columns, values.T, strict=True)
    restored = [_restore(column, _series(column, part, first_row)) for column, part in parts]
    return pd.DataFrame({series.name: series for series in restored})


def to_arrow(columns: list[Column], values: Array, first_row: int = 0) -> pa.Table:
    frame = to_frame(columns, values, first_row)
    table = pa.Table.from_pandas(frame, preserve_index=False)
    schema = table.schema
    for index, column in enumerate(columns):
        # Arrow infers the type of objects from the block at hand.
        if frame.dtypes.iloc[index] == "object":
            wanted = typed.stored_type(column.template) if column.template else pa.time64("us")
            schema = schema.set(index, schema.field(index).with_type(wanted))
    return table.cast(schema)


def to_csv(columns: list[Column], values: Array, first_row: int = 0, like: Reading = UNREAD) -> str:
    """With the header if `first_row` is 0. It is written as the input was."""
    separator, decimal = csv_marks(like)
    cells = {}
    for column, part in zip(columns, values.T, strict=True):
        texts = _texts(column, _series(column, part, first_row))
        if column.categories:
            texts = texts.replace({c: defused(c) for c in column.categories if defused(c) != c})
        elif column.personal or column.kind == "duration":
            texts = texts.map(defused, na_action="ignore")
        elif column.day_layout:
            texts = in_day_layout(texts, column.day_layout)
        elif column.kind in ("continuous", "constant"):
            texts = texts.str.replace(".", decimal)
        cells[column.name] = texts.fillna(column.missing or "")
    header = [defused(name) for name in cells] if first_row == 0 else False
    return pd.DataFrame(cells).to_csv(
        sep=separator, index=False, header=header, lineterminator="\n"
    )


def spelled(column: Column, value: float) -> str:
    return str(_texts(column, _series(column, np.array([value]), 0))[0])


def _series(column: Column, values: Array, first_row: int) -> "pd.Series[Any]":
    if column.kind == "identifier":
        numbers = pd.Series(np.arange(len(values)) + first_row + (column.first_id or 1))
        return column.id_prefix + numbers.astype("string") if column.first_id is None else numbers
    if column.personal:
        return pd.Series(stand_ins(column, values, first_row), dtype="string")
    if column.categories or column.kind == "text":
        names = np.array([*column.categories, None], object)
        return pd.Series(names[np.nan_to_num(values, nan=-1).astype(int)], dtype="string")
    if column.kind in ("date", "time", "duration"):
        return _times(column, values)
    whole = column.kind == "integer" or (column.kind == "constant" and column.decimals == 0)
    if whole:
        integers = pd.Series(values.clip(max=_LARGEST_INTEGER))
        return integers.astype("int64" if column.missing is None else "Int64")
    return pd.Series(values + 0.0)  # Adding zero turns −0.0 into 0.0.


def _times(column: Column, seconds: Array) -> "pd.Series[Any]":
    whole = np.floor(seconds)  # Apart from the fraction, since a float is short of digits for both.
    micros = ((seconds - whole) / column.unit).round() * column.unit * 1e6
    spans = whole.astype("timedelta64[s]") + micros.round().astype("timedelta64[us]")
    if column.kind == "duration":
        return pd.Series(spans)
    stamps = pd.Series(np.minimum(np.datetime64(0, "us") + spans, _LAST_MOMENT))
    if column.kind == "time":
        return stamps.dt.time.where(stamps.notna(), None)
    return stamps.dt.tz_localize("UTC") if column.zoned else stamps


def _texts(column: Column, series: "pd.Series[Any]") -> "pd.Series[Any]":
    if column.kind == "date":
        layout = column.layout or "%Y-%m-%d"
        if not column.whole_days and not column.layout:
            layout += " %H:%M:%S.%f" if column.decimals else " %H:%M:%S"
            layout += "Z" if column.zoned else ""
        series = series.dt.strftime(layout)
        if not column.layout:  # strftime does not pad the year 1.
            series = series.astype("string").str.replace(r"^(\d{1,3})-", _padded_year, regex=True)
    elif column.kind == "time":
        layout = column.layout or ("%H:%M:%S.%f" if column.decimals else "%H:%M:%S")
        series = series.map(lambda time: time.strftime(layout), na_action="ignore")
    elif column.kind == "duration":
        series = series.astype(object).map(lambda span: _clock(column, span), na_action="ignore")
    elif series.dtype == np.float64 and column.decimals:
        series = series.map(f"{{:.{column.decimals}f}}".format, na_action="ignore")
    return series.astype("string")


def _padded_year(match: re.Match[str]) -> str:
    return match[0].zfill(5)


def _clock(column: Column, span: pd.Timedelta) -> str:
    """Such as 36:00:00, which spreadsheets and pandas both read."""
    parts = abs(span).components
    text = f"{'-' if span.days < 0 else ''}{24 * parts.days + parts.hours:02}:{parts.minutes:02}"
    if column.layout:
        return text
    fraction = f".{abs(span).microseconds:06}" if column.decimals else ""
    return f"{text}:{parts.seconds:02}{fraction}"


def _restore(column: Column, series: "pd.Series[Any]") -> "pd.Series[Any]":
    """In the input's type, and under its name."""
    if not column.template:
        return _by_dtype(column, series).rename(column.name)
    texts = _texts(column, series)
    if column.dtype == "text" and column.missing:
        texts = texts.fillna(column.missing)
    return typed.restored(column.template, series, texts)


def _by_dtype(column: Column, series: "pd.Series[Any]") -> "pd.Series[Any]":
    """For text files, and for runs of formats before 5, which saved no template."""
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
