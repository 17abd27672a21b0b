"""The options that say how a table's file is written. It loads no library."""

from typing import Literal, Protocol

from wgan._runtime.ranges import Count

DecimalMark = Literal["point", "comma", ".", ","]
Header = bool | Count | None  # A number is that of the header's line.


class Dialect(Protocol):
    """What is None is detected."""

    header: Header
    separator: str | None
    decimal: DecimalMark | None
    encoding: str | None
