"""Which type a column has, where the user has not said."""

import re

import numpy as np

from wgan.data._base import Array
from wgan.data._table import personal, spellings
from wgan.data._table.column import DAY, Kind
from wgan.data._table.readings import Readings
from wgan.data._table.sheet import Cells

MAX_CATEGORIES = 5000
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|uuid|guid|ssn|iban|phone|e-?mail|passport)$|^(key|index)$)|[a-z]I[dD]$|^column_1$"
)
_PERSONAL_NAME = re.compile(r"(?i)name$|address|comment|note|description|remark")
_POSTAL_NAME = re.compile(r"\b(zip|zipcode|postcode|postal|post code|plz|fips)\b")
_DURATION_NAME = re.compile(r"\b(duration|elapsed|length|took|wait|delay)\b")
_CONTACT_NAME = re.compile(r"(?i)(phone|e-?mail)$")
_LONG_INTEGER = r"-?\d{16,}"  # More digits than a float holds.


def special_kind(column: Readings, is_label: bool) -> Kind | None:
    """The type of a column that would otherwise pass for plain numbers, text or an identifier."""
    cells, texts = column.cells, column.texts
    if cells.dtype.startswith("float"):
        texts = texts.str.removesuffix(".0")  # pandas holds whole numbers with gaps as floats.
    if not len(texts):
        return None
    if not is_label and not column.mostly(column.dates):
        found = personal.recognise(cells.name, texts)
        if found is not None:
            return found
    if cells.dtype.startswith("category"):
        return "category" if len(texts) <= MAX_CATEGORIES else None
    if is_label:
        return None
    name = personal.words(cells.name)
    if _POSTAL_NAME.search(name) and len(texts) <= MAX_CATEGORIES and texts.str.len().min() > 2:
        return "category"
    if len(texts) > 2 and not _ID_NAME.search(cells.name) and spellings.short_date_layout(texts):
        return "date" if np.isfinite(spellings.parse_short_dates(texts)).all() else None
    return _clock_kind(column, name) or _number_kind(column)


def _clock_kind(column: Readings, name: str) -> Kind | None:
    dtype, texts = column.cells.dtype, column.texts
    if dtype.startswith(("timedelta", "duration")):
        return "duration"
    if not texts[:20].str.contains(":").any():
        return None
    seconds = spellings.parse_clocks(column.cells.texts)
    ratios = len(texts) < 12 and texts.str.fullmatch(r"\d:\d\d").all()  # Such as 1:50.
    if ratios or not column.mostly({"clock": seconds}):
        return None
    beyond_a_day = (seconds < 0).any() or (seconds >= DAY).any() or texts.str.contains("day").any()
    return "duration" if beyond_a_day or _DURATION_NAME.search(name) else "time"


def _number_kind(column: Readings) -> Kind | None:
    name, texts = column.cells.name, column.texts
    if spellings.has_leading_zeros(texts) or not texts.str.fullmatch(r"-?\d{1,19}").all():
        return None
    if _CONTACT_NAME.search(name):  # Had they been contacts, they would have been recognised.
        return "integer"
    repeated = len(texts) <= min(column.filled / 2, MAX_CATEGORIES)
    if has_long_integers(texts) and not repeated and not _ID_NAME.search(name):
        return "integer" if max(abs(int(text)) for text in texts) < 2**63 else None
    return None


def has_long_integers(texts: spellings.Texts) -> bool:
    return bool(texts.str.fullmatch(_LONG_INTEGER).any())


def numbers_identify(name: str, distinct: Array, count: int) -> bool:
    if _ID_NAME.search(name):
        return len(distinct) > min(count / 2, 200) and len(distinct) >= 8
    consecutive = len(distinct) == count >= 20 and np.ptp(distinct) == count - 1
    return consecutive and "year" not in name.lower()


def text_kind(cells: Cells, texts: spellings.Texts, counts: Array) -> Kind:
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
