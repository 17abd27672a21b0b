"""A table as every file format hands it over: named columns of text."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wgan._runtime.errors import WganError, suggest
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

    def drop(self, names: Collection[str], strict: bool = True) -> None:
        """If `strict`, they are those of data.drop, and must all be there."""
        known = [cells.name for cells in self.columns]
        for name in names if strict else ():
            if name not in known:
                hint = suggest(name, known)
                raise WganError(f"data.drop names {name!r}, which is no column. {hint}")
        self.columns[:] = [cells for cells in self.columns if cells.name not in names]


def check_size(path: Path, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        found = f"{rows:,} rows" if rows > MAX_ROWS else f"{columns:,} columns and {rows:,} rows"
        raise WganError(
            f"{path} is over the limits of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS:,} cells, with at least {found}. Use a part."
        )
