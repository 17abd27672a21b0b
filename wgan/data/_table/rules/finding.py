"""The rules that hold in a table, in all rows but one in a thousand."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from wgan.data._base import Array
from wgan.data._files.tables.column import Column
from wgan.data._table.rules import equations
from wgan.data._table.rules.evidence import Evidence, entropy, resolution
from wgan.data._table.rules.expression import DATE_PARTS, Expression, column, joined, number
from wgan.data._table.rules.rule import Rule

_QUICK_ROWS = 300  # Most candidates fail on these.
_ROWS_PER_KEY = 5
_MAX_ADDENDS = 12  # The candidates that are tried in a sum.


def find(columns: Sequence[Column], values: Array) -> Iterator[list[Rule]]:
    """Each rule in its equivalent forms. Those that say most come first."""
    evidence = Evidence(columns, values)
    yield from _date_parts(evidence)
    yield from equations.sums(evidence)
    yield from equations.products(evidence)
    yield from _lookups(evidence)
    yield from _days_of_months(evidence)
    yield from _orders(evidence)


def _date_parts(evidence: Evidence) -> Iterator[list[Rule]]:
    rows = evidence.rows[:_QUICK_ROWS]
    targets = evidence.of_kinds("integer", "continuous", "date", "time")
    for stamp in evidence.of_kinds("date"):
        parts: list[Expression] = [(name, column(stamp)) for name in DATE_PARTS]
        parts += [("+", (n, column(stamp)), number(1)) for n in ("weekday", "days_since_sunday")]
        for part in parts:
            computed = rows[:, stamp] - Rule(stamp, "=", part).slack(rows)
            differing = (np.abs(rows[:, targets] - computed[:, None]) > 1e-3).sum(0)
            for target in itertools.compress(targets, differing <= evidence.spare(len(rows))):
                if target != stamp and evidence.proves(rule := Rule(target, "=", part), terms=2):
                    yield [rule]


def _days_of_months(evidence: Evidence) -> Iterator[list[Rule]]:
    """Few rows show such a rule, so the columns' names count as evidence too."""

    def within(low: int, high: int, reaching: int) -> list[int]:
        spans = {i: evidence.rows[:, i] for i in evidence.of_kinds("integer", "continuous")}
        fitting = {i: part for i, part in spans.items() if np.nanmin(part) >= low}
        return [i for i, part in fitting.items() if reaching <= np.nanmax(part) <= high]

    def named(index: int, pattern: str) -> bool:
        return bool(re.search(pattern, evidence.columns[index].name.lower()))

    years = [index for index in within(1800, 2200, 1800) if named(index, "year|yr|yy|jahr")]
    for day, month in itertools.product(within(1, 31, 29), within(1, 12, 2)):
        for year in [*([column(year)] for year in years), []]:
            rule = Rule(day, "<=", ("days_in_month", column(month), *year))
            plain = named(day, "day|dd|tag") and named(month, "mon|mm")
            if evidence.exceptions(rule) == 0 if plain else evidence.proves(rule, terms=2):
                yield [rule]
                break


def _lookups(evidence: Evidence) -> Iterator[list[Rule]]:
    """A value that follows from another column's: an airport's longitude, an age's band."""
    rows = np.nan_to_num(evidence.rows, nan=np.inf)
    sizes = np.array([len(np.unique(part)) for part in rows.T])
    numeric = np.array([column.numeric for column in evidence.columns])
    repeating = (sizes > 1) & (~numeric | (sizes <= len(rows) / _ROWS_PER_KEY))
    parents = sorted(
        np.flatnonzero(sizes > 1), key=lambda i: (not repeating[i], numeric[i], -sizes[i])
    )
    for parent in parents:
        quick = rows[np.argsort(rows[:_QUICK_ROWS, parent])]
        changes = quick[1:] != quick[:-1]
        # A row that breaks the rule differs from both of its neighbours.
        possible = changes[~changes[:, parent]].sum(0) <= 2 * evidence.spare(len(quick))
        possible &= (sizes > 1) & (sizes <= sizes[parent] + evidence.spare(len(rows)))
        if not repeating[parent]:  # Then each value of the child is one band of the parent.
            possible &= (sizes <= len(rows) / _ROWS_PER_KEY) & (changes.sum(0) < sizes)
        for child in np.flatnonzero(possible):
            if child == parent:
                continue
            surprise = _surprise(evidence, rows[:, parent], rows[:, child], repeating[parent])
            if not evidence.outweighs(surprise, 0, terms=2):
                continue
            rule = _lookup(evidence.values, int(parent), int(child))
            exceptions = evidence.exceptions(rule)
            banded = repeating[parent] or len(rule.other[2]) <= sizes[child] + 1
            if banded and exceptions is not None and evidence.outweighs(surprise, exceptions, 2):
                yield [rule]


