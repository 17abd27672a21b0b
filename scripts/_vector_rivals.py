"""Other models for vectors. Each is fitted in the units that `wgan` trains in, for as long."""

import itertools
import time
from collections.abc import Callable

import torch
from sklearn.mixture import GaussianMixture
from torch import Tensor, nn

from wgan._training.muon import Muon

Sample = Callable[[int], Tensor]
Fit = Callable[[Tensor, Tensor, float], Sample]


def whitened(fit: Fit, train: Tensor, validation: Tensor, seconds: float) -> Sample:
    mean = train.mean(0)
    variances, axes = torch.linalg.eigh(train.T.double().cov())
    colour = (axes * variances.clamp(min=1e-6).sqrt()).T.float()
    white = [(each - mean) @ colour.inverse() for each in (train, validation)]
    sample = fit(*white, seconds)
    return lambda count: sample(count).float() @ colour + mean


def gaussian_mixture(train: Tensor, validation: Tensor, seconds: float) -> Sample:
    """With full covariances, and as many components as suit the validation data."""
    end, models = time.perf_counter() + seconds, []
    for count in (4, 8, 16, 32, 48, 64, 96, 128):
        if time.perf_counter() < end:
            model = GaussianMixture(count, reg_covar=1e-3, max_iter=50, random_state=0)
            models.append(model.fit(train.double().numpy()))
    best = max(models, key=lambda model: model.score(validation.double().numpy()))
    return lambda count: torch.from_numpy(best.sample(count)[0])[torch.randperm(count)]


class _Velocity(nn.Module):
    def __init__(self, columns: int, width: int = 192) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(columns + 16, width), nn.Linear(width, columns)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(3))

    def forward(self, points: Tensor, times: Tensor) -> Tensor:
        angles = times * torch.arange(1, 9) * torch.pi / 2
        hidden = self.first(torch.cat([points, angles.sin(), angles.cos()], 1))
        for block in self.blocks:
            hidden = hidden + block(nn.functional.silu(hidden))
        return self.last(nn.functional.silu(hidden))


def flow_matching(train: Tensor, validation: Tensor, seconds: float) -> Sample:
    """Straight paths from noise (Lipman et al. 2023), followed by 25 midpoint steps: 50 passes."""
    network = _Velocity(train.shape[1])
    optimiser = Muon(list(network.parameters()), betas=(0.9, 0.99), eps=1e-8, weight_decay=0.0)
    start = time.perf_counter()
    while (progress := (time.perf_counter() - start) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = 0.002 * min(1, 1.5 * (1 - progress))
        real = train[torch.randint(len(train), (1024,))]
        noise, times = torch.randn_like(real), torch.rand(len(real), 1)
        optimiser.zero_grad()
        (network(noise.lerp(real, times), times) - (real - noise)).square().mean().backward()
        optimiser.step()

    @torch.no_grad()
    def sample(count: int) -> Tensor:
        points, ones = torch.randn(count, train.shape[1]), torch.ones(count, 1)
        for now, later in itertools.pairwise(torch.linspace(0, 1, 26)):
            middle = points + (later - now) / 2 * network(points, now * ones)
            points = points + (later - now) * network(middle, (now + later) / 2 * ones)
        return points

    return sample
