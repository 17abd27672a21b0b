"""Metrics from nearest neighbours, computed in blocks."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from wgan.data import Array, Split

Embedding = Callable[[Array], Tensor]
COPYING = 0.6  # A lower train_distance_ratio is taken for copying.
_TREE_DIMENSIONS = 4  # Up to so many, a k-d tree is far faster on a CPU than comparing all pairs.


def _distances(rows: Tensor, columns: Tensor) -> Iterator[Tensor]:
    exact = rows.shape[1] <= 16  # Neighbours in few dimensions are too close for float32.
    rows, columns = (points.double() if exact else points for points in (rows, columns))
    for block in rows.split(max(1, (2**22 if rows.is_cpu else 2**24) // len(columns))):
        yield torch.cdist(block, columns)


def _nearest(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """(queries, k): the distances to the nearest points in their order, and which those are."""
    k = min(k, len(points))
    if queries.shape[1] > _TREE_DIMENSIONS or not queries.is_cpu:
        found = [block.topk(k, largest=False) for block in _distances(queries, points)]
        return torch.cat([gaps for gaps, _ in found]), torch.cat([rows for _, rows in found])
    from scipy.spatial import KDTree

    tree = KDTree(points.numpy(), balanced_tree=False)
    gaps, rows = tree.query(queries.numpy(), [*range(1, k + 1)])
    return torch.from_numpy(gaps), torch.from_numpy(rows)


def nearest_in(
    split: Split, embed: Embedding, queries: Tensor, limit: int, k: int = 1
) -> tuple[Tensor, Tensor]:
    """(queries, k): distances to the nearest of a split's first `limit` samples, and those rows.

    The search runs on the queries' device, and its results are on the CPU.
    """
    height, limit = max(100, min(10_000, 2**21 // queries.shape[1])), min(limit, len(split))
    gaps, rows = queries[:, :0], queries[:, :0].long()
    for start in range(0, limit, height):
        points = embed(split.values(slice(start, min(start + height, limit)))).to(queries.device)
        indices = _nearest(queries, points, k)[1]
        # From differences, so that a copy gives 0.
        found = torch.stack([(queries - points[column]).norm(dim=1) for column in indices.T], 1)
        gaps, order = torch.cat([gaps, found], 1).sort(stable=True)
        gaps, rows = gaps[:, :k], torch.cat([rows, start + indices], 1).gather(1, order[:, :k])
    return gaps.cpu(), rows.cpu()


def relative_gaps(split: Split, embed: Embedding, queries: Tensor, limit: int) -> Tensor:
    """Each query's distance to its nearest sample, over that to its tenth nearest.

    A copy has 0. A sample of a model that is too narrow is near to all ten, and has the usual.
    """
    gaps = nearest_in(split, embed, queries, limit, k=10)[0]
    return torch.where(gaps[:, -1] > 0, gaps[:, 0] / gaps[:, -1], 1.0)


def quick_search(split: Split) -> int:
    """How many of its samples can be searched in a few seconds."""
    size = math.prod(split.values(slice(1)).shape)
    return min(20_000, 2**26 // size, len(split)) if split.in_memory else min(1000, len(split))


def _radii(points: Tensor, k: int) -> Tensor:
    return _nearest(points, points, k + 1)[0][:, -1]


def fidelity_and_variety(real: Tensor, fake: Tensor, k: int = 5) -> dict[str, float]:
    """Precision and recall (Kynkäänniemi et al. 2019), density and coverage (Naeem et al. 2020)."""
    k = min(k, len(real) - 1, len(fake) - 1)
    real_radii, fake_radii = _radii(real, k), _radii(fake, k)
    balls_entered, recalled, covered, start = fake.new_zeros(len(fake)), 0, 0, 0
    for block in _distances(real, fake):
        inside = block <= real_radii[start : start + len(block), None]
        balls_entered += inside.sum(0)
        covered += int(inside.any(1).sum())
        recalled += int((block <= fake_radii).any(1).sum())
        start += len(block)
    return {
        "precision": float((balls_entered > 0).float().mean()),
        "recall": recalled / len(real),
        "density": float(balls_entered.mean()) / k,
        "coverage": covered / len(real),
    }


def variety(real: Tensor, fake: Tensor) -> float:
    """The room between a sample and its nearest other one, over the same in real data."""
    count = min(len(real), len(fake), max(32, min(1000, 2**22 // real.shape[1])))
    due, found = (float(_radii(side[:count] - side[0], 1).mean()) for side in (real, fake))
    return found / due if due > 1e-3 * float(real.std(0).norm()) else 1.0


class NeighbourRatio:
    """How many times farther a point's k-th neighbour is in the other set than in its own.

    The logarithm of this geometric mean estimates the symmetric KL divergence, over twice the
    dimension (Wang, Kulkarni and Verdú 2009). Two samples of one law give about 1.
    """

    def __init__(self, real: Tensor, k: int = 10) -> None:
        self.real, self.k = real.flatten(1), min(k, len(real) - 1)
        self.within_real = self._log_gap(self.real, self.real)

    def __call__(self, fake: Tensor) -> float:
        if not fake.isfinite().all():
            return math.inf
        real, fake = self.real, fake.flatten(1)
        across = self._log_gap(real, fake) + self._log_gap(fake, real)
        return math.exp((across - self.within_real - self._log_gap(fake, fake)) / 2)

    def _log_gap(self, queries: Tensor, points: Tensor) -> float:
        k = self.k + (queries is points)  # In its own set, a point finds itself first.
        return float((_nearest(queries, points, k)[0][:, -1] + 1e-4).log().mean())


def closeness(samples: Tensor, held_out: Tensor) -> dict[str, float]:
    """From the `relative_gaps` of samples, and of held-out data, to the training data."""
    typical = float(held_out.double().mean())
    return {
        "train_distance_ratio": float(samples.double().mean()) / typical if typical else 1.0,
        "near_copies": float((samples <= held_out.quantile(0.01)).float().mean()),
    }
