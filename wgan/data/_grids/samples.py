"""Checking signals or fields, and making `Data` of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from wgan._runtime.device import CPU, require_memory
from wgan._runtime.errors import WganError
from wgan.data import _base
from wgan.data._base import Array, Data, Spec, Split
from wgan.data._grids.codec import GridCodec, fit_grid_codec

SHORTEST = 2
MOST_VALUES = 2**22  # In one sample.
_FITTED_VALUES = 2**26


@dataclass(frozen=True)
class Layout:
    kind: Literal["signals", "fields"]
    axes: tuple[str, ...]
    longest: int

    def checked(self, values: Array, name: object) -> Array:
        """A set of samples, as `storable` gives them."""
        axes = ", ".join(self.axes)
        if values.ndim - len(self.axes) not in (1, 2) or not values.size:
            raise WganError(
                f"{name} has shape {values.shape}, not (samples, {axes}[, channels]). Reshape it"
                + (", or cut a recording with data.window=." if self.kind == "signals" else ".")
            )
        self.check_size(values.shape[1:], name)
        stored = storable(values, name)
        if not np.isfinite(stored).all():
            place = np.argwhere(~np.isfinite(stored))[0].tolist()
            raise WganError(
                f"Sample {place[0]} of {name} has {stored[*place]} at {place[1:]}. Fill or remove "
                "it. If it pads ragged samples, cut them to one size."
            )
        return stored

    def check_size(self, shape: Sequence[int], name: object) -> None:
        for axis, size in zip(self.axes, shape, strict=False):
            if not SHORTEST <= size <= self.longest:
                raise WganError(
                    f"The samples of {name} have a {axis} of {size:,}, outside the limits of "
                    f"{SHORTEST} to {self.longest:,}. Put the channels last, or cut the samples."
                )
        if math.prod(shape) > MOST_VALUES:
            raise WganError(
                f"Each sample of {name} has {math.prod(shape):,} values, over the limit of "
                f"{MOST_VALUES:,}. Cut the samples, or leave out some channels."
            )

    def assemble(
        self,
        splits: Sequence[Split],
        dtype: np.dtype[Any],
        fingerprint: str,
        notes: Sequence[str] = (),
        **described: Any,
    ) -> Data:
        """`described` holds more fields of the `Spec`."""
        train, validation, test = splits
        shape = train.values(slice(1)).shape[1:]
        grid, has_channels = shape[: len(self.axes)], len(shape) > len(self.axes)
        some = train.values(slice(max(8, _FITTED_VALUES // math.prod(shape))))
        some = some if has_channels else some[..., None]
        channels = some.shape[-1]
        periodic = tuple(_wraps(some[:500], axis) for axis in range(1, 1 + len(grid)))
        spec = Spec(self.kind, (channels, *grid), periodic=periodic, **described)
        codec = fit_grid_codec(some, dtype, has_channels)
        notes = [*notes, *_describe(codec, channel_names(spec))]
        if channels > max(16, 2 * min(grid)):
            notes.append(
                f"Samples have {channels:,} channels. If those come first, move them last."
            )
        return Data(spec, codec, train, validation, test, fingerprint, tuple(notes))

    def from_samples(
        self, values: Array, labels: Any, holdout: float | None, name: object, notes: Sequence[str]
    ) -> Data:
        stored = self.checked(values, name)
        indices, classes = _base.number_classes(labels, len(stored))
        splits, digest = _base.split(stored, indices, holdout), _base.fingerprint(stored, indices)
        return self.assemble(splits, values.dtype, digest, notes, **classes)


SIGNALS = Layout("signals", ("length",), 65_536)
FIELDS = Layout("fields", ("height", "width"), 1024)


def storable(values: Array, name: object) -> Array:
    """In memory, in the smallest type of float that torch indexes and that holds the numbers."""
    if values.dtype.kind not in "fiub" or values.dtype.itemsize > 8:
        raise WganError(f"{name} holds {values.dtype}. Save it as real numbers of up to 64 bits.")
    dtype = np.result_type(values.dtype, np.float32).newbyteorder("=")
    require_memory(2 * values.size * dtype.itemsize, CPU, f"{name}", "Use a part of it.")
    return np.array(values, dtype)


def like(values: Array, data: Data, name: object) -> Array:
    """Other samples in the layout of `data`."""
    wanted = data.train.values(slice(1)).shape[1:]
    if values.shape[1:] not in (wanted, (*wanted, 1)) and (*values.shape[1:], 1) != wanted:
        raise WganError(f"{name} has samples of shape {values.shape[1:]}; the run has {wanted}.")
    return values.reshape(-1, *wanted)


def channel_names(spec: Spec) -> list[str]:
    return list(spec.names) or [f"channel {index}" for index in range(spec.shape[0])]


def _wraps(samples: Array, axis: int) -> bool:
    """Whether the last value along the axis is about as near the first as neighbours are."""
    samples = samples / (np.abs(samples).max(tuple(range(samples.ndim - 1))) + 1e-300)
    steps = np.abs(np.diff(samples, axis=axis)).reshape(-1, samples.shape[-1]).mean(0)
    seams = np.abs(samples.take(0, axis) - samples.take(-1, axis)).reshape(-1, len(steps)).mean(0)
    return bool((seams <= 1.2 * steps).all())


def _describe(codec: GridCodec, names: list[str]) -> list[str]:
    notes = []
    for scale, marks in (("on a logarithmic scale", codec.logged), ("by rank", codec.ranked)):
        if chosen := [name for name, marked in zip(names, marks, strict=True) if marked]:
            more = f" and {len(chosen) - 8} more" if len(chosen) > 8 else ""
            notes.append(f"Modelled {scale}: {', '.join(chosen[:8])}{more}")
    if codec.orders:
        pairs = ", ".join(f"{names[lower]} ≤ {names[upper]}" for lower, upper in codec.orders)
        notes.append(f"True throughout the data, and kept in samples: {pairs}")
    return notes
