"""Convolutional networks for images of any size. No layer couples the samples of a batch."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Count, Natural
from wgan.data import Spec
from wgan.models._base import Critic, Generator, Head, LabelShift, Verdict, require_kind

_LEAK = 0.2


def _halvings(spec: Spec, coarsest: int) -> int:
    return max(1, math.ceil(math.log2(max(spec.shape[1:]) / coarsest)))


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, maps: Tensor) -> Tensor:
        branch = self.second(functional.leaky_relu(self.first(maps), _LEAK, inplace=True))
        return torch.add(maps, branch, alpha=0.3)


def _stage_end(
    channels: int, blocks: int, normalise: bool = False, in_place: bool = True
) -> nn.Sequential:
    norm = [nn.GroupNorm(math.gcd(4, channels), channels)] if normalise else []
    residuals = [_Residual(channels) for _ in range(blocks)]
    return nn.Sequential(*norm, nn.LeakyReLU(_LEAK, in_place), *residuals)


class ConvGenerator(Generator):
    """An MLP to a map of at most 7×7, whose channels halve each time that its size doubles.

    Args:
        spec: What the network needs to know about the data.
        noise_size: The MLP's inputs.
        hidden: Its hidden units.
        width: The channels of the first map.
        blocks: Residual blocks after each stage.
        normalise: Whether each stage has a GroupNorm.
        depth: Residual layers in the MLP, which leave fewer samples between two modes.
    """

    def __init__(
        self,
        spec: Spec,
        noise_size: Count = 64,
        width: Count = 64,
        hidden: Count = 256,
        blocks: Natural = 0,
        normalise: bool = False,
        depth: Natural = 0,
    ) -> None:
        super().__init__()
        require_kind(spec, "images", "A convolutional generator")
        self.noise_size, self.size = noise_size, spec.shape[1:]
        stages = _halvings(spec, 7)
        self.start = (*(math.ceil(side / 2**stages) for side in self.size), width)
        self.first, self.shift = nn.Linear(noise_size, hidden), LabelShift(spec, hidden)
        self.middle = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(depth))
        self.second = nn.Linear(hidden, math.prod(self.start))
        widths = [max(width >> stage, min(width, 16)) for stage in range(stages)]
        self.stages = nn.Sequential()
        for inputs, outputs in itertools.pairwise([*widths, spec.shape[0]]):
            # The first maps are a view, and writing to a view slows the way back.
            self.stages.append(_stage_end(inputs, blocks, normalise, in_place=bool(self.stages)))
            self.stages.append(nn.ConvTranspose2d(inputs, outputs, 4, 2, 1))

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        hidden = self.shift(self.first(noise), labels)
        for layer in self.middle:
            hidden = hidden + layer(functional.leaky_relu(hidden, _LEAK))
        hidden = functional.leaky_relu(hidden, _LEAK)
        maps: Tensor = self.stages(self.second(hidden).unflatten(1, self.start).permute(0, 3, 1, 2))
        return maps[:, :, : self.size[0], : self.size[1]].tanh()


class ConvCritic(Critic):
    """Strided convolutions down to at most 4×4, whose channels double up to three times.

    Args:
        spec: What the network needs to know about the data.
        width: The channels of the first map; by default 16 for grey and 24 for colour.
        features: The size of the last layer.
        blocks: Residual blocks after each stage.
    """

    def __init__(
        self, spec: Spec, width: Count | None = None, features: Count = 128, blocks: Natural = 0
    ) -> None:
        super().__init__()
        require_kind(spec, "images", "A convolutional critic")
        width = width or (16 if spec.shape[0] == 1 else 24)
        self.stages = nn.ModuleList()
        channels, *size = spec.shape
        for stage in range(_halvings(spec, 4)):
            kernel = [4 if side % 2 == 0 and side > 8 else 3 for side in size]
            conv = nn.Conv2d(channels, width << min(stage, 3), (kernel[0], kernel[1]), 2, 1)
            channels, size = conv.out_channels, [math.ceil(side / 2) for side in size]
            self.stages.append(nn.Sequential(conv, _stage_end(channels, blocks)))
        self.head = Head(spec, channels * math.prod(size), features)

    def forward(self, samples: Tensor, labels: Tensor | None) -> Verdict:
        maps, hidden = samples.contiguous(memory_format=torch.channels_last), []
        for stage in self.stages:
            maps = stage(maps)
            hidden.append(maps.permute(0, 2, 3, 1).flatten(1))  # Channels last needs no copy.
        return self.head(hidden, labels)
