"""The generator for vectors: fitted Gaussians, and one network pass that moves each draw.

A second network learns a flow from each Gaussian to the rows that it stands for, which is a plain
regression. The first learns where that flow ends. Both work in a Gaussian's own coordinates, in
which it is standard normal, so they learn only what the Gaussians lack.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Count, Natural, WganError
from wgan.data import Condition, Spec
from wgan.models._base import Generator, choose, require_kind, unit_norm, vector_embedding
from wgan.models._prior import Components, GaussianPrior
from wgan.models._quantiles import Curves

MOST_COLUMNS = 4096
_MIXED_AXES = 64  # Along the principal axes after these, all Gaussians are alike.
_MIXED_NUMBERS = 640  # Gaussians times their axes; each row is compared with all of them.
_FREQUENCIES = 4
_PILOT_VALUES = 2**22


class _Network(nn.Module):
    def __init__(
        self,
        spec: Spec,
        inputs: int,
        outputs: int,
        slots: int,
        width: int,
        blocks: int,
        normalise: bool,
    ) -> None:
        super().__init__()
        self.first, self.codes = nn.Linear(inputs, width), nn.Embedding(slots, width)
        self.embed, self.norm = vector_embedding(spec, width), unit_norm(width, normalise)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        self.last = nn.Linear(width, outputs)
        nn.init.normal_(self.codes.weight, std=0.3)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, inputs: Tensor, slots: Tensor, vectors: Tensor | None) -> Tensor:
        hidden = self.first(inputs) + self.codes(slots)
        if self.embed is not None:
            hidden = hidden + self.embed(vectors)
        for block in self.blocks:
            hidden = hidden + block(functional.silu(self.norm(hidden)))
        outputs: Tensor = self.last(functional.silu(self.norm(hidden)))
        return outputs.float()


class WarpGenerator(Generator):
    """Draws from a Gaussian mixture that is fitted to the data, and moves the draw in one pass.

    Args:
        spec: What the network needs to know about the data.
        components: At most so many Gaussians, shared among the classes.
        width: The units in each layer of its two residual networks.
        blocks: Their layers.
        normalise: Whether a LayerNorm goes before each activation.
    """

    _is_fitted_to_data = True
    mean: Tensor
    axes: Tensor  # The principal ones, as rows.
    lengths: Tensor
    widening: Tensor
    whiteners: Tensor  # The inverse of each Gaussian's root.

    def __init__(
        self,
        spec: Spec,
        components: Count = 48,
        width: Count = 128,
        blocks: Natural = 3,
        normalise: bool = False,
    ) -> None:
        require_kind(spec, "points", "generator=warp")
        (columns,) = spec.shape
        if columns > MOST_COLUMNS:
            raise WganError(
                f"The data has {columns:,} columns, and generator=warp models {MOST_COLUMNS:,}. "
                "Leave some out, or use data=signals if they are steps in time."
            )
        super().__init__()
        self.noise_size, self.rank = 1 + columns, min(columns, _MIXED_AXES)
        self.prior = GaussianPrior(spec, min(components, _MIXED_NUMBERS // self.rank), self.rank)
        inputs, slots = 2 * columns + self.rank, len(self.prior.centres)
        self.leap = _Network(spec, inputs, columns + self.rank, slots, width, blocks, normalise)
        timed = inputs + 2 * _FREQUENCIES
        self.flow = _Network(spec, timed, columns + self.rank, slots, width, blocks, normalise)
        self.curves = Curves(columns)
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("axes", torch.eye(columns))
        self.register_buffer("lengths", torch.ones(columns))
        self.register_buffer("widening", torch.ones(()))
        self.register_buffer("whiteners", self.prior.roots.clone())

    @torch.no_grad()
    def initialise(self, samples: Tensor, labels: Tensor | None) -> None:
        count, columns = samples.shape
        self.mean.copy_(samples.mean(0))
        centred = (samples - self.mean).double()
        covariance = centred.T @ centred / count
        # Few rows do not show every direction, and samples would be mere blends of them.
        doubt = min(1.0, (columns / count) ** 2)
        variances, axes = torch.linalg.eigh(covariance.lerp(covariance.diag().diag(), doubt))
        self.axes.copy_(axes.T.flip(0))
        self.lengths.copy_(variances.flip(0).clamp(min=1e-10).sqrt())
        self.prior.fit(self._whitened(samples)[:, : self.rank].double(), labels)
        self.whiteners.copy_(torch.linalg.inv(self.prior.roots.double()))
        # Gaussians lie closer around the rows that they were fitted to than around new ones.
        further = (self.prior.shares > 0).sum() - len(self.prior.shares)
        self.widening.copy_(1 + (further * self.rank / count / 5).clamp(max=0.04))
        rows = torch.arange(min(100_000, max(4000, _PILOT_VALUES // columns))) % count
        noise = torch.randn(len(rows), self.noise_size)
        blocks = zip(noise.split(4096), rows.split(4096), strict=True)
        starts = (self.flow_from(part, Condition.of(labels)[own]) for part, own in blocks)
        drawn = [flow.placed(places)[1] for places, flow in starts]
        self.curves.fit(torch.cat(drawn), samples)

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        places, flow = self.flow_from(noise, Condition.of(labels))
        samples: Tensor = self.curves(flow.placed(flow.leap(places) * self.widening)[1])
        return samples

    def flow_from(self, noise: Tensor, condition: Condition) -> tuple[Tensor, "_Flow"]:
        return noise[:, 1:], _Flow(self, self.prior(noise[:, :1], condition), condition)

    def flow_to(
        self, samples: Tensor, condition: Condition, pick: Tensor
    ) -> tuple[Tensor, "_Flow"]:
        mixed, others = self._whitened(self.curves.undo(samples)).tensor_split([self.rank], 1)
        slots, places, log_densities = self.prior.explain(mixed, condition, self.whiteners)
        chosen = choose(log_densities.softmax(1), pick)[:, None]
        own = places.take_along_dim(chosen[:, :, None], 1)[:, 0]
        gaussians = self.prior.in_slots(slots.gather(1, chosen)[:, 0], condition.vectors)
        return torch.cat([own, others], 1), _Flow(self, gaussians, condition)

    def _log_density(self, samples: Tensor, labels: Tensor | None) -> Tensor:
        """That of the Gaussians, up to a constant."""
        mixed, others = self._whitened(self.curves.undo(samples)).tensor_split([self.rank], 1)
        log_densities = self.prior.explain(mixed, Condition.of(labels), self.whiteners)[2]
        return log_densities.logsumexp(1) - others.square().sum(1) / 2

    def _whitened(self, columns: Tensor) -> Tensor:
        return (columns - self.mean) @ self.axes.T / self.lengths


class _Flow:
    """The generator's two networks, for rows that each have a Gaussian and a condition."""

    def __init__(
        self, generator: WarpGenerator, gaussians: Components, condition: Condition
    ) -> None:
        self.generator, self.gaussians, self.condition = generator, gaussians, condition
        self.slots, self.rank = gaussians.slots, generator.rank

    def of_rows(self, rows: slice) -> "_Flow":
        own = Components(*(part[rows] for part in self.gaussians))
        return _Flow(self.generator, own, self.condition[rows])

    def velocity(self, places: Tensor, times: Tensor) -> Tensor:
        angles = times * torch.arange(1, 1 + _FREQUENCIES, device=times.device) * (math.pi / 2)
        return self._motion(self.generator.flow, places, angles.sin(), angles.cos())

    def leap(self, places: Tensor) -> Tensor:
        return places + self._motion(self.generator.leap, places)

    def _motion(self, network: _Network, places: Tensor, *more: Tensor) -> Tensor:
        """A part is in the data's own axes, so that Gaussians share what they learn of a border."""
        views = torch.cat([places, *self.placed(places), *more], 1)
        shared, own = network(views, self.slots, self.condition.vectors).tensor_split(
            [self.rank], 1
        )
        pulled = (shared[:, None] @ self.gaussians.roots)[:, 0]
        return own + functional.pad(pulled, (0, own.shape[1] - self.rank))

    def placed(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """Along the axes that the Gaussians differ in, and in the columns before their curves."""
        generator, (_, centres, roots) = self.generator, self.gaussians
        with torch.autocast(places.device.type, enabled=False):  # Thin axes need the digits.
            mixed = centres + (places[:, None, : self.rank] @ roots.mT)[:, 0]
            white = torch.cat([mixed, places[:, self.rank :]], 1)
            return mixed, torch.addmm(generator.mean, white * generator.lengths, generator.axes)
