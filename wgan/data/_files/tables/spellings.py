"""How people write numbers, dates and missing values. Each parser gives NaN where it fails."""

import re
import warnings
from typing import TypeAlias

import numpy as np
import pandas as pd

from wgan.data._base import Array
from wgan.data._files.tables.column import DAY

Texts: TypeAlias = pd.Series
MISSING = {"", "na", "n/a", "n.a.", "nan", "null", "?", "#n/a", "#na", "<na>", "nat", "\\n"}
MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}  # Spreadsheets' errors.
# These can be real categories, so they count as missing only among numbers, dates and booleans.
MISSING_AMONG_VALUES = {"none", "nil", "-", "--", "–", "—", ".", "..", "missing", "unknown", "n.d."}
BOOLEANS = [{"true", "false"}, {"yes", "no"}, {"t", "f"}, {"y", "n"}]
_UNIT = "[$€£¥₹%]|USD|EUR|GBP|CHF"
_GROUPING = "[ '’\u00a0\u202f\u2009]"
_TIME = (
    r"(?:[T ,]+\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[AaPp][Mm])? ?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)?)?"
)
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR_FIRST = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}"
_NAMED = rf"(?:[A-Za-z]+, )?(?:{_DAY}\.?[- /]{_MONTH}|{_MONTH}[- /]{_DAY}),?[- /](?:\d\d){{1,2}}"
_YEAR_LAST = r"(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)"
_YEAR_LAST_WITH_TIME = _YEAR_LAST.replace("(", "(?:") + _TIME
_YEAR_MONTH = r"\d{4}[-/](?:0[1-9]|1[0-2])"
_MONTH_YEAR = rf"(?:0?[1-9]|1[0-2])/\d{{4}}|{_MONTH}[- /]\d{{4}}"
_COMPACT = r"(?:1[89]|2[01]|99)\d\d(?:0[1-9]|1[0-2])"
_COMPACT_DAY = _COMPACT + r"(?:0[1-9]|[12]\d|3[01])"
_CLOCK = (
    r"(?i)^'?(?P<minus>-)?(?:(?P<days>\d+) days?,? ?\+?)?(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?$"
)


def _matches(texts: Texts, pattern: str) -> Array:
    return texts.str.fullmatch(f"(?:{pattern})").to_numpy(bool)


def has_leading_zeros(texts: Texts) -> bool:
    return bool(_matches(texts, r"0\d+").any())


def units(texts: Texts) -> set[str]:
    """The currency and percent signs among the texts."""
    return set(re.findall(_UNIT, " ".join(texts)))


def parse_numbers(texts: Texts, decimal: str) -> Array:
    unit = f"[ \u00a0\u202f]?(?:{_UNIT})[ \u00a0\u202f]?"
    plain = texts.str.normalize("NFKC").str.replace(unit, "", regex=True)
    plain = plain.str.replace("−", "-").str.strip().str.removeprefix("'")
    # Accountants write a minus as brackets, or after the number.
    plain = plain.str.replace(r"^\((.*)\)$|^([^-]*\d)-$", r"-\1\2", regex=True)
    mark, group = (r"\.", f"(?:,|{_GROUPING})") if decimal == "." else (",", rf"(?:\.|{_GROUPING})")
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    valid = _matches(plain, rf"[-+]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?")
    digits = plain[valid].str.replace(group, "", regex=True)
    numbers = np.full(len(texts), np.nan)
    numbers[valid] = [
        float(text.replace(",", ".")) if text.count(",") < 2 else np.nan for text in digits
    ]
    numbers[_matches(plain, "(?i:[-+]?inf(?:inity)?)")] = np.inf
    return numbers


def parse_dates(texts: Texts, day_first: bool) -> Array:
    """Seconds since 1970, in UTC where the text has a zone."""
    seconds = np.full(len(texts), np.nan)
    year_last = _matches(texts, _YEAR_LAST_WITH_TIME)
    if year_last.any():

        def reorder(match: re.Match[str]) -> str:
            day, month = (match[1], match[2]) if day_first else (match[2], match[1])
            century = "" if len(match[3]) == 4 else "20" if match[3] < "69" else "19"
            return f"{century}{match[3]}-{month}-{day}" if int(month) <= 12 else "?"

        texts = texts.where(~year_last, texts.str.replace(f"^{_YEAR_LAST}", reorder, regex=True))
    valid = _matches(texts, f"(?:{_YEAR_FIRST}|{_NAMED}){_TIME}")
    valid &= ~_matches(texts, r"\d{4}[-/.](?:1[3-9]|[2-9]\d)[-/.].*")  # pandas would swap them.
    for layout in ("ISO8601", "mixed"):  # The second is slow, and gets what the first leaves.
        todo = valid & np.isnan(seconds)
        if todo.any():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                stamps = pd.to_datetime(texts[todo], format=layout, errors="coerce", utc=True)
            micros = stamps.dt.tz_localize(None).to_numpy("datetime64[us]")
            seconds[todo] = np.where(np.isnat(micros), np.nan, micros.astype(np.int64) / 1e6)
    return seconds


