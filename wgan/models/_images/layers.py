"""Layers whose filters keep their length, for the networks that learn photographs.

Activations then keep their size however long Muon's steps go on (Karras and others, 2024).
"""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

STYLE_SIZE = 256
_LEAK = 0.2
_GAIN = 1.39  # It makes up for the leaky ReLU before a layer.


def activated(values: Tensor) -> Tensor:
    return functional.leaky_relu(values, _LEAK)


def normalised(maps: Tensor) -> Tensor:
    """Each place of (n, channels, ...) maps to a root mean square of 1."""
    return functional.rms_norm(maps.movedim(1, -1), maps.shape[1:2], eps=1e-4).movedim(-1, 1)


@contextlib.contextmanager
def in_one_type(device: torch.device) -> Iterator[torch.dtype]:
    """Yields autocast's type, and keeps autocast from going back to float32 between layers."""
    if device.type == "meta" or not torch.is_autocast_enabled(device.type):
        yield torch.float32
        return
    dtype = torch.get_autocast_dtype(device.type)
    with torch.autocast(device.type, enabled=False):
        yield dtype


class UnitLayer(nn.Module):
    """Linear, or with a `kernel` a convolution. Training keeps each row of `weight` at length 1."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 0, stride: int = 1, gain: float = _GAIN
    ) -> None:
        super().__init__()
        rows = torch.randn(outputs, max(kernel, 1) ** 2 * inputs)
        self.weight = nn.Parameter(functional.normalize(rows))
        self.kernel, self.stride, self.gain = kernel, stride, gain

    def forward(self, inputs: Tensor) -> Tensor:
        weight, side = (self.weight * self.gain).to(inputs.dtype), self.kernel
        if not side:
            return functional.linear(inputs, weight)
        filters = weight.unflatten(1, (side, side, -1)).permute(0, 3, 1, 2)
        return functional.conv2d(inputs, filters, None, self.stride, (side - 1) // 2)


class Block(nn.Module):
    """Two convolutions beside a shortcut. If `styled`, a style scales and shifts the first."""

    def __init__(self, channels: int, styled: bool = False) -> None:
        super().__init__()
        self.first, self.second = (
            UnitLayer(channels, channels, 3),
            UnitLayer(channels, channels, 3, gain=0.7),
        )
        self.style = UnitLayer(STYLE_SIZE, 2 * channels, gain=0.5) if styled else None

    def forward(self, maps: Tensor, style: Tensor | None = None) -> Tensor:
        if self.style is None:
            return maps + self.second(activated(self.first(activated(maps))))
        gain, shift = self.style(style)[:, :, None, None].chunk(2, 1)
        return maps + self.second(
            activated(torch.addcmul(shift, self.first(normalised(maps)), 1 + gain))
        )
