"""Principal axes, clusters and Gaussian mixtures. Random draws come from torch's generator."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor

FEWEST_IN_CLUSTER = 8  # The centre of a smaller cluster would give its points away.
_POINTS_PER_CLUSTER = 30
_BORROWED = 3  # Points' worth of the pooled covariance.


class Mixture(NamedTuple):
    weights: Tensor  # (k,)
    centres: Tensor  # (k, d)
    roots: Tensor  # (k, d, d): the Cholesky factors of the covariances.


def principal_axes(centred: Tensor, rank: int) -> Tensor:
    """At most `rank` unit vectors, as rows."""
    _, _, axes = torch.svd_lowrank(centred, min(2 * rank, *centred.shape), niter=4)
    return axes.T[:rank]


def k_means(points: Tensor, count: int) -> Tensor:
    """Each point's cluster. The k-means++ seeds also find rare modes."""
    from sklearn.cluster import KMeans

    seed = int(torch.randint(2**31, ()))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        found = KMeans(count, n_init=1, max_iter=8, random_state=seed).fit(points.double().numpy())
    return torch.from_numpy(found.labels_)


def without_small_clusters(points: Tensor, clusters: Tensor) -> Tensor:
    """Each point's cluster, once the points of small ones have joined the nearest other."""
    sizes = clusters.bincount()
    small = sizes < sizes.max().clamp(max=FEWEST_IN_CLUSTER)
    if not small.any():
        return clusters
    kept = torch.stack([points[clusters == index].mean(0) for index in (~small).nonzero()])
    return torch.cdist(points, kept).argmin(1)


def mixture_of_clusters(points: Tensor, most: int) -> Mixture:
    """A Gaussian for each k-means cluster, which also works in many dimensions.

    A cluster may have fewer points than dimensions, so it borrows some of the others' shape.
    """
    count, size = max(1, min(most, len(points) // _POINTS_PER_CLUSTER)), points.shape[1]
    clusters = without_small_clusters(points, k_means(points, count))
    groups = [points[clusters == index] for index in clusters.unique()]
    sizes = points.new_tensor([len(group) for group in groups])
    centres = torch.stack([group.mean(0) for group in groups])
    offsets = [group - centre for group, centre in zip(groups, centres, strict=True)]
    scatters = torch.stack([offset.T @ offset for offset in offsets])
    pooled = scatters.sum(0) / len(points)
    floor = torch.eye(size) * (1e-9 * pooled.diagonal().mean() + 1e-14)
    relative = torch.linalg.solve(pooled + floor, scatters).diagonal(0, 1, 2).mean(1) / sizes
    borrowed = _BORROWED * relative[:, None, None] * pooled
    covariances = (scatters + borrowed) / (sizes + _BORROWED)[:, None, None]
    return Mixture(sizes / len(points), centres, torch.linalg.cholesky(covariances + floor))


def likeliest_mixture(points: Tensor, count: int) -> Mixture:
    """By EM, for points of about unit variance."""
    if count < 2:
        centred = points - points.mean(0)
        # A few points do not show every direction, so one more is assumed, of the data's spread.
        covariance = (centred.T @ centred + torch.eye(points.shape[1])) / (len(points) + 1)
        return Mixture(torch.ones(1), points.mean(0)[None], torch.linalg.cholesky(covariance[None]))
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    seed = int(torch.randint(2**31, ()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        clusters = KMeans(count, n_init=1, max_iter=3, random_state=seed).fit(points.numpy())
        floor = 2e-3 * clusters.inertia_ / points.numel() + 1e-10  # Tight clusters stay tight.
        found = GaussianMixture(count, reg_covar=floor, max_iter=20, random_state=seed)
        found.fit(points.numpy())
    shared = found.weights_ * len(points) > FEWEST_IN_CLUSTER - 0.5
    parts = found.weights_, found.means_, found.covariances_
    weights, centres, covariances = (torch.from_numpy(part[shared]) for part in parts)
    return Mixture(weights / weights.sum(), centres, torch.linalg.cholesky(covariances))


def linear_map(source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """The matrix and the offset of the cheapest map between Gaussians like the two sets."""

    def power(matrix: Tensor, exponent: float) -> Tensor:
        values, vectors = torch.linalg.eigh(matrix)
        return vectors * values.clamp(min=1e-14) ** exponent @ vectors.T

    # Along a direction that few rows leave open, each set is taken to be as the other is.
    source, target, width = source.double(), target.double(), source.shape[1]
    floor = torch.eye(width) * (1e-6 + (width / min(len(source), len(target))) ** 2)
    own, other = (torch.atleast_2d(rows.T.cov()) + floor for rows in (source, target))
    root, inverse = power(own, 0.5), power(own, -0.5)
    matrix = inverse @ power(root @ other @ root, 0.5) @ inverse
    return matrix, target.mean(0) - source.mean(0) @ matrix
