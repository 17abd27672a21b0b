"""A map that is the gradient of a function, as the cheapest one is (Brenier 1991)."""

import torch
from torch import Tensor, nn

from wgan._runtime import Count, WganError
from wgan._statistics.gaussians import linear_map
from wgan.data import MapSpec, Spec
from wgan.models._base import Generator
from wgan.models._quantiles import Curves

_STEEPEST = 4.0  # The slopes of the units start between 1 and this.


class MapGenerator(Generator):
    """The linear map between the two sets, and units that each push rows along one direction.

    A unit pushes along the direction that it looks in, so the map cannot turn rows around each
    other, which would cost distance and match nothing. It needs no cost of moving.

    Args:
        spec: That of the data.
        width: How many units.
    """

    noise_size = 0
    _is_fitted_to_data = True
    matrix: Tensor
    offset: Tensor

    def __init__(self, spec: Spec, width: Count = 256) -> None:
        if not isinstance(spec, MapSpec):
            raise WganError("generator=map is for runs with data.source. Leave it out.")
        super().__init__()
        (columns,), slopes = spec.shape, _STEEPEST ** torch.rand(width).square()
        self.register_buffer("matrix", torch.eye(columns))
        self.register_buffer("offset", torch.zeros(columns))
        self.stretch = nn.Parameter(torch.zeros(columns, columns))
        self.shift = nn.Parameter(torch.zeros(columns))
        self.directions = nn.Parameter(torch.randn(width, columns) * slopes[:, None] / columns**0.5)
        self.places = nn.Parameter(0.7 * torch.randn(width) * slopes)
        self.pushes = nn.Parameter(torch.zeros(width))
        self.register_buffer("gains", (8 / width) ** 0.5 / slopes.square())
        self.curves = Curves(columns)  # From a moved row to the target's normal scores.

    def forward(self, noise: Tensor | None, labels: Tensor | None, given: Tensor) -> Tensor:  # type: ignore[override]
        matrix = torch.add(self.matrix, self.stretch + self.stretch.T, alpha=0.3)
        units = nn.functional.linear(given, self.directions, self.places).tanh()
        linear = torch.addmm(self.offset + self.shift, given, matrix)
        return linear.addmm(units, (self.gains * self.pushes)[:, None] * self.directions)

    @torch.no_grad()
    def _start_from(self, source: Tensor, target: Tensor) -> None:
        """As the linear map."""
        for buffer, value in zip(
            (self.matrix, self.offset), linear_map(source, target), strict=True
        ):
            buffer.copy_(value)
        for learned in self.stretch, self.shift, self.pushes:
            learned.zero_()

    @torch.no_grad()
    def _fit_curves(self, source: Tensor, scores: Tensor) -> None:
        """So that each column of the moved `source` has the law of the target's `scores`."""
        curves = Curves(len(self.shift))
        curves.fit(self(None, None, source.to(self.shift.device)).cpu(), scores)
        self.curves.load_state_dict(curves.state_dict())
