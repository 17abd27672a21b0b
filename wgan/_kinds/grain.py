"""Noise that hides faint differences between real and generated samples from a critic."""

import functools

import torch
from torch import Tensor

from wgan._runtime import randomness

_OFFSETS = 2**20


def grain_like(samples: Tensor, draws: Tensor) -> Tensor:
    """Normal noise. Where there are several channels, it sums to 0 over those of each place.

    Each sample's is a window into one long sequence, which is cheaper than drawing it, and a pure
    function of its row of `draws`, so chunks and processes agree.
    """
    channels, places = samples.shape[1], samples[0, 0].numel()
    offsets = (draws[:, 0] * 2 * _OFFSETS).long() % _OFFSETS  # Bits that a flip leaves.
    windows = _sequence(channels, places, samples.device).unfold(1, places, 1)
    return windows.transpose(0, 1)[offsets].view(samples.shape)


@functools.lru_cache(2)
def _sequence(channels: int, places: int, device: torch.device) -> Tensor:
    noise = randomness.normal(randomness.stream(0, "grain"), channels, _OFFSETS + places)
    return (noise - noise.mean(0) if channels > 1 else noise).to(device)
