"""Turning each column's cells into numbers, by its given or guessed type."""

from typing import Any, get_args

import numpy as np
import pandas as pd

from wgan._runtime import WganError, for_shell
from wgan.data._base import Array
from wgan.data._files.tables import guesses, personal, precision, spellings, stand_ins, typed
from wgan.data._files.tables.column import DAY, OTHER, Column, Kind, Personal
from wgan.data._files.tables.readings import Conventions, Readings
from wgan.data._files.tables.sheet import Sheet
from wgan.data._files.tables.stand_ins import has_groups, new_labels, real_labels

MAX_CATEGORIES = 5000
_WITHHELD = "identifier", *get_args(Personal)


def read_columns(sheet: Sheet, said: Conventions) -> tuple[list[Column], Array]:
    """The columns, and their values as one (rows, columns) matrix."""
    for name in said.types:
        sheet.column(name, "data.types")
    reader = ColumnReader(sheet, said)
    for marker in said.missing or ():
        found = any(marker in readings.markers_found for readings in reader.columns.values())
        if marker and not found:
            sheet.notes.append(f"No cell matches {marker!r}, which data.missing lists.")
    columns, values = [], np.empty((len(sheet.lines), len(sheet.columns)))
    for index, cells in enumerate(sheet.columns):
        column, distinct = reader.read(cells.name, said.types.get(cells.name))
        columns.append(column)
        values[:, index] = distinct[cells.rows]
    return columns, values


class ColumnReader:
    """Knows the file's decimal mark and order of day and month, where any column shows them."""

    def __init__(self, sheet: Sheet, said: Conventions) -> None:
        sheet.require_distinct_names()
        self.sheet, self.said = sheet, said
        self.columns = {cells.name: Readings(cells, sheet.lines, said) for cells in sheet.columns}
        marks = set().union(*(one.evidence(one.numbers) for one in self.columns.values()))
        orders = set().union(*(one.evidence(one.dates) for one in self.columns.values()))
        known = sheet.reading
        if len(marks) == 1:
            known["decimal"] = str(*marks)
        if len(orders) == 1:
            known["day_first"] = bool(*orders)
        mark = {"point": ".", "comma": ","}.get(said.decimal or "", said.decimal)
        if mark:
            known["decimal"] = mark
        self.mark = mark or (known.get("decimal") if len(marks) < 2 else None)
        self.order = said.day_first
        if self.order is None and len(orders) < 2:
            self.order = known.get("day_first")

    def read(self, name: str, declared: Kind | None) -> tuple[Column, Array]:
        """The column, and the value of each of its distinct texts."""
        readings = self.columns[name]
        kind = declared or self._guess(readings)
        if not declared and kind in _WITHHELD and has_groups(readings, kind):
            return _relabelled(readings, kind)
        if kind in get_args(Personal):
            return _personal(readings, kind)
        if kind == "identifier":
            return _identifier(readings)
        if kind == "text":
            column = Column(name, "text", missing="", template=_own_type(readings))
            return column, np.full(len(readings.counts), np.nan)
        if kind in ("category", "boolean", "constant"):
            return self._categories(readings, kind, is_declared=declared is not None)
        column, values = self._quantities(readings, kind)
        if column.kind == "continuous":
            self._refine_numbers(column, readings, values, kind if kind == "integer" else declared)
        return column, values

    def _guess(self, readings: Readings) -> Kind:
        name = readings.cells.name
        kind, reason, otherwise = guesses.guess(readings, is_label=name == self.said.label)
        if reason:
            option = for_shell(f"data.types.{name}={otherwise}")
            self.sheet.notes.append(
                f"Column {name!r} {reason}, so its values are not kept. To keep them, add {option}"
            )
        return kind

    def _quantities(self, readings: Readings, kind: Kind) -> tuple[Column, Array]:
        cells = readings.cells
        if kind == "date":
            column, values = self._dates(readings)
        elif kind in ("time", "duration"):
            column, values = _clocks(readings, kind)
        else:
            column, values = self._numbers(readings)
        if (unread := ~np.isfinite(values) & ~readings.no_value).any():
            expected = "finite number" if column.kind == "continuous" else column.kind
            remedy = self.said.remedy.format(name=cells.name)
            raise WganError(f"{readings.example(unread)}, which is not a {expected}. {remedy}")
        column.missing = readings.spelling(readings.no_value)
        column.dtype, column.template = cells.dtype, cells.template
        precision.note_precision(column, values[~readings.no_value])
        return column, np.where(readings.no_value, np.nan, values)

    def _refine_numbers(
        self, column: Column, readings: Readings, values: Array, wanted: Kind | None
    ) -> None:
        """Numbers may be whole, or all the same."""
        known = values[~readings.no_value]
        if wanted == "integer" and column.decimals != 0:
            example = readings.example(values % 1 > 0)
            raise WganError(f"{example}, which is no integer. Use continuous.")
        largest = np.abs(known).max(initial=0)
        if wanted == "integer" and 2**53 <= largest <= 2**63:
            column.kind = "integer"
            self.sheet.notes.append(f"Column {column.name!r} keeps 16 significant digits.")
        elif wanted != "continuous" and column.decimals == 0 and largest < 2**53:
            column.kind = "integer"
        if column.kind == "integer" and len(known):  # Postal codes repeat, with gaps between them.
            repeat = (readings.counts[~readings.no_value] > 1).mean() > 0.7
            column.seen_only = bool(repeat and np.ptp(known) > 20 * len(known) * (column.grid or 1))
        if wanted is None and len(set(known)) == 1 and column.missing is None:
            column.kind = "constant"
        if wanted is None and guesses.has_fixed_width(readings.texts.str.removesuffix(".0")):
            # These may be phone numbers that do not repeat, so the run keeps no last digits.
            blur = 10 ** np.floor(np.log10(np.ptp(known) / (20 * min(len(known), 1000)) + 1))
            column.blur = float(blur) if blur > 1 else 0.0

    def _dates(self, readings: Readings) -> tuple[Column, Array]:
        name, texts = readings.cells.name, readings.cells.texts
        plain = texts.str.removesuffix(".0")
        if layout := spellings.short_date_layout(plain[~readings.no_value], asked=True):
            return Column(name, "date", layout=layout), spellings.parse_short_dates(plain)
        told = self.said.day_first is not None
        day_first = readings.convention(readings.dates, self.order, told, _doubt_about_dates)
        day_layout = spellings.day_layout(readings.texts, day_first)
        values = readings.dates[day_first].copy()
        if (short := spellings.has_short_years(texts) & np.isfinite(values)).any():
            values[short] = self.said.with_centuries(name, values[short])
            years = values[short].astype("datetime64[s]").astype("datetime64[Y]")
            self.sheet.notes.append(
                f"Column {name!r} has two-digit years, read as {years.min()} to {years.max()}. "
                "If that is wrong, save it with four."
            )
        zoned = spellings.has_time_zones(readings.texts)
        return Column(name, "date", zoned=zoned, day_layout=day_layout), values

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
        mark = readings.convention(readings.numbers, mark, floats or told, _doubt_about_numbers)
        units = spellings.units(readings.texts)
        if len(units) > 1:
            raise WganError(f"Column {name!r} mixes the units {sorted(units)}. Convert to one.")
        for unit in units:
            self.sheet.notes.append(f"Column {name!r} is read and written without its {unit}.")
        return Column(name, "continuous"), readings.numbers[mark]

    def _categories(
        self, readings: Readings, kind: Kind, is_declared: bool
    ) -> tuple[Column, Array]:
        cells = readings.cells
        boolean = kind == "boolean" and set(readings.texts.str.lower()) in spellings.BOOLEANS
        absent = readings.no_value if boolean else readings.absent
        texts = cells.texts[~absent]
        if kind == "category" and not is_declared:
            texts = texts.mask(_are_private(readings), OTHER)
        keys = (texts.str.lower() if boolean else texts).replace(OTHER, "\U0010ffff")  # It is last.
        _, firsts, codes = np.unique(keys.to_numpy(object), return_index=True, return_inverse=True)
        if len(firsts) > {"constant": 1, "boolean": 2}.get(kind, MAX_CATEGORIES):
            raise WganError(
                f"Column {cells.name!r} has {len(firsts):,} different values, too many for a "
                f"{kind} (a category may have {MAX_CATEGORIES:,}). Group them, or set "
                f"data.types.{cells.name}=identifier."
            )
        if not is_declared and len(firsts) + absent.any() == 1:
            kind = "constant"
        values = np.full(len(absent), np.nan)
        values[~absent] = codes
        categories = texts.iloc[firsts].tolist()
        if len({name.casefold() for name in categories}) < len(categories):
            self.sheet.notes.append(
                f"Column {cells.name!r} has categories that differ only in case."
            )
        column = Column(cells.name, kind, categories, 0, readings.spelling(absent), cells.dtype)
        column.template = typed.with_categories(cells.template, categories)
        return column, values


