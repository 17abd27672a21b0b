"""Fully connected networks, for data of any shape."""

import itertools
import math
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Count
from wgan.data import Spec
from wgan.models._base import Critic, Generator, Head, LabelShift, Verdict


def _layers(*sizes: int) -> nn.ModuleList:
    return nn.ModuleList(itertools.starmap(nn.Linear, itertools.pairwise(sizes)))


class MlpGenerator(Generator):
    """From `noise_size` numbers, through layers of these `widths`, to the shape in `spec`."""

    def __init__(
        self, spec: Spec, noise_size: Count = 16, widths: Sequence[Count] = (128, 128, 128)
    ) -> None:
        super().__init__()
        self.noise_size, self.shape = noise_size, spec.shape
        self.layers = _layers(noise_size, *widths, math.prod(spec.shape))
        self.shift = LabelShift(spec, [*widths, math.prod(spec.shape)][0])

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        first, *rest = self.layers
        hidden = self.shift(first(noise), labels)
        for layer in rest:
            hidden = layer(hidden.relu())
        return hidden.unflatten(1, self.shape)


class MlpCritic(Critic):
    """From the shape in `spec`, through layers of these `widths`, to so many `features`."""

    def __init__(
        self, spec: Spec, widths: Sequence[Count] = (128, 128), features: Count = 32
    ) -> None:
        super().__init__()
        sizes = [math.prod(spec.shape), *widths]
        self.layers, self.head = _layers(*sizes), Head(spec, sizes[-1], features)
        self.shift = LabelShift(spec, sizes[1], 0.3) if widths else nn.Identity()

    def forward(self, samples: Tensor, labels: Tensor | None) -> Verdict:
        hidden = [samples.flatten(1)]
        for layer in self.layers:
            output = layer(hidden[-1])
            if len(hidden) == 1:
                output = self.shift(output, labels)
            hidden.append(functional.leaky_relu(output, 0.2))
        return self.head(hidden, labels)
