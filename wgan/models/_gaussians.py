"""Generators that begin each sample with a draw from a Gaussian mixture, fitted to the data."""

from typing import NamedTuple

import torch
from torch import Tensor

from wgan._statistics.gaussians import likeliest_mixture
from wgan.data import Spec
from wgan.data._condition import Condition
from wgan.models._base import Generator
from wgan.models._experts import Steering, fit_experts
from wgan.models._mixture import choose

_FITTED_POINTS = 20_000


class Components(NamedTuple):
    """A Gaussian for each sample."""

    slots: Tensor
    centres: Tensor
    roots: Tensor
    triangular: bool = True  # Or else their columns are orthogonal.

    def draw(self, local: Tensor) -> Tensor:
        return self.centres + (self.roots * local[:, None]).sum(2)

    def locate(self, points: Tensor) -> Tensor:
        """The noise from which `draw` gives these points."""
        offsets = (points - self.centres)[:, :, None]
        if self.triangular:
            return torch.linalg.solve_triangular(self.roots, offsets, upper=False)[:, :, 0]
        return (self.roots * offsets).sum(1) / self.roots.square().sum(1)


class FromGaussians(Generator):
    """Holds a mixture for each class, in `rank` dimensions. Until it is fitted, it is standard."""

    shares: Tensor
    centres: Tensor
    roots: Tensor
    _is_fitted_to_data = True

    def __init__(self, spec: Spec, components: int, rank: int) -> None:
        super().__init__()
        classes = max(1, len(spec.classes))
        self.rank, self.components = rank, max(components // classes, min(components, 8))
        count = classes * self.components
        self.register_buffer("shares", torch.ones(classes, self.components))
        self.register_buffer("centres", torch.zeros(count, rank))
        self.register_buffer("roots", torch.eye(rank).repeat(count, 1, 1))
        size = spec.condition_size
        self.steering = Steering(size, classes, self.components, rank) if size else None

    def _fit_mixtures(self, points: Tensor, labels: Tensor | None) -> None:
        """Dimensions beyond those of `points` stay standard normal."""
        condition, size = Condition(labels), points.shape[1]
        if self.steering is not None and condition.vectors is not None:
            self.steering.place_knots(condition.vectors[:_FITTED_POINTS])
        self.shares.zero_()
        self.centres.zero_()
        self.roots.copy_(torch.eye(self.rank))
        for label, shares in enumerate(self.shares):
            rows = condition.members.get(label, slice(None))
            own, vectors = points[rows][:_FITTED_POINTS], condition[rows].vectors
            if vectors is None:
                weights, centres, roots = self._fit_class(own)
            else:
                weights, centres, roots = self._fit_steered(own, vectors[: len(own)], label)
            slots = label * self.components + torch.arange(len(weights))
            shares[: len(weights)], self.centres[slots, :size] = weights, centres.float()
            self.roots[slots, :size, :size] = roots.float()

    def _affordable(self, points: Tensor) -> int:
        """With fewer points for each, a component would memorise them."""
        return min(self.components, len(points) // max(30, 6 * points.shape[1]))

    def _fit_class(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The weights, the centres, and the Cholesky factors of the covariances."""
        return likeliest_mixture(points, self._affordable(points))

    def _fit_steered(
        self, points: Tensor, vectors: Tensor, label: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        assert self.steering is not None
        found = fit_experts(points, self.steering.basis(vectors).double(), self._affordable(points))
        count, _, size = found.slopes.shape
        slots = label * self.components + torch.arange(count)
        self.steering.gates[label, :count] = found.gates
        self.steering.slopes[slots, :, :size] = found.slopes.float()
        self.steering.stretches[slots, :, :size] = found.stretches.float()
        return torch.ones(count) / count, torch.zeros(count, size), found.roots

    def _components(self, pick: Tensor, labels: Tensor | None) -> Components:
        """Each sample's, from (n, 1) noise."""
        condition = Condition(labels)
        group = condition.group
        if self.steering is None or condition.vectors is None:
            slots = group * self.components + choose(self.shares[group], pick[:, 0])
            return Components(slots, self.centres[slots], self.roots[slots])
        basis = self.steering.basis(condition.vectors)
        shares = (self.shares[group].log() + self.steering.odds(group, basis)).softmax(1)
        slots = group * self.components + choose(shares, pick[:, 0])
        centres, widths = self.steering.place(slots, basis)
        return Components(slots, centres, self.roots[slots] * widths[:, None], triangular=False)
