"""What generators for paired data share: they draw an outcome from noise and an input's maps."""

import math

import torch
from torch import Tensor

from wgan._runtime.errors import WganError
from wgan.data import Spec
from wgan.data._spec import PairSpec
from wgan.models._base import Generator


class PairedGenerator(Generator):
    """In training it is handed the real stack's input, and puts its own outcome into that stack."""

    _is_fitted_to_data = True

    def __init__(self, spec: Spec, jobs: tuple[str, ...], name: str) -> None:
        if not isinstance(spec, PairSpec) or spec.job not in jobs:
            options = " or ".join(f"data.{job}" for job in jobs)
            raise WganError(f"generator={name} is for runs with {options}. Leave it out.")
        super().__init__()
        self.spec = spec

    @property
    def noise_size(self) -> int:  # type: ignore[override]
        return math.prod(self.noise_shape(self.spec.shape[1:]))

    def noise_shape(self, grid: tuple[int, ...]) -> tuple[int, ...]:
        """That for one outcome on this `grid`."""
        raise NotImplementedError

    def draw(self, noise: Tensor, maps: Tensor) -> Tensor:
        """(n, outputs, *grid), from `maps` of the input's values and of where those are known."""
        raise NotImplementedError

    def paired_noise(self, noise: Tensor, samples: Tensor, labels: Tensor | None) -> Tensor:
        return torch.cat([noise, samples[:, self.spec.outputs :].flatten(1)], 1)

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        grid = self.spec.shape[1:]
        own, rest = noise.tensor_split([self.noise_size], 1)
        maps, known = rest.unflatten(1, (-1, *grid)).tensor_split([-self.spec.outputs], 1)
        outcomes = self.draw(own.unflatten(1, self.noise_shape(grid)), maps)
        return torch.cat([outcomes * known, maps, known], 1)


def bounded(values: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    """The gradient passes the bounds, or a place that is always dry could never learn to be wet.

    It fades beyond them, since the push between two draws would drive one out without end.
    """
    inside = values.detach().maximum(lowest).minimum(highest)
    return inside + (values - values.detach()) * (-4 * (values.detach() - inside).abs()).exp()
