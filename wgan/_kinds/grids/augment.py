"""Changes to real and generated grids alike, which keep a critic from knowing the real ones."""

import torch
from torch import Tensor

from wgan._kinds.grain import grain_like
from wgan.data._spec import GridSpec

_PHASE_NOISE, _FLAT_NOISE = 0.25, 0.1
_MOST_OFFSETS = 8


def augment(samples: Tensor, draws: Tensor, spec: GridSpec) -> Tensor:
    """A pure function of each sample and its row of `draws`, so chunks and processes agree."""
    if spec.kind == "fields" and spec.stationary and not spec.cropped:
        # A critic's coarsest map has so few places that it would learn whole fields by heart.
        samples = _shifted(_shifted(samples, 2, draws[:, 2]), 3, draws[:, 3])
    if spec.stationary and spec.stepped:
        samples = _roughened(samples, draws, spec.stepped)
    if not spec.phases:
        return samples
    # Real borders have only a few soft values, by which a critic would tell them.
    amounts, phases = samples.tensor_split([-spec.phases], 1)
    return torch.cat([amounts, phases + _PHASE_NOISE * grain_like(phases, draws)], 1)


def _shifted(fields: Tensor, axis: int, draws: Tensor) -> Tensor:
    """By a few places each. The far edge is mirrored."""
    side = fields.shape[axis]
    offsets = (min(_MOST_OFFSETS, side // 4) * draws[:, None]).long()
    places = torch.arange(side, device=fields.device) + offsets
    places = places.minimum(2 * side - 2 - places).clamp(min=0)
    return fields.take_along_dim(places[:, None, None, :].movedim(3, axis), axis)


def _roughened(samples: Tensor, draws: Tensor, channels: tuple[int, ...]) -> Tensor:
    """Noise wherever a value of these `channels` repeats its neighbour's, as in a dry patch.

    A critic that only ever sees such a patch perfectly flat has no reason to slope one way or the
    other there, and a generator would follow whatever slope it happens to have.
    """
    noise = grain_like(samples.flatten(1)[:, None], draws).view_as(samples)
    flat = samples == samples.roll(1, -1)
    for channel in set(range(samples.shape[1])) - set(channels):
        flat[:, channel].zero_()
    return samples + _FLAT_NOISE * noise * flat
