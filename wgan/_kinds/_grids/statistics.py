"""Summaries of (n, channels, *grid) samples in the user's units."""

import numpy as np

from wgan.data import Array, GridSpec

LAGS = 6


def channels_first(values: Array, spec: GridSpec) -> Array:
    """Volumes become their slices. Places that never have a value get their channel's mean."""
    channels, grid = spec.channels, values.shape[1 : 1 + len(spec.window)][-2:]
    samples = values.astype(np.float64).reshape(-1, *grid, channels)
    if (missing := np.isnan(samples)).any() and not missing.all():
        samples = np.where(missing, np.nanmean(samples.reshape(-1, channels), 0), samples)
    return np.moveaxis(samples, -1, 1)


def change_spreads(samples: Array) -> Array:
    """For each channel, the root mean square difference between neighbours."""
    others = (0, *range(2, samples.ndim))
    squares = [np.square(np.diff(samples, axis=axis)).mean(others) for axis in others[1:]]
    return np.asarray(np.sqrt(np.mean(squares, 0)))


def autocorrelations(signals: Array, lags: int) -> Array:
    """(channels, lags + 1), around each channel's mean over all signals."""
    length = signals.shape[2]
    lags, centred = min(lags, length - 1), signals - signals.mean((0, 2), keepdims=True)
    power = np.square(np.abs(np.fft.rfft(centred, 2 * length))).mean(0)
    covariances = np.fft.irfft(power)[:, : lags + 1] / (length - np.arange(lags + 1))
    return np.asarray(covariances / np.where(covariances[:, :1] > 0, covariances[:, :1], 1))


def radial_spectra(samples: Array, periodic: tuple[bool, ...]) -> tuple[Array, Array]:
    """Frequencies in cycles a step, and each channel's mean power in a ring around each.

    Each sample's mean is taken out, and an axis whose ends do not join is tapered.
    """
    axes, grid = tuple(range(2, samples.ndim)), samples.shape[2:]
    centred = samples - samples.mean(axes, keepdims=True)
    for axis, joins in zip(axes, periodic[-len(axes) :], strict=True):
        if not joins:
            taper = np.hanning(samples.shape[axis] + 2)[1:-1]
            taper /= np.sqrt(np.square(taper).mean())
            centred *= np.expand_dims(taper, tuple(range(1, samples.ndim - axis)))
    power = sum(
        np.square(np.abs(np.fft.fftn(sample, axes=[a - 1 for a in axes], norm="ortho")))
        for sample in centred
    )
    radii = np.linalg.norm(np.meshgrid(*map(np.fft.fftfreq, grid), indexing="ij"), axis=0)
    rings = np.rint(radii * max(grid)).astype(int).ravel()
    shown = np.arange(1, max(grid) // 2 + 1)
    totals = np.stack([np.bincount(rings, channel.ravel())[shown] for channel in np.asarray(power)])
    return shown / max(grid), totals / (len(samples) * np.bincount(rings)[shown])


def log_ratio(made: Array, real: Array) -> float:
    """The mean factor between them, as a relative error: 0.1 where they are 10% apart."""
    both = (made > 0) & (real > 0)
    return float(np.expm1(np.abs(np.log(made[both] / real[both])).mean())) if both.any() else 0.0
