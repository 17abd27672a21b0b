"""Metrics for tables, on matrices of values in which NaN is missing and categories are indices."""

import itertools
from typing import Any

import numpy as np

from wgan._metrics import detection
from wgan.data._base import Array
from wgan.data._table.column import Column

_MAX_LEVELS = 250  # scikit-learn's trees take 255 categories.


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
