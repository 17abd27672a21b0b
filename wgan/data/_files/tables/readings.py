"""The ways in which a column's cells can be read, and the choice between them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from wgan._runtime import WganError
from wgan.data._base import Array
from wgan.data._files.missing import HUGE
from wgan.data._files.tables import spellings
from wgan.data._files.tables.column import Kind
from wgan.data._files.tables.sheet import Cells

_T = TypeVar("_T")


@dataclass
class Conventions:
    """What the user has said about a file."""

    types: Mapping[str, Kind]
    missing: Sequence[str] | None
    decimal: str | None
    day_first: bool | None
    remedy: str = "Mend it, list it in data.missing, or set data.types.{name}=category."
    label: str | None = None

    def marked(self, marker: str, texts: spellings.Texts, numbers: Array) -> Array:
        """The texts that a marker of data.missing stands for: -999 also for -999.0."""
        wanted = pd.to_numeric(marker, errors="coerce")
        close = np.isclose(numbers, wanted, 1e-5 if abs(wanted) >= HUGE else 0, 0)
        return np.asarray((texts == marker).to_numpy(bool) | close)

    def usual_markers(self, cells: Cells) -> tuple[Array, Array]:
        """The texts that mean "missing" in any column, and those that do so among values."""
        texts, lowered = cells.texts, cells.texts.str.lower()
        absent = lowered.isin(spellings.MISSING).to_numpy(bool)
        others = texts[~absent]
        if len(others) and others.str.fullmatch("[A-Z]{2}").all():
            absent = absent & (texts != "NA").to_numpy(bool)  # Namibia, North America.
        return absent, absent | lowered.isin(spellings.MISSING_AMONG_VALUES).to_numpy(bool)

    def with_centuries(self, name: str, seconds: Array) -> Array:
        """Dates whose years have two digits. A saved run needs these limits to stay as they are."""
        of_birth = re.search(r"birth|\b(dob|born)\b", words(name))
        return spellings.with_centuries(seconds, 2030 if of_birth else 2049)


def words(name: str) -> str:
    """A column's name in lower-case words: `homePhone2` gives "home phone 2"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


class Readings:
    """One column's readings as numbers and as dates, each in both conventions.

    `absent` marks the missing texts if it holds text, and `no_value` if it holds anything else.
    """

    def __init__(self, cells: Cells, lines: Array, said: Conventions) -> None:
        self.cells, self.lines = cells, lines
        texts = cells.texts
        self.counts = np.bincount(cells.rows, minlength=len(texts))
        self.numbers = {mark: spellings.parse_numbers(texts, mark) for mark in ".,"}
        self.dates = {first: spellings.parse_dates(texts, first) for first in (True, False)}
        self.markers_found: set[str] = set()
        self.absent = self.no_value = (texts == "").to_numpy(bool)
        if said.missing is not None:
            self._find_markers(said)
        elif not cells.dtype.startswith("category"):
            self.absent, self.no_value = said.usual_markers(cells)

    def _find_markers(self, said: Conventions) -> None:
        numbers = max(self.numbers.values(), key=lambda parsed: np.isfinite(parsed).sum())
        for marker in said.missing or ():
            matches = said.marked(marker, self.cells.texts, numbers)
            if matches.any():
                self.markers_found.add(marker)
            self.absent = self.no_value = self.absent | matches
        # Among numbers and dates, NA is missing whatever else the user has listed.
        self.no_value = self.absent | said.usual_markers(self.cells)[1]
        if not self.mostly(self.numbers) and not self.mostly(self.dates):
            self.no_value = self.absent

    @property
    def filled(self) -> int:
        return int(self.counts[~self.no_value].sum())

    @property
    def texts(self) -> spellings.Texts:
        """The distinct ones that hold a value."""
        return self.cells.texts[~self.no_value]

    def share(self, parsed: Array) -> float:
        """The part of the filled cells that a reading understands."""
        return float(self.counts[~np.isnan(parsed) & ~self.no_value].sum() / max(1, self.filled))

    def mostly(self, readings: Mapping[Any, Array]) -> bool:
        """Whether what a reading misses is stray: under a fifth of the cells, or just one."""
        share = max(map(self.share, readings.values()))
        return share > 0.8 or (share > 0.5 and round((1 - share) * self.filled) == 1)

    def evidence(self, readings: Mapping[Any, Array]) -> set[object]:
        """The convention in which alone this whole column can be read, if there is one."""
        complete = {key for key, parsed in readings.items() if self.share(parsed) == 1}
        return complete if len(complete) == 1 else set()

    def convention(
        self, readings: Mapping[_T, Array], hint: _T | None, told: bool, doubt: Callable[[str], str]
    ) -> _T:
        """The one that was `told`, or else that reads more cells, or else the file's `hint`."""
        if told and hint is not None:
            return hint
        first, second = readings.values()
        if self.share(first) != self.share(second):
            return max(readings, key=lambda convention: self.share(readings[convention]))
        differing = ~np.isnan(first) & (first != second) & ~self.no_value
        if differing.any() and hint is None:
            raise WganError(doubt(self.example(differing)))
        return next(iter(readings)) if hint is None else hint

    def example(self, texts: Array) -> str:
        row = int(np.argmax(texts[self.cells.rows]))
        text = self.cells.texts.iloc[self.cells.rows[row]]
        return f"Column {self.cells.name!r} has {text[:40]!r} on line {self.lines[row]}"

    def spelling(self, absent: Array) -> str | None:
        return self.cells.texts.iloc[int(np.argmax(self.counts * absent))] if absent.any() else None
