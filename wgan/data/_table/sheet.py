"""A table as every file format hands it over: named columns of text."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wgan._runtime.errors import WganError
from wgan.data._base import Indices

MAX_ROWS = 20_000_000
MAX_COLUMNS = 1000
MAX_CELLS = 300_000_000
Row = tuple[int, list[str]]  # With its line number.


class Cells(NamedTuple):
    """A column as its distinct texts, and each row's index into them."""

    name: str
    texts: "pd.Series[str]"
    rows: Indices
    dtype: str = ""  # The pandas type, where the file has types.
    template: str = ""  # The whole type, from which `typed` restores it.


class Sheet(NamedTuple):
    columns: list[Cells]
    lines: Indices
    separator: str | None  # None where numbers are stored as numbers.
    notes: list[str]


def check_size(path: Path, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        found = f"{rows:,} rows" if rows > MAX_ROWS else f"{columns:,} columns and {rows:,} rows"
        raise WganError(
            f"{path} is over the limits of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS:,} cells, with at least {found}. Use a part."
        )
