"""Which type a column has, where the user has not said. In doubt, its values are not kept."""

import re
from typing import NamedTuple

import numpy as np

from wgan.data._base import Array
from wgan.data._files.tables import personal, spellings, typed
from wgan.data._files.tables.column import DAY, Kind
from wgan.data._files.tables.personal import are_public
from wgan.data._files.tables.readings import Readings, words

_MOST_CATEGORIES, _MOST_NAME_LIKE = 20, 12  # More different texts may be people.
_ID_NAME = re.compile(r"\b(id|uuid|guid)$")
_LONG_INTEGER = r"-?\d{16,}"  # More digits than a float holds.
_EPOCH = r"(?:9\d{8}|1\d{9})(?:\d{3}){0,3}"  # Seconds since 1970, or their fractions.


class Guess(NamedTuple):
    kind: Kind
    reason: str = ""  # Why its values are not kept,
    otherwise: Kind = "category"  # and the type that would keep them.


def guess(column: Readings, is_label: bool) -> Guess:
    cells, texts = column.cells, column.texts
    if cells.dtype.startswith("float"):
        texts = texts.str.removesuffix(".0")  # pandas holds whole numbers with gaps as floats.
    if not len(texts) or typed.is_ordered(cells.template):
        return Guess("category")
    is_categorical = cells.dtype.startswith("category")
    if not is_categorical and (kind := _time_kind(column, texts, is_label)):
        return Guess(kind)
    are_numbers = column.mostly(column.numbers)
    if not is_label and not column.mostly(column.dates):
        if found := personal.recognise(cells.name, texts):
            return Guess(found, "looks personal", "integer" if are_numbers else "category")
        if are_numbers and (coded := _numbers_as_codes(column, texts)):
            return coded
    if are_numbers and not is_categorical and not spellings.has_leading_zeros(texts):
        if not texts.str.fullmatch(_LONG_INTEGER).any():
            return Guess("continuous")
        if not is_label and _fit_in_64_bits(texts):
            return Guess("integer")
    if is_label or (is_categorical and not typed.holds_text(cells.template)):
        return Guess("category")
    return _text_kind(column)


def fewest_sharing(rows: int) -> int:
    """A text that fewer rows share is never kept."""
    return min(5, max(2, rows // 20))


def has_fixed_width(texts: spellings.Texts) -> bool:
    """Whether these are numbers of one length, to the last digit, as phones and accounts are."""
    if len(texts) < 2 or not texts.str.fullmatch(r"\d+").all():
        return False
    width, shortest = int(texts.str.len().median()), 6 if len(texts) >= 5 else 8
    round_share = texts.str.endswith("0").mean()
    return bool(
        width >= shortest and (texts.str.len() == width).mean() >= 0.95 and round_share < 0.5
    )


def _time_kind(column: Readings, texts: spellings.Texts, is_label: bool) -> Kind | None:
    if column.mostly(column.dates):
        return "date"
    if is_label:
        return None
    if len(texts) > 2 and spellings.short_date_layout(texts):
        return "date" if np.isfinite(spellings.parse_short_dates(texts)).all() else None
    if column.cells.dtype.startswith(("timedelta", "duration")):
        return "duration"
    if not texts[:20].str.contains(":").any():
        return None
    seconds = spellings.parse_clocks(column.cells.texts)
    ratios = len(texts) < 12 and texts.str.fullmatch(r"\d:\d\d").all()  # Such as 1:50.
    if ratios or not column.mostly({"clock": seconds}):
        return None
    beyond_a_day = (seconds < 0).any() or (seconds >= DAY).any() or texts.str.contains("day").any()
    return "duration" if beyond_a_day else "time"


def _numbers_as_codes(column: Readings, texts: spellings.Texts) -> Guess | None:
    """Whole numbers that name something, and count nothing."""
    if not texts.str.fullmatch(r"-?\d+").all():
        return None
    counts, cells = column.counts[~column.no_value], column.cells
    many = len(texts) > min(column.filled / 2, 200) and len(texts) >= 8
    if many and _ID_NAME.search(words(cells.name)):
        return Guess("identifier", "is named as an identifier", "integer")
    if many and cells.is_index and (counts == 1).all():
        return Guess("identifier", "is the index", "integer")
    if not has_fixed_width(texts) or texts.str.fullmatch(_EPOCH).all():
        return None
    numbers = texts.astype(float).to_numpy()
    span, repeated = np.ptp(numbers) + 1, (counts > 1).mean() > 0.3
    if (counts == 1).all() and span < 2 * len(numbers):
        return Guess("identifier", "numbers the rows", "integer")
    # In a narrow range, a quantity such as a pressure in pascals repeats by chance.
    if repeated and (span > 20 * len(numbers) or numbers.min() >= 1e7):
        return Guess("account", "has long numbers that repeat, as accounts do", "integer")
    return None


def _fit_in_64_bits(texts: spellings.Texts) -> bool:
    return (
        bool(texts.str.fullmatch(r"-?\d{1,19}").all()) and max(abs(int(t)) for t in texts) < 2**63
    )


def _text_kind(column: Readings) -> Guess:
    texts, counts = column.cells.texts[~column.absent], column.counts[~column.absent]
    if set(column.texts.str.lower()) in spellings.BOOLEANS:
        return Guess("boolean")
    shared = counts >= fewest_sharing(len(column.lines))
    mostly_shared = counts[shared].sum() > counts.sum() / 2
    if mostly_shared and personal.are_long_codes(texts):
        return Guess("account", "has long numbers that repeat, as accounts do")
    if mostly_shared and len(texts) <= _MOST_NAME_LIKE:
        return Guess("category")
    name_like = personal.look_like_names(texts)
    if mostly_shared and not _too_many(counts, shared, name_like):
        return Guess("category")
    if len(texts) > 2 and are_public(texts):
        return Guess("category")
    reason = f"has {len(texts):,} different texts, which may be personal"
    if not mostly_shared and not name_like and texts.str.count(r"\s+").mean() >= 2:
        return Guess("text", reason)
    return Guess("name" if name_like and len(texts) > _MOST_NAME_LIKE else "identifier", reason)


def _too_many(counts: Array, shared: Array, name_like: bool) -> bool:
    """A few categories with stray texts among them have a gap in their counts; customers do not."""
    most = _MOST_NAME_LIKE if name_like else _MOST_CATEGORIES
    barely_shared = shared & (counts < 3 * counts[~shared].max(initial=0))
    return bool(shared.sum() > most or (len(counts) > 2 * most and barely_shared.sum() >= 3))
