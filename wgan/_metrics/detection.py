"""Boosted trees that tell samples from real data. scikit-learn is imported late: it is slow."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from wgan.data import Array

_AXES = 64
Folds = list[tuple[Array, Array]]  # The rows to fit on, and those to score.


def trees(rows: int, regression: bool = False, **options: Any) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    model = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
    leaf = min(20, max(2, rows // 10))  # The usual 20 would allow no split in a few dozen rows.
    return model(min_samples_leaf=leaf, random_state=0, **options)


def one_thread() -> AbstractContextManager[Any]:
    """The trees' threads meet at every split: beside a training, two took ten times one's time."""
    limit: AbstractContextManager[Any] = threadpool_limits(1, "openmp")
    return limit


def auc_with_axes(real: Array, fake: Array, other_times: Array | None = None) -> float:
    """The trees also get the principal axes, since a model is often too wide along a thin one.

    Where `real` holds windows of a recording, trees that had seen one's neighbours would know it by
    those. They then learn from real windows from `other_times`, and from half of `fake`.
    """
    rows = np.concatenate([real, fake] if other_times is None else [real, other_times, fake])
    centred = rows - rows.mean(0)
    axes = np.linalg.svd(centred[:: 1 + len(rows) // 2000], full_matrices=False)[2][:_AXES]
    folds: int | Folds = 2
    if other_times is not None:
        scored, fitted, fakes = np.split(np.arange(len(rows)), [len(real), len(rows) - len(fake)])
        folds = [(np.r_[fitted, fakes[k::2]], np.r_[scored, fakes[1 - k :: 2]]) for k in (0, 1)]
    model, design = trees(len(rows), max_iter=60), np.c_[rows, centred @ axes.T]
    return auc(model, design, len(rows) - len(fake), folds)


def auc(model: Any, design: Array, real_rows: int, folds: int | Folds) -> float:
    """Cross-validated, where `design` has the real rows first; 0.5 is not at all."""
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    is_fake = np.arange(len(design)) >= real_rows
    if isinstance(folds, int):
        count = min(folds, real_rows, len(design) - real_rows)
        folds = list(StratifiedKFold(count, shuffle=True, random_state=0).split(design, is_fake))
    with one_thread():
        return float(cross_val_score(model, design, is_fake, cv=folds, scoring="roc_auc").mean())
