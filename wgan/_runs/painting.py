"""Samples of any size, painted tile by tile. The result is what one pass over all would give."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wgan._runs.sampler import Sampler, Samples
from wgan._runtime import WganError, randomness
from wgan._runtime.device import CPU, require_memory, unrounded_convolutions
from wgan.data import Array, Condition
from wgan.data._condition_vectors import draw_condition
from wgan.models import TextureGenerator
from wgan.models._grids.convolutions import cropped
from wgan.models._grids.texture import angles_of

# For signals, fields and volumes:
_LONGEST = 2**31, 2**16, 2**11
_TILE, _TILE_ON_A_GPU = (2**16, 256, 64), (2**16, 1024, 128)
_NOISE_BLOCK = 32, 4, 2  # In cells. Fixed for good: it decides which sample a seed gives.


def paints(sampler: Sampler) -> bool:
    """Fixed places, such as a wall, tie a run to its size."""
    return (
        isinstance(sampler.generator, TextureGenerator) and not sampler.codec.settings()["places"]
    )


def painter_of(sampler: Sampler, option: str) -> TextureGenerator:
    if isinstance(sampler.generator, TextureGenerator):
        if paints(sampler):
            return sampler.generator
        raise WganError(
            f"{option} cannot keep the places that are fixed in this data. Leave it out."
        )
    if sampler.spec.kind not in ("signals", "fields"):
        raise WganError(f"{option} is for signals and fields. Leave it out.")
    raise WganError(
        f"{option} needs a generator without positions, and this run's makes one size only. Leave "
        "it out, or train anew with data.aligned=false, or on crops with data.window=."
    )


def checked_size(sampler: Sampler, size: object) -> tuple[int, ...]:
    axes = len(painter_of(sampler, "size=").spec.window)
    sides, longest = np.ravel(np.asarray(size, object)).tolist(), _LONGEST[axes - 1]
    is_whole = all(isinstance(side, int | np.integer) and side is not True for side in sides)
    if len(sides) != axes or not is_whole or min(sides) < 1:
        names = ("length", "height,width", "depth,height,width")[axes - 1]
        raise WganError(f"size={size} does not suit this run. Give whole numbers: size=[{names}].")
    if max(sides) > longest:
        raise WganError(f"size={size} is over the limit of {longest:,} along an axis. Lower it.")
    return tuple(map(int, sides))


@dataclass(frozen=True)
class Paintings(Samples):
    """Each sample has its own endless noise, so a smaller `size` is a corner of a larger one."""

    size: tuple[int, ...] = ()

    @property
    def grid(self) -> tuple[int, ...]:
        return self.size

    def blocks(self) -> Iterator[tuple[int, Array]]:
        remedy = "Lower it, or write the sample to an npy or TIFF file."
        require_memory(self._bytes_of_one(), CPU, f"size={list(self.size)}", remedy)
        for index in range(self.count):
            for start, band in self._bands(index):
                if start == 0:
                    sample = np.empty((self.size[0], *band.shape[1:]), band.dtype)
                sample[start : start + len(band)] = band
            yield index, sample[None]

    def whole(self) -> Array:
        what = f"n={self.count:,} at size={list(self.size)}"
        remedy = "Lower n or size, or write them to an npy or TIFF file."
        require_memory(self.count * self._bytes_of_one(), CPU, what, remedy)
        return super().whole()

    def _bytes_of_one(self) -> int:
        """From one decoded place, so that a refusal comes before any painting."""
        place = torch.zeros(1, self.sampler.spec.shape[0], *[1] * len(self.size))
        return math.prod(self.size) * int(self.sampler.codec(place, None, None).nbytes)

    def pieces(self) -> Iterator[Array]:
        return (band[None] for index in range(self.count) for _, band in self._bands(index))

    def _bands(self, index: int) -> Iterator[tuple[int, Array]]:
        """A row of tiles at a time, after its first place."""
        painter = painter_of(self.sampler, "size=")
        tiles = _TILE if self.sampler.device.type == "cpu" else _TILE_ON_A_GPU
        tile = max(painter.cell, tiles[len(self.size) - 1])
        rng = randomness.stream(self.seed, "painting", index)
        angles = angles_of(randomness.normal(rng, 1, len(painter.spec.rhythms))).double()
        vectors = self.vectors
        vectors = None if vectors is None else vectors[[min(index, len(vectors) - 1)]]
        condition = draw_condition(painter.spec, 1, rng, self.label, vectors)
        firsts, *others = ([*range(0, side, tile)] for side in self.size)
        for first in firsts:
            turns = torch.tensor(painter.spec.rhythms, dtype=torch.float64) * first % 1
            now = (angles + 2 * math.pi * turns).float()
            for rest in itertools.product(*others):
                origin = first, *rest
                sides = [min(tile, side - at) for side, at in zip(self.size, origin, strict=True)]
                values = self._tile(painter, index, origin, sides, now, condition)
                if not any(rest):
                    shape = sides[0], *self.size[1:], *values.shape[len(sides) :]
                    band = np.empty(shape, values.dtype)
                band[(slice(None), *(slice(at, at + tile) for at in rest))] = values
            yield first, band

    @torch.no_grad()
    def _tile(
        self,
        painter: TextureGenerator,
        index: int,
        origin: Sequence[int],
        sides: Sequence[int],
        angles: Tensor,
        condition: Condition,
    ) -> Array:
        first = [at // painter.cell for at in origin]
        counts = [-(-side // painter.cell) + painter.margin for side in sides]
        cells, device = self._noise(index, first, counts, painter.cell_size), self.sampler.device
        labels = condition.to(device).labels
        with unrounded_convolutions(device):
            painted = painter._paint(cells.to(device), angles.to(device), labels)
        wanted = cropped(painted, sides).cpu()
        return np.asarray(self.sampler.codec(wanted, None, condition.labels)[0])

    def _noise(self, index: int, first: Sequence[int], counts: Sequence[int], depth: int) -> Tensor:
        """(1, *counts, depth), from the cell `first` on. Each block is seeded by its position."""
        block, axes = _NOISE_BLOCK[len(first) - 1], len(first)
        spans = [
            range(start // block, -(-(start + count) // block))
            for start, count in zip(first, counts, strict=True)
        ]
        noise = torch.empty(1, *(block * len(span) for span in spans), depth)
        starts = (range(0, block * len(span), block) for span in spans)
        for position, at in zip(itertools.product(*spans), itertools.product(*starts), strict=True):
            rng = randomness.stream(self.seed, "cells", index, *position)
            place = tuple(slice(start, start + block) for start in at)
            noise[0][place] = randomness.normal(rng, *[block] * axes, depth)
        for axis, (start, count) in enumerate(zip(first, counts, strict=True), 1):
            noise = noise.narrow(axis, start % block, count)
        return noise
