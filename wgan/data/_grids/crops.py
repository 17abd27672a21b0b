"""Crops of a few large fields or scans. They are cut as they are read, so they take no memory.

The fields are tiled with blocks, and some blocks are held out whole.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wgan._runtime import WganError
from wgan._runtime.randomness import stream
from wgan.data._base import TEST, TRAIN, VALIDATION, Array, Indices

SLICES_PER_AXIS = 4
SLICES = 3 * SLICES_PER_AXIS
_BLOCK = 1.25  # In windows, along each axis.
_TRAINING_CROPS, _HELD_OUT_CROPS, _CROPS_PER_BLOCK = 250_000, 2000, 64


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


class Blocks:
    """Of fields with some `sides`. `spoilt` marks the crops with a hole, where a field has any."""

    def __init__(
        self, sides: Sequence[Sequence[int]], window: int, spoilt: Mapping[int, Array]
    ) -> None:
        self.sides, self.window, self.spoilt = np.array(sides), window, spoilt
        roomy = (self.sides // (_BLOCK * window)).astype(np.int64)
        self.counts = np.maximum(roomy, np.minimum(2, self.sides // window))
        totals = self.counts.prod(1)
        self.first = np.cumsum(totals) - totals
        self.field = np.repeat(np.arange(len(totals)), totals)
        self.strides = totals[:, None] // self.counts.cumprod(1)
        self.rng = stream(0, "crops")

    def split(
        self, holdout: float | None, classes: Array | None, given: Array | None, origin: object
    ) -> list[Indices]:
        """The origins of the training, validation and test crops. No two parts share a place.

        `classes` and the parts that the user has `given` are those of each field.
        """
        trials = self._inside(np.arange(len(self.field)).repeat(16 if self.spoilt else 1))
        usable = self.rng.permutation(np.unique(self._block_at(trials[:, 0], trials[:, 1:])))
        parts = np.full(len(self.field), TRAIN) if given is None else given[self.field]
        spare = usable[parts[usable] == TRAIN]
        groups = np.zeros(len(spare)) if classes is None else classes[self.field[spare]]
        spare = np.delete(spare, np.unique(groups, return_index=True)[1])  # One of each trains.
        share = 0.1 if holdout is None else holdout
        each = max(1, min(round(share * len(usable) / 2), len(spare) // 2))
        for place, part in enumerate((VALIDATION, TEST)):
            if not (parts[usable] == part).any():
                parts[spare[place * each : (place + 1) * each]] = part
        members = [usable[parts[usable] == part] for part in (TRAIN, VALIDATION, TEST)]
        if not all(map(len, members)):
            raise WganError(
                f"{origin} is too small for data.window={self.window}: training, validation and "
                "test each need a region of their own, without missing values. Lower it, to half "
                "of the shortest side or less."
            )
        return [self._training(members[TRAIN], parts), *map(self._held_out, members[1:])]

    def anywhere(self, count: int, each: int) -> Indices:
        """From at most `count` blocks in a random order, `each` crops in a row."""
        return self._inside(self.rng.permutation(len(self.field))[:count].repeat(each))

    def _held_out(self, blocks: Indices) -> Indices:
        count = min(_HELD_OUT_CROPS, _CROPS_PER_BLOCK * len(blocks))
        return self._inside(self.rng.choice(blocks, count * (64 if self.spoilt else 1)))[:count]

    def _training(self, usable: Indices, parts: Array) -> Indices:
        """They may straddle blocks. A crop is no larger than one, so its corners tell which."""
        blocks = self.rng.choice(np.flatnonzero(parts == TRAIN), _TRAINING_CROPS)
        fields, (low, high) = self.field[blocks], self._bounds(blocks)
        places = self.rng.integers(low, high)
        fits = (places + self.window <= self.sides[fields]).all(1)
        fields, places = fields[fits], places[fits]
        clear = np.ones(len(fields), bool)
        for corner in itertools.product((0, self.window - 1), repeat=places.shape[1]):
            clear &= parts[self._block_at(fields, places + corner)] == TRAIN
        straddling = self._whole(np.c_[fields, places][clear])
        within = self._inside(self.rng.permutation(np.resize(usable, len(usable) + 1000)))
        return self.rng.permutation(np.r_[straddling, within])

    def _inside(self, blocks: Indices) -> Indices:
        """A crop within each of the `blocks`, unless it holds a hole."""
        low, high = self._bounds(blocks)
        places = self.rng.integers(low, high - self.window + 1)
        return self._whole(np.c_[self.field[blocks], places])

    def _whole(self, origins: Indices) -> Indices:
        kept = np.ones(len(origins), bool)
        for field, spoilt in self.spoilt.items():
            rows = origins[:, 0] == field
            kept[rows] = ~spoilt[tuple(origins[rows, 1:].T)]
        return origins[kept]

    def _bounds(self, blocks: Indices) -> tuple[Indices, Indices]:
        fields = self.field[blocks]
        sides, counts = self.sides[fields], self.counts[fields]
        index = (blocks - self.first[fields])[:, None] // self.strides[fields] % counts
        return -(-index * sides // counts), -(-(index + 1) * sides // counts)

    def _block_at(self, fields: Indices, places: Indices) -> Indices:
        index = places * self.counts[fields] // self.sides[fields]
        return np.asarray(self.first[fields] + (index * self.strides[fields]).sum(1))
