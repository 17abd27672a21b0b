"""Inferring each column's type, and turning its cells into numbers."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgan._runtime.errors import WganError, suggest
from wgan.data._base import Array
from wgan.data._table import spellings
from wgan.data._table.column import DAY, Column, Kind
from wgan.data._table.files import Cells, Sheet

MAX_CATEGORIES = 5000
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|uuid|guid|ssn|iban|phone|e-?mail|passport)$|^(key|index)$)|[a-z]I[dD]$|^column_1$"
)
_PERSONAL_NAME = re.compile(r"(?i)name$|address|comment|note|description|remark")


class _Reader:
    """One column's readings as numbers and as dates, each in both conventions."""

    def __init__(self, cells: Cells, lines: Array, missing: Sequence[str] | None) -> None:
        self.cells, self.lines = cells, lines
        texts, lowered = cells.texts, cells.texts.str.lower()
        self.counts = np.bincount(cells.rows, minlength=len(texts))
        usual = lowered.isin(spellings.MISSING)
        self.absent = (usual if missing is None else texts.isin(["", *missing])).to_numpy(bool)
        vague = lowered.isin(spellings.MISSING_AMONG_VALUES).to_numpy(bool)
        self.no_value = self.absent | (vague & (missing is None))
        self.filled = int(self.counts[~self.no_value].sum())
        self.numbers = {mark: spellings.parse_numbers(texts, mark) for mark in ".,"}
        self.dates = {first: spellings.parse_dates(texts, first) for first in (True, False)}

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


@dataclass
class Conventions:
    """What the user has said about a file."""

    types: Mapping[str, Kind]
    missing: Sequence[str] | None
    decimal: str | None
    day_first: bool | None
    remedy: str = "Mend it, list it in data.missing, or set data.types.{name}=category."


def read_columns(sheet: Sheet, said: Conventions) -> tuple[list[Column], Array]:
    """The columns, and their values as one (rows, columns) matrix."""
    names = [cells.name for cells in sheet.columns]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise WganError(f"Two columns are named {min(repeated)!r}. Rename one of them.")
    for name in said.types.keys() - set(names):
        raise WganError(f"data.types names {name!r}, which is no column. {suggest(name, names)}")
    readers = [_Reader(cells, sheet.lines, said.missing) for cells in sheet.columns]
    marks = set().union(*(reader.evidence(reader.numbers) for reader in readers))
    orders = set().union(*(reader.evidence(reader.dates) for reader in readers))
    mark: object = {"point": ".", "comma": ","}.get(said.decimal or "", said.decimal)
    order: object = said.day_first
    if mark is None and len(marks) == 1:
        (mark,) = marks
    if order is None and len(orders) == 1:
        (order,) = orders
    read = [_read_column(reader, said, mark, order, sheet) for reader in readers]
    values = np.empty((len(sheet.lines), len(read)))
    for index, (cells, (_, distinct)) in enumerate(zip(sheet.columns, read, strict=True)):
        values[:, index] = distinct[cells.rows]
    return [column for column, _ in read], values


def _read_column(
    reader: _Reader, said: Conventions, mark: object, order: object, sheet: Sheet
) -> tuple[Column, Array]:
    cells, wanted = reader.cells, said.types.get(reader.cells.name)
    filled = cells.texts[~reader.no_value]
    as_numbers, as_dates = reader.mostly(reader.numbers), reader.mostly(reader.dates)
    textual = spellings.has_leading_zeros(filled) or cells.dtype.startswith("category")
    textual |= bool(filled.str.fullmatch(r"-?\d{16,}").any())  # More digits than a float holds.
    if wanted == "date" or (wanted is None and as_dates and not textual):
        values = reader.choose(reader.dates, order, said.day_first is not None, _doubt_about_dates)
        column = Column(cells.name, "date", zoned=spellings.has_time_zones(filled))
    elif wanted in ("continuous", "integer") or (wanted is None and as_numbers and not textual):
        typed = cells.dtype.lower().startswith(("float", "double"))
        if typed:
            mark = "."
        elif sheet.separator in (",", None) and not said.decimal and "," not in "".join(filled):
            # In such files a point is a decimal point; another column can only raise a doubt.
            mark = None if mark == "," else "."
        values = reader.choose(
            reader.numbers, mark, typed or bool(said.decimal), _doubt_about_numbers
        )
        column = Column(cells.name, "continuous")
        _note_units(column, spellings.units(filled), sheet.notes)
    else:
        column, values = _read_text(reader, wanted)
        if len({name.casefold() for name in column.categories}) < len(column.categories):
            sheet.notes.append(f"Column {cells.name!r} has categories that differ only in case.")
        return column, values
    if (unread := ~np.isfinite(values) & ~reader.no_value).any():
        expected = "date" if column.kind == "date" else "finite number"
        remedy = said.remedy.format(name=cells.name)
        raise WganError(f"{reader.example(unread)}, which is not a {expected}. {remedy}")
    values = np.where(reader.no_value, np.nan, values)
    known = values[~reader.no_value]
    column.missing, column.dtype = reader.spelling(reader.no_value), cells.dtype
    column.decimals = spellings.decimals(known)
    if column.kind == "date":
        column.whole_days = bool((known % DAY == 0).all())
        column.decimals = 0 if column.decimals == 0 else 3
    elif wanted == "integer" and column.decimals != 0:
        raise WganError(f"{reader.example(values % 1 > 0)}, which is no integer. Use continuous.")
    elif wanted != "continuous" and column.decimals == 0 and np.abs(known).max(initial=0) < 2**53:
        column.kind = "integer"
        if wanted is None and _numbers_identify(cells.name, known, reader.filled):
            return _identifier(reader, int(known.max()) + 1)
    if wanted is None and len(set(known)) == 1 and column.missing is None and column.kind != "date":
        column.kind = "constant"
    return column, values


