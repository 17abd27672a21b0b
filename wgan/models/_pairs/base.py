"""What generators for paired data share: they draw an outcome from noise and an input's maps."""

import math

import torch
from torch import Tensor

from wgan._runtime import WganError
from wgan.data import PairSpec, Spec
from wgan.models._base import Generator


class PairedGenerator(Generator):
    """Draws an outcome for each `given` input, and stacks both as the real samples are."""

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

    def forward(self, noise: Tensor, labels: Tensor | None, given: Tensor) -> Tensor:  # type: ignore[override]
        maps, known = given.tensor_split([-self.spec.outputs], 1)
        outcomes = self.draw(noise.unflatten(1, self.noise_shape(given.shape[2:])), maps)
        return torch.cat([outcomes * known, maps, known], 1)


def bounded(values: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    """The gradient passes the bounds, or a place that is always dry could never learn to be wet.

    It fades beyond them, since the push between two draws would drive one out without end.
    """
    inside = values.detach().maximum(lowest).minimum(highest)
    return inside + (values - values.detach()) * (-4 * (values.detach() - inside).abs()).exp()
