"""Whether data looks alike everywhere, so that a generator without positions can paint it.

The functions take (n, channels, *grid) samples in the model's units.
"""

import math

import numpy as np

from wgan.data._base import Array

_SHORTEST_SIDE = 16
_SHORTEST_SIGNAL = 32
MOST_PLACES = 128**2  # A step on larger samples is too slow to learn from random weights.
_MOST_CHANNELS = 16
_POSITIONS_SHARE = 0.02  # Of the variance; what the position explains in data that is aligned.
_LEVELS_SHARE = 0.8  # Likewise, what each sample's own level explains in data that wanders.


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
