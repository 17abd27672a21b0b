"""The fitted start of a generator: Gaussians, from which each sample begins as a draw."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wgan._statistics.gaussians import Mixture, likeliest_mixture
from wgan.data import Condition, Spec
from wgan.models._base import choose
from wgan.models._experts import ConditionalExperts, fit_experts

_FITTED_POINTS, _FEWEST_FOR_A_SHAPE = 20_000, 30


class Components(NamedTuple):
    """A Gaussian for each sample."""

    slots: Tensor
    centres: Tensor
    roots: Tensor

    def draw(self, local: Tensor) -> Tensor:
        return self.centres + (self.roots * local[:, None]).sum(2)


class GaussianPrior(nn.Module):
    """Holds a mixture for each class, in `rank` dimensions. Until it is fitted, it is standard."""

    shares: Tensor
    centres: Tensor
    roots: Tensor

    def __init__(self, spec: Spec, components: int, rank: int) -> None:
        super().__init__()
        classes, size = max(1, len(spec.classes)), spec.condition_size
        self.rank, self.components = rank, max(components // classes, min(components, 8))
        count = classes * self.components
        self.register_buffer("shares", torch.ones(classes, self.components))
        self.register_buffer("centres", torch.zeros(count, rank))
        self.register_buffer("roots", torch.eye(rank).repeat(count, 1, 1))
        self.experts = ConditionalExperts(size, classes, self.components, rank) if size else None

    def fit(
        self,
        points: Tensor,
        labels: Tensor | None,
        method: Callable[[Tensor, int], Mixture] | None = None,
    ) -> None:
        """By EM, or by another `method`. Dimensions beyond those of `points` stay standard."""
        condition, size = Condition.of(labels), points.shape[1]
        if self.experts is not None and condition.vectors is not None:
            self.experts.place_knots(condition.vectors[:_FITTED_POINTS])
        self.shares.zero_()
        self.centres.zero_()
        self.roots.copy_(torch.eye(self.rank))
        for label, shares in enumerate(self.shares):
            rows = condition.members.get(label, slice(None))
            own, vectors = points[rows][:_FITTED_POINTS], condition[rows].vectors
            # With fewer points for each, a component would memorise them.
            affordable = min(self.components, len(own) // max(30, 6 * size))
            if vectors is not None:
                found = self._fit_experts(own, vectors[: len(own)], label, affordable)
            else:
                found = (
                    method(own, self.components) if method else likeliest_mixture(own, affordable)
                )
            if vectors is None and len(own) < _FEWEST_FOR_A_SHAPE:
                found = _with_the_shape_of(points[:_FITTED_POINTS], found, len(own))
            slots = label * self.components + torch.arange(len(found.weights))
            shares[: len(slots)], self.centres[slots, :size] = found.weights, found.centres.float()
            self.roots[slots, :size, :size] = found.roots.float()

    def _fit_experts(self, points: Tensor, vectors: Tensor, label: int, most: int) -> Mixture:
        assert self.experts is not None
        found = fit_experts(points, self.experts.basis(vectors).double(), most)
        count, _, size = found.slopes.shape
        slots = label * self.components + torch.arange(count)
        self.experts.gates[label, :count] = found.gates
        self.experts.slopes[slots, :, :size] = found.slopes.float()
        self.experts.stretches[slots, :, :size] = found.stretches.float()
        return Mixture(torch.ones(count) / count, torch.zeros(count, size), found.roots)

    def forward(self, pick: Tensor, condition: Condition) -> Components:
        """Each sample's component, from (n, 1) noise."""
        group = 0 if condition.classes is None else condition.classes
        shares = (
            self.shares[group] if self.experts is None else self._log_shares(condition).softmax(1)
        )
        return self.in_slots(
            group * self.components + choose(shares, pick[:, 0]), condition.vectors
        )

    def in_slots(self, slots: Tensor, vectors: Tensor | None) -> Components:
        roots = self.roots.index_select(0, slots)
        if self.experts is None or vectors is None:
            return Components(slots, self.centres[slots], roots)
        centres, widths = self.experts.place(slots, self.experts.basis(vectors))
        return Components(slots, centres, roots * widths[:, None])

    def explain(
        self, points: Tensor, condition: Condition, whiteners: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each point and each Gaussian of its class: the slot, the noise that gives the point,
        and the logarithm of their joint density. `whiteners` are the inverses of the roots."""
        count = len(points)
        slots = torch.arange(self.components, device=points.device)[None]
        if condition.classes is not None:
            slots = slots + condition.classes[:, None] * self.components
        centres, log_widths = self.centres[slots], points.new_zeros(1, 1, 1)
        if self.experts is not None and condition.vectors is not None:
            centres, widths = self.experts.place(slots, self.experts.basis(condition.vectors))
            log_widths = widths.log()
        places = torch.einsum("nkij,nkj->nki", whiteners[slots], points[:, None] - centres)
        places = places * (-log_widths).exp()
        lengths = self.roots.norm(dim=1) if self.experts else self.roots.diagonal(0, 1, 2)
        log_volumes = lengths.log().sum(1)[slots] + log_widths.sum(2)
        log_densities = self._log_shares(condition) - log_volumes - places.square().sum(2) / 2
        return slots.expand(count, -1), places, log_densities

    def _log_shares(self, condition: Condition) -> Tensor:
        logs = self.shares[condition.group].log()
        if self.experts is not None and condition.vectors is not None:
            logs = logs + self.experts.odds(condition.group, self.experts.basis(condition.vectors))
        return logs.log_softmax(-1)


def _with_the_shape_of(points: Tensor, own: Mixture, count: int) -> Mixture:
    """The Gaussian of so few samples would only blend them, so it borrows from all `points`."""
    centred = points - points.mean(0)
    pooled = centred.T @ centred / len(points)
    pooled = pooled if len(points) >= _FEWEST_FOR_A_SHAPE else pooled.diag().diag()
    covariances = pooled.lerp(own.roots @ own.roots.mT, count / _FEWEST_FOR_A_SHAPE)
    return own._replace(roots=torch.linalg.cholesky(covariances))