def _surprise(evidence: Evidence, parent: Array, child: Array, repeating: bool) -> float:
    """In nats, that so many rows repeat their neighbour's `child`; 0 if too many do not."""
    order = np.argsort(parent, kind="stable")
    _, codes, counts = np.unique(child[order], return_inverse=True, return_counts=True)
    same_parent, same_child = parent[order][1:] == parent[order][:-1], codes[1:] == codes[:-1]
    if (same_parent & ~same_child).sum() > 2 * evidence.spare(len(child)):
        return 0.0
    repeats = same_parent & same_child if repeating else same_child
    surprise = -np.log(counts[codes[1:][repeats]] / len(child)).sum()
    return float(surprise - (0 if repeating else math.log(len(child))))


def _lookup(values: Array, parent: int, child: int) -> Rule:
    """Each of the parent's values gives the child's commonest one."""
    filled = np.nan_to_num(values[:, [parent, child]], nan=np.inf)
    pairs, counts = np.unique(filled, axis=0, return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs[:, 0]))]
    keys, results = pairs[np.r_[True, pairs[1:, 0] != pairs[:-1, 0]]].T
    last = np.r_[(results[1:] != results[:-1]) | np.isinf(keys[1:]), True]  # Of a run.
    results = np.where(np.isinf(results), np.nan, results)
    table = torch.tensor(keys[last]), torch.tensor(results[last])
    return Rule(child, "=", ("lookup", column(parent), *table))


def _orders(evidence: Evidence) -> Iterator[list[Rule]]:
    for kinds in (["date"], ["time"], ["duration"], ["continuous", "integer"]):
        used = evidence.of_kinds(*kinds)
        below = {index: _never_above(evidence, index, used) for index in used}
        for larger in used:
            smaller = sorted(index for index in below[larger] if larger not in below[index])
            close = _overlapping(evidence, larger, smaller)
            addends = _addends(evidence, larger, smaller) if close and "date" not in kinds else []
            if len(addends) > 1:
                yield [_at_least(larger, addends)]
            implied = set(addends if len(addends) > 1 else ())
            implied = implied.union(*(_implied(evidence, index, below[index]) for index in close))
            for index in close:
                rule = _at_least(larger, [index])
                exceptions = None if index in implied else evidence.exceptions(rule)
                if exceptions == 0 or (exceptions and evidence.proves(rule, terms=2)):
                    yield rule.forms()


def _at_least(larger: int, addends: list[int]) -> Rule:
    return Rule(larger, ">=", joined("+", [column(addend) for addend in addends]))


def _never_above(evidence: Evidence, larger: int, used: list[int]) -> set[int]:
    others = np.array([index for index in used if index != larger], int)
    for part in (evidence.rows[:100], evidence.rows):  # Most fail on the first rows.
        others = others[(part[:, others] > part[:, [larger]]).sum(0) <= evidence.spare(len(part))]
    return set(others.tolist())


def _implied(evidence: Evidence, middle: int, below: set[int]) -> set[int]:
    """What is below `middle` needs no rule of its own, unless `middle` can be missing."""
    if np.isnan(evidence.rows[:, middle]).any():
        return set()
    return {index for index in below if (evidence.rows[:, index] != evidence.rows[:, middle]).any()}


def _overlapping(evidence: Evidence, larger: int, smaller: list[int]) -> list[int]:
    """Those of the smaller columns that, were they independent, would surely have been larger."""
    own, others = evidence.rows[:, [larger]], evidence.rows[:, smaller]
    known = (np.isfinite(own) & np.isfinite(others)).sum(0)
    ordered = np.sort(own[np.isfinite(own)])
    chances = np.searchsorted(ordered, others) / (len(ordered) + 1)
    shares = np.where(np.isfinite(own) & np.isfinite(others), chances, 0).sum(0) / (known + 1)
    surprises = -known * np.log1p(-shares)
    return [index for index, s in zip(smaller, surprises, strict=True) if s > evidence.needed(2)]


def _addends(evidence: Evidence, larger: int, smaller: list[int]) -> list[int]:
    """Columns whose sum is never above `larger`, chosen while each leaves less to be explained."""
    rows = evidence.rows
    unit = resolution(evidence.columns[larger], rows[:, larger])
    parts = [index for index in smaller if not (rows[:, index] < 0).any()]
    parts = sorted(parts, key=lambda index: -np.nanstd(rows[:, index]))[:_MAX_ADDENDS]
    chosen, rest = list[int](), rows[:, larger]
    spare = evidence.spare(len(rows))
    while fitting := [part for part in parts if (rest - rows[:, part] < -1e-9).sum() <= spare]:
        # The largest goes first: alone, it may explain little, for the others hide its grid.
        best = fitting[0]
        parts.remove(best)
        rule = _at_least(larger, [*chosen, best])
        if evidence.proves(rule, len(chosen) + 2, best):
            chosen, rest = [*chosen, best], rest - rows[:, best]
    explains = entropy(rest, unit) < entropy(rows[:, larger], unit)
    return sorted(chosen) if explains else []
