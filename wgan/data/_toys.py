"""The built-in two-dimensional laws."""

import dataclasses
import itertools
from typing import Literal

import numpy as np

from wgan.data._base import Array, Data, DataSource
from wgan.data._points import from_points

_SIZE = 220_000


def _circle(angles: Array) -> Array:
    return np.stack([np.cos(angles), np.sin(angles)], 1)


_MIXTURES = {
    "gaussians8": (2 * _circle(np.arange(8) * np.pi / 4), 0.02),
    "gaussians25": (np.array(list(itertools.product([-4.0, -2, 0, 2, 4], repeat=2))), 0.05),
}


@dataclasses.dataclass
class Toy(DataSource):
    """The law `name`. With `standardise`, the model sees columns of mean 0 and variance 1."""

    name: Literal["ring", "gaussians8", "gaussians25", "moons", "swiss_roll"] = "ring"
    standardise: bool = True

    def load(self) -> Data:
        # NumPy never changes the legacy stream, so that these data stay the same for old runs.
        rng = np.random.RandomState(0)
        along, noise = rng.random_sample(_SIZE), rng.standard_normal((_SIZE, 2))
        if self.name in _MIXTURES:
            centres, sigma = _MIXTURES[self.name]
            points = centres[(along * len(centres)).astype(int)] + sigma * noise
        elif self.name == "ring":
            points = _circle(2 * np.pi * along) + 0.1 * noise
        elif self.name == "moons":
            lower = (along > 0.5)[:, None]
            points = _circle(2 * np.pi * along) + lower * np.array([1, 0.5]) + 0.05 * noise
        else:
            angles = 1.5 * np.pi * (1 + 2 * along)
            points = angles[:, None] * _circle(angles) / 7.5 + 0.035 * noise
        data = from_points(points.astype(np.float32), standardise=self.standardise)
        return dataclasses.replace(data, fingerprint=self.name, modes=_MIXTURES.get(self.name))
