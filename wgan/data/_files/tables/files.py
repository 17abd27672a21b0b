"""From a DataFrame, or a CSV, xlsx or Parquet file, to named columns of text."""

import csv
import io
import itertools
import re
import statistics
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import chardet
import clevercsv
import numpy as np
import pandas as pd

from wgan._runtime import WganError, reading
from wgan.data._base import MIN_SAMPLES, Indices
from wgan.data._files.arrays import check_unpacked_size
from wgan.data._files.samples import IN_MEMORY, Dialect, Header, is_frame, is_path
from wgan.data._files.tables import header as headers
from wgan.data._files.tables import typed
from wgan.data._files.tables.sheet import Cells, Row, Sheet, check_size
from wgan.data._files.tables.workbook import Worksheet
from wgan.data._spec import UNREAD, Reading

_HEAD = 1000  # Rows among which the header is looked for.
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)
_SEPARATORS = ",;\t|"
_SPACED = (".dat", ".txt")  # Only in such files may spaces separate the columns.
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 200, 30_000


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
    rows, found = read_rows(given, dialect, notes, like)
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


def read_rows(
    path: Path, dialect: Dialect, notes: list[str], like: Reading
) -> tuple[Iterator[Row], Reading]:
    """The rows, with their separator and encoding."""
    check_unpacked_size(path, path.stat().st_size)
    count = _count_lines(path) - 1
    check_size(path, count, 1)
    text, encoding = _decode(path, dialect.encoding, notes, like.get("encoding", "utf-8"))
    declared = re.match(r'"?sep=(.)"?\r?\n', text)  # Excel's own hint.
    text = "\n" + text[declared.end() :] if declared else text
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(dialect.separator or "")
    separator = separator or dialect.separator or (declared[1] if declared else None)
    separator = separator or _sniff(path, text, like.get("separator"))
    if len(separator) != 1:
        raise WganError(f"data.separator must be one character, tab or space, not {separator!r}.")
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    head = itertools.islice(csv.reader(text[:20_000].splitlines(), delimiter=separator), 200)
    check_size(path, count, statistics.median_low([1, *map(len, head)]))
    return _rows(path, text, separator), {"separator": separator, "encoding": encoding}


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


def _decode(path: Path, encoding: str | None, notes: list[str], usual: str) -> tuple[str, str]:
    content = path.read_bytes()
    if encoding is None:
        era = chardet.EncodingEra.MODERN_WEB
        guess = chardet.detect(
            content, encoding_era=era, prefer_superset=True, max_bytes=len(content)
        )
        if (encoding := guess["encoding"]) is None:
            raise WganError(
                f"{path} is not text. Give a CSV, TSV, Parquet or xlsx file, or set data.encoding."
            )
        if not content.isascii() and not encoding.lower().startswith("utf"):
            # A few letters do not tell one code page from another, and the run's file had more.
            encoding = encoding if usual.lower().startswith(("utf", "ascii")) else usual
            notes.append(
                f"{path.name} is not UTF-8; it was read as {encoding} (see data.encoding)."
            )
    with reading(path, f"text in {encoding}; set data.encoding if it is not"):
        return content.decode(encoding).removeprefix("\ufeff").rstrip("\x1a"), encoding


def _sniff(path: Path, text: str, usual: str | None) -> str:
    lines = [line.strip(" ") for line in text[: 10 * _SNIFFED_CHARACTERS].splitlines() if line]
    lines = [line for line in lines if not line.startswith("#")] or lines
    if usual and usual != " " and all(usual in line for line in lines[:_SNIFFED_LINES]):
        return usual
    sample = re.sub(" +", " ", "\n".join(lines[:_SNIFFED_LINES]))[:_SNIFFED_CHARACTERS]
    separators = _SEPARATORS + " " * (path.suffix.lower() in _SPACED)
    found = clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=list(separators))
    return str(found.delimiter) if found and found.delimiter else ","


def _rows(path: Path, text: str, separator: str) -> Iterator[Row]:
    # The strict reader would refuse padding after a closing quote, and a comment's loose quotes.
    if '" ' in text and separator != " ":
        text = re.sub(rf'" +(?={re.escape(separator)}|\r|\n|\Z)', '"', text)
    text = re.sub(r"\A(?:\s*#[ #].*)+", lambda comments: comments[0].replace('"', "'"), text)
    stream = io.StringIO(text, newline=None)
    reader, line = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise WganError(f"{path}, line {line}: {error}. Check the quotes on that line.") from None
