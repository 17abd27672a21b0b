"""Turning each column's cells into numbers, by its given or guessed type."""

import re
from typing import Any, get_args

import numpy as np

from wgan._runtime.errors import WganError, suggest
from wgan.data._base import Array
from wgan.data._table import guesses, personal, precision, spellings, stand_ins, typed
from wgan.data._table.column import DAY, Column, Kind, Personal
from wgan.data._table.guesses import MAX_CATEGORIES
from wgan.data._table.readings import Conventions, Readings
from wgan.data._table.sheet import Sheet

# The last years that two digits can stand for. A saved run needs them to stay as they are.
_LAST_YEAR, _LAST_BIRTH = 2049, 2030


def read_columns(sheet: Sheet, said: Conventions) -> tuple[list[Column], Array]:
    """The columns, and their values as one (rows, columns) matrix."""
    names = [cells.name for cells in sheet.columns]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise WganError(f"Two columns are named {min(repeated)!r}. Rename one of them.")
    for name in said.types.keys() - set(names):
        raise WganError(f"data.types names {name!r}, which is no column. {suggest(name, names)}")
    all_readings = [Readings(cells, sheet.lines, said) for cells in sheet.columns]
    found = set().union(*(each.markers_found for each in all_readings))
    for marker in said.missing or ():
        if marker and marker not in found:
            sheet.notes.append(f"No cell matches {marker!r}, which data.missing lists.")
    reader = _ColumnReader(sheet, said, all_readings)
    columns, values = [], np.empty((len(sheet.lines), len(names)))
    for index, readings in enumerate(all_readings):
        column, distinct = reader.read(readings)
        columns.append(column)
        values[:, index] = distinct[readings.cells.rows]
    return columns, values


class _ColumnReader:
    """Knows the file's decimal mark and order of day and month, where any column shows them."""

    def __init__(self, sheet: Sheet, said: Conventions, columns: list[Readings]) -> None:
        self.sheet, self.said = sheet, said
        marks = set().union(*(each.evidence(each.numbers) for each in columns))
        orders = set().union(*(each.evidence(each.dates) for each in columns))
        self.mark: object = {"point": ".", "comma": ","}.get(said.decimal or "", said.decimal)
        self.order: object = said.day_first
        if self.mark is None and len(marks) == 1:
            (self.mark,) = marks
        if self.order is None and len(orders) == 1:
            (self.order,) = orders

    def read(self, readings: Readings) -> tuple[Column, Array]:
        """The column, and the value of each of its distinct texts."""
        cells, wanted = readings.cells, self.said.types.get(readings.cells.name)
        if wanted is None and not self.said.first_reader:
            wanted = guesses.special_kind(readings, is_label=cells.name == self.said.label)
        kind = wanted or _plain_kind(readings)
        if kind == "date":
            column, values = self._dates(readings, asked=wanted is not None)
        elif kind in ("time", "duration"):
            column, values = _clocks(readings, kind)
        elif kind in ("continuous", "integer"):
            column, values = self._numbers(readings)
        elif kind in get_args(Personal):
            return _personal(readings, kind)
        else:
            return self._texts(readings, wanted)
        if (unread := ~np.isfinite(values) & ~readings.no_value).any():
            expected = "finite number" if column.kind == "continuous" else column.kind
            remedy = self.said.remedy.format(name=cells.name)
            raise WganError(f"{readings.example(unread)}, which is not a {expected}. {remedy}")
        values = np.where(readings.no_value, np.nan, values)
        known = values[~readings.no_value]
        column.missing = readings.spelling(readings.no_value)
        column.dtype, column.template = cells.dtype, cells.template
        precision.note_precision(column, known)
        if column.kind != "continuous":
            return column, values
        if wanted == "integer" and column.decimals != 0:
            example = readings.example(values % 1 > 0)
            raise WganError(f"{example}, which is no integer. Use continuous.")
        largest = np.abs(known).max(initial=0)
        if wanted == "integer" and 2**53 <= largest <= 2**63:
            column.kind = "integer"
            self.sheet.notes.append(f"Column {cells.name!r} keeps 16 significant digits.")
        elif wanted != "continuous" and column.decimals == 0 and largest < 2**53:
            column.kind = "integer"
            if wanted is None and guesses.numbers_identify(cells.name, known, readings.filled):
                return _identifier(readings, int(known.max()) + 1)
        if wanted is None and len(set(known)) == 1 and column.missing is None:
            column.kind = "constant"
        return column, values

    def _dates(self, readings: Readings, asked: bool) -> tuple[Column, Array]:
        name, texts = readings.cells.name, readings.cells.texts
        if asked:
            plain = texts.str.removesuffix(".0")
            if layout := spellings.short_date_layout(plain[~readings.no_value], asked=True):
                return Column(name, "date", layout=layout), spellings.parse_short_dates(plain)
        forced = self.said.day_first is not None
        values = readings.choose(readings.dates, self.order, forced, _doubt_about_dates)
        short = spellings.has_short_years(texts) & np.isfinite(values)
        if short.any() and not self.said.first_reader:
            of_birth = re.search(r"birth|\b(dob|born)\b", personal.words(name))
            moved = spellings.with_centuries(values[short], _LAST_BIRTH if of_birth else _LAST_YEAR)
            values[short], years = moved, moved.astype("datetime64[s]").astype("datetime64[Y]")
            self.sheet.notes.append(
                f"Column {name!r} has two-digit years, read as {years.min()} to {years.max()}. "
                "If that is wrong, save it with four."
            )
        return Column(name, "date", zoned=spellings.has_time_zones(readings.texts)), values

    def _numbers(self, readings: Readings) -> tuple[Column, Array]:
        name, mark, told = readings.cells.name, self.mark, bool(self.said.decimal)
        floats = readings.cells.dtype.lower().startswith(("float", "double"))
        if floats:
            mark = "."
        elif (
            self.sheet.separator in (",", None) and not told and "," not in "".join(readings.texts)
        ):
            # In such files a point is a decimal point; another column can only raise a doubt.
            mark = None if mark == "," else "."
        values = readings.choose(readings.numbers, mark, floats or told, _doubt_about_numbers)
        units = spellings.units(readings.texts)
        if len(units) > 1:
            raise WganError(f"Column {name!r} mixes the units {sorted(units)}. Convert to one.")
        for unit in units:
            self.sheet.notes.append(f"Column {name!r} is read and written without its {unit}.")
        return Column(name, "continuous"), values

    def _texts(self, readings: Readings, wanted: Kind | None) -> tuple[Column, Array]:
        cells, lowered = readings.cells, set(readings.texts.str.lower())
        boolean = wanted in (None, "boolean") and lowered in spellings.BOOLEANS
        absent = readings.no_value if boolean else readings.absent
        present, counts = cells.texts[~absent], readings.counts[~absent]
        kind = wanted or ("boolean" if boolean else guesses.text_kind(cells, present, counts))
        if kind == "identifier":
            return _identifier(readings, None)
        if kind == "text":
            column = Column(cells.name, "text", missing="", template=_own_type(readings))
            return column, np.full(len(absent), np.nan)
        keys = present.str.lower() if boolean else present
        _, firsts, codes = np.unique(keys.to_numpy(object), return_index=True, return_inverse=True)
        if len(firsts) > {"constant": 1, "boolean": 2}.get(kind, MAX_CATEGORIES):
            raise WganError(
                f"Column {cells.name!r} has {len(firsts):,} different values, too many for a "
                f"{kind} (a category may have {MAX_CATEGORIES:,}). Group them, or set "
                f"data.types.{cells.name}=identifier."
            )
        if wanted is None and len(firsts) + absent.any() == 1:
            kind = "constant"
        values = np.full(len(absent), np.nan)
        values[~absent] = codes
        categories = present.iloc[firsts].tolist()
        if len({name.casefold() for name in categories}) < len(categories):
            self.sheet.notes.append(
                f"Column {cells.name!r} has categories that differ only in case."
            )
        missing = readings.spelling(absent)
        column = Column(cells.name, kind, categories, 0, missing, cells.dtype)
        column.template = cells.template
        return column, values