def _doubt_about_dates(example: str) -> str:
    return f"{example}, which may be day or month first. Set data.day_first=true or false."


def _doubt_about_numbers(example: str) -> str:
    return (
        f"{example}, where the mark may be decimal or for thousands. Set data.decimal=point "
        "or comma."
    )


def _note_units(column: Column, units: set[str], notes: list[str]) -> None:
    if len(units) > 1:
        raise WganError(f"Column {column.name!r} mixes the units {sorted(units)}. Convert to one.")
    notes += [f"Column {column.name!r} is read and written without its {unit}." for unit in units]


def _numbers_identify(name: str, distinct: Array, count: int) -> bool:
    if _ID_NAME.search(name):
        return len(distinct) > min(count / 2, 200) and len(distinct) >= 8
    consecutive = len(distinct) == count >= 20 and np.ptp(distinct) == count - 1
    return consecutive and "year" not in name.lower()


def _identifier(reader: _Reader, first: int | None) -> tuple[Column, Array]:
    column = Column(reader.cells.name, "identifier", first_id=first)
    while reader.cells.texts.str.startswith(column.id_prefix).any():
        column.id_prefix += "new-"
    return column, np.zeros(len(reader.counts))


def _read_text(reader: _Reader, wanted: Kind | None) -> tuple[Column, Array]:
    cells = reader.cells
    lowered = set(cells.texts[~reader.no_value].str.lower())
    boolean = wanted in (None, "boolean") and lowered in spellings.BOOLEANS
    absent = reader.no_value if boolean else reader.absent
    present = cells.texts[~absent]
    kind = wanted or ("boolean" if boolean else _text_kind(cells, present, reader.counts[~absent]))
    if kind == "identifier":
        return _identifier(reader, None)
    if kind == "text":
        return Column(cells.name, "text", missing=""), np.full(len(absent), np.nan)
    keys = present.str.lower() if boolean else present
    _, firsts, codes = np.unique(keys.to_numpy(object), return_index=True, return_inverse=True)
    if len(firsts) > {"constant": 1, "boolean": 2}.get(kind, MAX_CATEGORIES):
        raise WganError(
            f"Column {cells.name!r} has {len(firsts):,} different values, too many for a {kind} "
            f"(a category may have {MAX_CATEGORIES:,}). Group them, or set "
            f"data.types.{cells.name}=identifier."
        )
    if wanted is None and len(firsts) + absent.any() == 1:
        kind = "constant"
    values = np.full(len(absent), np.nan)
    values[~absent] = codes
    categories = present.iloc[firsts].tolist()
    return Column(cells.name, kind, categories, 0, reader.spelling(absent), cells.dtype), values


def _text_kind(cells: Cells, texts: spellings.Texts, counts: Array) -> Kind:
    if len(texts) < 5:
        return "category"
    varied, rare = len(texts) / counts.sum(), (counts == 1).mean()
    words = (texts.str.count(r"\s+") + 1).mean()
    sentences = texts.str.contains(r"[a-z][.!?]$").mean() > 0.5
    if words >= 3 and (varied > 0.5 or (sentences and rare > 0.2)):
        return "text"
    named = bool(_ID_NAME.search(cells.name)) or (_PERSONAL_NAME.search(cells.name) and rare > 0.3)
    addresses = texts.str.fullmatch(r"\S+@\S+\.\w+").mean() > 0.5
    unique = varied > 0.5 and (len(texts) > 20 or varied == 1)
    return "identifier" if unique or addresses or (named and len(texts) > 50) else "category"
