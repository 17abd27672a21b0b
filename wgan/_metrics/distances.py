"""Distances between two sets of vectors."""

import numpy as np
import torch
from torch import Tensor


def partners(x: Tensor, y: Tensor) -> Tensor:
    """Each point's match in `y`, in an exact plan."""
    from scipy.optimize import linear_sum_assignment

    centre = x.double().mean(0)
    costs = torch.cdist(x - centre, y - centre).square_()
    costs -= costs.amin(0)  # It changes no plan, and shortens the search.
    return torch.from_numpy(linear_sum_assignment(costs.cpu().numpy())[1]).to(x.device)


def wasserstein(x: Tensor, y: Tensor, block: int = 1000) -> float:
    """W₂ between blocks of equal size, as the root of the mean square over the blocks."""
    count = min(len(x), len(y))
    block = min(block, count)
    used = count - count % block
    pairs = zip(x[:used].split(block), y[:used].split(block), strict=True)
    moves = (first - second[partners(first, second)] for first, second in pairs)
    squares = [move.square().sum(1).mean() for move in moves]
    return float(torch.stack(squares).mean().sqrt())


def sliced_wasserstein(x: Tensor, y: Tensor, directions: int = 256) -> float:
    count, rng = min(len(x), len(y)), torch.Generator().manual_seed(0)
    axes = torch.randn(directions, x.shape[1], generator=rng).to(x)
    axes /= axes.norm(dim=1, keepdim=True)
    first, second = (sorted_along(axes @ points[:count].T, 1) for points in (x, y))
    return float((first - second).square().mean().sqrt())


def sorted_along(values: Tensor, axis: int) -> Tensor:
    """On a CPU, NumPy sorts several times faster than torch."""
    return (
        torch.from_numpy(np.sort(values.numpy(), axis)) if values.is_cpu else values.sort(axis)[0]
    )


def frechet(x: Tensor, y: Tensor) -> float:
    """The squared W₂ between Gaussians with the two sets' means and covariances."""
    x, y = x.double(), y.double()
    first, second = torch.atleast_2d(x.T.cov(), y.T.cov())
    values, vectors = torch.linalg.eigh(first)
    root = vectors * values.clamp(min=0).sqrt()
    shared = torch.linalg.eigvalsh(root.T @ second @ root).clamp(min=0).sqrt().sum()
    shift = (x.mean(0) - y.mean(0)).square().sum()
    return float(shift + first.trace() + second.trace() - 2 * shared)


def kernel_distance(x: Tensor, y: Tensor) -> float:
    """The unbiased MMD² with the kernel (⟨x, y⟩ / d + 1)³ (Bińkowski et al. 2018)."""

    def mean(left: Tensor, right: Tensor) -> float:
        total = sum(
            float((rows @ right.T).div_(left.shape[1]).add_(1).pow_(3).sum())
            for rows in left.split(1024)
        )
        if left is not right:
            return total / (len(left) * len(right))
        own = float((left.square().mean(1) + 1).pow(3).sum())
        return (total - own) / (len(left) * (len(left) - 1))

    x, y = x.double(), y.double().clone()
    return mean(x, x) + mean(y, y) - 2 * mean(x, y)
