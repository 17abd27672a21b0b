"""Members of an ensemble for each input of a paired run, drawn a block at a time."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

import numpy as np
import torch
from torch import Tensor

from wgan._runs.sampler import Sampler, Samples
from wgan._runtime import WganError, randomness
from wgan._runtime.device import CPU, require_memory, unrounded_convolutions
from wgan.data import Array, PairSpec
from wgan.data._grids.levels import nearest_known
from wgan.data._pairs.codec import PairCodec
from wgan.data._pairs.inputs import Inputs
from wgan.models import PairedGenerator

_VALUES_AT_ONCE = 2**16  # Fixed for good: the size of a block decides which members a seed gives.
_BYTES_FOR_A_PLACE = 400  # What a pass of the default network takes.
_LONGEST_FORECAST = 2**24


class PairSampler(Sampler):
    generator: PairedGenerator
    codec: PairCodec
    spec: PairSpec

    def forward(self, noise: Tensor, inputs: Tensor) -> Tensor:  # type: ignore[override]
        """(n, *grid, channels) float64 outcomes, from `inputs` in that layout."""
        maps = self.codec.maps_of(inputs)
        outputs = self.generator.draw(noise.to(self.device), maps.to(self.device))
        return self.codec.decoded(outputs.cpu(), inputs)

    def grid_for(self, inputs: tuple[int, ...]) -> tuple[int, ...]:
        """That of an outcome, for inputs on this grid."""
        pairs = zip(inputs, self.spec.factors, strict=True)
        return (
            self.spec.window if self.spec.past else tuple(side * factor for side, factor in pairs)
        )

    def has_channels(self, inputs_have_channels: bool) -> bool:
        return inputs_have_channels if self.codec.fills_gaps else self.codec.has_channels


def checked_length(spec: PairSpec, size: object) -> int | None:
    if size is None:
        return None
    if not spec.past:
        raise WganError("The input sets the size of this run's outcomes. Leave out size=.")
    sides = np.ravel(np.asarray(size, object)).tolist()
    if len(sides) != 1 or type(sides[0]) is not int or not 1 <= sides[0] <= _LONGEST_FORECAST:
        raise WganError(f"size={size} is no length. Give size=[rows], up to {_LONGEST_FORECAST:,}.")
    return sides[0]


@dataclass(frozen=True)
class Ensembles(Samples):
    """`count` members for each of the `inputs`. As one array, they are (count, inputs, ...)."""

    sampler: PairSampler
    _: KW_ONLY
    inputs: Inputs
    length: int | None = None  # Of a forecast.

    @property
    def _places(self) -> Array | None:
        return self.inputs.stamps and self.inputs.stamps.places

    @property
    def grid(self) -> tuple[int, ...]:
        own = self.sampler.grid_for(self.inputs.values.shape[1:-1])
        if self._places is not None:
            return self._places.shape
        return len(self.inputs), *(own if self.length is None else (self.length,))

    def pieces(self) -> Iterator[Array]:
        """(1, rows, ...): the first member for each input in turn, then the second, and so on."""
        inputs, *grid = self.grid
        needed = _BYTES_FOR_A_PLACE * math.prod(grid)
        device, what = self.sampler.device, f"An outcome of size {grid}"
        require_memory(needed, CPU, what, "Give smaller inputs.")
        if self.length is None:
            require_memory(needed, device, what, "Give smaller inputs, or add device=cpu.")
        own = self.sampler.grid_for(self.inputs.values.shape[1:-1])
        each = math.prod(own) * self.sampler.codec.channels
        size, total = max(1, _VALUES_AT_ONCE // each), self.count * inputs
        together = size * self.sampler.blocks_at_once(size * each)
        for start in range(0, total, together):
            rows = np.arange(start, min(start + together, total)) % inputs
            given = self.inputs[rows]
            holes = np.isnan(given).any(-1, keepdims=True) if self.inputs.passes_holes_on else None
            if holes is not None and not self.sampler.codec.given_has_holes:
                given = np.stack([*map(_from_the_nearest, given)])  # The network has seen no hole.
            with unrounded_convolutions(device):
                values = self._drawn(torch.from_numpy(given), own, start // size, size).numpy()
            if holes is not None:
                for axis, factor in enumerate(self.sampler.spec.factors, 1):
                    holes = holes.repeat(factor, axis)
                values = np.where(holes, np.nan, values.astype(np.result_type(values, np.float32)))
            if self._places is not None:
                values = values[np.arange(len(rows))[:, None], self._places[rows]]
            yield (
                values if self.sampler.has_channels(self.inputs.has_channels) else values[..., 0]
            )[None]

    @torch.no_grad()
    def _drawn(self, inputs: Tensor, grid: tuple[int, ...], first: int, size: int) -> Tensor:
        """For blocks of `size` from the `first` on. A long forecast goes on from its own rows."""
        sampler, parts, given = self.sampler, list[Tensor](), inputs
        for turn in range(-(-(self.length or 1) // grid[0])):
            if parts:
                given = torch.cat([given.double(), parts[-1]], 1)[:, -sampler.spec.past :]
            noise = [
                randomness.normal(
                    randomness.stream(self.seed, "members", block, turn),
                    len(rows),
                    *sampler.generator.noise_shape(grid),
                )
                for block, rows in enumerate(inputs.split(size), first)
            ]
            parts.append(sampler(torch.cat(noise), given))
        return sampler.codec.typed(torch.cat(parts, 1)[:, : self.length], inputs)

    def whole(self) -> Array:
        filled, total = 0, self.count * len(self.inputs)
        codec, remedy = self.sampler.codec, "Lower n, or write them to a file."
        each = self.inputs[:1].itemsize if codec.fills_gaps else np.dtype(codec.dtype).itemsize
        needed = self.count * math.prod(self.grid) * codec.channels * each
        require_memory(needed, CPU, f"n={self.count:,}", remedy)
        for (rows,) in self.pieces():
            if not filled:
                values = np.empty((total, *rows.shape[1:]), rows.dtype)
            values[filled : filled + len(rows)], filled = rows, filled + len(rows)
        return values.reshape(self.count, len(self.inputs), *values.shape[1:])


def _from_the_nearest(values: Array) -> Array:
    """Each missing value of one input is that of the nearest place that has one, or 0."""
    holes = np.isnan(values)
    return np.nan_to_num(values.flat[nearest_known(holes)].reshape(values.shape))
