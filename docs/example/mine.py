"""A loss term, two objectives, two networks and a data set, all outside the package."""

import numpy as np
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from wgan.data import Data, DataSource, Spec, from_points
from wgan.models import Critic, Generator, Verdict
from wgan.objectives import Batch, GradientPenalty, Loss, Objective, Transport, TransportObjective


class Means(Objective):
    """The squared distance between the two batches' means."""

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss((fake.samples.mean(0) - real.samples.mean(0)).square().sum())


class Cityblock(TransportObjective):
    def __init__(self, weight: float = 1.0) -> None:
        self.weight = weight

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y = real.cloud(), fake.cloud()
        cost = Transport(y, x, cost="cityblock", scale=x.typical_cost(y, "cityblock"))
        return Loss([(self.weight, cost)], {"mine/cost": cost})


class R1(Objective):
    """The logistic game, with a penalty on the critic's gradient at real samples."""

    critic = "score"

    def __init__(self, gamma: float = 0.1) -> None:
        self.gamma = gamma

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss(nn.functional.softplus(-fake.score).mean())

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        value = (nn.functional.softplus(fake.score) + nn.functional.softplus(-real.score)).mean()
        return Loss(value, penalty=GradientPenalty(real.samples, 0.0, self.gamma / 2))


class Spectral(Critic):
    def __init__(self, spec: Spec, width: int = 64) -> None:
        super().__init__()
        first, second = nn.Linear(spec.shape[0], width), nn.Linear(width, width)
        self.body = nn.Sequential(spectral_norm(first), nn.SiLU(), spectral_norm(second), nn.SiLU())
        self.last = nn.Linear(width, 1)

    def forward(self, samples: Tensor, labels: Tensor | None) -> Verdict:
        features = self.body(samples)
        return Verdict(score=self.last(features)[:, 0], features=features)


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
