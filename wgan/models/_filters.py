"""Short linear filters, fitted to the data, that give noise its spectrum or take that away.

A smooth signal's fastest changes are a thousand times weaker than its slowest. Unfiltered, a
critic would not see them, and a generator could not keep them so faint.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_FAINTEST = 1e-6  # Of the strongest frequency's power.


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
        waves = torch.fft.rfft2(maps * _taper(*maps.shape[2:]), sizes)
        power = waves.abs().square().mean(0) + 1e-30
        power = power / power.amax((1, 2), keepdim=True) + _FAINTEST
        response = torch.fft.irfft2(power ** (self.power / 2), sizes)
        response = response.roll([taps // 2 for taps in self.taps], (1, 2))
        kernels = response[:, None, : self.taps[0], : self.taps[1]] * _taper(*self.taps)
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


def _taper(height: int, width: int) -> Tensor:
    down, across = (torch.hann_window(side + 2, periodic=False)[1:-1] for side in (height, width))
    return down[:, None] * across
