"""A model that is asked for what only a few samples show can only give those samples back."""

import textwrap

import numpy as np
from torch import Tensor

from wgan._runtime.errors import WganError
from wgan._statistics.gaussians import FEWEST_IN_CLUSTER
from wgan.data._base import Array, Data
from wgan.data._grids.crops import Crops

_COMPARED_VALUES = 2**15


def refuse_small_classes(data: Data) -> None:
    """Windows of a recording count as far as they do not overlap."""
    splits, classes = (data.train, data.validation, data.test), data.spec.classes
    if len(classes) < 2 or isinstance(data.train.store, Crops):
        return
    labels = np.concatenate([np.asarray(split.condition().classes) for split in splits])
    if data.train.overlap:
        stretches = np.concatenate([split.indices for split in splits]) // data.train.overlap
        labels = np.unique(stretches * len(classes) + labels) % len(classes)
    counts = np.bincount(labels, minlength=len(classes))
    if len(small := np.flatnonzero(counts < FEWEST_IN_CLUSTER)):
        listed = ", ".join(f"{classes[index]} ({counts[index]})" for index in small)
        raise WganError(
            f"A class needs at least {FEWEST_IN_CLUSTER} samples, or the model would give them "
            f"away. These have fewer: {textwrap.shorten(listed, 300, placeholder=' …')}. Merge "
            "them with others, remove them, or leave out data.label."
        )


def isolated(vectors: Tensor) -> Array:
    """The conditions that lie far from all but a handful of others."""
    from sklearn.neighbors import NearestNeighbors

    if len(vectors) < 4 * FEWEST_IN_CLUSTER:
        return np.zeros(len(vectors), bool)
    points = ((vectors - vectors.mean(0)) / vectors.std(0).clamp(min=1e-300)).numpy()

    def reach(queries: Array, among: Array) -> Array:
        search = NearestNeighbors(n_neighbors=FEWEST_IN_CLUSTER).fit(among)
        return np.asarray(search.kneighbors(queries)[0][:, -1])

    found = reach(points, points[: max(500, _COMPARED_VALUES // points.shape[1])])
    limit = max(1.0, 2 * np.median(found))
    if (suspects := found > limit).any():
        found[suspects] = reach(points[suspects], points)
    return np.asarray(found > limit)
