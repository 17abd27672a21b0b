"""A distance between sets of signals, fields or images that sees their local structure."""

import torch
from torch import Tensor
from torch.nn import functional

from wgan._metrics.distances import sliced_wasserstein

_SIDE, _PATCHES, _DIRECTIONS = 5, 16_384, 64


def patch_distance(real: Tensor, fake: Tensor) -> float:
    """For (n, channels, *grid) samples: the mean sliced W₂ of small patches over all scales.

    It follows Karras and others (2018). The whole samples count as one more scale. Each is in
    units of the real data's spread there, so that fine detail weighs as much as the layout.
    """
    count = min(len(real), len(fake))
    sets = [
        samples[:count].reshape(count, samples.shape[1], -1, samples.shape[-1])
        for samples in (real, fake)
    ]
    scales = [[samples.flatten(1) for samples in sets]]
    while max(sets[0].shape[2:]) > _SIDE:
        coarser = [functional.avg_pool2d(maps, 2, ceil_mode=True) for maps in sets]
        smooth = (
            functional.interpolate(maps, sets[0].shape[2:], mode="bilinear") for maps in coarser
        )
        scales.append(
            [_patches(maps - blurred) for maps, blurred in zip(sets, smooth, strict=True)]
        )
        sets = coarser
    distances = [
        sliced_wasserstein(x, y, _DIRECTIONS) / float(x.var(0).mean().sqrt() + 1e-3)
        for x, y in scales
    ]
    return sum(distances) / len(distances)


def _patches(maps: Tensor) -> Tensor:
    """From the same places in every set of that shape."""
    for axis in (2, 3):
        maps = maps.unfold(axis, min(_SIDE, maps.shape[axis]), 1)
    rng, count = torch.Generator().manual_seed(0), min(_PATCHES, 2**22 // maps[0, :, 0, 0].numel())
    sample, row, column = (
        torch.randint(maps.shape[axis], (count,), generator=rng) for axis in (0, 2, 3)
    )
    return maps[sample, :, row, column].flatten(1)
