"""Reading and writing xlsx files. openpyxl is imported late, since it loads slowly."""

import datetime
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from wgan._runtime import WganError, suggest
from wgan.data._files.arrays import check_unpacked_size
from wgan.data._files.tables.sheet import Row

MAX_WRITTEN_ROWS = 2**20 - 1  # Excel's limit, less the header.


class Worksheet:
    """One sheet of a workbook. Its fields are complete once `rows` has been read."""

    def __init__(self, path: Path, name: str | None) -> None:
        self.path, self.name, self.title = path, name, ""
        self.others: list[str] = []  # The sheets that were passed over without being asked to.
        self.dtypes: dict[int, str] = {}
        self.notes: list[str] = []
        self.unsaved: list[str] = []  # The cells of formulas that have no saved result.

    def rows(self) -> Iterator[Row]:
        with zipfile.ZipFile(self.path) as archive:
            check_unpacked_size(self.path, sum(entry.file_size for entry in archive.infolist()))
        valueless = set()
        for line, row in self._cells(results=True):
            for index, cell in enumerate(row):
                if isinstance(cell.value, datetime.timedelta):
                    self.dtypes[index] = "timedelta64[us]"
                elif cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate"):
                    valueless.add(cell.coordinate)
            texts = [_text(cell) for cell in row]
            while texts and not texts[-1]:
                texts.pop()
            yield line, texts
        if self.others:
            self.notes.append(f"Read the first sheet, {self.title!r}; data.sheet chooses another.")
        if valueless:
            self.unsaved = self._formulas_among(valueless)

    def _cells(self, results: bool) -> Iterator[tuple[int, Any]]:
        import openpyxl

        with self.path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=results)
            if self.name is not None and self.name not in book.sheetnames:
                hint = suggest(self.name, book.sheetnames)
                raise WganError(f"{self.path} has no sheet {self.name!r}. {hint}")
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheet = book[self.name] if self.name else (visible or book.worksheets)[0]
            self.title = sheet.title
            self.others = [] if self.name else [other.title for other in visible[1:]]
            sheet.reset_dimensions()  # Some writers state a wrong size, which would drop rows.
            yield from enumerate(sheet.iter_rows(), 1)

    def _formulas_among(self, valueless: set[str]) -> list[str]:
        cells = (cell for _, row in self._cells(results=False) for cell in row)
        return [c.coordinate for c in cells if c.data_type == "f" and c.coordinate in valueless]


def _text(cell: Any) -> str:
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))  # A code shown with leading zeros.
    if isinstance(cell.value, float):
        return f"{cell.value:.15g}"  # Excel's own precision.
    return "" if cell.value is None else str(cell.value)


def write_workbook(path: Path, frames: Iterable[pd.DataFrame]) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Samples")
    for index, frame in enumerate(frames):
        if index == 0:
            sheet.append([_cell(sheet, str(name)) for name in frame.columns])
        for row in frame.astype(object).itertuples(index=False):
            sheet.append([_cell(sheet, value) for value in row])
    book.save(path)


def _cell(sheet: Any, value: Any) -> Any:
    """What Excel cannot hold exactly is written as text, and text is never a formula."""
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if pd.isna(value):
        return None
    if isinstance(value, int) and abs(value) >= 10**15:
        value = str(value)
    elif isinstance(value, datetime.date) and (value.year < 1900 or getattr(value, "tzinfo", None)):
        value = value.isoformat()
    elif isinstance(value, datetime.timedelta) and value.days < 0:
        value = str(value)
    if not isinstance(value, str):
        return value
    cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
    cell.data_type = "s"
    return cell
