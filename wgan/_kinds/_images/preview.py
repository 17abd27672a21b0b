"""Many images as one picture."""

import math

import numpy as np

from wgan.data import Array


def grid(images: Array, columns: int | None = None) -> Array:
    """(n, height, width, channels) images as one RGB picture, with white lines between them."""
    columns = columns or math.ceil(len(images) ** 0.5)
    rows = math.ceil(len(images) / columns)
    padding = (0, rows * columns - len(images)), (1, 1), (1, 1), (0, 0)
    cells = np.pad(np.broadcast_to(images, (*images.shape[:3], 3)), padding, constant_values=255)
    return np.vstack([np.hstack(list(row)) for row in np.split(cells, rows)])
