"""The generator for `data.past`."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Count, Natural
from wgan.data import Spec
from wgan.models._pairs.base import PairedGenerator, bounded

_SOURCES = 16  # Numbers of noise for each channel's network, and as many that all channels share.
_LAGS = 3  # Linear maps from a past to a future, by which one channel can lead another.
_HEARING = 0.1  # All channels together give away the date, and its future would be memorised.


class _Mixer(nn.Module):
    """Takes (n, channels, width). Each channel is worked on alike, and then hears the others."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)
        self.across = nn.Parameter(torch.zeros(channels * channels))

    def forward(self, hidden: Tensor) -> Tensor:
        heard = hidden + _HEARING * self.across.view(hidden.shape[1], -1) @ hidden
        return hidden + self.second(functional.silu(self.first(heard)))


class ForecastGenerator(PairedGenerator):
    """Sees each past in its own level and spread, so a forecast can go where training never was.

    Args:
        spec: What the network needs to know about the data.
        width: The units for each channel.
        blocks: The residual blocks.
    """

    usual: Tensor  # Each channel's spread within a past.
    lowest: Tensor
    highest: Tensor

    def __init__(self, spec: Spec, width: Count = 64, blocks: Natural = 2) -> None:
        super().__init__(spec, ("past",), "forecast")
        channels, past, (window,) = self.spec.outputs, self.spec.past, self.spec.window
        self.first = nn.Linear(past + 1 + 2 * _SOURCES, width)
        self.codes = nn.Parameter(0.1 * torch.randn(channels * width))
        self.blocks = nn.Sequential(*(_Mixer(channels, width) for _ in range(blocks)))
        self.last, self.direct = nn.Linear(width, 2 * window), nn.Linear(past, window, bias=False)
        self.lags = nn.Linear(past, _LAGS * window, bias=False)
        self.leaders = nn.Parameter(torch.zeros(channels * channels * _LAGS))
        # White noise for each step is mixed among the channels, and the network sets its size.
        self.mixing = nn.Parameter(torch.eye(channels).flatten())
        for weight in (*self.last.parameters(), self.direct.weight):
            nn.init.zeros_(weight)
        self.register_buffer("usual", torch.ones(channels, 1))
        for name in ("lowest", "highest"):
            self.register_buffer(name, torch.tensor(getattr(self.spec, name))[:, None], False)

    def noise_shape(self, grid: tuple[int, ...]) -> tuple[int, ...]:
        return self.spec.outputs, 2 * _SOURCES + self.spec.window[0]

    @torch.no_grad()
    def initialise(self, samples: Tensor, labels: Tensor | None) -> None:
        spreads = samples[:, : self.spec.outputs].std(2).mean(0)
        self.usual.copy_(spreads[:, None] + 1e-6)

    def draw(self, noise: Tensor, maps: Tensor) -> Tensor:
        channels, window = self.spec.outputs, self.spec.window[0]
        past = maps[:, :channels, : self.spec.past]
        level = past.mean(2, keepdim=True)
        spread = ((past - level).square().mean(2, keepdim=True) + (0.3 * self.usual) ** 2).sqrt()
        shape = (past - level) / spread
        own, shared, white = noise.split([_SOURCES, _SOURCES, window], 2)
        facts = [shape, (spread / self.usual).log().tanh()]
        hidden = self.first(torch.cat([*facts, own, shared[:, :1].expand_as(own)], 2))
        hidden = self.blocks(hidden + self.codes.view(channels, -1))
        path, loudness = self.last(functional.silu(hidden)).float().chunk(2, 2)
        jitter = self.mixing.view(channels, -1) @ white * (0.2 * (3 * (loudness / 3).tanh()).exp())
        lagged = self.lags(past - level).unflatten(2, (_LAGS, window)).flatten(1, 2)
        led = self.leaders.view(channels, -1) @ lagged
        future = level + led + spread * (self.direct(shape) + path + jitter)
        return torch.cat([past, bounded(future, self.lowest, self.highest)], 2)
