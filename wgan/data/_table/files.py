"""From a CSV, TSV, xlsx or Parquet file to a header and cells of text."""

import collections
import csv
import io
import itertools
import re
import statistics
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from wgan._runtime.errors import WganError, reading
from wgan.data._arrays import check_unpacked_size
from wgan.data._base import MIN_SAMPLES
from wgan.data._table import dialect, typed
from wgan.data._table.sheet import Cells, Row, Sheet, check_size
from wgan.data._table.workbook import Worksheet

_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)


class HeaderDoubtError(WganError):
    """The first row may hold names or data."""


def read_sheet(
    path: Path, separator: str | None, encoding: str | None, header: bool | None, sheet: str | None
) -> Sheet:
    if path.is_dir():
        raise WganError(f"{path} is a folder. Give a CSV, TSV, Parquet or xlsx file.")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return typed.read_parquet(path)
    if magic == b"\xd0\xcf\x11\xe0":
        raise WganError(f"{path} is an old or encrypted Excel file. Save it as xlsx or CSV.")
    if magic == b"PK\x03\x04":
        with reading(path, "an xlsx workbook"):
            return _read_workbook(path, sheet, header)
    check_unpacked_size(path, path.stat().st_size)
    rows = _count_lines(path) - 1
    check_size(path, rows, 1)
    notes: list[str] = []
    text = dialect.decode(path, encoding, notes)
    declared = re.match(r'"?sep=(.)"?\r?\n', text)  # Excel's own hint.
    text = "\n" + text[declared.end() :] if declared else text
    separator = {"tab": "\t", "\\t": "\t"}.get(separator or "", separator)
    separator = separator or (declared[1] if declared else dialect.sniff_separator(text))
    if len(separator) != 1:
        raise WganError(f"data.separator must be one character or tab, not {separator!r}.")
    head = itertools.islice(csv.reader(text[:20_000].splitlines(), delimiter=separator), 200)
    check_size(path, rows, statistics.median_low([1, *map(len, head)]))
    return _tabulate(path, _text_rows(path, text, separator), header, separator, notes)


def _count_lines(path: Path) -> int:
    """Those that are not empty and end outside quotes. It is far quicker than parsing them."""
    lines, quotes, last = 0, 0, b"\n"
    with path.open("rb") as file:
        for block in itertools.chain(iter(lambda: file.read(2**22), b""), [b"\n"]):
            codes = np.frombuffer(last + block.replace(b"\0", b""), np.uint8)
            breaks = (codes == ord("\n")) | (codes == ord("\r"))
            ends = np.flatnonzero(breaks[1:] & ~breaks[:-1])
            marks = np.flatnonzero(codes[1:] == ord('"'))
            lines += int(((quotes + np.searchsorted(marks, ends)) % 2 == 0).sum())
            quotes, last = quotes + len(marks), codes[-1:].tobytes()
    return lines


def _read_workbook(path: Path, name: str | None, header: bool | None) -> Sheet:
    book = Worksheet(path, name)
    try:
        sheet = _tabulate(path, book.rows(), header, None, book.notes, pad=True, dtypes=book.dtypes)
        if book.others and len(sheet.lines) < MIN_SAMPLES:
            raise WganError(f"{path} has only {len(sheet.lines)} rows.")
    except WganError as error:
        if not book.others:
            raise
        raise type(error)(
            f"{error} That is its first sheet, {book.title!r}; choose one of {book.others} with "
            "data.sheet."
        ) from None
    return sheet


def _text_rows(path: Path, text: str, separator: str) -> Iterator[Row]:
    # Padding after a closing quote is harmless, but the strict reader would refuse it.
    text = re.sub(rf'" +(?={re.escape(separator)}|\r|\n|\Z)', '"', text) if '" ' in text else text
    stream = io.StringIO(text, newline=None)
    reader, line = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise WganError(f"{path}, line {line}: {error}. Check the quotes on that line.") from None


