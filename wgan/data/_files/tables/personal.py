"""Recognising personal data by its values, and the shapes of those."""

import functools
import importlib
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd
from stdnum import luhn
from stdnum.iso7064 import mod_97_10

from wgan.data._files.tables.column import Personal
from wgan.data._files.tables.readings import words
from wgan.data._files.tables.spellings import Texts

CHECKED = "\0"  # Ends a mask whose values carry check digits.
_LOOKED_AT = 500
_EMAIL = r"(?s).*[^\s@]@[^\s@]+\.\w+.*"
_IPV6 = r"(?i:[\da-f]{0,4}(?::[\da-f]{0,4}){4,7}|[\da-f:]*::[\da-f:]*)"
_IP = r"(?:\d{1,3}\.){3}\d{1,3}(?:[:/]\d+)?|" + _IPV6
_IBAN = r"[A-Z]{2}\d\d(?: ?[A-Z\d]){11,30}"
_SOCIAL_SECURITY = r"\d{3}-\d\d-\d{4}"
_DIALLED = r"(?=(?:\D*\d){7})[+(]?\d[\d ()./-]{5,20}\d(?: ?(?:x|ext\.?) ?\d+)?"
_AMOUNT = (
    r"[+(]?(?:\d{1,8}|\d+\.\d+|[1-9]\d{0,2}(?:[ .]\d{3})+(?:\.\d+)?)\)?|[1-9]\d*|\d+ ?- ?\d+000"
)
_STREET = (
    r"(?is)(?:.*, )?\d+\w? \D*\b(?:st|street|ave|avenue|rd|road|blvd|boulevard|lane|ln|drive|dr|way"
    r"|court|ct|place|pl|square|terrace|rue|calle)\b.*|.*(?:stra(?:ß|ss)e|str\.|weg|gasse) \d+.*"
    r"|\d+ .*\b[A-Z]{2} \d{5}"
)
_LONG_CODE = r"[^.,]*\d{6}[^.,]*"
_NAME_WORD = r"[^\W\d_]+(?:[-'’][^\W\d_]+)*\.?"
_GIVEN = r"\b(?:(?:first|given|middle) ?name|forename)\b"
_FAMILY = r"\b(?:(?:last|family|maiden) ?name|surname)\b"
_LOCALES = (
    *("ar_AA", "de_DE", "en_IN", "en_US", "es_ES", "fr_FR", "it_IT"),
    *("ja_JP", "ko_KR", "pl_PL", "pt_BR", "ru_RU", "tr_TR", "zh_CN"),
)
_PLACES = (
    *("countries", "alpha_2_country_codes", "alpha_3_country_codes"),
    *("states", "states_abbr", "provinces", "prefectures", "regions"),
)


def recognise(name: str, texts: Texts) -> Personal | None:
    """From a column's distinct values, however often those repeat."""
    texts = texts[:_LOOKED_AT]
    if len(texts) < 2:
        return None

    def share(pattern: str) -> float:
        return float(_matches(texts, pattern).mean())

    if share(_EMAIL) > 0.5 and texts.str.count(" ").median() < 5:
        return "email"
    if _pass_their_checks(texts) or max(share(_SOCIAL_SECURITY), share(_IBAN)) > 0.7:
        return "account"
    if share(_IP) > 0.7 or share(_STREET) > 0.5:
        return "address"
    if share(_DIALLED) > 0.7 and share(_AMOUNT) < 0.5:
        return "phone"
    return "name" if _are_names(words(name), texts) else None


def are_contacts(texts: Texts) -> "pd.Series[bool]":
    """Which of some categories would lead to one person, however many rows share them."""
    dialled = _matches(texts, _DIALLED) & ~_matches(texts, _AMOUNT)
    return dialled | _matches(texts, f"{_IP}|{_IBAN}") | _matches(texts, _EMAIL)


def are_long_codes(texts: Texts) -> bool:
    """Such as AC-4417293."""
    return len(texts) > 1 and bool(_matches(texts[:_LOOKED_AT], _LONG_CODE).mean() > 0.7)


