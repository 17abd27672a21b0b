"""The term that holds the power at each scale to the data's."""

import torch
from torch import Tensor, nn

from wgan._runtime import WganError
from wgan._statistics.tapers import taper
from wgan.data import PairSpec, Spec
from wgan.objectives._base import Objective
from wgan.objectives._batch import Batch
from wgan.objectives._loss import Loss


class Octaves(Objective):
    """Holds a batch's members to the amplitude that its true outcomes have in each octave.

    The finest scales have so little of the power that other terms hardly see speckle in them.
    """

    def prepare(self, spec: Spec) -> None:
        if not isinstance(spec, PairSpec):
            raise WganError("Octaves needs data.given, data.past or data.gaps. Leave it out.")
        self.channels = spec.outputs
        cycles = torch.meshgrid([torch.fft.fftfreq(side) for side in spec.window], indexing="ij")
        octave = torch.stack(cycles).norm(dim=0).log2().floor().flatten()
        self.taper = nn.Buffer(taper(*spec.window), persistent=False)
        self.bands = nn.Buffer((octave[:, None] == octave.unique()[1:]).float(), persistent=False)

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        true, made = self._amplitudes(real.samples), self._amplitudes(fake.samples)
        return Loss(((made - true).square() / (made + true).detach()).sum() / self.channels)

    def _amplitudes(self, samples: Tensor) -> Tensor:
        """(channels, octaves) root mean squares."""
        outcomes, axes = samples[:, : self.channels], tuple(range(2, samples.ndim))
        centred = outcomes - outcomes.mean(axes, keepdim=True)
        waves = torch.fft.fftn(centred * self.taper, dim=axes, norm="forward")
        power = torch.view_as_real(waves).square().sum(-1).mean(0).flatten(1)
        return (power @ self.bands + 1e-12).sqrt()
