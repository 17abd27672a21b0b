"""Pairs from a set of samples, from crops of large fields, or from a recording's windows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wgan._runtime import WganError
from wgan._runtime.randomness import stream
from wgan.data import _base
from wgan.data._base import Array, Indices, Split, Store
from wgan.data._files.arrays import read_given
from wgan.data._files.missing import Markers, columns_of, refuse_fill_values
from wgan.data._files.netcdf import OnDisk
from wgan.data._files.recordings.recording import Recording
from wgan.data._files.samples import Samples, is_path
from wgan.data._grids.crops import Blocks, Crops
from wgan.data._grids.samples import storable
from wgan.data._pairs.assembly import Joined, Pairs, factors_between


def is_paired(source: Any) -> bool:
    """By a source's options, which it also checks."""
    jobs = [name for name in ("given", "past", "gaps") if getattr(source, name, None)]
    others = [name for name in ("label", "condition", "volume") if getattr(source, name, None)]
    if jobs and len(jobs + others) > 1:
        first, second, *_ = jobs + others
        hint = " Give it as a channel of the input." * (second in ("label", "condition"))
        raise WganError(f"data.{first} does not go with data.{second}. Leave one out.{hint}")
    return bool(jobs)


def outcomes_and_inputs(data: Any, option: bool | str) -> tuple[Any, Any]:
    """Each is a path or an object in memory; the inputs are None unless data.given has some."""
    if not option:
        return data, None
    if isinstance(data, tuple) and len(data) == 2:
        outcomes, inputs = (Path(part) if is_path(part) else part for part in data)
        return outcomes, inputs
    if isinstance(option, str):
        return data, _base.existing_path(option, "the inputs, as data.given")
    if not is_path(data) or (inputs := read_given(data)) is None:
        raise WganError(
            "data.given=true needs the inputs. Pass (outcomes, inputs), or an npz file with a "
            "`given` array; or name their file, as in data.given=coarse.npy."
        )
    return data, inputs


def of_samples(
    outcomes: Samples,
    inputs: Samples | None,
    axes: int,
    markers: Markers,
    holdout: float | None,
) -> Pairs:
    values = _as_floats(outcomes, 1 + axes, markers)
    store: Store = values
    given = None
    if inputs is not None:
        _require_as_many(len(values), len(np.atleast_1d(inputs.values)), inputs.origin)
        given = _as_floats(inputs, 1 + axes, markers)
        factors = factors_between(values.shape[1:-1], given.shape[1:-1], inputs.origin)
        store = Joined(values, given, factors)
    splits = _base.split(store, None, holdout, parts=outcomes.parts)
    has_channels, dtype = outcomes.values.ndim > 1 + axes, outcomes.values.dtype
    digest = _base.fingerprint(values, given)
    pairs = Pairs(outcomes.origin, splits, digest, dtype, has_channels, False, names=outcomes.names)
    return _as_read(pairs, outcomes, inputs)


