"""A critic that judges each place of a signal or a field by what lies around it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Count
from wgan.data import GridSpec, Spec
from wgan.models._base import Critic, LabelShift, Verdict, require_kind
from wgan.models._grids.convolutions import LEAK, Convolution, as_maps, shifted
from wgan.models._grids.spectrum import SpectralFilter

_LONG_SIGNAL = 64
_MOST_WHITENING_TAPS = 17


class _Layer(nn.Module):
    def __init__(
        self, spec: GridSpec, inputs: int, width: int, kernel: tuple[int, int], stride: int
    ) -> None:
        super().__init__()
        self.convolution = Convolution(inputs, width, kernel, stride)
        self.shift = LabelShift(spec, width, 0.3)
        # A volume may look different across each of its axes.
        self.heads = nn.ModuleList(nn.Linear(width, 1) for _ in range(3 if spec.is_volume else 1))

    def forward(self, maps: Tensor, labels: Tensor | None, position: Tensor | None) -> Tensor:
        maps = shifted(self.convolution(maps), self.shift, labels)
        maps = maps if position is None else maps + position.view(maps.shape[1:])
        return functional.leaky_relu(maps, LEAK, inplace=True)


class GridCritic(Critic):
    """Strided convolutions without padding. Each layer scores each of its places.

    Its verdict's `hidden` holds each layer's (n, places, width) features, and then their scores;
    for a volume, those of each axis. In aligned data it also sees where a place is.

    Args:
        spec: What the network needs to know about the data.
        width: The channels of the first map. Later ones have up to three times as many.
    """

    spread: Tensor

    def __init__(self, spec: Spec, width: Count = 32) -> None:
        super().__init__()
        require_kind(spec, "signals and fields", "critic=grid")
        assert isinstance(spec, GridSpec)
        self.amounts, is_signal = spec.shape[0] - spec.phases, len(spec.window) == 1
        taps = min(_MOST_WHITENING_TAPS, spec.window[0] // 16 * 2 + 1) if is_signal else 1
        whitens = self.amounts > 1 or (self.amounts and taps > 1)
        self.whitening = SpectralFilter(self.amounts, (1, taps), power=-1.0) if whitens else None
        self.register_buffer("spread", torch.ones(self.amounts, 1, 1))
        inputs, size = spec.shape[0] + (self.amounts if whitens else 0), (1, *spec.window)[-2:]
        self.layers, self.position = nn.ModuleList(), None
        for depth, (kernel, stride) in enumerate(_kernels(spec), 1):
            shape, outputs = (1 if is_signal else kernel, kernel), width * min(3, depth)
            self.layers.append(_Layer(spec, inputs, outputs, shape, stride))
            if depth == 1 and not spec.stationary:
                rows, columns = ((a - b) // stride + 1 for a, b in zip(size, shape, strict=True))
                self.position = nn.Parameter(0.5 * torch.randn(outputs * rows * columns))
            inputs = outputs

    def _calibrate(self, samples: Tensor) -> None:
        if self.whitening is not None:
            amounts = as_maps(samples)[:, : self.amounts]
            amounts = amounts[: max(8, 2**21 // amounts[0].numel())]
            self.whitening.fit(amounts)
            self.spread.view(-1)[:] = self.whitening(amounts).std((0, 2, 3)) + 1e-6

    def forward(self, samples: Tensor, labels: Tensor | None) -> Verdict:
        maps, features, scores = as_maps(samples), list[Tensor](), list[Tensor]()
        if self.whitening is not None:
            white, margin = self.whitening(maps[:, : self.amounts]), self.whitening.taps[1] // 2
            white = functional.pad(torch.asinh(white / self.spread), (margin, margin))
            maps = torch.cat([maps, white], 1)
        for layer in self.layers:
            assert isinstance(layer, _Layer)
            maps = layer(maps, labels, None if features else self.position)
            places = maps.movedim(1, -1).reshape(len(samples), -1, maps.shape[1])
            for head, part in zip(layer.heads, places.chunk(len(layer.heads), 1), strict=True):
                features.append(part)
                scores.append(head(part)[:, :, 0])
        score = torch.stack([of_places.mean(1) for of_places in scores]).mean(0)
        averages = torch.cat([of_places.mean(1) for of_places in features], 1)
        return Verdict(score, averages, (*features, *scores))


def _kernels(spec: GridSpec) -> list[tuple[int, int]]:
    """Each layer's taps and stride. In aligned data, the last one spans the shortest side."""
    side, layers = min(spec.window), list[tuple[int, int]]()
    is_long_signal = len(spec.window) == 1 and side >= _LONG_SIGNAL
    while True:
        taps, stride = (8 if layers else 16, 4) if is_long_signal else (4, 2)
        if layers and side < (taps if spec.stationary else 2):
            return layers
        layers.append((min(taps, side), stride))
        side = (side - layers[-1][0]) // stride + 1
