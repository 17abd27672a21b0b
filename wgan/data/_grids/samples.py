"""Checking signals or fields, and making `Data` of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from wgan._runtime import WganError
from wgan._runtime.device import CPU, require_memory
from wgan._statistics.quantiles import without_extremes
from wgan.data import _base
from wgan.data._base import Array, Data, Schema, Split
from wgan.data._condition_vectors import with_conditions
from wgan.data._files.missing import Markers, checked_samples, markers_for, with_nan
from wgan.data._files.recordings.recording import timelines
from wgan.data._files.samples import Samples, as_reference
from wgan.data._grids.codec import GridCodec, fit_grid_codec
from wgan.data._grids.crops import SLICES, Crops
from wgan.data._grids.levels import nearest_known
from wgan.data._grids.phases import PhaseCodec, with_phases
from wgan.data._grids.rhythm import rhythms_of
from wgan.data._spec import GridSpec

SHORTEST = 2
MOST_VALUES = 2**22  # In one sample.
_FITTED_VALUES, _FITTED_OF_CROPS, _LOOKED_AT = 2**26, 2**20, 2**21
_LARGEST_FILLED_SHARE = 0.25
_SHORTEST_SIDE = 16
_SHORTEST_SIGNAL = 32
MOST_PLACES = 128**2  # A step on larger samples is too slow to learn from random weights.
_MOST_CHANNELS = 16
_POSITIONS_SHARE = 0.02  # Of the variance; what the position explains in data that is aligned.
_LEVELS_SHARE = 0.8  # Of the variance: what each sample's own level explains in data that wanders.


@dataclass(frozen=True)
class Layout:
    kind: Literal["signals", "fields"]
    axes: tuple[str, ...]
    longest: int
    aligned: bool | None = None  # As the option data.aligned.

    def grid_of(self, window: int) -> tuple[int, ...]:
        return (SLICES, window, window)[-len(self.axes) :]

    def from_samples(
        self,
        samples: Samples,
        markers: Markers,
        holdout: float | None,
        schema: Schema | None,
        **described: Any,
    ) -> Data:
        dtype = samples.values.dtype
        samples = self._checked(samples, markers, is_new=schema is None)
        indices, classes = _base.number_classes(samples.labels, len(samples.values))
        splits = _base.split(samples.values, indices, holdout, parts=samples.parts)
        digest = _base.fingerprint(samples.values, indices)
        notes = (*samples.notes, *_base.describe_parts(samples.parts))
        described |= classes | {"names": samples.names, "reading": samples.reading}
        data = self.assemble(splits, dtype, digest, notes, schema, **described)
        return with_conditions(data, samples.conditions, samples.origin, schema)

    def as_reference(self, samples: Samples, markers: Markers, schema: Schema) -> Split:
        samples = self._checked(samples, markers, is_new=True)
        values = like(samples.values, schema, samples.origin)
        return as_reference(samples._replace(values=values), schema)

    def _checked(self, samples: Samples, markers: Markers, is_new: bool) -> Samples:
        """As floats. NaN remains only where every sample lacks a value, as over land."""
        values, origin = samples.values, samples.origin
        if values.ndim - len(self.axes) not in (1, 2) or not values.size or len(values) == 1:
            one = "a recording" if self.kind == "signals" else "one large field"
            raise WganError(
                f"{origin} has shape {values.shape}, not (samples, {', '.join(self.axes)}"
                f"[, channels]). Reshape it, or cut {one} with data.window=."
            )
        self.check_size(values.shape[1:], origin)
        if is_new:
            self._refuse_channels_first(values, origin)
        markers, has_channels = markers_for(values, markers), values.ndim > len(self.axes) + 1
        stored = storable(values if has_channels else values[..., None], markers, origin)
        always = np.asarray(np.isnan(stored).all(0))
        always &= ~always.all(tuple(range(len(self.axes))))  # An empty channel is an error.
        samples = samples._replace(values=stored)
        if markers is not None:
            samples = _with_holes_filled(samples, always)
        samples = checked_samples(samples, markers, is_new, always)
        if always.any():
            note = f"{always.mean():.0%} of the places never have a value; in samples they are NaN."
            samples = samples._replace(notes=(*samples.notes, note))
        return samples if has_channels else samples._replace(values=samples.values[..., 0])

    def _refuse_channels_first(self, values: Array, origin: object) -> None:
        if values.ndim == len(self.axes) + 2 and values.shape[1] <= 4 < values.shape[-1] / 4:
            raise WganError(
                f"{origin} has shape {values.shape}, which would be a {self.axes[0]} of "
                f"{values.shape[1]} in {values.shape[-1]:,} channels. Put the channels last, with "
                "numpy.moveaxis(values, 1, -1)."
            )

    def check_size(self, shape: Sequence[int], origin: object) -> None:
        for axis, size in zip(self.axes, shape, strict=False):
            if not SHORTEST <= size <= self.longest:
                raise WganError(
                    f"The samples of {origin} have a {axis} of {size:,}, outside the limits of "
                    f"{SHORTEST} to {self.longest:,}. Put the channels last, or cut smaller "
                    "ones with data.window=."
                )
        if math.prod(shape) > MOST_VALUES:
            raise WganError(
                f"Each sample of {origin} has {math.prod(shape):,} values, over the limit of "
                f"{MOST_VALUES:,}. Cut the samples, or leave out some channels."
            )

    def assemble(
        self,
        splits: Sequence[Split],
        dtype: np.dtype[Any],
        fingerprint: str,
        notes: Sequence[str],
        schema: Schema | None,
        **described: Any,
    ) -> Data:
        """`described` holds more fields of the `Spec`."""
        train, validation, test = splits
        if schema is not None:
            return Data(*schema, train, validation, test, fingerprint)
        shape = train.values(slice(1)).shape[1:]
        grid, has_channels = shape[: len(self.axes)], len(shape) > len(self.axes)
        cropped = isinstance(train.store, Crops)
        fitted = _FITTED_OF_CROPS if cropped else _FITTED_VALUES
        some = train.values(slice(max(8, fitted // math.prod(shape))))
        some = some if has_channels else some[..., None]
        codec, stepped = fit_grid_codec(some, dtype, has_channels, self.aligned is not False)
        periodic = tuple(_wraps(some[:500], axis) for axis in range(1, 1 + len(grid)))
        shape = (some.shape[-1], *grid)
        spec = GridSpec(
            self.kind, shape, periodic=periodic, stepped=stepped, cropped=cropped, **described
        )
        if self._is_stationary(train, codec, spec):
            if codec.any_ranked:
                codec, _ = fit_grid_codec(some, dtype, has_channels, aligned=False)
            codec = with_phases(codec, some)
            spec = _as_stationary(spec, codec, train)
        else:  # Each sample may be one person's.
            codec, stepped = fit_grid_codec(without_extremes(some), dtype, has_channels)
            spec = replace(spec, stepped=stepped)
        notes = [*notes, *_describe(codec, spec, stepped)]
        return Data(spec, codec, train, validation, test, fingerprint, tuple(notes))

    def _is_stationary(self, train: Split, codec: GridCodec, spec: GridSpec) -> bool:
        if self.aligned is not None:
            return not self.aligned
        values = train.values(slice(max(8, _LOOKED_AT // math.prod(spec.shape))))
        samples = codec.encode(values).numpy()
        if codec.any_fixed or not shows_a_texture(samples):
            return False
        if train.overlap:  # A recording's windows start anywhere.
            return True
        joined = [axis for axis, wraps in enumerate(spec.periodic, 2) if wraps]
        return not depends_on_position(samples) and not any(
            joins_its_ends(samples, axis) for axis in joined
        )


def _as_stationary(spec: GridSpec, codec: GridCodec, train: Split) -> GridSpec:
    spec = replace(spec, stationary=True, periodic=(False,) * len(spec.periodic))
    if spec.kind == "signals" and not codec.any_fixed:
        spec = replace(spec, rhythms=rhythms_of(timelines(train, _LOOKED_AT // spec.channels)))
    if not isinstance(codec, PhaseCodec):
        return spec
    return replace(
        spec,
        shape=(len(codec.amounts) + len(codec.palette), *spec.shape[1:]),
        stepped=tuple(place for place, index in enumerate(codec.amounts) if index in spec.stepped),
        phases=len(codec.palette),
        phase_channels=len(codec.phase_channels),
    )


SIGNALS = Layout("signals", ("length",), 65_536)
FIELDS = Layout("fields", ("height", "width"), 1024)
VOLUMES = Layout("fields", ("depth", "height", "width"), 128)


def require_numbers(values: Array, origin: object) -> None:
    if values.dtype.kind not in "fiub" or values.dtype.itemsize > 8:
        raise WganError(f"{origin} holds {values.dtype}. Save it as real numbers of up to 64 bits.")


def storable(values: Array, markers: Markers, origin: object) -> Array:
    """In memory, in the smallest type of float that torch indexes and that holds the numbers."""
    require_numbers(values, origin)
    dtype = np.result_type(values.dtype, np.float32).newbyteorder("=")
    require_memory(2 * values.size * dtype.itemsize, CPU, f"{origin}", "Use a part of it.")
    return with_nan(values, markers, dtype)


def _with_holes_filled(samples: Samples, always: Array) -> Samples:
    """Where most samples have holes, leaving those out would leave too little."""
    holes = np.isnan(samples.values)
    shares = (holes & ~always).reshape(len(holes), -1).mean(1)
    if (shares > 0).mean() <= 0.5:
        return samples
    whole_channel = np.asarray(holes.reshape(len(holes), -1, holes.shape[-1]).all(1)).any(1)
    for row in np.flatnonzero((shares > 0) & (shares <= _LARGEST_FILLED_SHARE) & ~whole_channel):
        filled = samples.values[row].flat[nearest_known(holes[row])].reshape(always.shape)
        samples.values[row] = np.where(always, np.nan, filled)
    note = (
        f"Most samples have holes, {shares.mean():.1%} of all values. Neighbours fill small ones."
    )
    return samples._replace(notes=(*samples.notes, note))


def like(values: Array, schema: Schema, origin: object) -> Array:
    """Other samples in the layout of a run's."""
    assert isinstance(schema.codec, GridCodec) and isinstance(schema.spec, GridSpec)
    channels, grid = schema.spec.channels, schema.spec.shape[1:]
    wanted = (*grid, channels) if schema.codec.has_channels else tuple(grid)
    if values.shape[1:] not in (wanted, (*wanted, 1)) and (*values.shape[1:], 1) != wanted:
        raise WganError(f"{origin} has samples of shape {values.shape[1:]}; the run has {wanted}.")
    return values.reshape(-1, *wanted)


