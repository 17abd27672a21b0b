"""A generator for data that looks alike everywhere, which paints samples of any size."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Count
from wgan.data import Condition, GridSpec, Spec
from wgan.data._grids.crops import SLICES, SLICES_PER_AXIS
from wgan.models._base import Generator, LabelShift, as_uniform, require_kind
from wgan.models._grids.convolutions import LEAK, Convolution, Doubling, as_maps, cropped, shifted
from wgan.models._grids.spectrum import SpectralFilter
from wgan.models._quantiles import Staircase

Size = tuple[int, ...]
_COARSE_SOURCES, _MOST_SOURCES = 16, 8  # Numbers of noise at each place of a map.
_PILOT_PLACES = 2**17
_SHARPNESS = 2.0
_OVERSHOOT = 1.1  # So that finite logits reach the values inside a phase.


class _Design(NamedTuple):
    width: int
    taps: int
    colour_taps: int  # Of the fitted filter that the output goes through.
    most_doublings: int
    keeps_loudness: bool = False  # In part, for a signal's impacts and beats.


_BY_AXES = {1: _Design(16, 5, 65, 10, True), 2: _Design(16, 3, 1, 5), 3: _Design(8, 3, 1, 4)}


class _Level(nn.Module):
    """Twice the places of the level before, with fresh noise."""

    def __init__(self, spec: GridSpec, inputs: int, width: int, kernel: Size, sources: int) -> None:
        super().__init__()
        self.doubling, self.shift = Doubling(inputs, width, kernel), LabelShift(spec, width, 0.3)
        self.noise = nn.Parameter(0.2 * torch.randn(width, sources))
        self.keeps_loudness = _BY_AXES[len(spec.window)].keeps_loudness

    def forward(self, maps: Tensor, noise: Tensor, labels: Tensor | None) -> Tensor:
        maps = cropped(self.doubling(maps), noise.shape[1:-1])
        maps = maps + functional.linear(noise, self.noise).movedim(-1, 1)
        maps = shifted(maps, self.shift, labels)
        # Each place is normalised by itself, since any statistic of a whole map would leave seams.
        scale = (maps.square().mean(1, keepdim=True) + 1e-4).rsqrt()
        maps = maps * (scale.sqrt() if self.keeps_loudness else scale)
        return functional.leaky_relu(maps, LEAK, inplace=True)


class TextureGenerator(Generator):
    """Convolutions without padding, with fresh noise at every scale. It starts from random weights.

    Each place depends only on the noise around it, so more noise gives a larger sample.

    Args:
        spec: What the network needs to know about the data.
        width: The channels of the finest map; by default 16, and 8 for volumes.
            Coarser maps have up to four times as many.
    """

    _is_fitted_to_data = True
    scale: Tensor
    offset: Tensor

    def __init__(self, spec: Spec, width: Count | None = None) -> None:
        require_kind(spec, "signals and fields", "generator=texture")
        assert isinstance(spec, GridSpec)
        super().__init__()
        self.spec, outputs, own = spec, spec.shape[0], _BY_AXES[len(spec.window)]
        self.amounts, self.taps, clocks = outputs - spec.phases, own.taps, 2 * len(spec.rhythms)
        # Each place of the coarsest map, a cell, spans about half a window.
        doublings = min(max(1, int(math.log2(min(spec.window) / 2))), own.most_doublings)
        self.cell = 2**doublings
        kernel = (1, own.taps) if len(spec.window) == 1 else (own.taps,) * len(spec.window)
        width = width or max(own.width, outputs)
        widths = [width * min(4, level + 1) for level in range(doublings, -1, -1)]
        self.sources = [_COARSE_SOURCES] + [min(max(2, outputs), _MOST_SOURCES)] * doublings
        self.first = Convolution(self.sources[0] + clocks, widths[0], kernel)
        self.second = Convolution(widths[0], widths[0], kernel)
        self.levels = nn.ModuleList(
            _Level(spec, *pair, kernel, sources + clocks)
            for pair, sources in zip(itertools.pairwise(widths), self.sources[1:], strict=True)
        )
        self.last = Convolution(widths[-1], outputs, kernel)
        self.gain = nn.Parameter(torch.ones(outputs))
        self.register_buffer("scale", torch.ones(outputs))
        self.register_buffer("offset", torch.zeros(outputs))
        self.colour_taps = min(own.colour_taps, spec.window[0] // 8 * 2 + 1) if self.amounts else 1
        mixes = self.amounts and not spec.is_volume
        self.colour = SpectralFilter(self.amounts, (1, self.colour_taps), 0.5) if mixes else None
        self.staircases = nn.ModuleDict({str(channel): Staircase() for channel in spec.stepped})
        self._lay_out_the_noise()

    def _lay_out_the_noise(self) -> None:
        """`forward` takes just what a window needs, in one row; `_paint` takes whole cells."""
        spec, axes = self.spec, len(self.spec.window)
        shapes = zip(self._sizes(spec.window), self.sources, strict=True)
        self.noise_shapes = [(*size, sources) for size, sources in shapes]
        clocks, slices = len(spec.rhythms), SLICES if spec.is_volume else 0
        self.noise_parts = [*map(math.prod, self.noise_shapes), clocks, slices]
        self.cell_parts = [count * 2 ** (axes * level) for level, count in enumerate(self.sources)]
        self.noise_size, self.cell_size = sum(self.noise_parts), sum(self.cell_parts)
        self.margin = self._sizes([self.cell])[0][0] - 1

    def _sizes(self, size: Sequence[int]) -> list[Size]:
        """The places of each level's noise, from the coarsest on, for a sample of `size`."""
        lost = self.taps - 1
        sizes = [tuple(side + lost + self.colour_taps - 1 for side in size)]
        for _ in self.levels:
            sizes.insert(0, tuple((side + lost + 1) // 2 for side in sizes[0]))
        return [tuple(side + 2 * lost for side in sizes[0]), *sizes[1:]]

    @torch.no_grad()
    def initialise(self, samples: Tensor, labels: Tensor | None) -> None:
        # The first samples get the data's mean, spread and shares.
        if self.colour is not None:
            self.colour.fit(as_maps(samples[:, : self.amounts]))
        for channel, staircase in self.staircases.items():
            assert isinstance(staircase, Staircase)
            staircase.fit(samples[:, int(channel)])
        rows = torch.arange(max(2, _PILOT_PLACES // math.prod(self.spec.window))) % len(samples)
        *maps, clocks, _ = torch.randn(len(rows), self.noise_size).split(self.noise_parts, 1)
        pilot = self._smooth(
            self._shaped(maps), angles_of(clocks), Condition.of(labels)[rows].labels
        )
        spread, mean = torch.std_mean(pilot.transpose(0, 1).flatten(1), 1)
        self.gain.fill_(1)
        self.scale[:], self.offset[:] = 1 / spread, -mean / spread
        if self.spec.phases:
            logits = self._standardised(pilot)[:, self.amounts :]
            self.offset[self.amounts :] += offsets_for_shares(logits, samples[:, self.amounts :])

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        # Training sees a volume as some of its slices.
        *maps, clocks, places = noise.split(self.noise_parts, 1)
        smooth = self._smooth(self._shaped(maps), angles_of(clocks), labels)
        return self._values(_slices(smooth, places) if self.spec.is_volume else smooth)

    def _whole(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        """Like `forward`, but all of a volume."""
        *maps, clocks, _ = noise.split(self.noise_parts, 1)
        return self._values(self._smooth(self._shaped(maps), angles_of(clocks), labels))

    def _paint(self, cells: Tensor, angles: Tensor, labels: Tensor | None) -> Tensor:
        """A sample of any size, from standard normal noise of shape (n, *counts, `cell_size`).

        Each axis gets `cell` places for each of its cells beyond `margin`. `angles` (n, rhythms)
        sets the clocks at the first place.
        """
        return self._values(self._smooth_of_cells(cells, angles, labels))

    def _smooth_of_cells(self, cells: Tensor, angles: Tensor, labels: Tensor | None) -> Tensor:
        sizes = self._sizes([(count - self.margin) * self.cell for count in cells.shape[1:-1]])
        parts = enumerate(cells.split(self.cell_parts, -1))
        maps = [_unfolded(part, 2**level, sizes[level]) for level, part in parts]
        return self._smooth(maps, angles, labels)

    def _shaped(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [
            part.unflatten(1, shape) for part, shape in zip(maps, self.noise_shapes, strict=True)
        ]

    def _smooth(self, noise: list[Tensor], angles: Tensor, labels: Tensor | None) -> Tensor:
        is_signal = len(self.spec.window) == 1
        if is_signal:
            steps = (self.cell >> level for level in range(len(noise)))
            pairs = zip(noise, steps, strict=True)
            noise = [self._with_clocks(part, step, angles)[:, None] for part, step in pairs]
        maps = functional.leaky_relu(self.first(noise[0].movedim(-1, 1)), LEAK)
        maps = functional.leaky_relu(self.second(maps), LEAK)
        for level, fresh in zip(self.levels, noise[1:], strict=True):
            maps = level(maps, fresh, labels)
        maps = self.last(maps).float()
        if self.colour is not None:
            amounts, logits = maps.split([self.amounts, self.spec.phases], 1)
            maps = self.colour(amounts)
            if self.spec.phases:
                logits = logits.narrow(3, self.colour_taps // 2, maps.shape[3])
                maps = torch.cat([maps, logits], 1)
        return maps[:, :, 0] if is_signal else maps

    def _with_clocks(self, noise: Tensor, step: int, angles: Tensor) -> Tensor:
        if not self.spec.rhythms:
            return noise
        # An export would write its device into an `arange`, and then run on no other.
        places = torch.ones_like(noise[0, :, 0], dtype=torch.int64).cumsum(0) - 1
        turns = torch.stack([places * (rhythm * step % 1) for rhythm in self.spec.rhythms], 1)
        now = angles[:, None] + 2 * math.pi * turns
        return torch.cat([noise, 2**0.5 * now.cos(), 2**0.5 * now.sin()], 2)

    def _standardised(self, smooth: Tensor) -> Tensor:
        channels = (-1, *[1] * (smooth.ndim - 2))
        return torch.addcmul(
            self.offset.view(channels), smooth, (self.gain * self.scale).view(channels)
        )

    def _values(self, smooth: Tensor, favours: Tensor | None = None) -> Tensor:
        """`favours` are added to the phases' logits."""
        values = self._standardised(smooth)
        if not (self.staircases or self.spec.phases):
            return values
        parts = [values[:, channel : channel + 1] for channel in range(self.amounts)]
        for channel, staircase in self.staircases.items():
            parts[int(channel)] = staircase(parts[int(channel)])
        if self.spec.phases:
            logits = values[:, self.amounts :]
            if favours is not None:
                logits = logits + favours.view(-1, *[1] * (logits.ndim - 2))
            parts.append(soft_phases(logits))
        return torch.cat(parts, 1)


def angles_of(normal: Tensor) -> Tensor:
    return 2 * math.pi * as_uniform(normal)


def _slices(volumes: Tensor, noise: Tensor) -> Tensor:
    """Some across each axis in turn, one from each part of it."""
    side, parts = volumes.shape[2], torch.arange(SLICES, device=noise.device) % SLICES_PER_AXIS
    places = ((parts + as_uniform(noise)) * (side / SLICES_PER_AXIS)).long().clamp(max=side - 1)
    stacks = [
        volumes.movedim(axis, 2).take_along_dim(own[:, None, :, None, None], 2)
        for axis, own in enumerate(places.chunk(3, 1), 2)
    ]
    return torch.cat(stacks, 2)


def _unfolded(cells: Tensor, factor: int, size: Size) -> Tensor:
    """Each cell's numbers, spread over `factor` places along each axis, as far as `size`."""
    for axis, side in enumerate(size, 1):
        spread = cells.unflatten(-1, (factor, -1)).movedim(-2, axis + 1)
        cells = spread.flatten(axis, axis + 1).narrow(axis, 0, side)
    return cells


def soft_phases(logits: Tensor) -> Tensor:
    """(n, phases, *grid), from about −1 to 1, as a `PhaseCodec` shows the real ones."""
    even = 1 / logits.shape[1]
    shares = (_SHARPNESS * logits).contiguous().softmax(1)
    return 2 * (even + _OVERSHOOT * (shares - even)) - 1


def offsets_for_shares(logits: Tensor, signs: Tensor) -> Tensor:
    """What to add to each phase's logits so that it wins as often as in the real `signs`."""
    rows = logits.movedim(1, -1).flatten(0, -2)[:: 1 + logits[:, 0].numel() // 2**15]
    wanted = (signs > 0).transpose(0, 1).flatten(1).float().mean(1) + 1e-6
    offsets = torch.zeros_like(wanted)
    for _ in range(60):
        shares = (8 * (rows + offsets)).softmax(1).mean(0) + 1e-6
        offsets += 0.2 * (wanted / shares).log()
    return offsets
