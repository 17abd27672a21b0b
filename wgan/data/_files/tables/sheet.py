"""A table as every file format hands it over: named columns of text."""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from wgan._runtime import WganError, suggest
from wgan.data._base import Indices
from wgan.data._spec import Reading

MAX_ROWS = 20_000_000
MAX_COLUMNS = 1000
MAX_CELLS = 300_000_000
Row = tuple[int, list[str]]  # With its line number.


class Cells(NamedTuple):
    """A column as its distinct texts, and each row's index into them."""

    name: str
    texts: "pd.Series[str]"
    rows: Indices
    dtype: str = ""  # The pandas type, where the input has types.
    template: str = ""  # The whole type, from which `typed` restores it.
    is_index: bool = False  # It names the rows, as a DataFrame's index does.


class Sheet(NamedTuple):
    origin: object  # For messages.
    columns: list[Cells]
    lines: Indices
    separator: str | None  # None where numbers are stored as numbers.
    notes: list[str]
    reading: Reading  # It begins as a run's record, if any. What the file shows replaces that.
    has_header: bool = True
    header_doubt: str = ""  # Set if the first row was taken for data, and may hold names.
    flaw: str = ""  # Why no new run may learn from it.

    @property
    def names(self) -> list[str]:
        return [cells.name for cells in self.columns]

    def column(self, name: str, option: str) -> Cells:
        """The one that an `option` names."""
        if name not in self.names:
            hint = suggest(name, self.names)
            raise WganError(f"{option} names {name!r}, which is no column of {self.origin}. {hint}")
        return self.columns[self.names.index(name)]

    def without(self, names: Collection[str]) -> "Sheet":
        return self._replace(columns=[cells for cells in self.columns if cells.name not in names])

    def spelled_like(self, names: Collection[str]) -> "Sheet":
        """With those `names` for columns that have them in another letter case."""
        known = {name.casefold(): name for name in names if name not in self.names}
        columns = [
            cells
            if cells.name in names
            else cells._replace(name=known.get(cells.name.casefold(), cells.name))
            for cells in self.columns
        ]
        return self._replace(columns=columns)

    def require_header(self) -> None:
        if self.header_doubt:
            raise WganError(self.header_doubt)

    def require_no_flaw(self) -> None:
        if self.flaw:
            raise WganError(self.flaw)

    def require_distinct_names(self) -> None:
        names = self.names
        if repeated := {name for name in names if names.count(name) > 1}:
            raise WganError(f"Two columns are named {min(repeated)!r}. Rename one of them.")


def check_size(origin: object, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        found = f"{rows:,} rows" if rows > MAX_ROWS else f"{columns:,} columns and {rows:,} rows"
        raise WganError(
            f"{origin} is over the limits of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS:,} cells, with at least {found}. Use a part."
        )
