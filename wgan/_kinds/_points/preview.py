"""Points in a plane, drawn without matplotlib."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from wgan._plots import GENERATED, REAL
from wgan.data import Array, Spec

_SIDE = 400


def column_names(spec: Spec) -> list[str]:
    return list(spec.names) or [f"x{index}" for index in range(spec.shape[0])]


class Plane:
    """A view of points in two dimensions: their own, or the principal axes of `basis`."""

    def __init__(self, spec: Spec, codec: Any, basis: Array) -> None:
        self.embed, self.names = codec.comparable, [*column_names(spec), "jitter"][:2]
        if spec.shape[0] > 2:
            seen = self.embed(basis[:2000]).double().numpy()
            self.mean, self.names = seen.mean(0), ["principal axis 1", "principal axis 2"]
            axes = np.linalg.svd(seen - self.mean, full_matrices=False)[2]
            self.axes = np.pad(axes, ((0, 1), (0, 0)))[:2]  # One point has but one axis.

    def __call__(self, points: Array) -> Array:
        if points.shape[1] == 1:
            return np.c_[points, np.random.default_rng(0).random(len(points))]
        if points.shape[1] == 2:
            return points
        return (self.embed(points).numpy() - self.mean) @ self.axes.T


def scatter(project: Plane, real: Array, fake: Array) -> Array:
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
