"""Quick pictures without matplotlib, cheap enough to draw while training."""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw

from wgan._metrics.tables import coarse_codes
from wgan.data import Data
from wgan.data._base import Array
from wgan.data._table.codec import TableCodec

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
REAL, GENERATED = "#0072B2", "#E69F00"


def grid(images: Array, columns: int | None = None) -> Array:
    """(n, height, width, channels) images as one RGB picture, with white lines between them."""
    columns = columns or math.ceil(len(images) ** 0.5)
    rows = math.ceil(len(images) / columns)
    padding = (0, rows * columns - len(images)), (1, 1), (1, 1), (0, 0)
    cells = np.pad(np.broadcast_to(images, (*images.shape[:3], 3)), padding, constant_values=255)
    height, width = cells.shape[1:3]
    return (
        cells.reshape(rows, columns, height, width, 3).swapaxes(1, 2).reshape(rows * height, -1, 3)
    )


def plane(basis: Array) -> tuple[Callable[[Array], Array], tuple[str, str]]:
    """A view of points in two dimensions, and the names of its axes."""
    if basis.shape[1] == 2:
        return (lambda points: points), ("x0", "x1")
    if basis.shape[1] == 1:
        return (lambda p: np.c_[p, np.random.default_rng(0).random(len(p))]), ("x0", "jitter")
    mean, scale = basis.mean(0, dtype=np.float64), basis.std(0, dtype=np.float64)
    scale = np.where(scale > 0, scale, 1)
    axes = np.linalg.svd((basis[:2000] - mean) / scale, full_matrices=False)[2][:2]
    return (lambda points: (points - mean) / scale @ axes.T), (
        "principal axis 1",
        "principal axis 2",
    )


def preview(data: Data, real: Array, fake: Array) -> Array:
    if data.spec.kind == "images":
        return grid(fake)
    if isinstance(data.codec, TableCodec):
        return _column_bars(data.codec, real, fake)
    view, side = plane(real)[0], 400
    real, fake = view(real), view(fake)
    low, span = real.min(0), np.where(np.ptp(real, axis=0) > 0, np.ptp(real, axis=0), 1)
    picture = Image.new("RGB", (side, side), "white")
    pen = ImageDraw.Draw(picture)
    for points, colour, name, top in ((real, REAL, "real", 4), (fake, GENERATED, "generated", 16)):
        places = np.nan_to_num((points - low) / span * 0.8 + 0.1).clip(-1, 2) * [side, -side] + [
            0,
            side,
        ]
        for offset in ((0, 0), (1, 0), (0, 1), (1, 1)):
            pen.point((places + offset).ravel().tolist(), colour)
        pen.text((4, top), name, colour)
    return np.asarray(picture)


def _column_bars(codec: TableCodec, real: Array, fake: Array) -> Array:
    shown, width, height, levels = codec.modelled[:24], 150, 90, 10
    picture = Image.new("RGB", (4 * width, math.ceil(len(shown) / 4) * height + 14), "white")
    pen = ImageDraw.Draw(picture)
    pen.text((4, 0), "real", REAL)
    pen.text((34, 0), "generated", GENERATED)
    for place, index in enumerate(sorted(shown)):
        column, left, bottom = (
            codec.columns[index],
            place % 4 * width + 4,
            (place // 4 + 1) * height + 10,
        )
        codes = (
            coarse_codes(column, each[:, index], real[:, index], levels) for each in (real, fake)
        )
        shares = np.array([np.bincount(each, minlength=levels + 1) / len(each) for each in codes])
        pen.text((left, bottom - height + 8), column.name[:24], "black")
        for (side, level), share in np.ndenumerate(shares / shares.max()):
            x = left + 12 * level + 5 * side
            if share:
                pen.rectangle(
                    (x, bottom - share * (height - 24), x + 4, bottom), (REAL, GENERATED)[side]
                )
    return np.asarray(picture)
