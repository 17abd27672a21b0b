"""Metrics for tables, on matrices of values in which NaN is missing and categories are indices."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from wgan._metrics import detection
from wgan.data import Array, Split
from wgan.data._files.tables.column import Column
from wgan.data._table.codec import TableCodec
from wgan.data._table.rules.finding import find
from wgan.data._table.rules.rule import Plan, Rule

_MAX_LEVELS = 250  # scikit-learn's trees take 255 categories.
_RELATED = 0.7  # The rank correlation from which two numbers are compared.
_MAX_PAIRS, _MAX_RULES = 20, 40
_ROWS = 5000


def compare(columns: list[Column], target: int, real: Array, fake: Array) -> dict[str, float]:
    parts = zip(columns, real.T, fake.T, strict=True)
    errors = {f"column/{part.name}": column_error(part, seen, made) for part, seen, made in parts}
    gaps = np.abs(dependence(columns, fake, real) - dependence(columns, real, real))
    return {
        "column_error": float(np.mean(list(errors.values()))),
        "pair_error": float(gaps.sum() / max(1, gaps.size - len(gaps))),
        **usefulness(columns, target, real, fake),
        **errors,
    }


def column_error(column: Column, real: Array, fake: Array) -> float:
    """KS distance for numbers, total variation for categories. Missing counts as a value."""
    real, fake = (np.where(np.isnan(side), np.inf, side) for side in (real, fake))
    levels, codes = np.unique(np.concatenate([real, fake]), return_inverse=True)
    seen, made = (np.bincount(part, minlength=len(levels)) for part in np.split(codes, [len(real)]))
    gap = seen / len(real) - made / len(fake)
    return float(np.abs(gap.cumsum()).max() if column.numeric else np.abs(gap).sum() / 2)


def coarse_codes(column: Column, values: Array, basis: Array, levels: int) -> Array:
    """At most `levels` + 1 codes: quantile ranges of `basis`, or its commonest categories."""
    known = basis[~np.isnan(basis)]
    if column.numeric and len(known):
        edges = np.unique(np.quantile(known, np.arange(1, levels) / levels))
        codes = np.searchsorted(edges, values)
    else:
        counts = np.bincount(known.astype(int), minlength=len(column.categories) + 1)
        ranks = np.argsort(np.argsort(-counts, kind="stable")).clip(max=levels - 1)
        codes = ranks[np.nan_to_num(values).astype(int).clip(0, len(ranks) - 1)]
    return np.where(np.isnan(values), levels, codes)


def dependence(columns: list[Column], values: Array, basis: Array) -> Array:
    """Cramér's V of each pair of columns, with numbers cut into eight ranges."""
    codes = [
        coarse_codes(c, values[:, i], basis[:, i], 8 if c.numeric else 20)
        for i, c in enumerate(columns)
    ]
    matrix = np.eye(len(columns))
    for i, j in itertools.combinations(range(len(columns)), 2):
        joint = np.bincount(codes[i] * 21 + codes[j], minlength=441).reshape(21, 21) / len(values)
        joint = joint[joint.any(1)][:, joint.any(0)]
        expected = np.outer(joint.sum(1), joint.sum(0))
        strength = ((joint - expected) ** 2 / expected).sum() / max(1, min(joint.shape) - 1)
        matrix[i, j] = matrix[j, i] = strength**0.5
    return matrix


def _design(columns: list[Column], values: Array, basis: Array) -> Array:
    design = np.nan_to_num(values, nan=-1e30)  # The trees refuse a wholly missing column.
    for index, column in enumerate(columns):
        if not column.numeric:
            design[:, index] = coarse_codes(column, values[:, index], basis[:, index], _MAX_LEVELS)
    return design


def _trees(columns: list[Column], rows: int, regression: bool = False) -> Any:
    categorical = [not column.numeric for column in columns]
    return detection.trees(rows, regression, categorical_features=categorical)


def detection_auc(columns: list[Column], real: Array, fake: Array) -> float:
    """Values beyond `columns` are further numbers for the classifier."""
    rows = np.concatenate([real, fake])
    columns = [*columns, *[Column("", "continuous")] * (rows.shape[1] - len(columns))]
    trees, design = _trees(columns, len(rows)), _design(columns, rows, rows)
    return detection.auc(trees, design, len(real), folds=5)


def usefulness(columns: list[Column], target: int, real: Array, fake: Array) -> dict[str, float]:
    """Learn from `fake` and predict in `real`: AUC for two classes, else accuracy or R²."""
    from sklearn.metrics import r2_score, roc_auc_score

    real, fake = (rows[~np.isnan(rows[:, target])] for rows in (real, fake))
    inputs = [index for index in range(len(columns)) if index != target]
    classes = np.unique(real[:, target])
    if not inputs or len(classes) < 2 or len(np.unique(fake[:, target])) < 2:
        return {}
    kept, regression = [columns[i] for i in inputs], columns[target].numeric and len(classes) > 2
    learn, test = (_design(kept, rows[:, inputs], real[:, inputs]) for rows in (fake, real))
    model, truth, taught = _trees(kept, len(fake), regression), real[:, target], fake[:, target]
    with detection.one_thread():
        if regression:
            return {"target_r2": float(r2_score(truth, model.fit(learn, taught).predict(test)))}
        if len(classes) == 2:
            chances = model.fit(learn, taught == classes[1]).predict_proba(test)[:, -1]
            return {"target_auc": float(roc_auc_score(truth == classes[1], chances))}
        truth, taught = (coarse_codes(columns[target], side, truth, 20) for side in (truth, taught))
        predicted = model.set_params(early_stopping=False).fit(learn, taught).predict(test)
    return {"target_accuracy": float((predicted == truth).mean())}


def embed(columns: list[Column], values: Array, basis: Array) -> Array:
    """Vectors in which a different category, or a number's whole range of ranks, counts 1."""
    parts = []
    for column, part, known in zip(columns, values.T, basis.T, strict=True):
        if column.numeric:
            ordered = np.sort(known[~np.isnan(known)])
            places = sum(np.searchsorted(ordered, part, side) for side in ("left", "right"))
            ranks = np.where(np.isnan(part), 0.5, places / max(1, 2 * len(ordered)))
            parts.append(np.stack([ranks, np.isnan(part)], 1))
        else:
            levels = min(100, len(column.categories) + 1)
            codes = coarse_codes(column, part, known, levels)
            parts.append(np.eye(levels + 1, dtype=np.float32)[codes] / 2**0.5)
    return np.hstack(parts, dtype=np.float32)


def rules_to_check(codec: TableCodec, seen: Array) -> list[Rule]:
    """Those that the run keeps, and those that hold in the rows it has `seen`."""
    plan = Plan(codec.columns, seen, fixed=None)
    implied = [rule for rule in codec.rules if not plan.add([rule])]
    for forms in find(codec.columns, seen):
        plan.add(forms)
    compared = set(codec.varying)
    return [rule for rule in (*plan.rules, *implied) if rule.target in compared]


def broken_rules(codec: TableCodec, rules: list[Rule], values: Array) -> dict[str, float]:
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


def relation_features(
    codec: TableCodec, rules: list[Rule], seen: Array
) -> Callable[[Array], Array]:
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
