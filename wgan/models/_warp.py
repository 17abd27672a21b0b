"""The generator for vectors: Gaussians, a network that warps them, and a curve for each column."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime.ranges import Count, Natural, Positive
from wgan._statistics.gaussians import principal_axes
from wgan.data import Spec
from wgan.data._condition import Condition
from wgan.models._base import Generator, require_kind, vector_embedding
from wgan.models._prior import GaussianPrior

_MAX_AXES = 64  # Along the principal axes after these, samples are plain noise.
_CURVE_SPREAD = 1.5  # A curve's knots are the quantiles of a normal law of this width.


class WarpGenerator(Generator):
    """Draws from a Gaussian mixture that is fitted to the data, and learns to correct the draw.

    Args:
        spec: The data's.
        components: At most so many Gaussians, shared among the classes. With 1, all is learned.
        width: The units in each layer of the residual network.
        blocks: Its layers.
        reach: The scale of the network's output, in units of a component's size.
        knots: Those of the learned curve that each column passes through at the end.
        extra_noise: More random inputs to the network, which smooth its folds.
    """

    _is_fitted_to_data = True
    mean: Tensor
    axes: Tensor
    lengths: Tensor
    remainder: Tensor
    sizes: Tensor
    column_sizes: Tensor
    first_knots: Tensor

    def __init__(
        self,
        spec: Spec,
        components: Count = 48,
        width: Count = 128,
        blocks: Natural = 2,
        reach: Positive = 0.15,
        knots: Natural = 64,
        extra_noise: Natural = 0,
    ) -> None:
        require_kind(spec, "points", "This generator")
        (columns,) = spec.shape
        super().__init__()
        self.rank = min(columns, _MAX_AXES)
        self.prior = GaussianPrior(spec, components, self.rank)
        self.reach, self.knots, count = reach, knots, len(self.prior.centres)
        # The noise picks a component and a place in it, feeds the network, and fills other axes.
        self.noise_parts = [1, self.rank, extra_noise, columns if columns > self.rank else 0]
        self.noise_size = sum(self.noise_parts)
        self.codes = nn.Embedding(count, width)
        self.first = nn.Linear(2 * self.rank + extra_noise, width)
        self.last = nn.Linear(width, self.rank)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        self.embed = vector_embedding(spec, width)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)
        # Flat, since its rows have nothing to do with each other and Muon would mix them.
        self.curves = nn.Parameter(torch.zeros(columns * (knots + 1))) if knots else None
        self.register_buffer("first_knots", torch.arange(columns) * (knots + 1), persistent=False)
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("axes", torch.eye(self.rank, columns))
        self.register_buffer("lengths", torch.ones(self.rank))
        self.register_buffer("remainder", torch.ones(()))
        self.register_buffer("sizes", torch.ones(count, 1))
        self.register_buffer("column_sizes", torch.ones(columns))

    @torch.no_grad()
    def initialise(self, samples: Tensor, labels: Tensor | None) -> None:
        self.prior.fit(self._fit_axes(samples.double()), labels)
        self.sizes.copy_(self.prior.roots.square().sum(2).mean(1, keepdim=True).sqrt())
        self.column_sizes.copy_(self._free_spreads())

    def _free_spreads(self) -> Tensor:
        """How far each column varies within a component, once all the others are known.

        The curves move in these units, so that they leave a close relation between columns intact.
        """
        weights = self.prior.shares.flatten()[:, None, None] / len(self.prior.shares)
        within = (weights * self.prior.roots @ self.prior.roots.mT).sum(0).double()
        axes = (self.axes / self.lengths[:, None]).double()
        precisions = (torch.linalg.solve(within, axes) * axes).sum(0)
        if len(self.mean) > self.rank:
            outside = (1 - self.axes.square().sum(0)).clamp(min=0)
            precisions += outside / self.remainder.square().clamp(min=1e-6)
        return precisions.clamp(min=1).rsqrt()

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
        components = self.prior(pick, labels)
        slots, drawn = components.slots, components.draw(local)
        hidden = self.first(torch.cat([drawn, local, extra], 1)) + 0.3 * self.codes(slots)
        if self.embed is not None:
            hidden = hidden + self.embed(Condition.of(labels).vectors)
        for block in self.blocks:
            hidden = hidden + block(hidden.relu())
        warped = drawn + self.reach * self.sizes[slots] * self.last(hidden.relu())
        with torch.autocast(noise.device.type, enabled=False):  # Thin axes need the precision.
            samples = self.mean + (warped * self.lengths) @ self.axes
            if len(self.mean) > self.rank:
                samples = samples + self.remainder * (rest - rest @ self.axes.T @ self.axes)
        return samples if self.curves is None else samples + self._shifts(samples, self.curves)

    def _shifts(self, samples: Tensor, curves: Tensor) -> Tensor:
        places = (1 + torch.erf(samples.detach() / (_CURVE_SPREAD * 2**0.5))) * (self.knots / 2)
        below = places.nan_to_num().floor().clamp(max=self.knots - 1)
        # An embedding's gradient is summed in a fixed order, also on a GPU.
        pairs = torch.stack([curves[:-1], curves[1:]], 1)
        left, right = functional.embedding(self.first_knots + below.long(), pairs).unbind(2)
        return self.column_sizes * (left + (places - below) * (right - left))
