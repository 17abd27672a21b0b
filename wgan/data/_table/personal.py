"""Recognising columns of personal data, and the shapes of their values."""

import functools
import re

import pandas as pd

from wgan.data._table.column import Personal
from wgan.data._table.spellings import Texts

CHECKED = "\0"  # Ends a mask whose values carry check digits.
_LOOKED_AT = 500
_EMAIL = r"[^\s@]+@[^\s@]+\.\w+"
_IBAN = r"[A-Z]{2}\d\d(?: ?[A-Z\d]){11,30}"
_SOCIAL_SECURITY = r"\d{3}-\d\d-\d{4}"
_DIALLED = r"[+(]?\d[\d ()./-]{5,20}\d(?: ?(?:x|ext\.?) ?\d+)?"
_PLAINLY_DIALLED = r"\+\d.{8,}|\(\d{2,5}\) ?\d{3}.{3,}|(?:\d+-)?\d{3}[-.]\d{3}[-.]\d{4}(?:x\d+)?"
_STREET = (
    r"(?is)(?:.*, )?\d+\w? \D*\b(?:st|street|ave|avenue|rd|road|blvd|boulevard|lane|ln|drive|dr|way"
    r"|court|ct|place|pl|square|terrace|rue|calle)\b.*|.*(?:stra(?:ß|ss)e|str\.|weg|gasse) \d+.*"
    r"|\d+ .*\b[A-Z]{2} \d{5}"
)
_WORDS = r"[^\d@_/]+"
_GIVEN = r"\b(?:(?:first|given|middle|fore|f) ?name|vorname|pr[ée]nom)\b"
_FAMILY = r"\b(?:(?:last|family|sur|maiden|l) ?name|nachname)\b"
_ROLE = (
    r"full|customer|client|patient|employee|contact|person|owner|holder|cardholder|author|manager"
    r"|student|member|guest|driver|passenger|doctor|recipient|sender|user"
)
_PHONE = r"\b(?:(?:tele|cell)?phone|tel|telefon|mobile|cell|fax|msisdn)\b"
_ACCOUNT = r"\b(?:account|acct|card|cc|iban|ssn|passport|pan|konto|social security)\b"
_QUANTITY = r"\b(?:balance|amount|limit|value|total|count|fee|spend|sales|revenue|users|date)\b"


def words(name: str) -> str:
    """A column's name in lower-case words: `homePhone2` gives "home phone 2"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def recognise(name: str, texts: Texts) -> Personal | None:
    """By the column's name and its distinct values, however often those repeat."""
    name, texts = words(name), texts[:_LOOKED_AT]
    if len(texts) < 2:
        return None

    def most(pattern: str, share: float = 0.7) -> bool:
        return bool(texts.str.fullmatch(f"(?:{pattern})").mean() > share)

    def named(pattern: str) -> bool:
        return bool(re.search(pattern, name)) and not re.search(_QUANTITY, name)

    if most(_EMAIL, 0.5):
        return "email"
    if (most(_IBAN) and named(_ACCOUNT)) or _pass_their_checks(texts) or most(_SOCIAL_SECURITY):
        return "account"
    if named(_ACCOUNT) and most(r"[^.,]*(?:\d[ -]?){6}[^.,]*"):
        return "account"
    if most(_DIALLED) and (named(_PHONE) or most(_PLAINLY_DIALLED)) and not most(r".?\d+\.\d+"):
        return "phone"
    if named(r"\b(?:address|addr|street|adresse|stra(?:ß|ss)e)\b") and most(r"(?s).*[^\W\d]{3}.*"):
        return "address" if most(r"(?s).*\d.*", 0.5) and most(r"(?s).* .*") else None
    if texts.str.fullmatch(_STREET).mean() > 0.5:
        return "address"
    return "name" if most(_WORDS) and _are_names(name, texts) else None


def _pass_their_checks(texts: Texts) -> bool:
    """Whether these are card numbers or IBANs, by their check digits."""
    plain = texts.str.replace("[ -]", "", regex=True)
    cards, ibans = plain[plain.str.fullmatch(r"[0-9]{12,19}")], plain[plain.str.fullmatch(_IBAN)]
    valid = sum(luhn_digit(card[:-1]) == card[-1] for card in cards)
    valid += sum(iban_digits(iban) == iban[2:4] for iban in ibans)
    return bool(valid >= max(3, 0.9 * len(texts)))


def luhn_digit(digits: str) -> str:
    from faker.utils.checksums import calculate_luhn

    return str(calculate_luhn(int(digits)))


def iban_digits(iban: str) -> str:
    """ISO 13616's two check digits."""
    number = int("".join(str(int(sign, 36)) for sign in iban[4:] + iban[:2]) + "00")
    return f"{98 - number % 97:02}"


def _are_names(name: str, texts: Texts) -> bool:
    if re.search(f"{_GIVEN}|{_FAMILY}", name) or re.search(rf"\b(?:{_ROLE}) ?name\b", name):
        return True
    parts = texts.str.lower().str.findall(r"[^\W\d]{2,}")
    full = parts.map(len).between(2, 5).mean() > 0.7
    known = parts.map(lambda each: not _given_names().isdisjoint(each)).mean()
    if name in ("name", "names", "nom", "nombre") or re.search(rf"\b(?:{_ROLE})\b", name):
        return bool(known > (0.2 if full else 0.6))
    return bool(full and len(texts) >= 5 and known > 0.7)


@functools.cache
def _given_names() -> frozenset[str]:
    from faker.providers.person import de_DE, en_IN, en_US, es_ES, fr_FR

    lists = (each.Provider.first_names for each in (de_DE, en_IN, en_US, es_ES, fr_FR))
    return frozenset(name.lower() for names in lists for name in names)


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
    """Digits and capitals become wildcards, apart from a start that many values share."""
    start = texts.str.extract(r"^(\+\d\d?\b|\+\d|[A-Z]{1,4}|\(?\d)", expand=False).fillna("")
    shared = start.where(start.map(start.value_counts()) >= min(5, len(texts)), "")
    masks = []
    for text, kept in zip(texts, shared, strict=True):
        rest = re.sub(
            r"[^\W\dx]", "?", re.sub(r"\d", "#", re.sub("[%$!@]", "*", text[len(kept) :]))
        )
        if not kept and text[0] in "123456789":
            rest = "%" + rest[1:]  # Faker's digit other than 0.
        masks.append(kept + rest + (CHECKED if checked else ""))
    return pd.Series(masks)


def _template(kind: Personal, name: str, text: str) -> str:
    if kind == "email":
        return "{{user_name}}{{random_int}}@{{safe_domain_name}}"
    if kind == "address":
        town = "{{city}}, {{state_abbr}} {{postcode}}"
        return "{{street_address}}" + (f", {town}" if re.search("[,\n]", text) else "")
    if re.search(_FAMILY, name):
        return "{{last_name}}"
    if re.search(_GIVEN, name) or " " not in text:
        return "{{first_name}}"
    return "{{last_name}}, {{first_name}}" if "," in text else "{{first_name}} {{last_name}}"
