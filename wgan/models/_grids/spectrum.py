"""Filters, fitted to the data, that give noise its spectrum or take that away.

A smooth signal's fastest changes are a thousand times weaker than its slowest. Unfiltered, a
critic would not see them, and a generator could not keep them so faint.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._statistics.tapers import taper
from wgan.data import GridSpec

_MOST_SOURCES = 16  # Independent noises at one frequency; more channels share them.
_MOST_BANDS = 24
_FAINTEST = 1e-7  # Of a channel's mean power. Whitening does not lift what is fainter.
_FAINTEST_IN_A_FILTER = 1e-6  # Of the strongest frequency's power.


class Spectrum(nn.Module):
    """For each frequency, the covariance between the channels.

    An axis whose ends do not join is mirrored first, so that no jump between them is seen.
    """

    mixing: Tensor  # (channels, sources, frequencies): a root of each covariance.
    power: Tensor  # (channels, frequencies)
    members: Tensor  # (frequencies, bands), of ones and zeros.

    def __init__(self, spec: GridSpec, bands: int) -> None:
        super().__init__()
        channels, *self.grid = spec.shape
        self.sources, self.axes = min(channels, _MOST_SOURCES), list(range(-len(self.grid), 0))
        self.mirrored = [axis for axis in self.axes if not spec.periodic[axis]]
        self.sizes = [self.grid[axis] * (1 + (axis in self.mirrored)) for axis in self.axes]
        *others, last = self.sizes
        along = [*map(torch.fft.fftfreq, others), torch.fft.rfftfreq(last)]
        radii = torch.stack(torch.meshgrid(along, indexing="ij")).norm(dim=0)
        self.frequencies = list(radii.shape)
        self.bands = max(1, min(_MOST_BANDS, bands))  # They are narrower at low frequencies.
        ranks = torch.searchsorted(radii.flatten().sort().values, radii.flatten()) / radii.numel()
        members = nn.functional.one_hot((self.bands * ranks.sqrt()).long(), self.bands)
        self.register_buffer("members", members.float(), persistent=False)
        self.register_buffer("mixing", torch.ones(channels, self.sources, radii.numel()))
        self.register_buffer("power", torch.ones(channels, radii.numel()))

    def transform(self, samples: Tensor) -> Tensor:
        """(n, channels, frequencies, 2): the real and the imaginary parts."""
        for axis in self.mirrored:
            samples = torch.cat([samples, samples.flip(axis)], axis)
        found = torch.fft.rfftn(samples.float(), dim=self.axes, norm="ortho")
        return torch.view_as_real(found).flatten(2, -2)

    def inverse(self, parts: Tensor) -> Tensor:
        numbers = torch.view_as_complex(parts.unflatten(2, self.frequencies).contiguous())
        samples: Tensor = torch.fft.irfftn(numbers, self.sizes, self.axes, norm="ortho")
        for axis in self.mirrored:
            samples = samples.narrow(axis, 0, self.grid[axis])
        return samples

    @torch.no_grad()
    def fit(self, samples: Tensor) -> None:
        channels = samples.shape[1]
        parts = torch.cat([self.transform(block) for block in samples.split(256)])
        for axis in self.mirrored:  # Mirroring doubles the power at zero, also that of noise.
            parts.unflatten(2, self.frequencies).select(axis - 1, 0).div_(2**0.5)
        for block in torch.arange(parts.shape[2]).split(max(1, 2**22 // (len(parts) * channels))):
            rows = parts[:, :, block].permute(2, 1, 0, 3).flatten(2).double()
            covariances = rows @ rows.mT / len(samples)
            power = covariances.diagonal(0, 1, 2)
            variances, directions = torch.linalg.eigh(covariances)
            roots = (directions * variances.clamp(min=0).sqrt()[:, None])[:, :, -self.sources :]
            if self.sources == channels:  # The symmetric root changes smoothly with frequency.
                roots = roots @ directions.mT
            roots *= (power / roots.square().sum(2).clamp(min=1e-300)).sqrt()[:, :, None]
            self.mixing[:, :, block] = roots.permute(1, 2, 0).float()
            self.power[:, block] = power.T.float()
        self.power.add_(_FAINTEST * self.power.mean(1, keepdim=True) + 1e-20)

    def colour(self, white: Tensor) -> Tensor:
        """From the transform of (n, sources, *grid) noise to that of samples."""
        return (self.mixing[..., None] * white[:, None]).sum(2)

    def whiten(self, parts: Tensor) -> Tensor:
        """Each channel by itself."""
        return parts * self.power.rsqrt()[..., None]

    def band_powers(self, parts: Tensor) -> Tensor:
        """(n, channels, bands), relative to the data's."""
        with torch.autocast(parts.device.type, enabled=False):
            return self.whiten(parts).square().sum(3) @ (
                self.members / self.members.sum(0).clamp(1)
            )


class SpectralFilter(nn.Module):
    """Scales each frequency by the data's amplitude there, to some `power`, and mixes the channels.

    It takes (n, channels, height, width) maps, and leaves those places that all `taps` cover.
    """

    kernels: Tensor
    mixing: Tensor

    def __init__(self, channels: int, taps: tuple[int, int], power: float) -> None:
        super().__init__()
        self.taps, self.power = taps, power
        kernels = torch.zeros(channels, 1, *taps)
        kernels[:, :, taps[0] // 2, taps[1] // 2] = 1
        self.register_buffer("kernels", kernels)
        self.register_buffer("mixing", torch.eye(channels))

    def fit(self, maps: Tensor) -> None:
        rows = maps.movedim(1, -1).flatten(0, -2).double()
        variances, axes = torch.linalg.eigh(torch.atleast_2d(rows.T.cov()))
        scales = (variances.clamp(min=0) + 1e-4) ** (self.power / 2)
        self.mixing.copy_((axes * scales) @ axes.T)
        sizes = [max(side, taps) for side, taps in zip(maps.shape[2:], self.taps, strict=True)]
        waves = torch.fft.rfft2(maps * taper(*maps.shape[2:]), sizes)
        power = waves.abs().square().mean(0) + 1e-30
        power = power / power.amax((1, 2), keepdim=True) + _FAINTEST_IN_A_FILTER
        response = torch.fft.irfft2(power ** (self.power / 2), sizes)
        response = response.roll([taps // 2 for taps in self.taps], (1, 2))
        kernels = response[:, None, : self.taps[0], : self.taps[1]] * taper(*self.taps)
        self.kernels.copy_(kernels / torch.linalg.vector_norm(kernels, dim=(2, 3), keepdim=True))

    def forward(self, maps: Tensor) -> Tensor:
        with torch.autocast(maps.device.type, enabled=False):  # Faint frequencies need the digits.
            maps = maps.float()
            if len(self.mixing) > 1:
                maps = functional.linear(maps.movedim(1, -1), self.mixing).movedim(-1, 1)
            if self.taps == (1, 1):
                return maps
            if self.taps[0] == 1 and maps.requires_grad and not torch.compiler.is_exporting():
                length = maps.shape[3]  # Long filters are quicker by the transform.
                response = torch.fft.rfft(self.kernels[:, 0].flip(2), length)
                return torch.fft.irfft(torch.fft.rfft(maps) * response, length)[
                    ..., self.taps[1] - 1 :
                ]
            return functional.conv2d(maps, self.kernels, groups=len(self.kernels))
