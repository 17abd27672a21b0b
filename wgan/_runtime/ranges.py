"""Ranges for options. `_config` checks each option against its constructor's annotation."""

from typing import Annotated

from annotated_types import Ge, Gt, Lt

Count = Annotated[int, Gt(0)]
Natural = Annotated[int, Ge(0)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Fraction = Annotated[float, Ge(0), Lt(1)]
