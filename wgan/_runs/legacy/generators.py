"""The generator for vectors before format 6, which passed each column through a learned curve."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan.data import Spec
from wgan.models import ResidualGenerator

__all__ = ["WarpGenerator"]
_CURVE_SPREAD = 1.5  # A curve's knots are the quantiles of a normal law of this width.


class WarpGenerator(ResidualGenerator):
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
