"""Each column's shares, drawn without matplotlib."""

import math

import numpy as np
from PIL import Image, ImageDraw

from wgan._kinds._table.metrics import coarse_codes
from wgan._plots import GENERATED, REAL
from wgan.data import Array
from wgan.data._table.codec import TableCodec

_WIDTH, _HEIGHT, _LEVELS = 150, 90, 10


def column_bars(codec: TableCodec, real: Array, fake: Array) -> Array:
    shown = codec.varying[:24]
    picture = Image.new("RGB", (4 * _WIDTH, math.ceil(len(shown) / 4) * _HEIGHT + 14), "white")
    pen = ImageDraw.Draw(picture)
    pen.text((4, 0), "real", REAL)
    pen.text((34, 0), "generated", GENERATED)
    for place, index in enumerate(shown):
        column = codec.columns[index]
        left, bottom = place % 4 * _WIDTH + 4, (place // 4 + 1) * _HEIGHT + 10
        codes = [coarse_codes(column, v[:, index], real[:, index], _LEVELS) for v in (real, fake)]
        shares = np.array([np.bincount(code, minlength=_LEVELS + 1) / len(code) for code in codes])
        pen.text((left, bottom - _HEIGHT + 8), column.name[:24], "black")
        for (side, level), share in np.ndenumerate(shares / shares.max()):
            x, top = left + 12 * level + 5 * side, bottom - share * (_HEIGHT - 24)
            if share:
                pen.rectangle((x, top, x + 4, bottom), GENERATED if side else REAL)
    return np.asarray(picture)
