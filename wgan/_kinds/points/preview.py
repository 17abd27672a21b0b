"""Points in a plane, drawn without matplotlib."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw

from wgan._plots import GENERATED, REAL
from wgan.data._base import Array

_SIDE = 400


def plane(basis: Array) -> tuple[Callable[[Array], Array], list[str]]:
    """A view of points in two dimensions, and the names of its axes."""
    if basis.shape[1] == 2:
        return (lambda points: points), ["x0", "x1"]
    if basis.shape[1] == 1:
        return (lambda p: np.c_[p, np.random.default_rng(0).random(len(p))]), ["x0", "jitter"]
    mean, scale = basis.mean(0, dtype=np.float64), basis.std(0, dtype=np.float64)
    scale = np.where(scale > 0, scale, 1)
    axes = np.linalg.svd((basis[:2000] - mean) / scale, full_matrices=False)[2][:2]
    names = ["principal axis 1", "principal axis 2"]
    return (lambda points: (points - mean) / scale @ axes.T), names


def scatter(real: Array, fake: Array) -> Array:
    project, _ = plane(real)
    real, fake = project(real), project(fake)
    low, span = real.min(0), np.where(np.ptp(real, axis=0) > 0, np.ptp(real, axis=0), 1)
    picture = Image.new("RGB", (_SIDE, _SIDE), "white")
    pen = ImageDraw.Draw(picture)
    for points, colour, name, top in ((real, REAL, "real", 4), (fake, GENERATED, "generated", 16)):
        shares = np.nan_to_num((points - low) / span * 0.8 + 0.1).clip(-1, 2)
        pixels = _SIDE * np.c_[shares[:, 0], 1 - shares[:, 1]]
        for offset in ((0, 0), (1, 0), (0, 1), (1, 1)):
            pen.point((pixels + offset).ravel().tolist(), colour)
        pen.text((4, top), name, colour)
    return np.asarray(picture)
