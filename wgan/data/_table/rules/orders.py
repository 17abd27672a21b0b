"""Finding columns that are never below another, or below a sum of others."""

from collections.abc import Iterator

import numpy as np

from wgan.data._table.rules.evidence import Evidence, entropy, resolution
from wgan.data._table.rules.expression import column, joined
from wgan.data._table.rules.rule import Rule

_MAX_ADDENDS = 12  # The candidates that are tried in a sum.


def find(evidence: Evidence) -> Iterator[list[Rule]]:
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
