"""A rule, the rows that break it, and the order in which columns are worked out to keep it."""

import graphlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from wgan.data._base import Array
from wgan.data._files.tables.column import Column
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


class Plan:
    """A column has one equation, or bounds on one side; and none depends on itself.

    So every rule can be met by setting its target once its other columns are final.
    """

    def __init__(self, columns: list[Column], values: Array, fixed: int | None) -> None:
        self.columns, self.values, self.fixed = columns, values, fixed
        self.rules: list[Rule] = []
        self._by_target: dict[int, list[Rule]] = {}

    def add(self, forms: Iterable[Rule], both_sides: bool = False) -> bool:
        """The first form that fits; False if none does. Bounds on `both_sides` may cross."""
        forms = list(forms)
        texts = {form.text(self.columns) for form in forms}
        known = (rule for form in forms for rule in self._by_target.get(form.target, ()))
        if any(rule.text(self.columns) in texts for rule in known):
            return True
        for rule in forms:
            if self._fits(rule, both_sides):
                for added in itertools.chain([rule], self._room_for(rule)):
                    self._by_target.setdefault(added.target, []).append(added)
                self.rules.append(rule)
                return True
        return False

    def steps(self) -> list[list[Rule]]:
        """The rules of each target, after those of the columns that they use."""
        needs = {target: self._needs(target) for target in self._by_target}
        order = graphlib.TopologicalSorter(needs).static_order()
        return [self._by_target[target] for target in order if target in self._by_target]

    def _needs(self, target: int) -> set[int]:
        return set().union(*(columns_in(rule.other) for rule in self._by_target.get(target, ())))

    def _fits(self, rule: Rule, both_sides: bool = False) -> bool:
        signs = {earlier.sign for earlier in self._by_target.get(rule.target, ())}
        if rule.target == self.fixed or 0 in signs or (signs and not rule.sign):
            return False
        if -rule.sign in signs and not both_sides:
            return False
        reached, todo = set[int](), columns_in(rule.other)
        while todo:
            reached |= todo
            todo = set().union(*map(self._needs, todo)) - reached
        return rule.target not in reached

    def _room_for(self, rule: Rule) -> Iterator[Rule]:
        """Bounds that keep the last of some shares, as in c = 100 − a − b, from going below 0."""
        rest, bounds = rule.other, []
        while not rule.sign and rest[0] == "-" and rest[2][0] == "column":
            bounds.append(Rule(rest[2][1], "<=", rest[1]))
            rest = rest[1]
        used = [rule.target, *columns_in(rule.other)]
        if rest[0] != "number" or (self.values[:, used] < 0).any():
            return
        for bound in reversed(bounds):
            if self._fits(bound):
                yield bound