def channel_names(spec: GridSpec) -> list[str]:
    return list(spec.names) or [f"channel {index}" for index in range(spec.channels)]


def _wraps(samples: Array, axis: int) -> bool:
    """Whether the last value along the axis is about as near the first as neighbours are."""
    samples = samples / np.abs(samples).max(
        tuple(range(samples.ndim - 1)), initial=np.finfo(samples.dtype).tiny
    )
    steps = np.abs(np.diff(samples, axis=axis)).reshape(-1, samples.shape[-1]).mean(0)
    seams = np.abs(samples.take(0, axis) - samples.take(-1, axis)).reshape(-1, len(steps)).mean(0)
    return bool((seams <= 1.2 * steps).all())


def _describe(codec: GridCodec, spec: GridSpec, stepped: tuple[int, ...]) -> list[str]:
    names, notes = channel_names(spec), []
    treatments = {
        "Modelled on a logarithmic scale": codec.logged.tolist(),
        "Modelled by rank": codec.ranked.tolist(),
        "Levels and common values are kept in": [i in stepped for i in range(len(names))],
    }
    for treatment, marks in treatments.items():
        if chosen := [name for name, marked in zip(names, marks, strict=True) if marked]:
            more = f" and {len(chosen) - 8} more" if len(chosen) > 8 else ""
            notes.append(f"{treatment}: {', '.join(chosen[:8])}{more}")
    if codec.orders:
        pairs = ", ".join(f"{names[lower]} ≤ {names[upper]}" for lower, upper in codec.orders)
        notes.append(f"True throughout the data, and kept in samples: {pairs}")
    if isinstance(codec, PhaseCodec):
        notes.append(f"Phases, of which any may touch any: {', '.join(codec.phase_names())}")
    for rhythm in spec.rhythms:
        hertz = f", or {rhythm * spec.rate:.4g} Hz" if spec.rate else ""
        notes.append(f"A steady rhythm repeats every {1 / rhythm:.4g} steps{hertz}.")
    return [*notes, _describe_the_model(spec)]


