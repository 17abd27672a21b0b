"""Crops of a few large fields or scans. They are cut as they are read, so they take no memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wgan.data._base import Array, Indices

SLICES_PER_AXIS = 4
SLICES = 3 * SLICES_PER_AXIS


@dataclass(frozen=True)
class Crops:
    """A store of square crops. For volumes, a sample is a stack of `SLICES` of them.

    Those of a scan are slices of cubes, across each axis in turn; a section stands for all three.
    """

    fields: Sequence[Array]  # Each is (*grid, channels).
    origins: Indices  # (crops, 1 + axes): the field, and the crop's first place in it.
    window: int
    has_channels: bool
    stacked: bool = False
    in_memory = True

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, indices: Indices, /) -> Array:
        depth, first = SLICES if self.stacked else 1, self.fields[0]
        shape = len(indices), depth, self.window, self.window, first.shape[-1]
        values = np.empty(shape, np.result_type(first.dtype, np.float32).newbyteorder("="))
        rows = (indices[:, None] + np.arange(depth)).ravel()
        origins, side = self.origins[rows].tolist(), self.window
        for place, crop in enumerate(values.reshape(-1, *shape[2:])):
            field, *origin = origins[place]
            cut: list[slice | int] = [slice(start, start + side) for start in origin]
            if len(origin) == 3:  # One slice of the cube.
                axis = place % depth // SLICES_PER_AXIS
                cut[axis] = origin[axis] + int(rows[place]) % side
            crop[...] = np.asarray(self.fields[field])[tuple(cut)]  # A memmap slices slowly.
        values = values if self.stacked else values[:, 0]
        return values if self.has_channels else values[..., 0]

    def samples_among(self, rows: Indices, same_field: bool) -> Indices:
        """Those whose crops all lie in the consecutive `rows`."""
        if not self.stacked:
            return rows
        starts, fields = rows[: 1 - SLICES], self.origins[:, 0]
        return starts[fields[starts] == fields[starts + SLICES - 1]] if same_field else starts

    def excerpt(self, side: int) -> Array:
        """(height, width, channels) from the largest field, at most `side` places each way."""
        field = max(self.fields, key=np.size)
        return np.array((field if field.ndim == 3 else field[len(field) // 2])[:side, :side])
