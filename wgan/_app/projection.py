"""The noise for which a run's generator comes nearest to given images."""

import torch
from torch import Tensor
from torch.nn import functional

from wgan._runs.sampler import Sampler
from wgan._runtime import randomness
from wgan._runtime.device import unrounded_convolutions
from wgan.data import Array, Condition
from wgan.models import Generator

_CANDIDATES, _STEPS, _RATE = 256, 300, 0.1
_PRIOR_WEIGHT = 0.01  # It keeps the noise near the size that training drew.
_AT_ONCE = 32


def project(sampler: Sampler, images: Array, condition: Condition) -> Array:
    """Each starts from the best of some random draws, and descends an error over several scales."""
    targets, device = sampler.codec.encode(images).to(sampler.device), sampler.device
    found = []
    for rows in (slice(at, at + _AT_ONCE) for at in range(0, len(images), _AT_ONCE)):
        with unrounded_convolutions(device):
            found.append(_descended(sampler.generator, targets[rows], condition[rows].to(device)))
    return torch.cat(found).cpu().numpy()


@torch.no_grad()
def _starts(generator: Generator, targets: Tensor, condition: Condition) -> Tensor:
    draws = randomness.normal(randomness.stream(0, "projection"), _CANDIDATES, generator.noise_size)
    draws, starts, made = draws.to(targets.device), [], dict[str, Tensor]()
    for row, target in enumerate(targets):
        labels = condition[[row] * _AT_ONCE].labels
        if (key := str(labels if labels is None else labels[0].tolist())) not in made:
            made = {key: torch.cat([generator(block, labels) for block in draws.split(_AT_ONCE)])}
        starts.append(draws[_errors(made[key], target[None]).argmin()])
    return torch.stack(starts)


@torch.enable_grad()
def _descended(generator: Generator, targets: Tensor, condition: Condition) -> Tensor:
    noise = _starts(generator, targets, condition).requires_grad_()
    optimizer = torch.optim.Adam([noise], _RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
    for _ in range(_STEPS):
        errors = _errors(generator(noise, condition.labels), targets)
        excess = (noise.square().mean(1) - 1).relu()
        optimizer.zero_grad()
        (errors.log() + _PRIOR_WEIGHT * noise.square().mean(1) + excess).sum().backward()
        optimizer.step()
        schedule.step()
    return noise.detach()


def _errors(images: Tensor, targets: Tensor) -> Tensor:
    """Coarse copies count as much as the pixels, so the layout is found before the detail."""
    gaps, total = images - targets, images.new_full((len(images),), 1e-6)
    while True:
        total = total + gaps.square().mean((1, 2, 3))
        if min(gaps.shape[2:]) < 16:
            return total
        gaps = functional.avg_pool2d(gaps, 2)
