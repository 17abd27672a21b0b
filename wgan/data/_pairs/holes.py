"""The holes that a run learns to fill: boxes, ovals, blots, stripes and scattered places."""

import math

import torch
from torch import Tensor

_SHAPES, _WAVES = 3, 5
_NUMBERS = 4, _SHAPES * 6, _WAVES * 3  # For the choices, the shapes and the blots.


def draws_for(channels: int, grid: tuple[int, ...]) -> int:
    return sum(_NUMBERS) + channels + math.prod(grid)


def holes_from(uniform: Tensor, channels: int, grid: tuple[int, ...]) -> Tensor:
    """(n, *grid, channels) truths, from a row of `draws_for` uniform numbers for each sample."""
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
