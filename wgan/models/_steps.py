"""Turning smooth values into a channel's levels, or its common values, in their right shares."""

import torch
from torch import Tensor, nn

from wgan._statistics.bisection import count_below

_KNOTS = 512
_FITTED_VALUES = 2**20


class Steps(nn.Module):
    """A rising curve for each of some `channels`. Gradients pass as if it were not there."""

    inputs: Tensor  # (channels, knots), like the outputs: quantiles before and after.
    outputs: Tensor

    def __init__(self, channels: tuple[int, ...]) -> None:
        super().__init__()
        self.channels = channels
        for name in ("inputs", "outputs"):
            self.register_buffer(name, torch.linspace(-100, 100, _KNOTS).repeat(len(channels), 1))

    def fit(self, drawn: Tensor, real: Tensor) -> None:
        for row, channel in enumerate(self.channels):
            varying = (real[:, channel] != real[0, channel]).any(0)
            for knots, samples in ((self.inputs, drawn), (self.outputs, real)):
                some = samples[: max(1, _FITTED_VALUES // varying.numel()), channel]
                values = (some[:, varying] if varying.any() else some).flatten().sort().values
                knots[row] = values[torch.linspace(0, len(values) - 1, _KNOTS).long()]

    def forward(self, samples: Tensor) -> Tensor:
        channels = list(samples.unbind(1))
        for inputs, outputs, index in zip(self.inputs, self.outputs, self.channels, strict=True):
            smooth = channels[index]
            flat = smooth.detach().flatten()
            below = count_below(inputs[1:-1], flat)
            left, right = inputs[below], inputs[below + 1]
            share = ((flat - left) / (right - left).clamp(min=1e-12)).clamp(0, 1)
            stepped = outputs[below] + share * (outputs[below + 1] - outputs[below])
            channels[index] = stepped.view_as(smooth) + (smooth - smooth.detach())
        return torch.stack(channels, 1)
