"""The term that holds the borders between a material's phases to the data's."""

import torch
from torch import Tensor, nn

from wgan.data import Spec
from wgan.objectives._base import Objective
from wgan.objectives._batch import Batch
from wgan.objectives._loss import Loss

_SHARPNESS = 3.0
_RECENT = 0.1  # A batch's weight in the generated shares.
_GROWTH, _STRONGEST, _FIRST_STEP = 0.01, 3.0, 100  # Of the lasting pull.
_RAREST = 1e-4


class Borders(Objective):
    """Holds the interface and the triple points between phases to the data's. Else it is 0.

    A critic sees soft phases with noise, in which a vague border passes for a rough one. This term
    counts whole places. Its pull grows for as long as a share is off, like a Lagrange multiplier.
    """

    _reads_plain = True

    def prepare(self, spec: Spec) -> None:
        self.phase_count = getattr(spec, "phases", 0)
        self.real, self.fake, self.pull = (nn.Buffer(torch.zeros(2)) for _ in range(3))
        self.batches_seen = nn.Buffer(torch.zeros(()))

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        if not self.phase_count:
            return Loss(0 * fake.samples.sum())
        assert real.plain is not None and fake.plain is not None
        x, y = real.plain[:, -self.phase_count :], fake.plain[:, -self.phase_count :]
        soft = (_SHARPNESS * y).softmax(1)
        shares = _shares(_whole(y) + (soft - soft.detach()))
        with torch.no_grad():
            weight = 1 / self.batches_seen.add_(1)
            self.real.lerp_(_shares(_whole(x)), weight)
            self.fake.lerp_(shares, weight.clamp(min=_RECENT))
            excess = (self.fake / self.real).log().clamp(-0.5, 0.5)
            growth = _GROWTH * excess * (self.batches_seen > _FIRST_STEP)
            self.pull.add_(growth).clamp_(-_STRONGEST, _STRONGEST)
        pulled = ((self.pull + excess) * shares / self.real).sum()
        return Loss(excess.square().sum() + pulled - pulled.detach())


def _whole(signs: Tensor) -> Tensor:
    """1 for each place's phase, and 0 for the others."""
    return torch.zeros_like(signs).scatter_(1, signs.max(1, keepdim=True).indices, 1.0)


def _shares(phases: Tensor) -> Tensor:
    """That of the neighbours that differ, and that of the 2×2 squares with three phases."""
    a, b = phases[..., :-1, :-1], phases[..., 1:, :-1]
    c, d = phases[..., :-1, 1:], phases[..., 1:, 1:]
    interface = 1 - (a * (b + c)).sum(1).mean() / 2
    present = 1 - (1 - a) * (1 - b) * (1 - c) * (1 - d)
    triple = ((present + a * b * c * d).sum(1) - 2).mean()
    return torch.stack([interface, triple * (phases.shape[1] > 2)]) + _RAREST
