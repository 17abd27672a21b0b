"""Samples of any size, painted tile by tile. The result is what one pass over all would give."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wgan._runs.fractions import checked_fractions, favours_for
from wgan._runs.sampler import Sampler, Samples
from wgan._runtime import WganError, randomness
from wgan._runtime.device import CPU, require_memory, unrounded_convolutions
from wgan.data import Array
from wgan.data._condition_vectors import draw_condition
from wgan.models import TextureGenerator
from wgan.models._grids.convolutions import cropped
from wgan.models._grids.texture import angles_of

# For signals, fields and volumes:
_LONGEST = 2**31, 2**16, 2**11
_TILE, _TILE_ON_A_GPU = (2**16, 256, 64), (2**16, 1024, 128)
_NOISE_BLOCK = 32, 4, 2  # In cells. Fixed for good: it decides which sample a seed gives.
_FITTED_PLACES = 2**19  # Chance then moves a fraction by under 0.001.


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


def for_simulation(asked: Samples, periodic: bool, fractions: object) -> "Paintings":
    option = "periodic=true" if periodic else "fractions="
    if asked.sampler.spec.kind != "fields" or asked.sampler.spec._given_from is not None:
        raise WganError(f"{option} is for fields and volumes that are not paired. Leave it out.")
    painter = painter_of(asked.sampler, option)
    size, cell = asked.grid or painter.spec.window, painter.cell
    if periodic and any(side % cell for side in size):
        nearest = ",".join(str(max(1, round(side / cell)) * cell) for side in size)
        raise WganError(
            f"A periodic sample of this run has sides that are multiples of {cell}, and "
            f"{list(size)} are not. The nearest is size=[{nearest}]."
        )
    shares = None if fractions is None else checked_fractions(asked.sampler, fractions)
    whole = asked if isinstance(asked, Paintings) else Paintings(**vars(asked), size=size)
    return replace(whole, periodic=periodic, fractions=shares)


class _Tile(NamedTuple):
    origin: tuple[int, ...]
    sides: list[int]
    smooth: Tensor  # The generator's last maps, which may reach beyond those sides.
    labels: Tensor | None


@dataclass(frozen=True)
class Paintings(Samples):
    """Each sample has its own endless noise, so a smaller `size` is a corner of a larger one."""

    size: tuple[int, ...] = ()
    periodic: bool = False  # The noise then wraps around, and so does the sample.
    fractions: tuple[float, ...] | None = None  # Of the phases, in each sample.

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
        favours = self._favours(painter, index) if self.fractions else None
        for (first, *rest), sides, smooth, labels in self._tiles(painter, index):
            with torch.no_grad():
                painted = cropped(painter._values(smooth, favours), sides).cpu()
                values = np.asarray(self.sampler.codec(painted, None, labels)[0])
            if not any(rest):
                shape = sides[0], *self.size[1:], *values.shape[len(sides) :]
                band = np.empty(shape, values.dtype)
            ends = np.add(rest, sides[1:]).tolist()
            band[(slice(None), *map(slice, rest, ends))] = values
            if ends == [*self.size[1:]]:
                yield first, band

    @torch.no_grad()
    def _favours(self, painter: TextureGenerator, index: int) -> Tensor:
        """They are fitted to this very sample, whose fractions chance would otherwise move."""
        share, rng = _FITTED_PLACES / math.prod(self.size), randomness.stream(0, "fractions")
        logits = []
        for _, sides, smooth, _ in self._tiles(painter, index):
            rows = cropped(painter._standardised(smooth), sides)[0, painter.amounts :].flatten(1).T
            logits.append(rows.cpu()[torch.from_numpy(rng.random(len(rows)) < share)])
        assert self.fractions is not None
        return favours_for(torch.cat(logits), self.fractions).to(self.sampler.device)

    def _tiles(self, painter: TextureGenerator, index: int) -> Iterator[_Tile]:
        device = self.sampler.device
        tiles = _TILE if device.type == "cpu" else _TILE_ON_A_GPU
        tile = max(painter.cell, tiles[len(self.size) - 1])
        rng = randomness.stream(self.seed, "painting", index)
        angles = angles_of(randomness.normal(rng, 1, len(painter.spec.rhythms))).double()
        vectors = self.vectors
        vectors = None if vectors is None else vectors[[min(index, len(vectors) - 1)]]
        condition = draw_condition(painter.spec, 1, rng, self.label, vectors)
        for origin in itertools.product(*(range(0, side, tile) for side in self.size)):
            turns = torch.tensor(painter.spec.rhythms, dtype=torch.float64) * origin[0] % 1
            now = (angles + 2 * math.pi * turns).float().to(device)
            sides = [min(tile, side - at) for side, at in zip(self.size, origin, strict=True)]
            cells = self._noise(painter, index, origin, sides).to(device)
            with torch.no_grad(), unrounded_convolutions(device):
                smooth = painter._smooth_of_cells(cells, now, condition.to(device).labels)
            yield _Tile(origin, sides, smooth, condition.labels)

    def _noise(
        self, painter: TextureGenerator, index: int, origin: Sequence[int], sides: Sequence[int]
    ) -> Tensor:
        """(1, *cells, depth) for a tile. Each block of cells is seeded by its position."""
        block, cell, depth = _NOISE_BLOCK[len(sides) - 1], painter.cell, painter.cell_size
        wanted = []
        for first, side, whole in zip(origin, sides, self.size, strict=True):
            cells = first // cell + np.arange(-(-side // cell) + painter.margin)
            wanted.append(cells % (whole // cell) if self.periodic else cells)
        spans = [np.unique(cells // block).tolist() for cells in wanted]
        noise = torch.empty(1, *(block * len(span) for span in spans), depth)
        starts = (range(0, block * len(span), block) for span in spans)
        for position, at in zip(itertools.product(*spans), itertools.product(*starts), strict=True):
            rng = randomness.stream(self.seed, "cells", index, *position)
            place = tuple(slice(start, start + block) for start in at)
            noise[0][place] = randomness.normal(rng, *[block] * len(sides), depth)
        for axis, (cells, span) in enumerate(zip(wanted, spans, strict=True), 1):
            places = np.searchsorted(span, cells // block) * block + cells % block
            noise = noise.index_select(axis, torch.from_numpy(places))
        return noise
