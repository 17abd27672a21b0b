"""What is known about one column of a table."""

import re
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from wgan._runtime import WganError
from wgan.data._base import Array

Personal = Literal["name", "phone", "email", "address", "account"]
Number = Literal["continuous", "integer", "date", "time", "duration"]
Kind = Literal[Number, "category", "boolean", "constant", "identifier", "text", Personal]
DAY = 86400
_FORMULA = re.compile(r"[=@\t\r]|[-+](?![\d.]*$)")
OTHER = "(other)"  # The category that stands for all texts that few rows share.


@dataclass
class Column:
    """A value is a number, seconds (since 1970), or an index into `categories`; NaN is missing.

    In a personal column it is 0, and in samples the seed of a made-up value.
    """

    name: str
    kind: Kind
    categories: list[str] = field(default_factory=list)
    decimals: int | None = 0
    missing: str | None = None  # How the file spells a missing value; None if it has none.
    dtype: str = ""
    whole_days: bool = False
    zoned: bool = False
    first_id: int | None = None  # Where numeric identifiers start, above the real ones.
    id_prefix: str = "synthetic-"
    grid: float = 0.0  # Values are `phase` plus multiples of this, where it is not 0.
    phase: float = 0.0
    seen_only: bool = False  # Only the data's own values occur, as with codes or working days.
    layout: str = ""  # For strftime, where ISO 8601 would not be what the input has.
    day_layout: str = ""  # Such as %d.%m.%Y, where the input's dates end with the year.
    template: str = ""  # The column's type, where the input has types: see `typed`.
    shapes: list[str] = field(default_factory=list)  # Those of a personal column's values.
    taken: str = ""  # Rules out a personal column's real values, without holding them.
    blur: float = 0.0  # The run keeps this column's numbers only to multiples of it.
    relabelled: bool = False  # Whether the categories are new labels for groups of rows.

    @property
    def numeric(self) -> bool:
        return self.kind in get_args(Number)

    @property
    def personal(self) -> bool:
        return self.kind in get_args(Personal)

    @property
    def generated(self) -> bool:
        """Whether samples imitate its values."""
        return self.kind not in ("identifier", "text") and not self.personal

    @property
    def unit(self) -> float:
        """The last digit's worth; 0 at full precision."""
        return 0.0 if self.decimals is None else 10.0**-self.decimals


def class_names(column: Column, values: Array) -> Array:
    if column.kind not in ("category", "boolean", "integer"):
        raise WganError(
            f"data.label={column.name} is {column.kind}. Choose a category, boolean or "
            "integer column."
        )
    distinct, rows = np.unique(values, return_inverse=True)
    names = ["(missing)"] * len(distinct)
    known = [*column.categories, OTHER]
    for index, value in enumerate(distinct[~np.isnan(distinct)]):  # NaN sorts last.
        names[index] = known[int(value)] if column.categories else str(int(value))
    return np.array(names)[rows]


def defused(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text
