"""What is known about one column of a table."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

Personal = Literal["name", "phone", "email", "address", "account"]
Number = Literal["continuous", "integer", "date", "time", "duration"]
Kind = Literal[Number, "category", "boolean", "constant", "identifier", "text", Personal]
DecimalMark = Literal["point", "comma", ".", ","]
DAY = 86400
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls")


class Dialect(NamedTuple):
    """What the user has said about how a file is written."""

    header: bool | None = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None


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
    seen_only: bool = False  # The grid is the calendar's, so only values of the data are used.
    layout: str = ""  # For strftime, where ISO 8601 would not be what the input has.
    template: str = ""  # The column's type, where the input has types: see `typed`.
    shapes: list[str] = field(default_factory=list)  # Those of a personal column's values.
    taken: str = ""  # Rules out a personal column's real values, without holding them.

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
