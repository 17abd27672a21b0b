"""Phases are categories, not amounts: the model sees each as a channel of its own."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgan.data._base import Array
from wgan.data._grids.codec import GridCodec

MOST_PHASES = 12
_LOOKED_AT = 2**22  # Places.
# What is left of a lone place after the blur, so that it keeps its phase. A volume's generator
# would leave such faint places out, and come out too smooth; at 0.7, its borders crumble.
_FAINTEST, _FAINTEST_IN_A_VOLUME = 0.1, 0.35


class PhaseCodec(GridCodec):
    """The model sees the channels of amounts, and then one for each phase, positive where it lies.

    Those are 1 and −1 far from a border, and nearer to 0 along it. With hard borders, the critic
    would ask for changes that no whole place can make, such as a weaker edge. A generator then
    drifts in ways that no sample shows, until its borders crumble.

    Args:
        phase_channels: The channels that together give the phase, as three colours may.
        palette: Their values in each phase, standardised: (phases, channels).
        faintest_in_a_volume: The least size of a value in a volume's slices.
        others: The arguments of `GridCodec`.
    """

    palette: Tensor

    def __init__(
        self,
        phase_channels: list[int],
        palette: Tensor,
        faintest_in_a_volume: float = _FAINTEST,
        **others: Any,
    ) -> None:
        super().__init__(**others)
        self._settings |= {"phase_channels": phase_channels, "palette": palette}
        self._settings["faintest_in_a_volume"] = self.faintest_in_a_volume = faintest_in_a_volume
        self.register_buffer("palette", palette)
        self.phase_channels = phase_channels
        self.amounts = [index for index in range(len(self.mean)) if index not in phase_channels]

    def dithered(self, values: Tensor, uniform: Tensor) -> Tensor:
        channels = super().dithered(values, uniform).unbind(1)
        phases = self._nearest_phase(channels)
        signs = torch.stack([2.0 * (phases == phase) - 1 for phase in range(len(self.palette))], 1)
        faintest = self.faintest_in_a_volume if signs.ndim == 5 else _FAINTEST
        soft = signs * (signs * _blurred(signs)).clamp(min=faintest)
        return torch.stack([*(channels[index] for index in self.amounts), *soft.unbind(1)], 1)

    def forward(self, samples: Tensor, noise: Tensor, labels: Tensor | None) -> Tensor:
        amounts, signs = samples.split([len(self.amounts), len(self.palette)], 1)
        channels = {index: amounts[:, place] for place, index in enumerate(self.amounts)}
        coded = self.palette[signs.argmax(1)]
        channels |= {index: coded[..., place] for place, index in enumerate(self.phase_channels)}
        ordered = torch.stack([channels[index] for index in sorted(channels)], 1)
        return super().forward(ordered, noise, labels)

    def phases_of(self, values: Array) -> Array:
        """(n, *grid): the number of each place's phase."""
        channels = super().dithered(torch.tensor(values), torch.zeros(0))
        return self._nearest_phase(channels.unbind(1)).numpy()

    def _nearest_phase(self, channels: tuple[Tensor, ...]) -> Tensor:
        coded = torch.stack([channels[index] for index in self.phase_channels], -1)
        return (coded[..., None, :] - self.palette).square().sum(-1).argmin(-1)

    def phase_names(self) -> list[str]:
        """Each phase by its value, or values, in the data."""
        count, amounts = len(self.palette), len(self.amounts)
        signs = torch.cat([torch.zeros(count, amounts), torch.eye(count)], 1)
        rows = self(signs[:, :, None], signs, None).reshape(count, -1)[:, self.phase_channels]
        return ["/".join(f"{value:g}" for value in row) for row in rows.tolist()]


def _blurred(samples: Tensor) -> Tensor:
    """By 1, 2, 1 along the last two axes of the grid: a stack's slices are not neighbours."""
    for axis in range(2, samples.ndim)[-2:]:
        side = samples.shape[axis]
        ends = samples.narrow(axis, 0, 1), samples.narrow(axis, side - 1, 1)
        padded = torch.cat([ends[0], samples, ends[1]], axis)
        samples = (padded.narrow(axis, 0, side) + padded.narrow(axis, 2, side)) / 4 + samples / 2
    return samples


def with_phases(codec: GridCodec, samples: Array) -> GridCodec:
    """The channels of (n, *grid, channels) `samples` that have few levels become phases."""
    if codec.levels is None or codec.any_fixed:
        return codec
    counts = [len(row[row.isfinite()].unique()) for row in codec.levels.table]
    channels = [index for index, count in enumerate(counts) if 0 < count <= MOST_PHASES]
    if not 1 < np.prod([counts[index] for index in channels], dtype=float) < 2**62:
        return codec
    rows = samples.reshape(-1, samples.shape[-1])[:_LOOKED_AT]
    codes = [np.unique(rows[:, index], return_inverse=True)[1] for index in channels]
    joint = np.ravel_multi_index(codes, [counts[index] for index in channels])
    examples = rows[np.unique(joint, return_index=True)[1]]
    if not 1 < len(examples) <= MOST_PHASES:
        return codec
    standardised = codec.encode(examples[:, None] if codec.has_channels else examples)
    return PhaseCodec(
        channels, standardised[:, channels, 0], _FAINTEST_IN_A_VOLUME, **codec.settings()
    )


def stored_codec(**settings: Any) -> GridCodec:
    """From the arguments in a checkpoint."""
    return PhaseCodec(**settings) if "palette" in settings else GridCodec(**settings)
