"""The spectrum of signals or fields, as a filter to and from white noise."""

import torch
from torch import Tensor, nn

from wgan.data._spec import GridSpec

_MOST_SOURCES = 16  # Independent noises at one frequency; more channels share them.
_MOST_BANDS = 24
_FAINTEST = 1e-7  # Of a channel's mean power. Whitening does not lift what is fainter.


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
