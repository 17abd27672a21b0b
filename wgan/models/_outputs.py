"""From a generator's smooth output to values in the data's shares: its steps, and its phases."""

import torch
from torch import Tensor, nn

_KNOTS, _REACH = 4096, 4.5  # The curve is known so many standard deviations each way.
_BLUR = 0.5  # In standard deviations.
_SHARPNESS = 2.0
_OVERSHOOT = 1.1  # So that finite logits reach the values inside a phase.


class Staircase(nn.Module):
    """Takes standard normal values to those of one channel, such as rain with its exact zeros.

    The gradient is that of a blurred staircase, so a dry place learns how near it is to being wet.
    """

    values: Tensor
    slopes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("values", torch.linspace(-_REACH, _REACH, _KNOTS))
        self.register_buffer("slopes", torch.ones(_KNOTS))

    def fit(self, real: Tensor) -> None:
        ordered, scores = real.flatten().sort().values, torch.linspace(-_REACH, _REACH, _KNOTS)
        ranks = torch.special.ndtr(scores.double()) * (len(ordered) - 1)
        self.values.copy_(ordered[ranks.round().long()])
        middles = (scores[1:] + scores[:-1]) / 2
        spread = torch.distributions.Normal(middles, _BLUR).log_prob(scores[:, None]).exp()
        self.slopes.copy_(spread @ self.values.diff())

    def forward(self, smooth: Tensor) -> Tensor:
        place = (smooth.detach() + _REACH) * ((_KNOTS - 1) / (2 * _REACH))
        knot = place.nan_to_num().round().clamp(0, _KNOTS - 1).long()
        return self.values[knot] + self.slopes[knot] * (smooth - smooth.detach())


def soft_phases(logits: Tensor) -> Tensor:
    """(n, phases, *grid), from about −1 to 1, as a `PhaseCodec` shows the real ones."""
    even = 1 / logits.shape[1]
    shares = (_SHARPNESS * logits).contiguous().softmax(1)
    return 2 * (even + _OVERSHOOT * (shares - even)) - 1


def offsets_for_shares(logits: Tensor, signs: Tensor) -> Tensor:
    """What to add to each phase's logits so that it wins as often as in the real `signs`."""
    rows = logits.movedim(1, -1).flatten(0, -2)[:: 1 + logits[:, 0].numel() // 2**15]
    wanted = (signs > 0).transpose(0, 1).flatten(1).float().mean(1) + 1e-6
    offsets = torch.zeros_like(wanted)
    for _ in range(60):
        shares = (8 * (rows + offsets)).softmax(1).mean(0) + 1e-6
        offsets += 0.2 * (wanted / shares).log()
    return offsets
