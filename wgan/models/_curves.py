"""A rising curve for each column, which gives a generator's first draws the data's histograms."""

import torch
from torch import Tensor, nn

from wgan._statistics.bisection import count_below

_KNOTS = 128
_OUTERMOST_ROWS = 10  # Beyond the last knot. With fewer, the curve would follow single rows.


class Curves(nn.Module):
    """Straight between the knots, and a plain shift beyond them."""

    drawn: Tensor  # (columns, knots), like the next: quantiles before and after.
    real: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        for name in ("drawn", "real"):
            self.register_buffer(name, torch.linspace(-1, 1, _KNOTS).repeat(columns, 1))

    def fit(self, drawn: Tensor, real: Tensor) -> None:
        outermost = torch.tensor(min(0.25, _OUTERMOST_ROWS / len(real)))
        count = min(_KNOTS, 4 + round(len(real) ** 0.5 / 2))  # More would follow the rows' noise.
        shares = torch.special.ndtr(torch.linspace(1, -1, count) * torch.special.ndtri(outermost))
        apart = 1e-5 * torch.linspace(-1, 1, _KNOTS)  # Repeated values still give a rising curve.
        for knots, samples in ((self.drawn, drawn), (self.real, real)):
            ordered = samples.T.contiguous().sort().values
            found = ordered[None, :, (shares * (len(samples) - 1)).round().long()]
            knots.copy_(nn.functional.interpolate(found, _KNOTS, None, "linear", True)[0] + apart)

    def forward(self, samples: Tensor) -> Tensor:
        return _interpolated(samples, self.drawn, self.real)

    def undo(self, samples: Tensor) -> Tensor:
        return _interpolated(samples, self.real, self.drawn)


def _interpolated(samples: Tensor, inputs: Tensor, outputs: Tensor) -> Tensor:
    columns = samples.T.contiguous()
    inside = columns.maximum(inputs[:, :1]).minimum(inputs[:, -1:])
    below = count_below(inputs[:, 1:-1], inside.detach())
    slopes = (outputs[:, 1:] - outputs[:, :-1]) / (inputs[:, 1:] - inputs[:, :-1]).clamp(min=1e-8)
    along = (inside - inputs.gather(1, below)) * slopes.gather(1, below)
    return (outputs.gather(1, below) + along + (columns - inside)).T
