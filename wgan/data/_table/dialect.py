"""Detecting a text file's encoding and separator."""

import collections
import csv
import io
import itertools
from pathlib import Path

import chardet

from wgan._runtime.errors import WganError, reading

_SEPARATORS = ",;\t|"


def decode(path: Path, encoding: str | None, notes: list[str]) -> str:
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
            notes.append(
                f"{path.name} is not UTF-8; it was read as {encoding} (see data.encoding)."
            )
    with reading(path, f"text in {encoding}; set data.encoding if it is not"):
        return content.decode(encoding).removeprefix("\ufeff").rstrip("\x1a")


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
