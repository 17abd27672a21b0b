"""An objective, a generator and a data set, all outside the package."""

import numpy as np
from torch import Tensor, nn

from wgan.data import Data, DataSource, Spec, from_points
from wgan.models import Generator
from wgan.objectives import Batch, Loss, Transport, TransportObjective


class Cityblock(TransportObjective):
    def __init__(self, weight: float = 1.0) -> None:
        self.weight = weight

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = real.cloud(), fake.cloud()
        cost = Transport(y, x, cost="cityblock", scale=x.typical_cost(y, "cityblock"))
        return Loss([(self.weight, cost)], {"mine/cost": cost})


class Shallow(Generator):
    noise_size = 4

    def __init__(self, spec: Spec, width: int = 64) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, width), nn.Tanh(), nn.Linear(width, spec.shape[0]))

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        return self.layers(noise)


class Helix(DataSource):
    def __init__(self, turns: float = 2.0) -> None:
        self.turns = turns

    def load(self) -> Data:
        angles = np.linspace(0, 2 * np.pi * self.turns, 5000)
        return from_points(np.stack([np.cos(angles), np.sin(angles), angles], 1))
