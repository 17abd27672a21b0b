"""Detecting a text file's encoding and separator."""

import codecs
import collections
import csv
import io
import itertools
import re
from pathlib import Path

from wgan._runtime.errors import WganError, reading

_SEPARATORS = ",;\t|"
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def decode(path: Path, encoding: str | None, notes: list[str]) -> str:
    content = path.read_bytes()
    encoding = encoding or next(
        (name for bom, name in _BOMS.items() if content.startswith(bom)), None
    )
    if encoding is None and b"\0" not in content[:1000]:
        try:
            return content.decode("utf-8-sig").rstrip("\x1a")
        except UnicodeDecodeError:
            pass
    if encoding is None:
        encoding = _guess_encoding(path, content)
        notes.append(f"{path.name} is not UTF-8; it was read as {encoding} (see data.encoding).")
    with reading(path, f"text in {encoding}; set data.encoding if it is not"):
        return content.decode(encoding).removeprefix("\ufeff")


def _guess_encoding(path: Path, content: bytes) -> str:
    from charset_normalizer import from_bytes

    # Detectors confuse the Latin code pages, and the Western one is by far the most common.
    western = content.decode("cp1252", errors="replace")
    if not re.search(r"[\0\ufffd]|[^\0-\x7f]{3}|[a-z][^\w\0-\x7f’´–—][a-z]", western):
        return "cp1252"
    best = from_bytes(content).best()
    if best is None:
        raise WganError(f"{path} is not text. Give a CSV, TSV, Parquet or xlsx file.")
    return best.encoding


def sniff_separator(text: str) -> str:
    """The separator that splits the most of the first rows into the same several cells."""

    def agreement(separator: str) -> tuple[int, bool, int]:
        reader = csv.reader(
            io.StringIO(text[:100_000], newline=""), delimiter=separator, skipinitialspace=True
        )
        widths = [len(row) for row in itertools.islice(filter(None, reader), 200)]
        width, count = collections.Counter(widths or [1]).most_common(1)[0]
        # In a tie the comma loses: it also occurs in numbers and names.
        return count * (width > 1), separator != "," and width > 1, width

    return max(_SEPARATORS, key=agreement)
