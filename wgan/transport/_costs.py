"""Ground costs. All work on (..., n, d) and (..., m, d), with any leading batch dimensions."""

from collections.abc import Callable

import torch
from torch import Tensor

from wgan.transport._sinkhorn import Factored

Cost = str | Callable[[Tensor, Tensor], Tensor]
COST_NAMES = ("sqeuclidean", "euclidean", "cityblock", "cosine")


def check_cost(cost: Cost) -> None:
    if not callable(cost) and cost not in COST_NAMES:
        raise ValueError(f"cost must be a callable or one of {COST_NAMES}, not {cost!r}.")


def reduce_cosine(x: Tensor, y: Tensor, cost: Cost) -> tuple[Tensor, Tensor, Cost]:
    """Rewrite 1 − cos(x, y) as a squared distance on a sphere, where it does not cancel."""
    if cost != "cosine":
        return x, y, cost
    scaled = []
    for name, points in (("x", x), ("y", y)):
        largest = points.detach().abs().amax(-1, keepdim=True)
        if (largest == 0).any():
            raise ValueError(f"{name} has a zero vector, for which the cosine cost is undefined.")
        points = points / largest  # The norm could otherwise overflow or vanish.
        scaled.append(points / (points.norm(dim=-1, keepdim=True) * 2**0.5))
    return scaled[0], scaled[1], "sqeuclidean"


def centred(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Both clouds moved by one offset, so that |x|² + |y|² − 2⟨x, y⟩ keeps its digits."""
    centre = x.detach().mean(-2, keepdim=True)
    return x - centre, y - centre


def cost_matrix(x: Tensor, y: Tensor, cost: Cost) -> Tensor:
    """The cost of every pair. Centre the clouds first, and reduce the cosine."""
    if callable(cost):
        matrix = cost(x, y)
        wanted = (*x.shape[:-1], y.shape[-2])
        if not isinstance(matrix, Tensor) or matrix.shape != wanted:
            raise ValueError(f"cost(x, y) must return a tensor of shape {wanted}.")
        return matrix.to(x.dtype)
    if cost == "cityblock":
        return torch.cdist(x, y, p=1)
    if cost == "euclidean":
        # From differences: the product form is off by √rounding for close points.
        return torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")
    x_norms = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square()
    y_norms = x_norms if y is x else torch.linalg.vector_norm(y, dim=-1, keepdim=True).square()
    if x.shape[-1] > 128:
        return (x @ y.mT).mul_(-2).add_(x_norms).add_(y_norms.mT)
    # With the norms as two more columns, the matrix is written once.
    left = torch.cat([-2 * x, x_norms, torch.ones_like(x_norms)], -1)
    return left @ torch.cat([y, torch.ones_like(y_norms), y_norms], -1).mT


def paired_costs(x: Tensor, y: Tensor, cost: Cost) -> Tensor:
    """The cost from x[i] to y[i], twice differentiable, with a zero subgradient at x[i] = y[i]."""
    difference = x - y
    if cost == "cityblock":
        return difference.abs().sum(-1)
    squared = difference.square().sum(-1)
    if cost == "sqeuclidean":
        return squared
    apart = squared > 0
    return torch.where(apart, squared, 1).sqrt() * apart


def pull_back(
    x: Tensor, y: Tensor, cost: Cost, plan: Factored, wanted: tuple[bool, bool]
) -> tuple[Tensor | None, Tensor | None]:
    """The gradients of ⟨plan, C(x, y)⟩ in x and y, where wanted."""
    if cost == "sqeuclidean":
        return (
            plan.towards_barycentres(x, y) if wanted[0] else None,
            plan.transposed().towards_barycentres(y, x) if wanted[1] else None,
        )
    if not any(wanted):
        return None, None
    with torch.enable_grad():
        x, y = x.detach().requires_grad_(), y.detach().requires_grad_()
        grad_x, grad_y = torch.autograd.grad(cost_matrix(x, y, cost), (x, y), plan.dense())
    return grad_x if wanted[0] else None, grad_y if wanted[1] else None
