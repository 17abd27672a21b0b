"""What every layer needs: errors, files, devices, randomness and processes."""

from typing import Annotated

from annotated_types import Ge, Gt, Lt

from wgan._runtime.errors import (
    WganError,
    explained,
    first_line,
    for_shell,
    notify,
    reading,
    reason,
    say,
    suggest,
)

# `_config` checks each option against its constructor's annotation.
Count = Annotated[int, Gt(0)]
Natural = Annotated[int, Ge(0)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Fraction = Annotated[float, Ge(0), Lt(1)]
