"""A map that is the gradient of a function, as the cheapest one is (Brenier 1991)."""

import torch
from torch import Tensor, nn

from wgan._runtime import Count, WganError
from wgan._statistics.gaussians import linear_map
from wgan.data import MapSpec, Spec
from wgan.models._base import Generator
from wgan.models._quantiles import Curves

_STEEPEST = 4.0  # The slopes of the units start between 1 and this.
_ASCENTS, _FARTHEST = 30, 6.0  # The search for a conjugate, and its reach in standard deviations.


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
    gains: Tensor  # So that a steep unit does not learn faster than a gentle one.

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
        units = nn.functional.linear(given, self.directions, self.places).tanh()
        linear = torch.addmm(self.offset + self.shift, given, self._whole_matrix())
        return linear.addmm(units, (self.gains * self.pushes)[:, None] * self.directions)

    def _whole_matrix(self) -> Tensor:
        return torch.add(self.matrix, self.stretch + self.stretch.T, alpha=0.3)

    def _potential(self, rows: Tensor) -> Tensor:
        """The function whose gradient `forward` is."""
        units = nn.functional.linear(rows, self.directions, self.places)
        linear = torch.addmm(self.offset + self.shift, rows, self._whole_matrix() / 2)
        return (linear * rows).sum(1) + torch.logaddexp(units, -units) @ (self.gains * self.pushes)

    @torch.no_grad()
    def _semi_dual(self, source: Tensor, target: Tensor) -> float:
        """The mean potential of the `source`, and its mean conjugate at the `target`.

        On held-out rows, it ranks maps by their error (Vacher and Vialard 2022). How well the two
        sets match does not: a map that has learned its rows by heart still matches them.
        """
        inverse = torch.linalg.inv(self.matrix + 0.05 * torch.eye(len(self.shift)).to(source))
        rows = ((target - self.offset) @ inverse).clamp(-_FARTHEST, _FARTHEST)
        conjugate = (rows * target).sum(1) - self._potential(rows)
        steps = torch.full_like(rows[:, :1], 0.5)
        for _ in range(_ASCENTS):
            slopes = (target - self(None, None, rows)) @ inverse
            trial = (rows + steps * slopes).clamp(-_FARTHEST, _FARTHEST)
            found = (trial * target).sum(1) - self._potential(trial)
            better = (found > conjugate)[:, None]
            rows, steps = trial.where(better, rows), (1.2 * steps).where(better, 0.5 * steps)
            conjugate = conjugate.maximum(found)
        return float(self._potential(source).mean() + conjugate.mean())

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
        self.curves.drawn.copy_(curves.drawn)
        self.curves.real.copy_(curves.real)