def _describe_the_model(spec: GridSpec) -> str:
    if spec.stationary:
        return "All places look alike, so samples can have any size (see data.aligned)."
    is_large = math.prod(spec.window) > MOST_PLACES
    hint = " To learn a texture, cut smaller samples with data.window=." * is_large
    return f"Samples have one size, and begin as fitted Gaussians (see data.aligned).{hint}"


def shows_a_texture(samples: Array) -> bool:
    """Whether each sample is large enough to hold the structure, and has more than its level."""
    channels, *grid = samples.shape[1:]
    shortest = _SHORTEST_SIGNAL if len(grid) == 1 else _SHORTEST_SIDE
    if min(grid) < shortest or math.prod(grid) > MOST_PLACES or channels > _MOST_CHANNELS:
        return False
    values = samples.reshape(*samples.shape[:2], -1)
    return not (values.mean(2).var(0) > _LEVELS_SHARE * values.var((0, 2)) + 1e-9).any()


def depends_on_position(samples: Array) -> bool:
    """Whether some places differ from others in their level, their spread or their changes."""
    changes = [np.abs(np.diff(samples, axis=axis)) for axis in range(2, samples.ndim)]
    for values in (samples, np.abs(samples), *changes):
        flat = values.reshape(*values.shape[:2], -1)
        flat = flat - flat.mean(2, keepdims=True)
        explained = flat.mean(0).var(1) / (flat.var((0, 2)) + 1e-12)
        if (explained > _POSITIONS_SHARE + 3 / len(samples)).any():
            return True
    return False


def joins_its_ends(samples: Array, axis: int) -> bool:
    """Whether the ends are nearer each other than far places are, which noise's are not."""
    first, middle, last = (samples.take(i, axis) for i in (0, samples.shape[axis] // 2, -1))
    return bool(np.abs(first - last).mean() < 0.8 * np.abs(first - middle).mean())
