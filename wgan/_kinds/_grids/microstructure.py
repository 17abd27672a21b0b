"""The usual summaries of a material's phases, from their (n, *grid) numbers."""

import numpy as np

from wgan.data import Array
from wgan.data._grids.phases import PhaseCodec

LAGS = 32


def phases_of(values: Array, codec: PhaseCodec) -> Array:
    """A stack of slices becomes so many fields."""
    phases = codec.encode(values)[:, len(codec.amounts) :].argmax(1).numpy()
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
