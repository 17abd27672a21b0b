"""Steady rhythms of a recording: sharp lines in its spectrum, or in that of its envelope.

They stay in step for longer than any network sees, so the generator is given a clock for each.
"""

from collections.abc import Sequence

import numpy as np

from wgan.data._base import Array

_LONGEST_SEGMENT = 32_768
_PROMINENCE = 20  # Over the median of the neighbouring frequencies.
_NEIGHBOURS = 41
_ZOOM = 8
_MOST_RHYTHMS = 3


def centred(signal: Array) -> Array:
    """Along the first axis, with zeros in place of NaN."""
    return np.nan_to_num(signal - np.nanmean(signal, 0))


def envelope(signal: Array) -> Array:
    """The strength of the oscillation at each step, along the first axis. NaN stays."""
    from scipy.signal import hilbert

    return np.where(np.isnan(signal), np.nan, np.abs(hilbert(centred(signal), axis=0)))


def mean_spectrum(signals: Sequence[Array], segment: int, zoom: int = 1) -> tuple[Array, Array]:
    """Cycles a step, and the (frequencies, channels) power of signals of one length, by Welch."""
    from scipy.signal import welch

    stacked = np.stack([*map(centred, signals)])
    frequencies, power = welch(stacked, nperseg=segment, nfft=zoom * segment, axis=1)
    return frequencies, power.mean(0) / np.isfinite(signals).mean()


def rhythms_of(signals: Sequence[Array]) -> tuple[float, ...]:
    """In cycles a step, of (rows, channels) signals. A network makes the overtones itself."""
    longest = len(signals[0]) // (2 if len(signals) < 3 else 1)  # So that several are averaged.
    segment = min(_LONGEST_SEGMENT, 2 ** int(np.log2(max(1, longest))))
    if segment < 4 * _NEIGHBOURS:
        return ()
    kept: list[float] = []
    for line in (*_lines([*map(envelope, signals)], segment), *_lines(signals, segment)):
        if not any(abs(line - round(line / lower) * lower) < 1 / segment for lower in kept):
            kept.append(line)
    return tuple(kept[:_MOST_RHYTHMS])


def _lines(signals: Sequence[Array], segment: int) -> list[float]:
    """The strong ones, from the lowest up."""
    from scipy.ndimage import median_filter
    from scipy.signal import find_peaks

    frequencies, power = mean_spectrum(signals, segment, _ZOOM)
    power = (power / (power.sum(0) + 1e-300)).sum(1)
    around = median_filter(power[::_ZOOM], _NEIGHBOURS, mode="mirror").repeat(_ZOOM)[: len(power)]
    peaks = find_peaks(power)[0]
    peaks = peaks[(power[peaks] > _PROMINENCE * around[peaks]) & (peaks > 4 * _ZOOM)]
    return list(frequencies[peaks[power[peaks] > power[peaks].max(initial=0) / 2]].tolist())
