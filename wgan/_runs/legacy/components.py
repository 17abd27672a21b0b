"""Networks and a term that runs were trained with before format 6."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Count
from wgan.data import GridSpec, Spec
from wgan.models import Critic, ResidualGenerator, Verdict
from wgan.models._base import Head
from wgan.models._grids.aligned import _Down, _pyramid, _views
from wgan.models._grids.spectrum import Spectrum
from wgan.objectives import Batch, Loss, Objective

__all__ = ["Changes", "GridCritic", "WarpGenerator"]
_CURVE_SPREAD = 1.5  # A curve's knots are the quantiles of a normal law of this width.
_LAGS = 2
_LEVELS = 4  # A recording may be calm at one level and wild at another.


class WarpGenerator(ResidualGenerator):
    """It passed each column through a learned curve."""

    _most_axes = 64
    column_sizes: Tensor
    first_knots: Tensor

    def __init__(
        self,
        spec: Spec,
        components: int = 48,
        width: int = 128,
        blocks: int = 2,
        reach: float = 0.15,
        knots: int = 64,
        extra_noise: int = 0,
    ) -> None:
        super().__init__(spec, components, width, blocks, reach, extra_noise)
        (columns,), self.knots = spec.shape, knots
        self.curves = nn.Parameter(torch.zeros(columns * (knots + 1))) if knots else None
        self.register_buffer("first_knots", torch.arange(columns) * (knots + 1), persistent=False)
        self.register_buffer("column_sizes", torch.ones(columns))

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        samples = super().forward(noise, labels)
        if self.curves is None:
            return samples
        places = (1 + torch.erf(samples.detach() / (_CURVE_SPREAD * 2**0.5))) * (self.knots / 2)
        below = places.nan_to_num().floor().clamp(max=self.knots - 1)
        pairs = torch.stack([self.curves[:-1], self.curves[1:]], 1)
        left, right = functional.embedding(self.first_knots + below.long(), pairs).unbind(2)
        return samples + self.column_sizes * (left + (places - below) * (right - left))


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
