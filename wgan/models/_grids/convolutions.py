"""Convolutions without padding, whose strength is fixed, in one, two or three dimensions.

Only the direction of each filter is learned (Karras and others, 2024), so activations keep their
size however long Muon's steps, which never shrink with the gradient, go on.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

LEAK = 0.2
_GAIN = (2 / (1 + LEAK**2)) ** 0.5  # Makes up for the leaky ReLU before it.


def as_maps(samples: Tensor) -> Tensor:
    """A signal is a field with one row, and a stack of slices is so many fields."""
    if samples.ndim == 5:
        return samples.transpose(1, 2).flatten(0, 1)
    return samples.unsqueeze(2) if samples.ndim == 3 else samples


def cropped(maps: Tensor, size: Sequence[int]) -> Tensor:
    """The first so many places along the last axes."""
    for axis, side in enumerate(size, -len(size)):
        maps = maps.narrow(axis, 0, side)
    return maps


def shifted(maps: Tensor, shift: nn.Module, labels: Tensor | None) -> Tensor:
    """By what `shift` gives for each sample's labels. A sample may have several maps in a row."""
    if labels is None:
        return maps
    vectors = shift(maps.new_zeros(()), labels)
    if maps.shape[0] != vectors.shape[0]:
        vectors = vectors.repeat_interleave(len(maps) // len(vectors), 0)
    return maps + vectors[(..., *[None] * (maps.ndim - 2))]


def _channels_last(tensor: Tensor) -> Tensor:
    layout = torch.channels_last if tensor.ndim == 4 else torch.channels_last_3d
    return tensor.contiguous(memory_format=layout)


class Convolution(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: tuple[int, ...], stride: int = 1) -> None:
        super().__init__()
        weight = torch.randn(outputs, inputs, *kernel)
        self.weight = nn.Parameter(weight / weight[0].numel() ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.stride = [stride if taps > 1 else 1 for taps in kernel]

    def filters(self) -> Tensor:
        axes = [*range(1, self.weight.ndim)]
        return self.weight * (_GAIN / torch.linalg.vector_norm(self.weight, 2, axes, keepdim=True))

    def forward(self, maps: Tensor) -> Tensor:
        convolve = functional.conv2d if maps.ndim == 4 else functional.conv3d
        return convolve(_channels_last(maps), self.filters(), self.bias, self.stride)


class Doubling(Convolution):
    """Repeats each place along each axis and then convolves, in one transposed convolution."""

    def __init__(self, inputs: int, outputs: int, kernel: tuple[int, ...]) -> None:
        super().__init__(inputs, outputs, kernel, stride=2)
        self.padding = [taps - 1 for taps in kernel]

    def forward(self, maps: Tensor) -> Tensor:
        filters = self.filters().transpose(0, 1)
        for axis, padding in enumerate(reversed(self.padding)):
            if padding:
                before, after = ([0, 0] * axis + ends for ends in ([1, 0], [0, 1]))
                filters = functional.pad(filters, before) + functional.pad(filters, after)
        spread = functional.conv_transpose2d if maps.ndim == 4 else functional.conv_transpose3d
        return spread(_channels_last(maps), filters, self.bias, self.stride, self.padding)
