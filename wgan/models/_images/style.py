"""The generator for photographs: noise becomes a style, which steers every scale."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Positive, randomness
from wgan.data import Spec
from wgan.models._base import Generator, LabelShift, require_kind
from wgan.models._images.layers import (
    STYLE_SIZE,
    Block,
    UnitLayer,
    activated,
    in_one_type,
    normalised,
)

_LATENT_SIZE = 128
_SMOOTH_UP_TO = 32  # Larger images also get a map of noise at each scale, for their grain.
_TYPICAL_FROM = 512  # Draws, whose mean style is the typical one.


class StyleGenerator(Generator):
    """Residual blocks from about 4×4 up, all steered by one style (Karras and others, 2019).

    The first 128 numbers of its noise make the style, and any others the fine grain.

    Args:
        spec: What the network needs to know about the data.
        width: A factor on the channels, which at 1 are 384 at 4×4, and then 2,048 over the side.
    """

    _truncation = 1.0  # How far styles and grain may stray from the typical ones.

    def __init__(self, spec: Spec, width: Positive = 1.0) -> None:
        super().__init__()
        require_kind(spec, "images", "generator=style")
        self.size, doublings = spec.shape[1:], max(1, round(math.log2(max(spec.shape[1:]) / 4)))
        self.grids = [
            tuple(math.ceil(side / 2**doublings) * 2**level for side in self.size)
            for level in range(doublings + 1)
        ]
        usual = [384, *(512 >> level for level in range(1, doublings + 1))]
        unit = (
            32 if width >= 1 else 16
        )  # A narrow one is for a CPU, whose time the finest map takes.
        channels = [unit * max(1, round(count * width / unit)) for count in usual]
        self.shift = LabelShift(spec, _LATENT_SIZE)
        sizes = itertools.pairwise([_LATENT_SIZE, *[STYLE_SIZE] * 3])
        self.mapping = nn.ModuleList(itertools.starmap(UnitLayer, sizes))
        self.biases = nn.Parameter(0.3 * torch.randn(3, STYLE_SIZE))
        self.start = UnitLayer(STYLE_SIZE, math.prod(self.grids[0]) * channels[0], gain=0.7)
        self.constant = nn.Parameter(0.5 * torch.randn(len(self.start.weight)))
        self.blocks = nn.ModuleList(Block(count, styled=True) for count in channels)
        self.ups = nn.ModuleList(
            UnitLayer(*pair, 3, gain=1) for pair in itertools.pairwise(channels)
        )
        grainy = channels[1:] if max(self.size) > _SMOOTH_UP_TO else []
        self.grains = nn.ParameterList(torch.full((count, 1, 1), 0.05) for count in grainy)
        self.last = nn.Conv2d(channels[-1], spec.shape[0], 3, padding=1)
        self.noise_parts = [_LATENT_SIZE, *map(math.prod, self.grids[1 : 1 + len(grainy)])]
        self.noise_size = sum(self.noise_parts)

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        with in_one_type(noise.device) as dtype:
            latent, *grains = noise.split(self.noise_parts, 1)
            style = self._style(self.shift(latent, labels).to(dtype))
            if self._truncation != 1:
                style = self._typical_style(labels, noise.device).lerp(style, self._truncation)
                grains = [self._truncation * grain for grain in grains]
            maps = self.start(style) + self.constant.to(dtype)
            maps = self.blocks[0](
                maps.unflatten(1, (*self.grids[0], -1)).permute(0, 3, 1, 2), style
            )
            for level, up in enumerate(self.ups):
                maps = functional.interpolate(up(maps), scale_factor=2.0)
                if grains:
                    grain = grains[level].unflatten(1, (1, *self.grids[level + 1]))
                    maps = torch.addcmul(maps, self.grains[level].to(dtype), grain.to(dtype))
                maps = self.blocks[level + 1](maps, style)
            weight, bias = (part.to(dtype) for part in self.last.parameters())
            images = functional.conv2d(activated(normalised(maps)), weight, bias, padding=1)
        return images[:, :, : self.size[0], : self.size[1]].float().tanh()

    def _style(self, latent: Tensor) -> Tensor:
        style = latent
        for depth, (layer, bias) in enumerate(
            zip(self.mapping, self.biases.to(latent.dtype), strict=True)
        ):
            change = activated(layer(style) + bias)
            style = style + change if depth else change
        return normalised(style)

    def _typical_style(self, labels: Tensor | None, device: torch.device) -> Tensor:
        """For each row's class and condition, or one for all."""
        latent = randomness.normal(randomness.stream(0, "typical"), _TYPICAL_FROM, 1, _LATENT_SIZE)
        shifted = self.shift(latent.to(device), labels)
        return self._style(shifted.flatten(0, 1)).unflatten(0, shifted.shape[:2]).mean(0)
