"""Telling a rule from chance."""

import math
from collections.abc import Sequence

import numpy as np

from wgan._runtime.randomness import stream
from wgan.data._base import Array
from wgan.data._files.tables.column import Column
from wgan.data._table.rules.rule import Rule

_SEARCHED_ROWS = 5000
_ODDS = 1000  # Against finding any one kind of rule among independent columns.
_ROWS_PER_EXCEPTION = 1000
_NATS_PER_EXCEPTION = 100


class Evidence:
    """A table's rows in a random order. The first are searched, and nearly all must agree."""

    def __init__(
        self, columns: Sequence[Column], values: Array, searched: Array | None = None
    ) -> None:
        self.columns, self.values = columns, values
        first = values[:_SEARCHED_ROWS] if searched is None else searched
        # A repeated row proves nothing new, unless there are few possible ones.
        distinct = np.unique(np.nan_to_num(first, nan=np.inf), axis=0, return_index=True)[1]
        possible = math.prod(len(np.unique(part)) for part in first.T)
        self.rows = first[np.sort(distinct)] if possible > len(first) else first
        self.shuffles = [stream(0, "rules", k).permutation(len(self.rows)) for k in range(3)]

    def of_kinds(self, *kinds: str) -> list[int]:
        """The columns of those kinds that vary."""
        chosen = (i for i, column in enumerate(self.columns) if column.kind in kinds)
        return [i for i in chosen if (np.diff(np.unique(self.rows[:, i])) > 0).any()]

    def needed(self, terms: int) -> float:
        """The surprise, in nats, that a rule among so many columns must have."""
        return math.log(_ODDS) + terms * math.log(len(self.columns))

    def surprise(self, rule: Rule, column: int) -> float:
        """How unlikely it is, in nats, that the rule would hold if `column` were independent."""
        rows, broken = self.rows.copy(), 0
        for order in self.shuffles:
            rows[:, column] = self.rows[order, column]
            broken += rule.broken(self.columns, rows).sum()
        known = np.isfinite(rule.slack(self.rows)).sum()
        share = min(broken / len(self.shuffles), known) / (known + 1)
        return float(-known * math.log1p(-share))

    def spare(self, rows: int) -> int:
        """How many of so many rows may break a rule, as typing errors do."""
        return min(len(self.values) // _ROWS_PER_EXCEPTION, 2 + 3 * rows // _ROWS_PER_EXCEPTION)

    def exceptions(self, rule: Rule) -> int | None:
        """The number of rows that break it; None if they are too many."""
        for part in (self.rows[:100], self.rows, self.values):
            if (count := int(rule.broken(self.columns, part).sum())) > self.spare(len(part)):
                return None
        return count

    def holds(self, rule: Rule) -> bool:
        return self.exceptions(rule) is not None

    def outweighs(self, surprise: float, exceptions: int, terms: int) -> bool:
        """Chance must have broken a rule far more often than the rows do."""
        searched_share = len(self.rows) / len(self.values)
        return surprise > self.needed(terms) + _NATS_PER_EXCEPTION * exceptions * searched_share

    def proves(self, rule: Rule, terms: int, column: int | None = None) -> bool:
        """`column` is the one that chance would vary; by default the rule's target."""
        if (exceptions := self.exceptions(rule)) is None:
            return False
        surprise = self.surprise(rule, rule.target if column is None else column)
        return self.outweighs(surprise, exceptions, terms)


def resolution(column: Column, values: Array) -> float:
    """The column's unit; at full precision, one that is as good."""
    return column.unit or 1e-9 * float(np.nanmax(np.abs(values)) or 1)


def entropy(values: Array, unit: float) -> float:
    """In nats, of numbers that are rounded to `unit`, from the distances between neighbours."""
    known = values[np.isfinite(values)]
    if not len(known):
        return math.inf
    ordered, reach = np.sort((known / unit).round()), max(1, int(len(known) ** 0.5 / 4))
    places = np.arange(len(ordered))
    low, high = ordered[(places - reach).clip(0)], ordered[(places + reach).clip(max=places[-1])]
    between = np.searchsorted(ordered, high, "right") - np.searchsorted(ordered, low)
    equal = np.searchsorted(ordered, ordered, "right") - np.searchsorted(ordered, ordered)
    counts = np.where(equal > 2, equal, between / (high - low + 1))
    return float(-np.log(counts / len(ordered)).mean())
