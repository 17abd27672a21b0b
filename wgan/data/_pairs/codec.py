"""Between pairs in the user's units and the stack of maps that training sees."""

import math
from typing import Any

import torch
from torch import Tensor

from wgan._statistics import block_means
from wgan.data._base import Array, Codec
from wgan.data._grids.codec import GridCodec
from wgan.data._grids.phases import PhaseCodec, stored_codec

_SHAPES, _WAVES = 3, 5
_NUMBERS = 4, _SHAPES * 6, _WAVES * 3  # For the choices, the shapes and the blots.


class PairCodec(Codec):
    """A stored sample is (*grid, channels): its outcome's, and those of any input that is given.

    Training sees the outcome, the input, and where the outcome is known, as one stack of channels.
    A past, or a sample with holes, is an input on the outcome's own grid, with NaN for the rest.

    Args:
        outcome: The arguments of the outcome's codec.
        given: Those of a given input's.
        grid: That of a stored sample, with its past.
        factors: How many places of the outcome each of the input spans, along each axis.
        past: The rows of a forecast's input.
        keeps_means: Whether the input is the outcome's block mean.
        dtype: That of the outcomes.
        has_channels: Whether they have a last axis for those.
        given_has_holes: Whether a given input lacked values in training.
        never: Where the outcome is missing in every sample.
        shares_holes: Whether it was mostly missing where the input was.
    """

    never: Tensor | None

    def __init__(
        self,
        outcome: dict[str, Any],
        given: dict[str, Any] | None,
        grid: tuple[int, ...],
        factors: tuple[int, ...],
        past: int,
        keeps_means: bool,
        dtype: str,
        has_channels: bool,
        given_has_holes: bool,
        never: Tensor | None,
        shares_holes: bool = False,
    ) -> None:
        arguments = {
            name: value for name, value in locals().items() if name not in ("self", "__class__")
        }
        super().__init__()
        self._settings, self.outcome = arguments, stored_codec(**outcome)
        self.given = self.outcome if given is None else stored_codec(**given)
        self.grid, self.factors, self.past, self.keeps_means = grid, factors, past, keeps_means
        self.dtype, self.has_channels, self.given_has_holes = dtype, has_channels, given_has_holes
        self.fills_gaps, self.shares_holes = given is None and not past, shares_holes
        self.channels, self.given_channels = len(self.outcome.mean), len(self.given.mean)
        self.dither_size = draws_for_holes(self.channels, grid) if self.fills_gaps else 0
        self.register_buffer("never", never)

    def settings(self) -> dict[str, Any]:
        return self._settings

    def limits(self) -> tuple[Array, Array]:
        return self.outcome.limits()

    def pair(self, values: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor]:
        """Stored samples as inputs, in the form that a user gives them, and as their outcomes."""
        outcomes = values[..., : self.channels]
        if self.past:
            return outcomes[:, : self.past], outcomes[:, self.past :]
        if self.fills_gaps:
            hidden = holes_from(uniform, self.channels, self.grid)
            return outcomes.masked_fill(hidden, torch.nan), outcomes
        firsts = (slice(None, None, factor) for factor in self.factors)
        return values[(slice(None), *firsts, slice(self.channels, None))], outcomes

    def dithered(self, values: Tensor, uniform: Tensor) -> Tensor:
        outcomes, known = _with_known(self.outcome, values[..., : self.channels])
        return torch.cat([outcomes, self.maps_of(self.pair(values, uniform)[0]), known], 1)

    def maps_of(self, inputs: Tensor) -> Tensor:
        """(n, 2 · channels, *grid) on the outcome's grid: the values, and where they are known."""
        maps = torch.cat(_with_known(self.given, inputs), 1)
        if self.past:
            return torch.nn.functional.pad(maps, (0, self.grid[0] - self.past))
        return _like(block_means.repeated(_as_field(maps), self._factors), maps)

    def decoded(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        """A generator's (n, channels, *grid) `outputs`, as (n, *grid, channels) float64 values."""
        values: Tensor = self.outcome(outputs, outputs, None)
        if self.keeps_means:
            values = self._with_means(outputs, inputs.double())
        if self.never is not None:
            values = values.masked_fill(self.never, torch.nan)
        if self.fills_gaps:
            return torch.where(inputs.isnan(), values, inputs.double())
        return values[:, self.past :]

    def typed(self, values: Tensor, inputs: Tensor) -> Tensor:
        """In the type of the training outcomes; or of the `inputs`, if those come back in them."""
        dtype = inputs.dtype if self.fills_gaps else getattr(torch, self.dtype)
        return (values if dtype.is_floating_point else values.round()).to(dtype)

    @property
    def _factors(self) -> tuple[int, int]:
        return (1, *self.factors)[-2], self.factors[-1]

    def _with_means(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        """On the outcomes' own steps, as far as the means allow."""
        codec, means = self.outcome, _as_field(inputs.movedim(-1, 1))[..., None]
        scale, mean, ticks = (
            part.view(-1, 1, 1, 1) for part in (codec.scale, codec.mean, codec.ticks)
        )
        blocks = block_means.as_blocks(_as_field(outputs).double(), self._factors) * scale + mean
        means = torch.where(means.isnan(), blocks.mean(4, keepdim=True), means)
        blocks = block_means.with_means(blocks, means, codec.lowest, codec.highest)
        stepped = block_means.rounded_keeping_sums(blocks * ticks) / ticks
        blocks = torch.where(ticks > 0, stepped, blocks)
        if self.dtype.startswith("float"):
            blocks = block_means.with_means(blocks, means, codec.lowest, codec.highest)
        return _like(block_means.from_blocks(blocks, self._factors), outputs).movedim(1, -1)


def _with_known(codec: GridCodec, values: Tensor) -> tuple[Tensor, Tensor]:
    """In the model's units, with 0 for what is missing; and 1 where nothing is."""
    known = values.isfinite()
    seen = codec.dithered(torch.where(known, values.double(), codec.mean), values)
    if isinstance(codec, PhaseCodec):
        has_phase = known[..., codec.phase_channels].all(-1, keepdim=True)
        known = torch.cat([known[..., codec.amounts], *[has_phase] * len(codec.palette)], -1)
    shown = known.movedim(-1, 1).float()
    return seen * shown, shown


def _as_field(maps: Tensor) -> Tensor:
    return maps.unsqueeze(2) if maps.ndim == 3 else maps


def _like(fields: Tensor, maps: Tensor) -> Tensor:
    return fields.squeeze(2) if maps.ndim == 3 else fields


def draws_for_holes(channels: int, grid: tuple[int, ...]) -> int:
    return sum(_NUMBERS) + channels + math.prod(grid)


def holes_from(uniform: Tensor, channels: int, grid: tuple[int, ...]) -> Tensor:
    """(n, *grid, channels) truths, from `draws_for_holes` uniform numbers for each sample."""
    height, width = (1, *grid)[-2:]
    choices, shapes, waves, by_channel, by_place = uniform.float().split(
        [*_NUMBERS, channels, height * width], 1
    )
    style, amount, direction, spares_channels = choices[:, :, None, None].unbind(1)
    down, across = ((torch.arange(n, device=uniform.device) + 0.5) / n for n in (height, width))
    down, by_place = down[:, None], by_place.unflatten(1, (height, width))

    lines = by_place[:, :1]
    if height > 1:
        lines = torch.where(direction < 0.5, lines, by_place[:, :, :1])
    scattered = torch.where(style < 0.08, lines < 0.5 * amount, by_place < 0.9 * amount)
    blots = _smooth_noise(waves, down, across) > 1.2 * amount
    holes = torch.where(style < 0.3, blots, _boxes_and_ovals(shapes, down, across))
    holes = torch.where(style < 0.18, scattered, holes)

    # One sensor may fail while the others go on.
    failing = (by_channel <= by_channel.amin(1, keepdim=True).clamp(min=0.4))[:, None, None]
    failing = failing | (spares_channels[..., None] > 0.3)
    return (holes[..., None] & failing).reshape(-1, *grid, channels)


def _boxes_and_ovals(uniform: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """One to three, which may touch the border."""
    numbers = uniform.view(-1, 6, _SHAPES, 1, 1)
    row, column, height, width, is_oval, is_there = numbers.unbind(1)
    is_signal = len(down) == 1
    sideways = (across - column).abs() / (0.02 + 0.18 * width if is_signal else 0.06 + 0.26 * width)
    upward = (down - row).abs() / (0.06 + 0.26 * height) * (not is_signal)
    inside = torch.where(is_oval < 0.3, sideways.hypot(upward), sideways.maximum(upward)) < 1
    return (inside & (is_there <= is_there.amin(1, keepdim=True).clamp(min=0.5))).any(1)


def _smooth_noise(uniform: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """Of about unit variance."""
    vertical, horizontal, phase = (uniform.view(-1, 3, _WAVES, 1, 1) - 0.5).unbind(1)
    turns = 5 * (vertical * down + horizontal * across) + phase
    return (2 * math.pi * turns).cos().sum(1) * (2 / _WAVES) ** 0.5
