"""The usual summaries of a material's phases, from their (n, *grid) numbers."""

import itertools
import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from wgan._runs.painting import Paintings
from wgan._runs.sampler import Sampler
from wgan.data import Array, GridSpec, Split
from wgan.data._grids.crops import Crops
from wgan.data._grids.phases import PhaseCodec

LAGS = 32
_LARGE = {2: 1024, 3: 96}  # The side of a field and of a volume that are measured.


def phases_of(values: Array, codec: PhaseCodec) -> Array:
    """A stack of slices becomes so many fields."""
    phases = codec.phases_of(values)
    return phases.reshape(-1, *phases.shape[2:]) if phases.ndim == 4 else phases


def fractions(phases: Array, count: int) -> Array:
    return np.bincount(phases.ravel(), minlength=count) / phases.size


def contacts(phases: Array, count: int) -> Array:
    """For each pair of phases, its share of all neighbouring places that differ."""
    pairs = np.zeros((count, count))
    for axis in range(1, phases.ndim):
        lines = np.moveaxis(phases, axis, 0)
        codes = (lines[:-1] * count + lines[1:]).ravel()
        pairs += np.bincount(codes, minlength=count**2).reshape(count, count)
    touching = (pairs + pairs.T)[np.triu_indices(count, 1)]
    return np.asarray(touching / max(1, touching.sum()))


def two_point(phases: Array, count: int) -> Array:
    """(count, lags + 1): the chance that two places so far apart along an axis have that phase."""
    lags = min(LAGS, min(phases.shape[1:]) // 2)
    chances = np.zeros((count, lags + 1))
    for axis in range(1, phases.ndim):
        lines = np.moveaxis(phases, axis, 0)
        for lag in range(lags + 1):
            first, second = lines[: len(lines) - lag], lines[lag:]
            chances[:, lag] += np.bincount(first[first == second], minlength=count) / first.size
    return chances / (phases.ndim - 1)


SUMMARIES = {"fraction_error": fractions, "contact_error": contacts, "two_point_error": two_point}


def interface(phases: Array) -> float:
    """The share of neighbours that differ. In any orientation, its area a voxel is twice that."""
    return float(np.mean([np.diff(phases, axis=k).astype(bool).mean() for k in _axes(phases)]))


def triple_points(phases: Array) -> float:
    """The share of 2×2 squares with three phases: points in a section, and lines in a volume."""
    shares = []
    for axes in itertools.combinations(_axes(phases), 2):
        planes = np.moveaxis(phases, axes, (0, 1))
        corners = planes[:-1, :-1], planes[1:, :-1], planes[:-1, 1:], planes[1:, 1:]
        alike = sum((a == b).astype(np.uint8) for a, b in itertools.combinations(corners, 2))
        shares.append(np.mean(alike <= 1))
    return float(np.mean(shares))


def chords(inside: Array) -> Array:
    """The lengths of all runs along the axes, except those that a border cuts."""
    lengths = []
    for axis in _axes(inside):
        changes = np.diff(np.moveaxis(inside, axis, -1).astype(np.int8))
        *lines, places = np.nonzero(changes)
        enters = changes[(*lines, places)][:-1] > 0
        lengths.append(np.diff(places)[enters & ~np.diff(lines).any(0)])
    return np.concatenate(lengths)


def connected_shares(inside: Array) -> list[float]:
    """Along each axis of one sample, the share of a phase that joins the two faces, by faces."""
    from scipy.ndimage import label

    clusters, count = label(inside)
    sizes = np.bincount(clusters.ravel(), minlength=count + 1)
    spanning = (
        np.intersect1d(clusters.take(0, axis), clusters.take(-1, axis))
        for axis in range(inside.ndim)
    )
    return [float(sizes[found[found > 0]].sum() / max(1, inside.sum())) for found in spanning]


def fraction_spreads(phases: Array, count: int) -> dict[int, float]:
    """By the side of a square: the standard deviation of a phase's fraction in it, on average."""
    planes, spreads = phases.reshape(-1, *phases.shape[-2:]), {}
    for side in (8, 16, 32, 64):
        rows, columns = (length // side for length in planes.shape[1:])
        if len(planes) * rows * columns >= 8:
            squares = planes[:, : rows * side, : columns * side].reshape(-1, side, columns, side)
            spreads[side] = float(
                np.mean([(squares == k).mean((1, 3)).std() for k in range(count)])
            )
    return spreads


def for_a_simulation(phases: Array, names: Sequence[str], axes: int) -> dict[str, float]:
    """A section of a volume, which has fewer `axes`, does not show what connects."""
    figures = {"interface": interface(phases)}
    if len(names) > 2:
        figures["triple_points"] = triple_points(phases)
    for phase, name in enumerate(names):
        lengths = chords(phases == phase)
        figures[f"chord/{name}"] = float(lengths.sum() / max(1, len(lengths)))
        if len(phases) == 1 and phases.ndim == 1 + axes:
            shares = zip("zyx"[-axes:], connected_shares(phases[0] == phase), strict=True)
            figures |= {f"connected/{name} along {axis}": share for axis, share in shares}
    spreads = fraction_spreads(phases, len(names))
    return figures | {f"fraction_spread/{side}": spread for side, spread in spreads.items()}


def large_samples(
    sampler: Sampler, train: Split | None, seed: int = 0
) -> tuple[Array | None, Array]:
    """The phases of real data, and of one sample that is as large, where the data has its axes."""
    codec, spec = cast(PhaseCodec, sampler.codec), cast(GridSpec, sampler.spec)
    size, real = (_LARGE[len(spec.window)],) * len(spec.window), None
    if train is not None and isinstance(train.store, Crops):
        field = max(train.store.fields, key=np.size)
        corner = np.array(field[(slice(_LARGE[field.ndim - 1]),) * (field.ndim - 1)])[None]
        if np.isfinite(corner).all():
            real = codec.phases_of(corner if codec.has_channels else corner[..., 0])
            size = real.shape[1:] if real.ndim == 1 + len(size) else size
    if train is not None and real is None:
        real = phases_of(train.values(slice(max(2, 2**20 // math.prod(spec.shape)))), codec)
    return real, codec.phases_of(Paintings(sampler, 1, seed, None, None, size).whole())


def _axes(phases: Array) -> range:
    return range(1, phases.ndim)
