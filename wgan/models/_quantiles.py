"""Rising maps from a generator's smooth values to the data's own quantiles."""

import torch
from torch import Tensor, nn

from wgan._statistics.quantiles import count_below

_KNOTS = 128
_OUTERMOST_ROWS = 10  # Beyond the last knot. With fewer, the curve would follow single rows.
_STEP_KNOTS = 512
_FITTED_VALUES = 2**20
_STAIR_KNOTS, _REACH = 4096, 4.5  # The curve is known so many standard deviations each way.
_BLUR = 0.5  # In standard deviations.


class Curves(nn.Module):
    """Gives each column the data's histogram. Beyond the knots, it is a plain shift."""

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
        return _through_knots(samples.T, self.drawn, self.real, goes_on=True).T

    def undo(self, samples: Tensor) -> Tensor:
        return _through_knots(samples.T, self.real, self.drawn, goes_on=True).T


def _through_knots(rows: Tensor, inputs: Tensor, outputs: Tensor, goes_on: bool = False) -> Tensor:
    """Each row along straight lines between its own knots. Beyond those it stays, or `goes_on`."""
    rows = rows.contiguous()
    inside = rows.maximum(inputs[:, :1]).minimum(inputs[:, -1:])
    below = count_below(inputs[:, 1:-1], inside.detach())
    slopes = (outputs[:, 1:] - outputs[:, :-1]) / (inputs[:, 1:] - inputs[:, :-1]).clamp(min=1e-8)
    mapped = outputs.gather(1, below) + (inside - inputs.gather(1, below)) * slopes.gather(1, below)
    return mapped + (rows - inside) if goes_on else mapped


class Steps(nn.Module):
    """Gives some `channels` their levels or common values. Gradients pass as if it were absent."""

    inputs: Tensor  # (channels, knots), like the outputs: quantiles before and after.
    outputs: Tensor

    def __init__(self, channels: tuple[int, ...]) -> None:
        super().__init__()
        self.channels = channels
        for name in ("inputs", "outputs"):
            self.register_buffer(
                name, torch.linspace(-100, 100, _STEP_KNOTS).repeat(len(channels), 1)
            )

    def fit(self, drawn: Tensor, real: Tensor) -> None:
        for row, channel in enumerate(self.channels):
            varying = (real[:, channel] != real[0, channel]).any(0)
            for knots, samples in ((self.inputs, drawn), (self.outputs, real)):
                some = samples[: max(1, _FITTED_VALUES // varying.numel()), channel]
                values = (some[:, varying] if varying.any() else some).flatten().sort().values
                knots[row] = values[torch.linspace(0, len(values) - 1, _STEP_KNOTS).long()]

    def forward(self, samples: Tensor) -> Tensor:
        channels = list(samples.unbind(1))
        smooth = torch.stack([channels[index].flatten() for index in self.channels])
        stepped = _through_knots(smooth.detach(), self.inputs, self.outputs) + (
            smooth - smooth.detach()
        )
        for index, values in zip(self.channels, stepped, strict=True):
            channels[index] = values.view_as(channels[index])
        return torch.stack(channels, 1)


class Staircase(nn.Module):
    """Takes standard normal values to those of one channel, such as rain with its exact zeros.

    The gradient is that of a blurred staircase, so a dry place learns how near it is to being wet.
    """

    values: Tensor
    slopes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("values", torch.linspace(-_REACH, _REACH, _STAIR_KNOTS))
        self.register_buffer("slopes", torch.ones(_STAIR_KNOTS))

    def fit(self, real: Tensor) -> None:
        ordered, scores = (
            real.flatten().sort().values,
            torch.linspace(-_REACH, _REACH, _STAIR_KNOTS),
        )
        ranks = torch.special.ndtr(scores.double()) * (len(ordered) - 1)
        self.values.copy_(ordered[ranks.round().long()])
        middles = (scores[1:] + scores[:-1]) / 2
        spread = torch.distributions.Normal(middles, _BLUR).log_prob(scores[:, None]).exp()
        self.slopes.copy_(spread @ self.values.diff())

    def forward(self, smooth: Tensor) -> Tensor:
        place = (smooth.detach() + _REACH) * ((_STAIR_KNOTS - 1) / (2 * _REACH))
        knot = place.nan_to_num().round().clamp(0, _STAIR_KNOTS - 1).long()
        return self.values[knot] + self.slopes[knot] * (smooth - smooth.detach())