def _tabulate(
    path: Path,
    source: Iterable[Row],
    header: bool | None,
    separator: str | None,
    notes: list[str],
    pad: bool = False,
    dtypes: Mapping[int, str] | None = None,
) -> Sheet:
    stripped = ((line, [_tidy(cell) for cell in row]) for line, row in source)
    rows = (row for row in stripped if any(row[1]))
    head = list(itertools.islice(rows, 200))
    if len(head) < 2:
        raise WganError(f"{path} has no rows under its header. Give a table with data.")
    start = _header_index(head) if header is not False else 0
    notes += [f"Skipped line {line} above the header." for line, _ in head[:start]]
    names = head[start][1]
    if header is False:
        names, start = [""] * max(len(row) for _, row in head), -1
    elif header is None and _looks_like_data(head[start:]):
        raise HeaderDoubtError(
            f"{path}, line {head[start][0]}, looks like data, not like column names. "
            "Say which it is with data.header=false or data.header=true."
        )
    width = len(names)
    check_size(path, 0, width)
    required = max((index + 1 for index, name in enumerate(names) if name), default=width)
    seen: list[dict[str, int]] = [{} for _ in names]
    blocks, lines, body = [], [], itertools.chain(head[start + 1 :], rows)
    while block := list(itertools.islice(body, 20_000)):
        for line, row in block:
            if len(row) != width:
                if any(row[width:]) or (len(row) < required and not pad):
                    raise WganError(
                        f"{path}, line {line}, has {len(row)} cells, but the header has {width}. "
                        "Mend or remove that line, or set data.separator."
                    )
                row[:] = (row + [""] * width)[:width]
        lines += [line for line, _ in block]
        check_size(path, len(lines), width)
        by_column = zip(seen, zip(*(row for _, row in block), strict=True), strict=True)
        indices = [[known.setdefault(c, len(known)) for c in cells] for known, cells in by_column]
        blocks.append(np.array(indices))
    if not blocks:
        raise WganError(f"{path} has no rows under its header. Give a table with data.")
    columns = []
    for index, (name, known, indices) in enumerate(
        zip(names, seen, np.hstack(blocks), strict=True)
    ):
        if name or any(known):  # A trailing separator makes a column with nothing in it.
            texts, dtype = pd.Series(list(known), dtype="string"), (dtypes or {}).get(index, "")
            columns.append(Cells(name or f"column_{index + 1}", texts, indices, dtype))
    _refuse_totals(path, columns, lines[-1])
    return Sheet(columns, np.array(lines), separator, notes)


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.rstrip("\0").strip())


def _refuse_totals(path: Path, columns: list[Cells], line: int) -> None:
    for cells in columns[:2]:
        last = cells.texts.iloc[cells.rows[-1]]
        if _TOTAL.fullmatch(last) and (cells.rows == cells.rows[-1]).sum() == 1:
            raise WganError(f"{path}, line {line}, is a row of totals ({last!r}). Remove it.")


def _header_index(head: list[Row]) -> int:
    """The first row that is filled about as far as the table's rows are; titles are not."""
    filled = [sum(map(bool, row)) for _, row in head]
    usual = sorted(filled)[len(filled) // 2]
    width = collections.Counter(len(row) for _, row in head).most_common(1)[0][0]
    for index, (_, row) in enumerate(head[:30]):
        unnamed_index = len(row) == width == 2 and not row[0]
        comment = row[0].startswith("#") and len(row) != width
        if not comment and (filled[index] > usual / 2 or unnamed_index):
            return index
    return 0


def _looks_like_data(rows: list[Row]) -> bool:
    """Whether every column of numbers, and there is one, starts with a number too."""
    columns = itertools.zip_longest(*(row for _, row in rows), fillvalue="")
    numeric = [c for c in columns if sum(bool(_NUMBER.fullmatch(t)) for t in c[1:]) >= len(c) / 2]
    return bool(numeric) and all(_NUMBER.fullmatch(column[0]) for column in numeric)
