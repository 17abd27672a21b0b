"""A generator for vectors that starts from one Gaussian, and from which all else is learned."""

import torch
from torch import Tensor, nn

from wgan._runtime import Count, Natural, Positive
from wgan._statistics.gaussians import principal_axes
from wgan.data import Condition, Spec
from wgan.models._base import Generator, require_kind, unit_norm, vector_embedding
from wgan.models._prior import GaussianPrior


class ResidualGenerator(Generator):
    """Draws from a Gaussian with the data's covariance, and adds a residual network's output.

    Args:
        spec: What the network needs to know about the data.
        components: At most so many Gaussians, shared among the classes.
        width: The units in each layer.
        blocks: The layers.
        reach: The scale of the network's output, in units of a Gaussian's size.
        extra_noise: More random inputs to the network, which smooth its folds.
        normalise: Whether a LayerNorm goes before each activation.
    """

    _is_fitted_to_data = True
    _most_axes = 256  # Along the principal axes after these, samples are plain noise.
    mean: Tensor
    axes: Tensor
    lengths: Tensor
    remainder: Tensor
    sizes: Tensor

    def __init__(
        self,
        spec: Spec,
        components: Count = 1,
        width: Count = 64,
        blocks: Natural = 3,
        reach: Positive = 1.0,
        extra_noise: Natural = 6,
        normalise: bool = False,
    ) -> None:
        require_kind(spec, "points", "generator=residual")
        (columns,) = spec.shape
        super().__init__()
        self.rank = min(columns, self._most_axes)
        self.prior = GaussianPrior(spec, components, self.rank)
        self.reach, count = reach, len(self.prior.centres)
        # The noise picks a component and a place in it, feeds the network, and fills other axes.
        self.noise_parts = [1, self.rank, extra_noise, columns if columns > self.rank else 0]
        self.noise_size = sum(self.noise_parts)
        self.codes = nn.Embedding(count, width)
        self.first = nn.Linear(2 * self.rank + extra_noise, width)
        self.last = nn.Linear(width, self.rank)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        self.embed, self.norm = vector_embedding(spec, width), unit_norm(width, normalise)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("axes", torch.eye(self.rank, columns))
        self.register_buffer("lengths", torch.ones(self.rank))
        self.register_buffer("remainder", torch.ones(()))
        self.register_buffer("sizes", torch.ones(count, 1))

    @torch.no_grad()
    def initialise(self, samples: Tensor, labels: Tensor | None) -> None:
        self.prior.fit(self._fit_axes(samples.double()), labels)
        self.sizes.copy_(self.prior.roots.square().sum(2).mean(1, keepdim=True).sqrt())

    def _fit_axes(self, samples: Tensor) -> Tensor:
        """Find the principal axes, and return the samples along them, with a variance of 1."""
        self.mean.copy_(samples.mean(0))
        centred = samples - self.mean
        count, columns = centred.shape
        axes = principal_axes(centred, self.rank)
        self.axes.zero_()[: len(axes)] = axes
        along = centred @ self.axes.T.double()
        self.lengths.copy_(along.square().mean(0).clamp(min=1e-6).sqrt())
        unexplained = (centred.square().sum() - along.square().sum()).clamp(min=0) / count
        self.remainder.copy_((unexplained / max(1, columns - self.rank)).sqrt())
        return along / self.lengths

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        pick, local, extra, rest = noise.split(self.noise_parts, 1)
        condition = Condition.of(labels)
        components = self.prior(pick, condition)
        slots, drawn = components.slots, components.draw(local)
        hidden = self.first(torch.cat([drawn, local, extra], 1)) + 0.3 * self.codes(slots)
        if self.embed is not None:
            hidden = hidden + self.embed(condition.vectors)
        for block in self.blocks:
            hidden = hidden + block(self.norm(hidden).relu())
        warped = drawn + self.reach * self.sizes[slots] * self.last(self.norm(hidden).relu())
        with torch.autocast(noise.device.type, enabled=False):  # Thin axes need the precision.
            samples = self.mean + (warped * self.lengths) @ self.axes
            if len(self.mean) > self.rank:
                samples = samples + self.remainder * (rest - rest @ self.axes.T @ self.axes)
        return samples