def of_crops(
    outcomes: Samples,
    fields: Sequence[Array],
    has_channels: bool,
    inputs: Sequence[Samples] | None,
    window: int,
    markers: Markers,
    holdout: float | None,
) -> Pairs:
    """`outcomes` says what goes with the `fields`. Each of the `inputs` is one field."""
    origin, dtype, factor, given = outcomes.origin, fields[0].dtype, 1, list[Array]()
    fields = [_as_floats(Samples(origin, field), 2, markers) for field in fields]
    if inputs is not None:
        _require_as_many(len(fields), len(inputs), inputs[0].origin)
        given = [_as_floats(one, 2, markers) for one in inputs]
        factor, *others = {
            factor
            for fine, coarse in zip(fields, given, strict=True)
            for factor in factors_between(fine.shape[:2], coarse.shape[:2], inputs[0].origin)
        }
        if others or len({one.shape[2] for one in given}) > 1:
            raise WganError(
                f"The inputs in {inputs[0].origin} differ in their channels, or are not equally "
                "coarse along all axes. Make them alike."
            )
    _require_whole_blocks(window, factor)
    blocks = Blocks([np.array(field.shape[:2]) // factor for field in fields], window // factor, {})
    parts = blocks.split(holdout, None, outcomes.parts, origin)
    origins = np.concatenate(parts)
    store: Store = Crops(fields, origins * np.array([1, factor, factor]), window, has_channels=True)
    if given:
        store = Joined(store, Crops(given, origins, window // factor, True), (factor, factor))
    rows = np.split(np.arange(len(origins)), np.cumsum([*map(len, parts[:-1])]))
    splits = [Split(store, stream(0, "split").permutation(part), overlap=1) for part in rows]
    pairs = Pairs(origin, splits, _base.fingerprint(*fields, *given), dtype, has_channels, True)
    return _as_read(pairs, outcomes, inputs[0] if inputs else None)


def of_windows(
    recording: Recording,
    inputs: Recording | None,
    window: int,
    past: int,
    markers: Markers,
    holdout: float | None,
) -> Pairs:
    origin, dtype, length = recording.origin, recording.values.dtype, past + window
    recording = _with_floats(recording, markers)
    store: Store = recording.windows(min(length, len(recording.values)))
    # A forecast needs its whole past. The other jobs learn from what a window has.
    usable = recording if past else replace(recording, values=np.zeros_like(recording.values))
    starts = usable.starts(length, "data.past + data.window" if past else "data.window")
    if inputs is not None:
        inputs = _with_floats(inputs, markers)
        (factor,) = factors_between([len(recording.values)], [len(inputs.values)], inputs.origin)
        _require_whole_blocks(window, factor)
        starts = starts[starts % factor == 0]
        store = Joined(store, inputs.windows(window // factor), (factor,), factor)
    if past and recording.parts is None:
        parts = _split_at_the_end(recording, starts, past, window, holdout)
    else:
        parts = recording.split(starts, length, holdout)
    splits = [Split(store, part, overlap=length) for part in parts]
    digest = recording.fingerprint(starts, inputs.values if inputs else None)
    described = recording.names, recording.rate, recording.notes
    pairs = Pairs(origin, splits, digest, dtype, True, True, past, *described)
    return _as_read(pairs, recording, inputs)


def _as_read(
    pairs: Pairs, outcomes: Samples | Recording, inputs: Samples | Recording | None
) -> Pairs:
    if inputs is not None:
        pairs = pairs._replace(given_reading=inputs.reading | {"channel_names": inputs.names})
    return pairs._replace(reading=outcomes.reading)


def _split_at_the_end(
    recording: Recording, starts: Indices, past: int, window: int, holdout: float | None
) -> list[Indices]:
    """Of each series. A held-out forecast may start from earlier rows, but never the reverse."""
    series = recording.series
    if series is None or "sound_type" in recording.reading:  # Sounds may each be too short for it.
        series = np.zeros(len(recording.values), int)
    ends = np.r_[np.flatnonzero(np.diff(series)) + 1, len(series)]
    own = np.searchsorted(ends, starts, "right")
    share = 0.1 if holdout is None else holdout
    each = np.maximum(np.diff(ends, prepend=0) * share / 2, window + 1).astype(int)[own]
    ahead = ends[own] - starts - past  # The rows from the forecast's first to the end.
    masks = (
        ahead >= 2 * each + window,
        (ahead <= 2 * each) & (ahead >= each + window),
        ahead <= each,
    )
    if min(mask.sum() for mask in masks) < 2:
        raise WganError(
            f"{recording.origin} is too short for data.past={past} and data.window={window}, or "
            "its end has gaps: training, validation and test each need rows of their own. Lower "
            "them, or raise data.holdout."
        )
    return [stream(0, "split").permutation(starts[mask]) for mask in masks]


def _with_floats(recording: Recording, markers: Markers) -> Recording:
    rows = Samples(recording.origin, recording.values, names=recording.names)
    return replace(recording, values=_as_floats(rows, 1, markers))


def _as_floats(samples: Samples, axes: int, markers: Markers) -> Array:
    """With so many `axes` and then one for the channels, and NaN for what is missing."""
    values, origin = samples.values, samples.origin
    if values.ndim - axes not in (0, 1) or not values.size:
        raise WganError(
            f"{origin} has shape {values.shape}. Give it {axes} axes, and one more if it has "
            "channels; or cut one large sample with data.window=."
        )
    values = values if values.ndim > axes else values[..., None]
    if markers or not isinstance(values, OnDisk):
        values = storable(values, markers, origin)
        values[np.isinf(values)] = np.nan
    refuse_fill_values(columns_of(samples._replace(values=values)), markers)
    return values


def _require_as_many(outcomes: int, inputs: int, origin: object) -> None:
    if outcomes != inputs:
        raise WganError(
            f"There are {outcomes:,} samples, but {inputs:,} inputs in {origin}. Give one input "
            "for each sample, in the same order."
        )


def _require_whole_blocks(window: int, factor: int) -> None:
    if window % factor:
        raise WganError(
            f"The inputs are {factor} times coarser, which does not divide data.window={window}. "
            f"Use {max(1, window // factor) * factor}."
        )
