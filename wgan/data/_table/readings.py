"""The ways in which a column's cells can be read, and the choice between them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wgan._runtime.errors import WganError
from wgan.data._base import Array
from wgan.data._table import spellings
from wgan.data._table.column import Kind
from wgan.data._table.sheet import Cells


@dataclass
class Conventions:
    """What the user has said about a file."""

    types: Mapping[str, Kind]
    missing: Sequence[str] | None
    decimal: str | None
    day_first: bool | None
    remedy: str = "Mend it, list it in data.missing, or set data.types.{name}=category."
    first_reader: bool = True  # That of data.reader=1, which also serves files of plain numbers.
    label: str | None = None


class Readings:
    """One column's readings as numbers and as dates, each in both conventions."""

    def __init__(self, cells: Cells, lines: Array, said: Conventions) -> None:
        self.cells, self.lines = cells, lines
        texts = cells.texts
        self.counts = np.bincount(cells.rows, minlength=len(texts))
        self.numbers = {mark: spellings.parse_numbers(texts, mark) for mark in ".,"}
        self.dates = {first: spellings.parse_dates(texts, first) for first in (True, False)}
        self.markers_found: set[str] = set()
        self.absent = self.no_value = (texts == "").to_numpy(bool)
        if said.missing is not None:
            self._find_markers(said.missing, as_numbers=not said.first_reader)
        elif said.first_reader or not cells.dtype.startswith("category"):
            self._find_usual_markers(spare_codes=not said.first_reader)
        self.filled = int(self.counts[~self.no_value].sum())

    def _find_markers(self, markers: Sequence[str], as_numbers: bool) -> None:
        numbers = max(self.numbers.values(), key=lambda each: np.isfinite(each).sum())
        for marker in markers:
            matches = (self.cells.texts == marker).to_numpy(bool)
            if as_numbers:
                matches = matches | (numbers == pd.to_numeric(marker, errors="coerce"))
            if matches.any():
                self.markers_found.add(marker)
            self.absent = self.no_value = self.absent | matches

    def _find_usual_markers(self, spare_codes: bool) -> None:
        texts, lowered = self.cells.texts, self.cells.texts.str.lower()
        self.absent = lowered.isin(spellings.MISSING).to_numpy(bool)
        others = texts[~self.absent]
        if spare_codes and len(others) and others.str.fullmatch("[A-Z]{2}").all():
            self.absent = self.absent & (texts != "NA").to_numpy(bool)  # Namibia, North America.
        self.no_value = self.absent | lowered.isin(spellings.MISSING_AMONG_VALUES).to_numpy(bool)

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

    def choose(
        self, readings: Mapping[Any, Array], hint: object, forced: bool, doubt: Callable[[str], str]
    ) -> Array:
        if forced:
            return readings[hint]
        first, second = readings.values()
        if self.share(first) != self.share(second):
            return max(first, second, key=self.share)
        differing = ~np.isnan(first) & (first != second) & ~self.no_value
        if differing.any() and hint is None:
            raise WganError(doubt(self.example(differing)))
        return readings.get(hint, first)

    def example(self, texts: Array) -> str:
        row = int(np.argmax(texts[self.cells.rows]))
        text = self.cells.texts.iloc[self.cells.rows[row]]
        return f"Column {self.cells.name!r} has {text[:40]!r} on line {self.lines[row]}"

    def spelling(self, absent: Array) -> str | None:
        return self.cells.texts.iloc[int(np.argmax(self.counts * absent))] if absent.any() else None
