"""From a DataFrame, or a CSV, xlsx or Parquet file, to named columns of text."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgan._runtime.errors import WganError, reading
from wgan.data._base import MIN_SAMPLES, Indices
from wgan.data._inputs import IN_MEMORY, is_frame, is_path
from wgan.data._reading import UNREAD, Reading
from wgan.data._table import header as headers
from wgan.data._table import text_files, typed
from wgan.data._table.dialect import Dialect, Header
from wgan.data._table.sheet import Cells, Row, Sheet, check_size
from wgan.data._table.workbook import Worksheet

_HEAD = 1000  # Rows among which the header is looked for.
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)


def read_sheet(
    given: Any, dialect: Dialect, worksheet: str | None = None, like: Reading = UNREAD
) -> Sheet:
    """What it leaves open, as a short file may, is taken to be `like` a run's own."""
    sheet = _read(given, dialect, worksheet, like)
    known = like.copy()
    if sheet.separator != like.get("separator"):  # Then another program wrote the numbers.
        known.pop("decimal", None)
    return sheet._replace(reading=known | sheet.reading)


def _read(given: Any, dialect: Dialect, worksheet: str | None, like: Reading) -> Sheet:
    """A file's format is told from its content."""
    if is_frame(given):
        return typed.from_frame(given, IN_MEMORY)
    if not is_path(given):
        raise WganError(f"A table must be a DataFrame or a path, not {type(given).__name__}.")
    if given.is_dir():
        raise WganError(f"{given} is a folder. Give a CSV, TSV, Parquet or xlsx file.")
    with given.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return typed.read_parquet(given)
    if magic == b"\xd0\xcf\x11\xe0":
        raise WganError(f"{given} is an old or encrypted Excel file. Save it as xlsx or CSV.")
    if magic == b"PK\x03\x04":
        with reading(given, "an xlsx workbook"):
            return _read_workbook(given, worksheet, dialect.header)
    notes: list[str] = []
    rows, found = text_files.read_rows(given, dialect, notes, like)
    return _tabulate(given, rows, dialect.header, found["separator"], notes)._replace(reading=found)


def _read_workbook(path: Path, name: str | None, header: Header) -> Sheet:
    book = Worksheet(path, name)
    try:
        sheet = _tabulate(path, book.rows(), header, None, book.notes, book.dtypes)
        if book.others and len(sheet.lines) < MIN_SAMPLES:
            raise WganError(f"{path} has only {len(sheet.lines)} rows.")
    except WganError as error:
        if not book.others:
            raise
        raise WganError(
            f"{error} That is its first sheet, {book.title!r}; choose one of {book.others} with "
            "data.sheet."
        ) from None
    if not book.unsaved:
        return sheet
    return sheet._replace(
        flaw=f"{len(book.unsaved):,} formulas of {path}, from {book.unsaved[0]} on, have no saved "
        "result. Open it in a spreadsheet program, and save it again."
    )


def _tabulate(
    path: Path,
    source: Iterable[Row],
    header: Header,
    separator: str | None,
    notes: list[str],
    dtypes: dict[int, str] | None = None,
) -> Sheet:
    tidied = ((line, [_tidy(cell) for cell in row]) for line, row in source)
    rows = (row for row in tidied if any(row[1]))
    head = list(itertools.islice(rows, _HEAD))
    if len(head) < 2:
        raise WganError(f"{path} has no rows under its header. Give a table with data.")
    names, first_data, doubt = _names(path, head, header, notes)
    body = itertools.chain(head[first_data:], rows)
    texts, indices, lines = _factorised(path, body, names, pad=separator is None)
    columns = []
    for index, name in enumerate(names):
        if name or any(texts[index]):  # A trailing separator makes a column with nothing in it.
            unnamed_first = index == 0 and not name and any(names)
            is_index = len(texts[index]) == len(lines) and (
                unnamed_first or (name == "RECORD" and headers.is_logger_file(head))
            )
            distinct, dtype = pd.Series(texts[index], dtype="string"), (dtypes or {}).get(index, "")
            name = name or f"column_{index + 1}"
            columns.append(Cells(name, distinct, indices[index], dtype, is_index=is_index))
    _refuse_totals(path, columns, lines[-1])
    return Sheet(path, columns, np.array(lines), separator, notes, {}, any(names), doubt)


def _names(
    path: Path, head: list[Row], header: Header, notes: list[str]
) -> tuple[list[str], int, str]:
    """The columns' names, the index of the first row of data, and any doubt about that."""
    if header is None or isinstance(header, bool):
        layout = headers.find_layout(head)
    else:
        layout = headers.layout_at(head, header)
    doubt = ""
    if header is False:
        first_data = headers.count_comments(head)
    elif header is None and layout.looks_like_data:
        first_data = layout.header
        doubt = (
            f"{path}, line {head[first_data][0]}, looks like data, not like column names. Say "
            "which it is with data.header=false or data.header=true."
        )
    else:
        _note_skipped(head[: layout.header], "above the header", notes)
        _note_skipped(head[layout.header + 1 : layout.first_data], "below it, as units", notes)
        return head[layout.header][1], layout.first_data, ""
    _note_skipped(head[:first_data], "above the data", notes)
    return [""] * max(len(row) for _, row in head[first_data:]), first_data, doubt


def _note_skipped(rows: list[Row], where: str, notes: list[str]) -> None:
    if rows:
        lines = f"line {rows[0][0]}" if len(rows) == 1 else f"lines {rows[0][0]} to {rows[-1][0]}"
        notes.append(f"Skipped {lines} {where}; data.header=<line> names the header's line.")


def _factorised(
    path: Path, rows: Iterator[Row], names: list[str], pad: bool
) -> tuple[list[list[str]], Indices, list[int]]:
    """Each column's distinct texts, each cell's index among those, and each row's line."""
    width = len(names)
    check_size(path, 0, width)
    required = max((index + 1 for index, name in enumerate(names) if name), default=width)
    seen: list[dict[str, int]] = [{} for _ in names]
    blocks, lines = [], list[int]()
    while block := list(itertools.islice(rows, 20_000)):
        for line, row in block:
            if len(row) != width:
                if any(row[width:]) or (len(row) < required and not pad):
                    raise WganError(
                        f"{path}, line {line}, has {len(row)} cells, but the header has {width}. "
                        "Mend or remove that line, or set data.separator or data.header=<line>."
                    )
                row[:] = (row + [""] * width)[:width]
        lines += [line for line, _ in block]
        check_size(path, len(lines), width)
        by_column = zip(seen, zip(*(row for _, row in block), strict=True), strict=True)
        indices = [[known.setdefault(c, len(known)) for c in cells] for known, cells in by_column]
        blocks.append(np.array(indices))
    if not blocks:
        raise WganError(f"{path} has no rows under its header. Give a table with data.")
    return [list(known) for known in seen], np.hstack(blocks), lines


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.rstrip("\0").strip())


def _refuse_totals(path: Path, columns: list[Cells], line: int) -> None:
    for cells in columns[:2]:
        last = cells.texts.iloc[cells.rows[-1]]
        if _TOTAL.fullmatch(last) and (cells.rows == cells.rows[-1]).sum() == 1:
            raise WganError(f"{path}, line {line}, is a row of totals ({last!r}). Remove it.")
