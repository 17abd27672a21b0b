"""The critic of signals and fields before format 6."""

import itertools
import math

import torch
from torch import Tensor, nn

from wgan._runtime.ranges import Count
from wgan.data import Spec
from wgan.data._spec import GridSpec
from wgan.models._base import Critic, Head, Verdict
from wgan.models._grid import _Down, _pyramid, _views
from wgan.models._spectrum import Spectrum

__all__ = ["GridCritic"]


class GridCritic(Critic):
    """Sees a sample's levels and changes through convolutions, and its spectrum beside them."""

    mean: Tensor

    def __init__(self, spec: Spec, width: Count = 32, features: Count = 128) -> None:
        super().__init__()
        assert isinstance(spec, GridSpec)
        self.spectrum, stages = Spectrum(spec, max(spec.shape[1:]) // 2), _pyramid(spec, width)
        widths = itertools.pairwise([2 * spec.shape[0], *(stage.channels for stage in stages)])
        self.downs = nn.ModuleList(
            _Down(*pair, **stage.convolution) for pair, stage in zip(widths, stages, strict=True)
        )
        averages = sum(stage.channels for stage in stages)
        coarsest, bands = stages[-1].channels * math.prod(stages[-1].size), self.spectrum.bands
        self.head = Head(spec, coarsest + averages + spec.shape[0] * bands, features)
        self.register_buffer("mean", torch.zeros(spec.shape))

    def forward(self, samples: Tensor, labels: Tensor | None) -> Verdict:
        parts = self.spectrum.transform(samples - self.mean)
        # Amplitudes, since their transport cost keeps the mean power, where logarithms' would not.
        spectra = (self.spectrum.band_powers(parts) + 0.01).sqrt().flatten(1)
        maps, averages = _views(self.spectrum, samples, parts), []
        for down in self.downs:
            maps = down(maps)
            averages.append(maps.mean((2, 3)))
        texture = torch.cat(averages, 1)
        verdict = self.head([torch.cat([maps.flatten(1), texture, spectra], 1)], labels)
        return verdict._replace(hidden=(maps.flatten(1), texture, spectra))
