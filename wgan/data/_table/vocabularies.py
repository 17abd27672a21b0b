"""Faker's word lists, as evidence of what a column of text holds."""

import functools
import importlib
import re
from collections.abc import Iterator
from typing import Any

from wgan.data._table.spellings import Texts

_LOCALES = (
    *("ar_AA", "de_DE", "en_IN", "en_US", "es_ES", "fr_FR", "it_IT"),
    *("ja_JP", "ko_KR", "pl_PL", "pt_BR", "ru_RU", "tr_TR", "zh_CN"),
)
_PLACES = (
    *("countries", "alpha_2_country_codes", "alpha_3_country_codes"),
    *("states", "states_abbr", "provinces", "prefectures", "regions"),
)


def are_public(texts: Texts) -> bool:
    """Whether most are countries, their states or their codes, months, days or colours."""
    return bool(texts.map(_plain).isin(_public_words()).mean() > 0.6)


def has_a_persons_name(text: str) -> bool:
    if text.lower() == text.upper() and " " not in text:  # As in Chinese: the family's comes first.
        return 2 <= len(text) <= 5 and not _family_names().isdisjoint({text[:1], text[:2]})
    return not _given_names().isdisjoint(re.findall(r"[^\W\d]{2,}", text.lower()))


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _listed(topic: str, *attributes: str) -> Iterator[str]:
    for locale in _LOCALES:
        try:
            provider: Any = importlib.import_module(f"faker.providers.{topic}.{locale}").Provider
        except ModuleNotFoundError:  # Not every locale has every topic.
            continue
        for attribute in attributes:
            words = getattr(provider, attribute, ())
            for word in words if isinstance(words, tuple | list | dict) else ():
                yield from [word] if isinstance(word, str) else word


@functools.cache
def _public_words() -> frozenset[str]:
    import calendar

    dates = calendar.month_name, calendar.month_abbr, calendar.day_name, calendar.day_abbr
    words = [*_listed("address", *_PLACES), *_listed("color", "all_colors")]
    return frozenset(map(_plain, [*words, *(name for names in dates for name in names)]))


@functools.cache
def _given_names() -> frozenset[str]:
    names = _listed("person", "first_names", "first_names_female", "first_names_male")
    return frozenset(map(str.lower, names))


@functools.cache
def _family_names() -> frozenset[str]:
    return frozenset(_listed("person", "last_names"))
