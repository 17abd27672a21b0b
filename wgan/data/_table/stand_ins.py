"""Made-up values for personal columns, none of which is one of the real ones."""

import base64
import functools
import itertools
import re
import string
import zlib
from collections.abc import Collection
from typing import Any

import numpy as np
from stdnum import iban, luhn

from wgan.data._base import Array
from wgan.data._table.column import Column
from wgan.data._table.personal import CHECKED
from wgan.data._table.spellings import Texts

_BITS_PER_VALUE = 4
_TRIES = 100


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
