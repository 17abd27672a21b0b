"""Ground costs. A matrix of them is between (B, n, d) and (B, m, d) points.

A pair whose cost is infinite is forbidden. A solver gets a price for it that no optimum pays.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from wgan._runtime import WganError
from wgan._runtime.products import product
from wgan.transport._problem import NonFiniteError

Cost = str | Callable[[Tensor, Tensor], Tensor]
COST_NAMES = ("sqeuclidean", "euclidean", "cityblock", "cosine")
_DIFFERENCES = 2**26  # At a time: on CUDA, the backward of `cdist` holds all n·m·d of them.
NO_PLAN = (
    "No plan avoids the pairs whose cost is infinite: some points weigh more than all that they "
    "may go to. Allow more pairs, change the weights, or let sinkhorn leave mass unmoved with rho=."
)


def check_cost(cost: Cost) -> None:
    if not callable(cost) and cost not in COST_NAMES:
        raise ValueError(f"cost must be a callable or one of {COST_NAMES}, not {cost!r}.")


def reduce_cosine(
    x: Tensor, y: Tensor, cost: str, checked: bool = True
) -> tuple[Tensor, Tensor, str]:
    """Rewrite 1 − cos(x, y) as a squared distance on a sphere, where it does not cancel."""
    if cost != "cosine":
        return x, y, cost
    scaled = []
    for name, points in (("x", x), ("y", y)):
        largest = points.detach().abs().amax(-1, keepdim=True)
        if checked and (largest == 0).any():
            raise WganError(f"{name} has a zero vector, for which the cosine cost is undefined.")
        points = points / largest  # The norm could otherwise overflow or vanish.
        scaled.append(points / (points.norm(dim=-1, keepdim=True) * 2**0.5))
    return scaled[0], scaled[1], "sqeuclidean"


def centred(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Both clouds moved by one offset, so that |x|² + |y|² − 2⟨x, y⟩ keeps its digits."""
    centre = x.mean(-2, keepdim=True)
    near_x = x - centre
    return near_x, near_x if y is x else y - centre


def cost_matrix(x: Tensor, y: Tensor, cost: str) -> Tensor:
    """The cost of every pair. Centre the clouds first, and reduce the cosine."""
    if cost == "cityblock":
        return torch.cdist(x, y, p=1)
    if cost == "euclidean":
        # From differences: the product form is off by √rounding for close points.
        return torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")
    x_norms = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square()
    y_norms = x_norms if y is x else torch.linalg.vector_norm(y, dim=-1, keepdim=True).square()
    sizes = x.shape[1], y.shape[1]
    if x.shape[-1] > 128:
        return product(x, y.mT, sizes).mul_(-2).add_(x_norms).add_(y_norms.mT)
    # With the norms as two more columns, the matrix is written once.
    left = torch.cat([-2 * x, x_norms, torch.ones_like(x_norms)], -1)
    return product(left, torch.cat([y, torch.ones_like(y_norms), y_norms], -1).mT, sizes)


def distance_gradients(x: Tensor, y: Tensor, cost: str, plan: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of ⟨plan, C⟩ in x and y, for the costs that come from `torch.cdist`."""
    height = max(1, _DIFFERENCES // y.numel())
    x_parts, y_total = [], torch.zeros_like(y)
    for rows, shares in zip(x.split(height, 1), plan.split(height, 1), strict=True):
        with torch.enable_grad():
            leaves = rows.detach().requires_grad_(), y.detach().requires_grad_()
            costs = cost_matrix(*leaves, cost)
        x_part, y_part = torch.autograd.grad(costs, leaves, shares)
        x_parts.append(x_part)
        y_total += y_part
    return torch.cat(x_parts, 1), y_total


def add_barriers(costs: Tensor, barriers: Tensor, margin: float) -> Tensor:
    """In place. A barrier costs more than any detour around it, by at least `margin`."""
    return costs.addcmul_(barriers.to(costs), (4 * costs.amax((1, 2), keepdim=True) + margin))


def paired_costs(x: Tensor, y: Tensor, cost: str) -> Tensor:
    """The cost from x[i] to y[i], twice differentiable, with a zero subgradient at x[i] = y[i]."""
    difference = x - y
    if cost == "cityblock":
        return difference.abs().sum(-1)
    squared = difference.square().sum(-1)
    if cost == "sqeuclidean":
        return squared
    apart = squared > 0
    return torch.where(apart, squared, 1).sqrt() * apart


def forbidden_pairs(cost: str | Tensor) -> Tensor | None:
    """Where a cost function gave infinity, if anywhere. What else is not finite is refused."""
    if isinstance(cost, str) or math.isfinite(cost.sum().item()):
        return None
    if not (cost > -math.inf).all():
        raise NonFiniteError(
            "cost(x, y) contains NaN or minus infinity; transport needs finite numbers, or plus "
            "infinity for a pair that is forbidden."
        )
    return cost.isposinf()


def allowed_costs(costs: Tensor) -> Tensor:
    """With 0 for the forbidden pairs."""
    forbidden = forbidden_pairs(costs)
    return costs if forbidden is None else costs.masked_fill(forbidden, 0)


def priced_out(costs: Tensor, margin: float) -> Tensor:
    """(B, n, m) costs in which a forbidden pair costs more than the longest detour around it."""
    if (forbidden := forbidden_pairs(costs)) is None:
        return costs
    largest = costs.masked_fill(forbidden, 0).abs_().amax((1, 2), keepdim=True)
    return torch.where(forbidden, sum(costs.shape[1:]) * (2 * largest + margin), costs)
