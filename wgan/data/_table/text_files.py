"""The rows of a CSV file, or of any other text with a separator."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterator
from pathlib import Path

import chardet
import clevercsv
import numpy as np

from wgan._runtime.errors import WganError, reading
from wgan.data._array_files import check_unpacked_size
from wgan.data._reading import Reading
from wgan.data._table.dialect import Dialect
from wgan.data._table.sheet import Row, check_size

_SEPARATORS = ",;\t|"
_SPACED = (".dat", ".txt")  # Only in such files may spaces separate the columns.
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 200, 30_000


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
