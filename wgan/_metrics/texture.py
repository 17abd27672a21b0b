"""Distances between signals, fields or images that see their patches and their texture."""

import torch
from torch import Tensor
from torch.nn import functional

from wgan._metrics.distances import sliced_wasserstein
from wgan.models._grids.convolutions import as_maps

_FILTERS, _SCALES = 12, 6
_VALUES_AT_ONCE = 2**18
_SIDE, _PATCHES, _DIRECTIONS = 5, 16_384, 64


class Descriptor:
    """Takes (n, channels, *grid) samples, or stacks of slices. `real` ones set the scales."""

    def __init__(self, real: Tensor) -> None:
        maps, rng = as_maps(real), torch.Generator().manual_seed(0)
        taps = [min(side, 5 if maps.shape[2] == 1 else 3) for side in maps.shape[2:]]
        filters = torch.randn(_FILTERS, maps.shape[1], *taps, generator=rng)
        self.filters = (filters - filters.mean((2, 3), keepdim=True)).to(real.device)
        some = maps[: max(1, _VALUES_AT_ONCE // maps[0].numel())]
        self.sizes = [
            found.abs().mean((0, 2), keepdim=True) + 1e-6 for found in self._responses(some)
        ]

    def __call__(self, samples: Tensor) -> Tensor:
        """A row for each sample, or for each slice of a stack."""
        maps = as_maps(samples)
        at_once = _VALUES_AT_ONCE if maps.is_cpu else 16 * _VALUES_AT_ONCE
        blocks = maps.split(max(1, at_once // maps[0].numel()))
        return torch.cat([self._describe(block) for block in blocks])

    def _describe(self, maps: Tensor) -> Tensor:
        columns = [maps.mean((2, 3)), maps.std((2, 3))]
        for found, size in zip(self._responses(maps), self.sizes, strict=True):
            relative = found / size
            strength = relative.abs()
            typical, largest = (4 * strength).log1p().mean(2), strength.amax(2).log1p()
            columns += [typical, largest, (relative / (0.25 + strength)).mean(2)]
        return torch.cat(columns, 1)

    def _responses(self, maps: Tensor) -> list[Tensor]:
        """(n, filters, places) at each scale; each has half the sides of the one before."""
        taps, found = self.filters.shape[2:], []
        for _ in range(_SCALES):
            found.append(functional.conv2d(maps, self.filters).flatten(2))
            halved = [2 if count > 1 else 1 for count in taps]
            if any(side // h < t for side, h, t in zip(maps.shape[2:], halved, taps, strict=True)):
                break
            maps = functional.avg_pool2d(maps, halved)
        return found


def texture_distance(real: Tensor, fake: Tensor) -> float:
    """The mean W₁ between the two sets in each descriptor, in units of its spread in `real`."""
    describe, count = Descriptor(real), min(len(real), len(fake))
    x, y = (describe(samples[:count]).sort(0).values for samples in (real, fake))
    return float(((x - y).abs().mean(0) / (x.std(0) + 0.01)).mean())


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
