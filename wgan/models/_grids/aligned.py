"""The generator for signals and fields in which positions matter."""

import itertools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Count, Positive
from wgan._statistics.gaussians import mixture_of_clusters, principal_axes
from wgan._statistics.quantiles import without_extremes
from wgan.data import Condition, GridSpec, Spec
from wgan.models._base import Generator, LabelShift, require_kind
from wgan.models._grids.spectrum import Spectrum
from wgan.models._prior import GaussianPrior
from wgan.models._quantiles import Steps

_LEAK = 0.2
_WHOLE_UP_TO = 192  # Values in a sample that Gaussians with full covariances can cover.
_AXES = 32  # Principal axes of a larger sample.
_SAMPLES_PER_AXIS = 50
_COARSEST = 16  # Places in the networks' last map.
_LOUDNESS = 3.0  # The weight of a band beside a principal axis, when samples are clustered.


class _Stage(NamedTuple):
    channels: int
    size: tuple[int, ...]
    convolution: dict[str, Any]  # The shape of the one that leads to it.


def _as_maps(samples: Tensor) -> Tensor:
    """A signal is a field with one row."""
    maps = samples.unsqueeze(2) if samples.ndim == 3 else samples
    return maps.contiguous(memory_format=torch.channels_last)


def _pyramid(spec: Spec, width: int) -> list[_Stage]:
    size = (1, *spec.shape[1:])[-2:]
    stages: list[_Stage] = []
    while not stages or math.prod(size) > _COARSEST:
        # A long signal shrinks by four at a time, as a field does.
        stride = [1 if side <= 2 else 4 if side > 256 and 1 in size else 2 for side in size]
        padding = [step // 2 if side > 1 else 0 for side, step in zip(size, stride, strict=True)]
        kernel = [step + 2 * margin for step, margin in zip(stride, padding, strict=True)]
        size = -(-size[0] // stride[0]), -(-size[1] // stride[1])
        shape = {"kernel_size": kernel, "stride": stride, "padding": padding}
        growth = min(2 ** len(stages), 4 if len(spec.shape) > 2 else 2)
        stages.append(_Stage(width * growth, size, shape))
    return stages


class _Down(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        below, beside = (
            -side % step for side, step in zip(maps.shape[2:], self.stride, strict=True)
        )
        maps = functional.pad(maps, (0, beside, 0, below)) if below or beside else maps
        return functional.leaky_relu(super().forward(maps), _LEAK)


def _views(spectrum: Spectrum, samples: Tensor, parts: Tensor) -> Tensor:
    """The levels, and the changes: what is left when every frequency is made equally strong."""
    changes = spectrum.inverse(spectrum.whiten(parts))
    return _as_maps(torch.cat([samples, torch.asinh(changes)], 1))


class _Corrector(nn.Module):
    """A U-Net (Ronneberger and others, 2015), whose output starts at zero."""

    def __init__(self, spec: Spec, outputs: int, width: int, hidden: int) -> None:
        super().__init__()
        stages = _pyramid(spec, width)
        self.downs, self.ups = nn.ModuleList(), nn.ModuleList()
        widths = itertools.pairwise([2 * spec.shape[0], *(stage.channels for stage in stages)])
        for (finer, coarser), stage in zip(widths, stages, strict=True):
            self.downs.append(_Down(finer, coarser, **stage.convolution))
            self.ups.append(
                nn.ConvTranspose2d(coarser, finer if self.ups else outputs, **stage.convolution)
            )
        for parameter in self.ups[0].parameters():
            nn.init.zeros_(parameter)
        coarsest = stages[-1].channels * math.prod(stages[-1].size)
        self.gather, self.spread = nn.Linear(coarsest, hidden), nn.Linear(hidden, coarsest)
        self.shift = LabelShift(spec, hidden, 0.3)

    def forward(self, maps: Tensor, labels: Tensor | None) -> Tensor:
        levels = [maps]
        for down in self.downs:
            levels.append(down(levels[-1]))
        maps = levels.pop()
        hidden = functional.leaky_relu(self.shift(self.gather(maps.flatten(1)), labels), _LEAK)
        maps = maps + self.spread(hidden).unflatten(1, maps.shape[1:])
        for up, finer in zip(reversed(self.ups), reversed(levels), strict=True):
            maps = up(functional.leaky_relu(maps, _LEAK))[:, :, : finer.shape[2], : finer.shape[3]]
            maps = maps if finer is levels[0] else maps + finer
        return maps


class GridGenerator(Generator):
    """Draws from Gaussians that are fitted to the data, and learns to correct the draw.

    They cover a small sample whole. Of a large one they give its place along the principal axes,
    and the power in each band of the rest, which is noise with the data's spectrum.

    Args:
        spec: What the network needs to know about the data.
        components: At most so many Gaussians, shared among the classes.
        width: The channels of the network's first map.
        hidden: The units of its middle.
        reach: The scale of the network's output, relative to the data's at each frequency.
    """

    _is_fitted_to_data = True
    mean: Tensor
    axes: Tensor
    lowest: Tensor
    highest: Tensor

    def __init__(
        self,
        spec: Spec,
        components: Count = 96,
        width: Count = 32,
        hidden: Count = 128,
        reach: Positive = 0.3,
    ) -> None:
        require_kind(spec, "signals and fields", "generator=grid")
        assert isinstance(spec, GridSpec)
        values, places = math.prod(spec.shape), math.prod(spec.shape[1:])
        # Even the narrowest band has a few independent numbers.
        spectrum = Spectrum(spec, math.isqrt(places // 8))
        whole = values <= _WHOLE_UP_TO
        super().__init__()
        self.rank = values if whole else spectrum.bands + _AXES
        self.prior = GaussianPrior(spec, components, self.rank)
        self.shape, self.reach, self.spectrum = spec.shape, reach, spectrum
        self.bands = 0 if whole else spectrum.bands
        self.corrector = _Corrector(spec, spectrum.sources, width, hidden)
        self.steps = Steps(spec.stepped) if spec.stepped else None
        # The noise picks a component and a place in it, and fills in the rest.
        self.white_shape = spectrum.sources, *spec.shape[1:]
        self.noise_parts = [1, self.rank, 0 if whole else math.prod(self.white_shape)]
        self.noise_size = sum(self.noise_parts)
        self.register_buffer("mean", torch.zeros(spec.shape))
        self.register_buffer("axes", torch.zeros(self.rank - self.bands, values))
        for name, bound in (("lowest", -math.inf), ("highest", math.inf)):
            self.register_buffer(
                name, torch.full((len(self.mean), *[1] * len(spec.shape[1:])), bound)
            )

    @torch.no_grad()
    def initialise(self, samples: Tensor, labels: Tensor | None) -> None:
        samples = torch.from_numpy(without_extremes(samples.movedim(1, -1).numpy())).movedim(-1, 1)
        self._fit_gaussians(samples, labels)
        if self.steps is not None:
            rows = torch.arange(max(16, 2**19 // samples[0].numel())) % len(samples)
            noise = torch.randn(len(rows), self.noise_size)
            self.steps.fit(self._smooth(noise, Condition.of(labels)[rows].labels), samples)

    def _fit_gaussians(self, samples: Tensor, labels: Tensor | None) -> None:
        by_channel = samples.transpose(0, 1).flatten(1)
        self.lowest.view(-1)[:], self.highest.view(-1)[:] = by_channel.aminmax(dim=1)
        self.mean.copy_(samples.mean(0))
        centred = (samples - self.mean).flatten(1)
        if not self.bands:
            self.spectrum.fit(samples - self.mean)
            self.axes.copy_(torch.eye(self.rank))
            self.prior.fit(centred.double(), labels, mixture_of_clusters)
            return
        rank = min(_AXES, len(samples) // _SAMPLES_PER_AXIS)
        axes = principal_axes(centred, rank) if rank else centred[:0]
        along = centred @ axes.T
        rest = (centred - along @ axes).view_as(samples)
        self.spectrum.fit(rest)
        loudness = torch.cat(
            [self._loudness(self.spectrum.transform(block)) for block in rest.split(256)]
        )
        length = along.square().mean().sqrt().clamp(min=1e-6) if rank else 1.0
        self.axes.zero_()[:rank] = axes * length
        sketches = torch.cat([_LOUDNESS * (loudness - 1), along / length], 1)
        self.prior.fit(sketches.double(), labels, mixture_of_clusters)

    def _loudness(self, parts: Tensor) -> Tensor:
        """The cube root of each band's power: nearly normal (Wilson and Hilferty, 1931)."""
        return (self.spectrum.band_powers(parts).mean(1) + 1e-12) ** (1 / 3)

    def _draw(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        pick, local, white = noise.split(self.noise_parts, 1)
        sketch = self.prior(pick, Condition.of(labels)).draw(local)
        drawn = (sketch[:, self.bands :] @ self.axes).unflatten(1, self.shape)
        if not self.bands:
            return drawn
        parts = self.spectrum.colour(self.spectrum.transform(white.unflatten(1, self.white_shape)))
        wanted = (1 + sketch[:, : self.bands] / _LOUDNESS).clamp(min=0)
        gains = (wanted / self._loudness(parts)) ** 1.5 @ self.spectrum.members.T
        return drawn + self.spectrum.inverse(parts * gains[:, None, :, None])

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        samples = self._smooth(noise, labels)
        samples = samples if self.steps is None else self.steps(samples.float())
        return samples.clamp(self.lowest, self.highest)

    def _smooth(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        with torch.autocast(noise.device.type, enabled=False):  # Faint frequencies need the digits.
            drawn = self._draw(noise, labels)
            seen = _views(self.spectrum, self.mean + drawn, self.spectrum.transform(drawn))
        white = self.corrector(seen, labels).reshape(-1, *self.white_shape)
        change = self.spectrum.inverse(self.spectrum.colour(self.spectrum.transform(white)))
        return self.mean + drawn + self.reach * change
