"""What `given=` holds: the inputs to draw outcomes for. They are read as they are needed."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from wgan._runtime import WganError
from wgan.data._base import Array, Indices, Schema
from wgan.data._files.missing import Markers, refuse_fill_values, with_nan
from wgan.data._files.recordings.recording import Recording, Timeline
from wgan.data._grids.samples import require_numbers
from wgan.data._pairs.codec import PairCodec
from wgan.data._spec import PairSpec

_CHECKED_AT_ONCE = 2**20


class Stamps(NamedTuple):
    """What a table said of each input, beside its values."""

    series: list[str]  # The name of each, if the table has several.
    timelines: list[Timeline] | None
    # (inputs, rows): where the outcome of each of the table's rows lies, in the table's own order.
    # The values run forward in time, and have a missing row for each that the table lacks.
    places: Indices | None


@dataclass(frozen=True)
class Inputs:
    origin: object
    values: Array  # (inputs, *grid, channels); it may be a mapped file, or masked.
    markers: Markers = None
    has_channels: bool = True  # Whether the user's array has that axis.
    stamps: Stamps | None = None
    labelled: Any = None  # The DataArray that they came from.
    passes_holes_on: bool = False  # Whether they have holes, which the outcomes are to have too.

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Indices | slice) -> Array:
        dtype = np.result_type(self.values.dtype, np.float32).newbyteorder("=")
        return with_nan(self.values[rows], self.markers, dtype)


def of_inputs(schema: Schema) -> Schema:
    """That by which a run's inputs are read. Given ones have a file and columns of their own."""
    spec, codec = _paired(schema)
    if spec.job != "given":
        return schema
    names = spec.given_reading.get("channel_names", ())
    return Schema(replace(spec, names=names, reading=spec.given_reading, rate=0.0), codec)


def from_array(origin: object, values: Array, markers: Markers, schema: Schema) -> Inputs:
    """One input or several, with an axis for the channels or, if there is one, without."""
    spec, codec = _paired(schema)
    require_numbers(values, origin)
    axes, shape = len(spec.window), values.shape
    has_channels = values.ndim > axes + 1 or (
        values.ndim == axes + 1 and (codec.given_channels > 1 or shape[-1] == 1)
    )
    values = values if has_channels else values[..., None]
    values = values[None] if values.ndim == axes + 1 else values
    if values.ndim != axes + 2 or not values.size or values.shape[-1] != codec.given_channels:
        grid = "length" if axes == 1 else "height, width"
        raise WganError(
            f"{origin} has shape {shape}, and this run's inputs have {codec.given_channels} "
            f"channel(s). Give (inputs, {grid}, {codec.given_channels})."
        )
    if spec.past:
        if values.shape[1] < spec.past:
            raise WganError(
                f"{origin} has a past of {values.shape[1]:,} rows, which is too short: this run "
                f"needs {spec.past:,}, without a gap. Give more of the recording."
            )
        values = values[:, -spec.past :]
    grid_wanted = tuple(side // part for side, part in zip(spec.window, spec.factors, strict=True))
    if not spec.stationary and not spec.past and values.shape[1:-1] != grid_wanted:
        raise WganError(
            f"{origin} has a grid of {values.shape[1:-1]}, and this run takes only {grid_wanted}. "
            "For any size, train with data.aligned=false, or on crops with data.window=."
        )
    inputs = Inputs(origin, values, markers, has_channels)
    has_holes = _checked_for_holes(inputs, may_have_holes=not spec.past)
    is_learned = codec.fills_gaps or (codec.given_has_holes and not codec.shares_holes)
    return replace(inputs, passes_holes_on=has_holes and not is_learned)


def from_recording(recording: Recording, markers: Markers, schema: Schema) -> Inputs:
    """Each series is an input; for a forecast, its last rows."""
    spec, _ = _paired(schema)
    series = np.zeros(len(recording.values), int) if recording.series is None else recording.series
    parts = np.split(np.arange(len(series)), np.flatnonzero(np.diff(series)) + 1)
    parts.sort(key=lambda rows: series[rows[0]])
    if spec.past:
        breaks = np.r_[0, np.flatnonzero(~recording.joins) + 1]
        parts = [rows[rows >= breaks[breaks <= rows[-1]].max()] for rows in parts]
        parts = [rows[-min(spec.past, *map(len, parts)) :] for rows in parts]
    if len({*map(len, parts)}) > 1:
        raise WganError(f"The series of {recording.origin} differ in length. Give one at a time.")
    names = [recording.series_names[series[rows[0]]] for rows in parts if recording.series_names]
    line, values, places = recording.timeline, recording.values[np.stack(parts)], None
    timelines = line and [line.only(series == series[rows[0]]) for rows in parts]
    if timelines and not spec.past:
        places = np.tile(np.arange(values.shape[1] * spec.factors[0]), (len(parts), 1))
        if spec.job == "gaps":
            values, places = _with_absent_rows(values, recording, parts, spec.window[0])
        if recording.is_reversed:
            places, timelines = places[:, ::-1], [t.only(slice(None, None, -1)) for t in timelines]
    inputs = from_array(recording.origin, values, markers, schema)
    return replace(inputs, stamps=Stamps(names, timelines, places))


def _with_absent_rows(
    values: Array, recording: Recording, parts: list[Indices], most: int
) -> tuple[Array, Indices]:
    """Rows across a jump in time are no neighbours. It gives each row's new place too."""
    assert recording.timeline is not None
    rows = np.stack(parts)
    steps = np.diff(recording.timeline.values[rows]) / recording.reading["time_step"]
    steps = np.where(recording.joins[rows[:, :-1]], 1, np.nan_to_num(steps).round().clip(1, most))
    places = np.pad(steps.astype(np.int64).cumsum(1), ((0, 0), (1, 0)))
    spaced = np.full((len(rows), places.max() + 1, values.shape[2]), np.nan, values.dtype)
    spaced[np.arange(len(rows))[:, None], places] = values
    return spaced, places


def _checked_for_holes(inputs: Inputs, may_have_holes: bool) -> bool:
    has_holes = False
    step = max(1, _CHECKED_AT_ONCE // inputs.values[0].size)
    for start in range(0, len(inputs), step):
        block = inputs[start : start + step]
        channels = enumerate(np.moveaxis(block, -1, 0))
        named = ((f"{inputs.origin}, in channel {index},", values) for index, values in channels)
        try:
            refuse_fill_values(named, inputs.markers)
        except WganError as error:
            cause = str(error).partition(" If it is,")[0]
            raise WganError(f"{cause} Put NaN in its place.") from None
        if (flawed := np.isinf(block) if may_have_holes else ~np.isfinite(block)).any():
            index = start + int(flawed.reshape(len(block), -1).any(1).argmax())
            which = f"Input {index} of {inputs.origin} has"
            if may_have_holes:
                raise WganError(f"{which} an infinite value. Put NaN in its place.")
            raise WganError(
                f"{which} a missing or infinite value, which this run has not learned to read. "
                "Fill it, as a run with data.gaps=true does."
            )
        has_holes = has_holes or bool(np.isnan(block).any())
    return has_holes


def _paired(schema: Schema) -> tuple[PairSpec, PairCodec]:
    assert isinstance(schema.spec, PairSpec) and isinstance(schema.codec, PairCodec)
    return schema.spec, schema.codec
