"""Which values are black and white, in images that are not stored as bytes."""

from collections.abc import Sequence

import numpy as np

from wgan.data._base import Array

Range = tuple[float, float]
UNIT, SIGNED, BYTE, WORD = (0, 1), (-1, 1), (0, 255), (0, 65535)


def first_around(extremes: Range, ranges: Sequence[Range], slack: float = 0.0) -> Range | None:
    """The first of `ranges` that holds the `extremes`, once widened by the share `slack`."""
    for black, white in ranges:
        margin = 1e-3 + slack * (white - black)
        if black - margin <= extremes[0] and extremes[1] <= white + margin:
            return black, white
    return None


def suits(usual: Range | None, extremes: Range) -> bool:
    """Whether a usual range leaves the images at least a quarter of the grey levels."""
    span = extremes[1] - extremes[0]
    return usual is not None and (span == 0 or 4 * span >= usual[1] - usual[0])


def as_bytes(pixels: Array, black: float, white: float) -> Array:
    scaled = (pixels.astype(np.float64) - black) * (255 / (white - black))
    return scaled.round().clip(0, 255).astype(np.uint8)
