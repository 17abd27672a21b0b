"""Boosted trees that tell samples from real data. scikit-learn is imported late: it is slow."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from wgan.data._base import Array

_AXES = 64


def trees(rows: int, regression: bool = False, **options: Any) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    model = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
    leaf = min(20, max(2, rows // 10))  # The usual 20 would allow no split in a few dozen rows.
    return model(min_samples_leaf=leaf, random_state=0, **options)


def one_thread() -> AbstractContextManager[Any]:
    """The trees' threads meet at every split: beside a training, two took ten times one's time."""
    limit: AbstractContextManager[Any] = threadpool_limits(1, "openmp")
    return limit


def auc_with_axes(real: Array, fake: Array) -> float:
    """The trees also get the principal axes, since a model is often too wide along a thin one."""
    rows = np.concatenate([real, fake])
    centred = rows - rows.mean(0)
    axes = np.linalg.svd(centred[:: 1 + len(rows) // 2000], full_matrices=False)[2][:_AXES]
    return auc(trees(len(rows), max_iter=60), np.c_[rows, centred @ axes.T], len(real), folds=2)


def auc(model: Any, design: Array, real_rows: int, folds: int) -> float:
    """Cross-validated, where `design` has the real rows first; 0.5 is not at all."""
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    is_fake = np.arange(len(design)) >= real_rows
    count = min(folds, real_rows, len(design) - real_rows)
    splits = StratifiedKFold(count, shuffle=True, random_state=0)
    with one_thread():
        return float(cross_val_score(model, design, is_fake, cv=splits, scoring="roc_auc").mean())
