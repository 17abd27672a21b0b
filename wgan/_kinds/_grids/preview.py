"""Signals and fields, drawn without matplotlib. Both take (n, channels, *grid) samples."""

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from wgan._plots import GENERATED, REAL
from wgan.data import Array

CHANNELS = 6  # The first so many are shown.
_WIDTH, _HEIGHT, _TILE, _CAPTION = 320, 90, 96, 14
_DARK_TO_LIGHT = [ImageColor.getrgb(colour) for colour in ("#00224e", "#7d7c78", "#fee838")]


def shared_range(samples: Array) -> tuple[float, float]:
    low, high = np.quantile(samples, [0.002, 0.998])
    return (low, high) if high > low else (low - 1, high + 1)


def colour_power(samples: Array) -> float:
    """Below 1 for skewed values such as rain, which would leave a plain scale nearly all dark."""
    low, high = shared_range(samples)
    usual = float(((samples - low) / (high - low)).clip(0, 1).mean())
    return max(0.25, float(np.log(0.4) / np.log(usual))) if 0 < usual < 0.2 else 1.0


def curves(real: Array, fake: Array) -> Array:
    channels = min(real.shape[1], CHANNELS)
    picture = Image.new("RGB", (2 * _WIDTH, _CAPTION + channels * _HEIGHT), "white")
    pen = ImageDraw.Draw(picture)
    for side, (signals, colour, name) in enumerate(
        [(real, REAL, "real"), (fake, GENERATED, "generated")]
    ):
        pen.text((side * _WIDTH + 4, 1), name, colour)
        x = _WIDTH * (side + np.linspace(0.02, 0.98, real.shape[2]))
        for channel in range(channels):
            low, high = shared_range(real[:, channel])
            shares = np.nan_to_num((signals[:6, channel] - low) / (high - low)).clip(-0.05, 1.05)
            for y in _CAPTION + _HEIGHT * (channel + 0.93 - 0.86 * shares):
                pen.line(np.c_[x, y].ravel().tolist(), colour)
    return np.asarray(picture)


def tiles(real: Array, fake: Array) -> Array:
    """A row for each channel: two real fields, and then six generated ones, on one scale."""
    shown, channels = np.concatenate([real[:2], fake[:6]]), min(real.shape[1], CHANNELS)
    height, width = (max(8, round(side * _TILE / max(real.shape[2:]))) for side in real.shape[2:])
    size = len(shown) * (width + 2), _CAPTION + channels * (height + 2)
    picture = Image.new("RGB", size, "white")
    for channel in range(channels):
        (low, high), power = shared_range(real[:, channel]), colour_power(real[:, channel])
        stops = np.linspace(0, 1, len(_DARK_TO_LIGHT))
        for place, field in enumerate(np.nan_to_num(shown[:, channel])):
            field = ((field - low) / (high - low)).clip(0, 1) ** power
            colours = np.dstack(
                [np.interp(field, stops, ramp) for ramp in np.transpose(_DARK_TO_LIGHT)]
            )
            tile = Image.fromarray(colours.astype(np.uint8)).resize(
                (width, height), Image.Resampling.BOX
            )
            picture.paste(tile, (place * (width + 2), _CAPTION + channel * (height + 2)))
    pen = ImageDraw.Draw(picture)
    pen.text((0, 1), "real", REAL)
    pen.text((2 * (width + 2), 1), "generated", GENERATED)
    return np.asarray(picture)
