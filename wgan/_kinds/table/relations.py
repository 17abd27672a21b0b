"""Metrics of how a row's columns fit together, which those of single columns miss."""

import itertools
from collections.abc import Callable

import numpy as np

from wgan.data._base import Array, Split
from wgan.data._table.codec import TableCodec
from wgan.data._table.rules.finding import find
from wgan.data._table.rules.plan import Plan
from wgan.data._table.rules.rule import Rule

_RELATED = 0.7  # The rank correlation from which two numbers are compared.
_MAX_PAIRS, _MAX_RULES = 20, 40
_ROWS = 5000


def rules_to_check(codec: TableCodec, seen: Array) -> list[Rule]:
    """Those that the run keeps, and those that hold in the rows it has `seen`."""
    plan = Plan(codec.columns, seen, fixed=None)
    implied = [rule for rule in codec.rules if not plan.add([rule])]
    for forms in find(codec.columns, seen):
        plan.add(forms)
    compared = set(codec.varying)
    return [rule for rule in (*plan.rules, *implied) if rule.target in compared]


def broken(codec: TableCodec, rules: list[Rule], values: Array) -> dict[str, float]:
    rows = {
        rule.text(codec.columns): rule.broken(codec.columns, _unseeded(codec, values))
        for rule in rules
    }
    shares = {f"rule/{text}": float(row.mean()) for text, row in rows.items()}
    return {"rules_broken": float(np.any(list(rows.values()), 0).mean()), **shares} if rules else {}


def _unseeded(codec: TableCodec, values: Array) -> Array:
    """A personal column says only whether it has a value."""
    if not codec.personal:
        return values
    values = values.copy()
    values[:, codec.personal] *= 0
    return values


def features(codec: TableCodec, rules: list[Rule], seen: Array) -> Callable[[Array], Array]:
    """Differences and ratios of related columns, which trees cannot form themselves."""
    pairs, columns = _related_pairs(codec, seen[:_ROWS]), codec.columns

    def feature(rule: Rule, values: Array) -> Array:
        if not rule.sign:  # Within its rounding, an equation's slack says nothing.
            return rule.broken(columns, _unseeded(codec, values))
        return rule.slack(values).round(columns[rule.target].decimals or 9)

    def compute(values: Array) -> Array:
        parts = [feature(rule, values) for rule in rules[:_MAX_RULES]]
        with np.errstate(all="ignore"):
            for first, second in pairs:
                parts.append((values[:, first] - values[:, second]).round(9))
                if "date" not in (columns[first].kind, columns[second].kind):
                    parts.append(values[:, first] / values[:, second])
        return np.array(parts, float).reshape(-1, len(values)).T.clip(-1e29, 1e29)

    return compute


def _related_pairs(codec: TableCodec, rows: Array) -> list[tuple[int, int]]:
    import pandas as pd

    numbers = [index for index in codec.varying if codec.columns[index].numeric]
    strengths = pd.DataFrame(rows[:, numbers]).rank().corr().abs().fillna(0).to_numpy()
    pairs = [p for p in itertools.combinations(range(len(numbers)), 2) if strengths[p] > _RELATED]
    strongest = sorted(pairs, key=lambda pair: -strengths[pair])[:_MAX_PAIRS]
    return [(numbers[first], numbers[second]) for first, second in strongest]


def copied_share(compared: list[int], train: Split, values: Array) -> float:
    """Of the rows of `values`, those that equal a training row in all compared columns."""
    import pandas as pd

    def hashes(rows: Array) -> Array:
        plain = np.nan_to_num(rows[:, compared], nan=np.inf) + 0.0  # −0.0 becomes 0.0.
        return pd.util.hash_pandas_object(pd.DataFrame(plain), index=False).to_numpy()

    wanted, copied = hashes(values), np.zeros(len(values), bool)
    for start in range(0, len(train), 100_000):
        copied |= np.isin(wanted, hashes(train.values(slice(start, start + 100_000))))
    return float(copied.mean())
