"""A term that signals were trained with before format 6."""

import torch
from torch import Tensor

from wgan.objectives._base import Objective
from wgan.objectives._batch import Batch
from wgan.objectives._loss import Loss

__all__ = ["Changes"]
_LAGS = 2
_LEVELS = 4  # A recording may be calm at one level and wild at another.


class Changes(Objective):
    """For signals: W₂² between their changes from step to step, over the changes' mean square.

    It is found by sorting, in each channel and quarter of the levels, for lags of one and two.
    """

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss(change_distance(real.samples, fake.samples))


def change_distance(real: Tensor, fake: Tensor) -> Tensor:
    real, fake = _by_level(real.detach()), _by_level(fake)
    distances = []
    for lag in range(1, min(_LAGS + 1, real.shape[2])):
        x, y = _sorted_changes(real, lag), _sorted_changes(fake, lag)
        # Both sides set the scale, since a channel may not change in the real batch.
        scale = (x.square() + y.detach().square()).mean(1) / 2 + 1e-12
        distances.append(((x - y).square().mean(1) / scale).mean())
    return torch.stack(distances).sum()


def _by_level(signals: Tensor) -> Tensor:
    order = signals.detach().mean(2, keepdim=True).argsort(0)
    return signals.gather(0, order.expand_as(signals))


def _sorted_changes(signals: Tensor, lag: int) -> Tensor:
    """(channels, changes), sorted within each quarter of the signals."""
    changes = (signals[:, :, lag:] - signals[:, :, :-lag]).transpose(0, 1)
    return torch.cat([part.flatten(1).sort(1).values for part in changes.chunk(_LEVELS, 1)], 1)