def _plain_kind(readings: Readings) -> Kind | None:
    texts = readings.texts
    if readings.cells.dtype.startswith("category"):
        return None
    if spellings.has_leading_zeros(texts) or guesses.has_long_integers(texts):
        return None
    if readings.mostly(readings.dates):
        return "date"
    return "continuous" if readings.mostly(readings.numbers) else None


def _clocks(readings: Readings, kind: Kind) -> tuple[Column, Array]:
    seconds = spellings.parse_clocks(readings.cells.texts)
    if kind == "time":
        seconds[(seconds < 0) | (seconds >= DAY)] = np.nan
    layout = "%H:%M" if (readings.texts.str.count(":") == 1).all() else ""
    return Column(readings.cells.name, kind, layout=layout), seconds


def _doubt_about_dates(example: str) -> str:
    return f"{example}, which may be day or month first. Set data.day_first=true or false."


def _doubt_about_numbers(example: str) -> str:
    return (
        f"{example}, where the mark may be decimal or for thousands. Set data.decimal=point "
        "or comma."
    )


def _own_type(readings: Readings) -> str:
    """The template of a column whose values are withheld. One of categories would hold them."""
    return readings.cells.template and typed.without_values(readings.cells.template)


def _identifier(readings: Readings, first: int | None) -> tuple[Column, Array]:
    cells = readings.cells
    if first is None and cells.dtype.lower().startswith(("int", "uint")):
        first = 1 if readings.texts.str.len().min() > 12 else None  # Far below the real ones.
    column = Column(cells.name, "identifier", first_id=first)
    if first is not None or cells.dtype in ("text", "category:str", "category:object"):
        column.template = _own_type(readings)
    while cells.texts.str.startswith(column.id_prefix).any():
        column.id_prefix += "new-"
    return column, np.zeros(len(readings.counts))


def _personal(readings: Readings, kind: Any) -> tuple[Column, Array]:
    name, texts = readings.cells.name, readings.texts.str.removesuffix(".0")
    column = Column(name, kind, missing=readings.spelling(readings.no_value))
    column.shapes, column.taken = personal.shapes(kind, name, texts), stand_ins.taken(list(texts))
    if kind in ("phone", "account") or readings.cells.dtype.startswith(("text", "category")):
        column.template = _own_type(readings)
    return column, np.where(readings.no_value, np.nan, 0.0)
