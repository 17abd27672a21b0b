"""Made-up values for personal columns, none of which is one of the real ones.

Where many rows share a text that may be personal, the groups are kept, under new labels.
A run stores no way from a real label to its group: with one, anyone could look a person up.
"""

import base64
import functools
import hashlib
import itertools
import re
import string
import zlib
from collections.abc import Collection
from typing import Any, get_args

import numpy as np
from stdnum import iban, luhn

from wgan.data._base import Array, Indices
from wgan.data._files.tables import personal
from wgan.data._files.tables.column import Column, Kind, Personal
from wgan.data._files.tables.personal import CHECKED
from wgan.data._files.tables.readings import Readings
from wgan.data._files.tables.spellings import Texts

_BITS_PER_VALUE = 4
_TRIES = 100
_FEWEST_ROWS, _MOST_GROUPS = 30, 300


def _bit(text: str, bits: int) -> int:
    return zlib.crc32(re.sub(r"\W", "", text.casefold()).encode()) % bits


def taken(texts: Collection[str]) -> str:
    """A Bloom filter of the real values. It matches a fifth of all others too, so it names none."""
    bits = np.zeros(8 * (len(texts) * _BITS_PER_VALUE // 8 + 1), bool)
    bits[[_bit(text, len(bits)) for text in texts]] = True
    return base64.b64encode(np.packbits(bits).tobytes()).decode()


@functools.cache
def _faker() -> Any:
    from faker import Faker

    return Faker("en_US", use_weighting=False)


def stand_ins(column: Column, seeds: Array, first_row: int) -> list[str | None]:
    """Columns with the same real values get the same new ones."""
    bits = np.unpackbits(np.frombuffer(base64.b64decode(column.taken), np.uint8))
    faker, salt = _faker(), zlib.crc32(column.taken.encode())

    def new(seed: float, row: int) -> str | None:
        if np.isnan(seed):
            return None
        faker.seed_instance(f"{salt} {seed} {row}")
        for attempt in itertools.count():
            text = _filled(faker, faker.random.choice(column.shapes))
            # Where the data has nearly every first name, longer values are free.
            text += "".join(faker.random.choices(string.digits, k=attempt // _TRIES))
            if not bits[_bit(text, len(bits))]:
                break
        return text

    return list(map(new, seeds, itertools.count(first_row)))


def _filled(faker: Any, shape: str) -> str:
    if "{{" in shape:
        return str(faker.parse(shape))
    text: str = faker.bothify(shape.removesuffix(CHECKED), letters=string.ascii_uppercase)
    if not shape.endswith(CHECKED):
        return text
    plain = re.sub("[ -]", "", text)
    if plain.isdigit():
        return text[:-1] + str(luhn.calc_check_digit(plain[:-1]))
    return text[:2] + str(iban.calc_check_digits(plain)) + text[4:]


def first_free_number(texts: Texts) -> int | None:
    """Above all the real ones, if those are whole numbers that a float holds."""
    if len(texts) and texts.str.fullmatch(r"-?[1-9]\d{0,14}|0").all():
        return int(texts.astype(float).max()) + 1
    return None


def free_prefix(texts: Texts) -> str:
    """For numbered values, one with which no real value starts."""
    prefix = Column.id_prefix
    while texts.str.startswith(prefix).any():
        prefix += "new-"
    return prefix


def has_groups(readings: Readings, kind: Kind) -> bool:
    """For a column whose values would otherwise be replaced, row by row, as that `kind`."""
    share = readings.counts[_large(readings)].sum() / max(1, readings.filled)
    return bool(share > (0.9 if kind in get_args(Personal) else 0.5))


def real_labels(readings: Readings) -> list[str]:
    """In an order that says nothing about them, and that follows from them alone."""
    texts = sorted(readings.cells.texts.iloc[_large(readings)])
    salt = hashlib.sha256("\0".join(texts).encode(errors="replace")).digest()
    return sorted(texts, key=lambda t: hashlib.sha256(salt + t.encode(errors="replace")).digest())


def new_labels(readings: Readings, kind: Kind, count: int) -> list[str]:
    """Made-up values where the real ones are plainly personal, and otherwise numbered ones."""
    name, texts = readings.cells.name, readings.texts.str.removesuffix(".0")
    if kind == "account" or personal.recognise(name, texts):
        column = Column(name, kind, taken=taken(list(texts)))
        column.shapes = personal.shapes(kind, name, texts)  # type: ignore[arg-type]
        made = dict.fromkeys(map(str, stand_ins(column, np.zeros(10 * count), 0)))
        if len(made) >= count:
            return list(made)[:count]
    if (first := first_free_number(texts)) is not None:
        return [str(first + number) for number in range(count)]
    prefix = free_prefix(texts)
    return [f"{prefix}{number:0{len(str(count))}}" for number in range(1, count + 1)]


def _large(readings: Readings) -> Indices:
    counts = np.where(readings.no_value, 0, readings.counts)
    passed_over = np.sort(counts)[:-_MOST_GROUPS].max(initial=0)
    return np.flatnonzero((counts >= _FEWEST_ROWS) & (counts > passed_over))
