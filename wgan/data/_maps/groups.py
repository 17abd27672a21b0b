"""`data.unbalanced`: rows are left out until both sets hold each group in the same share.

A balanced map between what is left has no reason to carry rows from one group to another
(Eyring and others 2024 reweigh the two sets to the same end).
"""

import warnings
from typing import Any

import numpy as np
import torch

from wgan._runtime.randomness import stream
from wgan._statistics.gaussians import linear_map
from wgan.data._base import Array

_MOST_GROUPS, _FITTED_ROWS, _ROWS_FOR_A_GROUP = 12, 3000, 30
_LEAST_VARIANCE = 0.01  # Or the rows that share an exact zero would be a group.
_ROUNDS = 8


def rows_to_keep(source: Array, target: Array) -> list[Array]:
    """A mask for each set. The groups are the target's, and a linear map finds the source's."""
    groups, width = _mixture(target[:_FITTED_ROWS]), target.shape[1]
    of_target = groups.predict(target)

    def aligned(matrix: Array, offset: Array) -> tuple[float, list[Array]]:
        for _ in range(_ROUNDS):
            kept = _in_equal_shares(groups.predict(source @ matrix + offset), of_target)
            if min(mask.sum() for mask in kept) < 2:
                return -np.inf, kept
            matrix, offset = _linear_map(source[kept[0]], target[kept[1]])
        return groups.score(source @ matrix + offset) + np.linalg.slogdet(matrix)[1], kept

    # Other shares mislead the linear map of the whole sets, and a large shift misleads no map.
    starts = (np.eye(width), np.zeros(width)), _linear_map(source, target)
    return max((aligned(*start) for start in starts), key=lambda found: found[0])[1]


def _mixture(rows: Array) -> Any:
    """By the integrated completed likelihood (Biernacki and others 2000), which asks for gaps."""
    from scipy.special import entr
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    mixtures, costs = [], []
    for count in range(1, min(_MOST_GROUPS, max(1, len(rows) // _ROWS_FOR_A_GROUP)) + 1):
        mixtures.append(GaussianMixture(count, reg_covar=_LEAST_VARIANCE, random_state=0))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            chances = mixtures[-1].fit(rows).predict_proba(rows)
        costs.append(mixtures[-1].bic(rows) + 2 * entr(chances).sum())
        if count > np.argmin(costs) + 2:
            break
    return mixtures[np.argmin(costs)]


def _in_equal_shares(*groups: Array) -> list[Array]:
    shares = [np.bincount(own, minlength=_MOST_GROUPS) / len(own) for own in groups]
    return [
        stream(0, "groups").random(len(own)) * share[own] < np.minimum(*shares)[own]
        for own, share in zip(groups, shares, strict=True)
    ]


def _linear_map(source: Array, target: Array) -> tuple[Array, Array]:
    matrix, offset = linear_map(torch.from_numpy(source), torch.from_numpy(target))
    return matrix.numpy(), offset.numpy()