def day_layout(texts: Texts, day_first: bool) -> str:
    """Such as %d.%m.%Y, if all texts are dates of numbers that end with the year."""
    if not len(texts) or not _matches(texts, _YEAR_LAST_WITH_TIME).all():
        return ""
    mark = texts.iloc[0].lstrip("0123456789")[0]
    return mark.join(("%d", "%m", "%Y") if day_first else ("%m", "%d", "%Y"))


def in_day_layout(iso_dates: Texts, layout: str) -> Texts:
    """A time of day stays as it is."""
    order = layout.replace("%Y", r"\1").replace("%m", r"\2").replace("%d", r"\3")
    return iso_dates.str.replace(r"^(\d{4})-(\d\d)-(\d\d)", order, regex=True)


def short_date_layout(texts: Texts, asked: bool = False) -> str:
    """That of 20240131, 202401312359 or a month, if all texts have it. 202401 must be `asked`."""
    layouts = {
        "%Y%m%d": _COMPACT_DAY,
        "%Y%m%d%H%M": _COMPACT_DAY + r"(?:[01]\d|2[0-3])[0-5]\d",
        "%Y%m%d%H%M%S": _COMPACT_DAY + r"(?:[01]\d|2[0-3])[0-5]\d[0-5]\d",
        "%Y%m%d%H": _COMPACT_DAY + r"(?:[01]\d|2[0-3])",
        "%Y-%m": f"{_YEAR_MONTH}|{_MONTH_YEAR}",
    }
    if asked:
        layouts["%Y%m"] = _COMPACT
    fitting = (layout for layout, pattern in layouts.items() if _matches(texts, pattern).all())
    return next(fitting, "") if len(texts) else ""


def parse_short_dates(texts: Texts) -> Array:
    for pattern, whole in (
        (r"^(\d{10})$", r"\g<1>00"),
        (r"^(\d{12})$", r"\g<1>00"),
        (r"^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)$", r"\1-\2-\3 \4:\5:\6"),
        (r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3"),
        (r"^(\d{4})[-/]?(\d\d)$", r"\1-\2-01"),
        (r"^(\d\d?)/(\d{4})$", r"\2-\1-01"),
        (r"^([A-Za-z.]+)[- /](\d{4})$", r"1 \1 \2"),
    ):
        texts = texts.str.replace(pattern, whole, regex=True)
    return parse_dates(texts, day_first=True)


def has_short_years(texts: Texts) -> Array:
    return _matches(texts, rf"(?:\d\d?[-/.]\d\d?|.*{_MONTH}(?:[- /]{_DAY})?,?)[-/. ]\d\d{_TIME}")


def with_centuries(seconds: Array, latest: int) -> Array:
    """Dates of unknown century, moved as close together as they go without passing `latest`."""
    months = seconds.astype("datetime64[s]").astype("datetime64[M]")
    years = months.astype("datetime64[Y]").astype(int) + 1970
    newest = latest - (latest - np.unique(years)) % 100
    spans = [((year - newest) % 100).max() for year in newest]
    last = newest[np.argmin(spans)]
    moved = months + 12 * (last - (last - years) % 100 - years)
    return np.asarray(seconds + (moved.astype("datetime64[s]") - months).astype(float))


def parse_clocks(texts: Texts) -> Array:
    """The seconds in 14:13, 2:13:05 PM, 36:00:00 or "-1 days +23:00:00"."""
    parts = texts.str.extract(_CLOCK)
    days, hours, minutes, seconds = (
        pd.to_numeric(parts[name].str.replace(",", ".")).to_numpy(float, na_value=np.nan)
        for name in ("days", "hours", "minutes", "seconds")
    )
    half = parts["half"].fillna("").str.lower().to_numpy(str)
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "pm"))
    clock = 3600 * hours + 60 * minutes + np.nan_to_num(seconds)
    sign = np.where(parts["minus"].isna(), 1, -1)
    return np.where(np.isnan(days), sign * clock, sign * days * DAY + clock).round(6)


def has_time_zones(texts: Texts) -> bool:
    return bool(_matches(texts, r".*:\d\d(?:\.\d+)? ?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)").any())