def _are_private(readings: Readings) -> Array:
    """Which of a category's texts are not kept. Numbers and the steps of a scale always are."""
    template, texts = readings.cells.template, readings.cells.texts[~readings.absent]
    if typed.is_ordered(template) or not typed.holds_text(template):
        return np.zeros(len(texts), bool)
    rare = readings.counts[~readings.absent] < guesses.fewest_sharing(len(readings.lines))
    return np.asarray(rare | personal.are_contacts(texts).to_numpy(bool))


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


def _relabelled(readings: Readings, kind: Kind) -> tuple[Column, Array]:
    cells, real = readings.cells, real_labels(readings)
    codes = pd.Index(real).get_indexer(cells.texts)
    has_others = ((codes < 0) & ~readings.no_value).any()
    labels = new_labels(readings, kind, len(real)) + [OTHER] * int(has_others)
    column = Column(cells.name, "category", labels, 0, readings.spelling(readings.no_value))
    column.relabelled = True
    if typed.holds_text(cells.template) or all(map(str.isdecimal, labels)):
        column.template = _own_type(readings)
    return column, np.where(readings.no_value, np.nan, np.where(codes < 0, len(real), codes))


def _identifier(readings: Readings) -> tuple[Column, Array]:
    cells, texts = readings.cells, readings.texts.str.removesuffix(".0")
    first, is_integer = (
        stand_ins.first_free_number(texts),
        cells.dtype.lower().startswith(("int", "uint")),
    )
    if first is None and is_integer and texts.str.len().min() > 12:
        first = 1  # Far below the real ones.
    column = Column(
        cells.name, "identifier", first_id=first, id_prefix=stand_ins.free_prefix(cells.texts)
    )
    if first is not None or cells.dtype in ("text", "category:str", "category:object"):
        column.template = _own_type(readings)
    return column, np.zeros(len(readings.counts))


def _personal(readings: Readings, kind: Any) -> tuple[Column, Array]:
    name, texts = readings.cells.name, readings.texts.str.removesuffix(".0")
    column = Column(name, kind, missing=readings.spelling(readings.no_value))
    column.shapes, column.taken = personal.shapes(kind, name, texts), stand_ins.taken(list(texts))
    if kind in ("phone", "account") or readings.cells.dtype.startswith(("text", "category")):
        column.template = _own_type(readings)
    return column, np.where(readings.no_value, np.nan, 0.0)
