"""Expressions over a table's columns: nested tuples, so that a checkpoint can hold them.

("column", index), ("number", value), (operation, *operands), and ("lookup", operand, keys, values),
which gives the value of the first key that is not below the operand.
"""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from wgan._statistics.quantiles import count_below
from wgan.data._base import Array
from wgan.data._files.tables.column import DAY

Expression = tuple[Any, ...]
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2}


def column(index: int) -> Expression:
    return ("column", int(index))


def number(value: float) -> Expression:
    return ("number", float(value))


def joined(operation: str, operands: Sequence[Expression]) -> Expression:
    return functools.reduce(lambda left, right: (operation, left, right), operands)


def _operands(expression: Expression) -> tuple[Expression, ...]:
    if expression[0] in ("column", "number"):
        return ()
    return expression[1:2] if expression[0] == "lookup" else expression[1:]


def columns_in(expression: Expression) -> set[int]:
    if expression[0] == "column":
        return {expression[1]}
    return set().union(*map(columns_in, _operands(expression)))


def spelled(expression: Expression, names: Sequence[str], binding: int = 0) -> str:
    operation, first, *_ = expression
    if operation == "column":
        name = names[first]
        return name if re.fullmatch(r"[^\W\d]\w*", name) else f"`{name}`"
    if operation == "number":
        return f"{first:.12g}"
    if operation not in _BINDING:
        operands = (spelled(operand, names) for operand in _operands(expression))
        return f"{operation}({', '.join(operands)})"
    own = _BINDING[operation]
    text = f"{spelled(first, names, own)} {operation} {spelled(expression[2], names, own + 1)}"
    return f"({text})" if own < binding else text


def _whole(values: Tensor, divisor: int) -> Tensor:
    return (values / divisor).floor()


def _rest(values: Tensor, divisor: int) -> Tensor:
    return values - _whole(values, divisor) * divisor


def _calendar(seconds: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Year, month and day. Years are counted from March, so that a leap day comes last."""
    days = _whole(seconds, DAY) + 719_468  # Since 1 March of the year 0.
    centuries = _whole(4 * days + 3, 146_097)
    days = days - _whole(146_097 * centuries, 4)
    years = _whole(4 * days + 3, 1461)
    days = days - _whole(1461 * years, 4)
    months = _whole(5 * days + 2, 153)
    year = 100 * centuries + years + _whole(months, 10)
    return year, _rest(months + 2, 12) + 1, days - _whole(153 * months + 2, 5) + 1


def _days_in_month(month: Tensor, year: Tensor | None = None) -> Tensor:
    long = _rest(month + _whole(month, 8), 2)
    february = torch.full_like(month, 29)
    if year is not None:
        leap = (_rest(year, 4) == 0) & ((_rest(year, 100) != 0) | (_rest(year, 400) == 0))
        february = torch.where(leap | year.isnan(), february, february - 1)
    return torch.where(month == 2, february, 30 + long)


DATE_PARTS: dict[str, Callable[[Tensor], Tensor]] = {
    "year": lambda seconds: _calendar(seconds)[0],
    "quarter": lambda seconds: _whole(_calendar(seconds)[1] + 2, 3),
    "month": lambda seconds: _calendar(seconds)[1],
    "day": lambda seconds: _calendar(seconds)[2],
    "weekday": lambda seconds: _rest(_whole(seconds, DAY) + 3, 7),  # Monday is 0.
    "days_since_sunday": lambda seconds: _rest(_whole(seconds, DAY) + 4, 7),
    "hour": lambda seconds: _whole(_rest(seconds, DAY), 3600),
    "minute": lambda seconds: _whole(_rest(seconds, 3600), 60),
    "second": lambda seconds: _rest(seconds, 60).floor(),
    "date": lambda seconds: _whole(seconds, DAY) * DAY,
    "time": lambda seconds: _rest(seconds, DAY),
}
_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "+": torch.add,
    "-": torch.sub,
    "*": torch.mul,
    "/": torch.div,
    "max": torch.maximum,
    "days_in_month": _days_in_month,
    **DATE_PARTS,
}


class Formula(nn.Module):
    """An expression that can be evaluated on any device, and exported."""

    constant: Tensor
    keys: Tensor

    def __init__(self, expression: Expression) -> None:
        super().__init__()
        self.operation = expression[0]
        self.operands = nn.ModuleList(map(Formula, _operands(expression)))
        self.index = expression[1] if self.operation == "column" else None
        if self.operation == "number":
            constant = torch.tensor(expression[1], dtype=torch.float64)
            self.register_buffer("constant", constant, persistent=False)
        elif self.operation == "lookup":
            self.register_buffer("keys", expression[2], persistent=False)
            self.register_buffer("constant", expression[3], persistent=False)

    def forward(self, columns: Sequence[Tensor] | Mapping[int, Tensor]) -> Tensor:
        if self.index is not None:
            return columns[self.index]
        if self.operation == "number":
            return self.constant
        operands = [operand(columns) for operand in self.operands]
        if self.operation == "lookup":
            return self.constant[position(self.keys, operands[0])]
        return _OPERATIONS[self.operation](*operands)


def position(keys: Tensor, values: Tensor) -> Tensor:
    """That of the first sorted key not below each value, or else the last. NaN gets the last."""
    return count_below(keys[:-1], values)


def evaluate(expression: Expression, values: Array, nudge: Mapping[int, Array] = {}) -> Array:
    """For each row of a matrix of values, with `nudge` added to some of its columns."""
    columns = {i: torch.tensor(values[:, i] + nudge.get(i, 0)) for i in columns_in(expression)}
    result: Tensor = Formula(expression)(columns)
    return result.expand(len(values)).numpy()
