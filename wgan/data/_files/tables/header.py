"""Which of a file's first rows names its columns. Titles, comments and units surround it."""

import collections
import itertools
import re
from typing import NamedTuple

from wgan.data._files.tables.sheet import Row
from wgan.data._files.tables.spellings import MISSING, MISSING_AMONG_VALUES

_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_NUMBER_OR_TIME = re.compile(r"[-+(]?[$€£]?\.?\d[\d.,:/ TZ+-]*([eE][-+]?\d+)?[%)]?")
_UNIT = re.compile(
    r"[\[(].*[\])]|.*[°%²³^µμΩ].*|\w{1,4}(/\w{1,3})+|[-1]|deg\w*|[mkhM]?(Pa|Hz|[sgmVAWN])"
    r"|[cn]m|min|[hKC]|m?bar|rpm|pp[mb]|dB|k?Wh|UTC"
)
_LOGGER = "TOA5"  # Campbell Scientific's files: this line, names, units, and then how each is got.


class Layout(NamedTuple):
    """Indices into the rows."""

    header: int
    first_data: int
    looks_like_data: bool = False


def layout_at(head: list[Row], line: int) -> Layout:
    """With the header on a `line` that the user has named."""
    header = next((index for index, row in enumerate(head) if row[0] >= line), len(head) - 1)
    return Layout(header, _Columns([row for _, row in head[header:]]).skip_remarks(0) + header)


def find_layout(head: list[Row]) -> Layout:
    rows = [row for _, row in head]
    if is_logger_file(head):
        return Layout(1, 4)
    comments = count_comments(head)
    columns = _Columns(rows, comments)
    header = columns.header_above_the_numbers()
    if header is None:
        header = columns.first_full_row()
        # NumPy writes its header as a comment, and a column may be called #.
        commented = comments and header == comments and len(rows[header - 1]) >= columns.width
        if commented and columns.has_data(rows[header]):
            header -= 1
    looks_like_data = columns.starts_with_numbers(rows[header])
    return Layout(header, columns.skip_remarks(header), looks_like_data)


def count_comments(head: list[Row]) -> int:
    """The rows at the top that start with #, unless all do."""
    return next((index for index, (_, row) in enumerate(head) if not row[0].startswith("#")), 0)


def is_logger_file(head: list[Row]) -> bool:
    return head[0][1][0] == _LOGGER and len(head) > 4


class _Columns:
    """What the columns hold, judged from the lower half of the `rows` below the comments."""

    def __init__(self, rows: list[list[str]], comments: int = 0) -> None:
        self.rows, self.comments = rows, comments
        body = rows[(comments + len(rows)) // 2 :]
        self.width = collections.Counter(map(_length, body)).most_common(1)[0][0]
        self.filled = sorted(sum(map(bool, row)) for row in body)[len(body) // 2]
        self.body = list(itertools.zip_longest(*body, fillvalue=""))
        self.typed = self._mostly(_NUMBER_OR_TIME)

    def _mostly(self, pattern: re.Pattern[str]) -> list[int]:
        return [
            index
            for index, cells in enumerate(self.body)
            if sum(bool(pattern.fullmatch(cell)) for cell in cells) >= len(cells) / 2
        ]

    def _typed_cells(self, row: list[str]) -> list[bool]:
        """For each value in a column of numbers or times, whether it is one."""
        cells = (row[index] for index in self.typed if index < len(row))
        values = (cell for cell in cells if cell.lower() not in MISSING | MISSING_AMONG_VALUES)
        return [bool(_NUMBER_OR_TIME.fullmatch(cell)) for cell in values]

    def _is_data(self, row: list[str]) -> bool:
        return 2 * sum(typed := self._typed_cells(row)) > len(typed)

    def has_data(self, row: list[str]) -> bool:
        """Any number in its place, or a value that its column has further down."""
        pairs = zip(row, self.body, strict=False)
        return any(self._typed_cells(row)) or any(cell and cell in below for cell, below in pairs)

    def _is_words(self, row: list[str]) -> bool:
        return bool(self._typed_cells(row)) and not self.has_data(row)

    def _is_units(self, row: list[str]) -> bool:
        units = all(_UNIT.fullmatch(cell) for cell in row if cell)
        dashes = set(row) - {""} == {"-"}
        return dashes or (units and bool(self._typed_cells(row)) and not self._is_data(row))

    def header_above_the_numbers(self) -> int | None:
        rows = self.rows
        pairs = range(self.comments, len(rows) - 1)
        data = next((i for i in pairs if self._is_data(rows[i]) and self._is_data(rows[i + 1])), 0)
        above = [index for index in range(self.comments, data) if self._is_words(rows[index])]
        while len(above) > 1 and self._is_units(rows[above[-1]]):
            above.pop()
        names = {i: len(set(rows[i]) - {""}) for i in above if _length(rows[i]) <= len(self.body)}
        most = max(names.values(), default=0)
        if most <= self.filled / 2:
            return None
        # The column of an index has no name. Lines such as "Model,X100" have two cells.
        fullest = [i for i, count in names.items() if count + (not rows[i][0]) >= most]
        return fullest[0] if most > 2 else fullest[-1]

    def first_full_row(self) -> int:
        """The first that is filled about as far as the table's rows are; titles are not."""
        for index in range(self.comments, len(self.rows)):
            row = self.rows[index]
            unnamed_index = len(row) == self.width == 2 and not row[0]
            full = sum(map(bool, row)) > self.filled / 2 and len(row) >= self.width
            if unnamed_index or full or self.has_data(row):
                is_short_header = index > self.comments and not full and not unnamed_index
                return index - is_short_header
        return self.comments

    def starts_with_numbers(self, row: list[str]) -> bool:
        """Whether every column of numbers, and there is one, has a number in that row too."""
        cells = [row[index] if index < len(row) else "" for index in self._mostly(_NUMBER)]
        return bool(cells) and all(map(_NUMBER.fullmatch, cells))

    def skip_remarks(self, header: int) -> int:
        """The first row below the header that holds no units or descriptions."""
        index = header + 1
        while index < min(header + 4, len(self.rows) // 2) and (
            self._is_units(self.rows[index])
            or (len(self.typed) > 1 and self._is_words(self.rows[index]))
        ):
            index += 1
        return index


def _length(row: list[str]) -> int:
    """Without the empty cells at its end."""
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)