def look_like_names(texts: Texts) -> bool:
    """Two to four capitalised words, or one short word of a script without capitals."""

    def fits(text: str) -> bool:
        parts = text.replace(",", " ").split()
        if not all(re.fullmatch(_NAME_WORD, part) for part in parts):
            return False
        if text.lower() == text.upper():
            return len(parts) <= 4 and len(text) >= 2
        return 2 <= len(parts) <= 4 and parts[0].istitle() and parts[-1].istitle()

    return bool(texts[:_LOOKED_AT].map(fits).mean() > 0.7)


def _matches(texts: Texts, pattern: str) -> "pd.Series[bool]":
    return texts.map(re.compile(pattern).fullmatch).notna()


def _pass_their_checks(texts: Texts) -> bool:
    """Whether these are card numbers or IBANs, by their check digits."""
    plain = texts.str.replace("[ -]", "", regex=True)
    cards, ibans = plain[plain.str.fullmatch(r"[0-9]{12,19}")], plain[plain.str.fullmatch(_IBAN)]
    valid = sum(map(luhn.is_valid, cards)) + sum(mod_97_10.is_valid(i[4:] + i[:4]) for i in ibans)
    return bool(valid >= max(3, 0.9 * len(texts)))


def _are_names(header: str, texts: Texts) -> bool:
    if _matches(texts, r"[^\d@_/]+").mean() <= 0.7:
        return False
    if re.search(f"{_GIVEN}|{_FAMILY}", header):  # Single words such as Smith say too little.
        return True
    if are_public(texts):
        return False
    known = texts.map(has_a_persons_name).mean()
    return bool(known > 0.7 and (len(texts) >= 8 or look_like_names(texts)))


def shapes(kind: Personal, name: str, texts: Texts) -> list[str]:
    """Templates for Faker, repeated by how common they are. No single value shows through."""
    texts = texts[:_LOOKED_AT]
    if kind in ("phone", "account"):
        found = _masks(texts, checked=kind == "account" and _pass_their_checks(texts))
    else:
        found = texts.map(functools.partial(_template, kind, words(name)))
    shares = found.value_counts(normalize=True)[:10]
    return [str(shape) for shape, share in shares.items() for _ in range(max(1, round(20 * share)))]


def _masks(texts: Texts, checked: bool) -> Texts:
    """Digits and letters become wildcards, apart from a start that many values share."""
    start = texts.str.extract(r"^(\+\d\d?\b|\+\d|[A-Z]{1,4}|\(?\d)", expand=False).fillna("")
    shared = start.where(start.map(start.value_counts()) >= min(5, len(texts)), "")
    masks = []
    for text, kept in zip(texts, shared, strict=True):
        rest = re.sub("[%$!@]", "*", text[len(kept) :])  # Faker would fill these in.
        rest = re.sub(r"[^\W\dx]", "?", re.sub(r"\d", "#", rest))
        if not kept and text[0] in "123456789":
            rest = "%" + rest[1:]  # Faker's digit other than 0.
        masks.append(kept + rest + (CHECKED if checked else ""))
    return pd.Series(masks)


def _template(kind: Personal, name: str, text: str) -> str:
    if kind == "email":
        return "{{user_name}}{{random_int}}@{{safe_domain_name}}"
    if kind == "address" and re.fullmatch(_IP, text):
        return "{{ipv4}}" if "." in text else "{{ipv6}}"
    if kind == "address":
        town = "{{city}}, {{state_abbr}} {{postcode}}"
        return "{{street_address}}" + (f", {town}" if re.search("[,\n]", text) else "")
    if re.search(_FAMILY, name):
        return "{{last_name}}"
    if re.search(_GIVEN, name) or (" " not in text and text.isascii()):
        return "{{first_name}}"
    return "{{last_name}}, {{first_name}}" if "," in text else "{{first_name}} {{last_name}}"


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
