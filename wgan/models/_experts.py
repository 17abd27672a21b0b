"""A Gaussian mixture whose shares, centres and widths are smooth functions of a condition.

It is a mixture of experts (Jacobs and others, 1991), linear in some fixed functions of the
condition, and fitted by EM. Each expert spans the whole range, so it also covers the gaps.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wgan._statistics.gaussians import k_means, without_small_clusters

_BUMPS = 12
_ITERATIONS = 20
_GATE_PENALTY, _STRETCH_PENALTY = 0.1, 5.0
_MOST_STRETCH = 3.0  # Of the logarithm of a width.


class Experts(NamedTuple):
    """K experts in d dimensions, on F functions of the condition."""

    gates: Tensor  # (K, F)
    slopes: Tensor  # (K, F, d)
    stretches: Tensor  # (K, F, d)
    roots: Tensor  # (K, d, d), with the principal axes as columns.
    criterion: float  # Schwarz's; lower is better.


class ConditionalExperts(nn.Module):
    """The experts of all classes, in the slots of `GaussianPrior`."""

    knots: Tensor
    reach: Tensor
    gates: Tensor
    slopes: Tensor
    stretches: Tensor

    def __init__(self, size: int, classes: int, components: int, rank: int) -> None:
        super().__init__()
        functions = 1 + size + _BUMPS
        self.register_buffer("knots", torch.zeros(_BUMPS, size))
        self.register_buffer("reach", torch.ones(()))
        self.register_buffer("gates", torch.zeros(classes, components, functions))
        self.register_buffer("slopes", torch.zeros(classes * components, functions, rank))
        self.register_buffer("stretches", torch.zeros_like(self.slopes))

    def place_knots(self, vectors: Tensor) -> None:
        count = min(_BUMPS, len(vectors.unique(dim=0)))
        clusters = without_small_clusters(vectors, k_means(vectors, count))
        knots = torch.stack([vectors[clusters == index].mean(0) for index in clusters.unique()])
        self.knots.copy_(knots[torch.arange(_BUMPS) % len(knots)])
        if len(knots) > 1:
            self.reach.fill_(2 * torch.cdist(knots, knots).kthvalue(2).values.median())

    def basis(self, vectors: Tensor) -> Tensor:
        """(n, F): one, the condition itself, and a bump around each knot."""
        bumps = (((vectors[:, None] - self.knots) / self.reach).square().sum(2) / -2).exp()
        return torch.cat([torch.ones_like(vectors[:, :1]), vectors, bumps], 1)

    def odds(self, group: Tensor | int, basis: Tensor) -> Tensor:
        """The logarithm of each component's, in the samples' own classes."""
        return (self.gates[group] * basis[:, None]).sum(2)

    def place(self, slots: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
        """The centres and the factors on the widths, in (n,) `slots` or (n, K) or (1, K)."""
        pattern = "nfd,nf->nd" if slots.ndim == 1 else "nkfd,nf->nkd"
        tables = self.slopes, self.stretches
        centres, logs = (torch.einsum(pattern, table[slots], basis) for table in tables)
        return centres, _widths(logs)


def fit_experts(points: Tensor, basis: Tensor, most: int) -> Experts:
    """The number of experts doubles for as long as the data asks for more."""
    rest = points - basis @ torch.linalg.lstsq(basis, points, driver="gelsd").solution
    best = _fit(points, basis, torch.zeros(len(points)))
    while (count := 2 * len(best.gates)) <= most:
        # Peaks may stay apart while their shares change, or all move far along with the condition.
        starts = k_means(points, count), k_means(rest, count)
        larger = min(
            (_fit(points, basis, start) for start in starts), key=lambda fit: fit.criterion
        )
        if len(larger.gates) == len(best.gates) or not larger.criterion < best.criterion:
            break
        best = larger
    return best


def _fit(points: Tensor, basis: Tensor, clusters: Tensor) -> Experts:
    (n, d), functions = points.shape, basis.shape[1]
    penalised = torch.diag(basis.new_tensor([1e-6] + [1.0] * (functions - 1)))
    identity = torch.eye(functions)
    overall = basis.T @ basis + _GATE_PENALTY * identity
    shares = (clusters == clusters.unique()[:, None]).to(points)  # (K, n)
    count = len(shares)
    gates, stretches = basis.new_zeros(count, functions), basis.new_zeros(count, functions, d)
    noise = points.new_ones(count)
    for _ in range(_ITERATIONS):
        weighted, sizes = basis.T * shares[:, None], shares.sum(1)[:, None, None] + 1e-6
        gram = weighted @ basis
        # A prior of unit variance on the slopes: the less noise, the closer they follow the data.
        slopes = torch.linalg.solve(gram + noise[:, None, None] * penalised, weighted @ points)
        errors = points - basis @ slopes
        # The slopes have used up some of the points. Few points do not show every direction.
        free = torch.maximum(sizes - functions, sizes / 2) + 1
        floor = torch.eye(d) * (1e-8 + (sizes + 1) ** -2)
        variances, axes = torch.linalg.eigh((errors.mT * shares[:, None]) @ errors / free + floor)
        noise, squares = variances.mean(1), (errors @ axes).square() / variances[:, None]

        # One step of Fisher's scoring for the widths along those axes.
        excess = (squares / _widths(basis @ stretches) ** 2 * (sizes / free) - 1).clamp(max=8) / 2
        ascent = weighted @ excess - _STRETCH_PENALTY * stretches
        stretches = stretches + torch.linalg.solve(gram + _STRETCH_PENALTY * identity, ascent)
        widths = _widths(basis @ stretches)
        log_densities = -(squares / widths**2 + (widths**2 * variances[:, None]).log()).sum(2) / 2

        for _ in range(20):  # Böhning's bound on the Hessian makes each step an ascent.
            ascent = (shares - (gates @ basis.T).softmax(0)) @ basis - _GATE_PENALTY * gates
            gates = gates + 2 * torch.linalg.solve(overall, ascent.T).T
        joint = log_densities + (gates @ basis.T).log_softmax(0)
        shares = joint.softmax(0)
    numbers = count * (functions * (1 + d) + d * (d + 1) / 2)
    criterion = numbers * math.log(n) - 2 * float(joint.logsumexp(0).sum())
    return Experts(gates, slopes, stretches, axes * variances[:, None].sqrt(), criterion)


def _widths(logarithms: Tensor) -> Tensor:
    return logarithms.clamp(-_MOST_STRETCH, _MOST_STRETCH).exp()
