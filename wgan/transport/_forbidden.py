"""Pairs whose cost is infinite. A solver gets a finite price for them, which no optimum pays."""

import math

import torch
from torch import Tensor

from wgan.transport._inputs import NonFiniteError

NO_PLAN = (
    "No plan avoids the pairs whose cost is infinite: some points weigh more than all that they "
    "may go to. Allow more pairs, change the weights, or let sinkhorn leave mass unmoved with rho=."
)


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
