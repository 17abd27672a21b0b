"""What is known about one column of a table."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Kind = Literal[
    "continuous", "integer", "category", "boolean", "date", "constant", "identifier", "text"
]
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
    """A value is a number, seconds since 1970, or an index into `categories`; NaN is missing."""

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

    @property
    def numeric(self) -> bool:
        return self.kind in ("continuous", "integer", "date")

    @property
    def generated(self) -> bool:
        return self.kind not in ("identifier", "text")
