"""One rule, and the rows that break it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from wgan.data._base import Array
from wgan.data._table.column import Column
from wgan.data._table.rules import expression
from wgan.data._table.rules.expression import Expression, columns_in, evaluate, spelled

Relation = Literal["=", ">=", ">", "<=", "<"]
MIRRORED: dict[Relation, Relation] = {"=": "=", ">=": "<=", ">": "<", "<=": ">=", "<": ">"}
_SINGLE, _DOUBLE = 2.0**-22, 2.0**-51  # Relative errors of numbers in those precisions.


class Rule(NamedTuple):
    """The column `target` stands in `relation` to `other`, wherever both have a value."""

    target: int
    relation: Relation
    other: Expression

    @property
    def sign(self) -> int:
        """1 for a lower bound, −1 for an upper one, and 0 for an equation."""
        return {">": 1, "<": -1, "=": 0}[self.relation[0]]

    @property
    def is_lookup(self) -> bool:
        return bool(self.other[0] == "lookup")

    def forms(self) -> list["Rule"]:
        """Itself, and solved for the other side if that is one column. The larger comes first."""
        if self.other[0] != "column":
            return [self]
        mirrored = Rule(self.other[1], MIRRORED[self.relation], expression.column(self.target))
        return [mirrored, self] if self.sign < 0 else [self, mirrored]

    def text(self, columns: Sequence[Column]) -> str:
        names = [column.name for column in columns]
        target = spelled(expression.column(self.target), names)
        if self.is_lookup:
            return f"{target} follows from {spelled(self.other[1], names)}"
        return f"{target} {self.relation} {spelled(self.other, names)}"

    def slack(self, values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.asarray(values[:, self.target] - evaluate(self.other, values))

    def broken(self, columns: Sequence[Column], values: Array) -> Array:
        """For each row. An equation holds up to the rounding of its columns."""
        own, other = values[:, self.target], evaluate(self.other, values)
        if self.is_lookup:
            return np.asarray((own != other) & ~(np.isnan(own) & np.isnan(other)))
        with np.errstate(invalid="ignore"):
            slack = np.where(np.isfinite(other), own - other, np.nan)
            if self.relation in (">", "<"):
                return np.asarray(self.sign * slack <= 0)
            excess = -self.sign * slack if self.sign else np.abs(slack)
            return np.asarray(excess > self._tolerance(columns, values, other))

    def _tolerance(self, columns: Sequence[Column], values: Array, other: Array) -> Array:
        def error(index: int) -> Array:
            column, size = columns[index], np.abs(values[:, index])
            if self.sign or column.kind != "continuous":
                return _DOUBLE * size
            return np.maximum(column.unit / 2, _SINGLE * size * (column.unit < 1e-4))

        total = error(self.target) + _DOUBLE * np.abs(other)
        if not self.sign:  # Just short of one unit, since the target may have been cut off.
            total = np.maximum(total, 0.999 * columns[self.target].unit)
        if self.other[0] in (*expression.DATE_PARTS, "days_in_month"):
            return total
        for index in columns_in(self.other):
            total = total + np.abs(evaluate(self.other, values, {index: error(index)}) - other)
        return total
