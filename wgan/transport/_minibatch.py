"""Transport between two equal batches, as the training objectives need it.

Beyond the public losses: transport inside classes, leave-one-out problems, statistics, and a
fixed budget of iterations in place of an error.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from wgan._errors import WganError
from wgan.transport import _costs
from wgan.transport._exact import solve_exact
from wgan.transport._injection import set_gradients
from wgan.transport._inputs import check_fits
from wgan.transport._sinkhorn import Factored, solve_dense, solve_symmetric

TOLERANCE = 0.01  # Far below the sampling noise of a minibatch.
_BUDGET = 200


class Cloud(NamedTuple):
    points: Tensor
    # All equal to 1; they only carry the gradient in the probabilities of a learned prior.
    weights: Tensor | None = None

    def detach(self) -> "Cloud":
        return Cloud(self.points.detach())


class Solved(NamedTuple):
    loss: Tensor
    f: Tensor
    g: Tensor
    partners: Tensor | None  # For an exact plan, the point of y that each point of x goes to.
    iterations: int
    residual: float


def transport(
    x: Cloud,
    y: Cloud,
    cost: str = "sqeuclidean",
    epsilon: float = 0.0,
    labels: Tensor | None = None,
    *,
    leave_one_out: bool = False,
    primal: bool = False,
) -> Solved:
    """The cost of moving x onto y: entropic, or exact where `epsilon` is 0.

    `labels` belong to the rows of both. `leave_one_out` forbids the pairs (i, i). `primal` gives
    ⟨P, C⟩ with the plan held fixed.
    """
    n, recording = len(x.points), torch.is_grad_enabled()
    try:
        check_fits(n, n, 16, x.points.device, "Lower train.batch_size.")
        x_points, y_points, name = _costs.reduce_cosine(x.points, y.points, cost)
    except ValueError as error:
        raise WganError(str(error)) from None
    own = x.points is y.points
    centre = x_points.detach().mean(0)
    near_x = x_points.detach() - centre
    near_y = near_x if x.points.is_set_to(y.points) else y_points.detach() - centre
    costs = _costs.cost_matrix(near_x, near_y, name)
    largest = float(costs.amax())
    if not largest < torch.inf:
        raise FloatingPointError("the transport cost is not finite")
    barrier = 4 * largest + 100 * epsilon + 1e-30
    if labels is not None:
        costs += 2 * barrier * (labels[:, None] != labels)
    if leave_one_out:
        costs.diagonal().add_(barrier)
    inputs: list[Tensor]
    grads: list[Tensor | None]
    if epsilon == 0:
        exact = solve_exact(costs, None, None)
        f, g, partners = exact.f.to(costs), exact.g.to(costs), exact.columns.to(costs.device)
        pairs = _costs.paired_costs(x_points, y_points.index_select(0, partners), name)
        value, inputs, grads = pairs.detach().mean(), [pairs], [torch.full_like(pairs, 1 / n)]
        iterations, residual = exact.iterations, 0.0
    else:
        uniform = costs.new_full((1, n), 1 / n)
        if own and not leave_one_out and not primal:
            found = solve_symmetric(costs[None], uniform, epsilon, TOLERANCE, _BUDGET)
        else:
            found = solve_dense(costs[None], uniform, uniform, epsilon, TOLERANCE, _BUDGET)
        assert found.plan is not None
        plan, f, g = Factored._make(part[0] for part in found.plan), found.f[0], found.g[0]
        value = (plan.dense() * costs).sum() if primal else (f + g).mean()
        inputs, partners = [x_points, y_points], None
        wanted = recording and x_points.requires_grad, recording and y_points.requires_grad
        grads = list(_costs.pull_back(near_x, near_y, name, plan, wanted))
        iterations, residual = found.iterations, found.residual
    for cloud, potential in ((x, f), (y, g)):
        if cloud.weights is not None:
            inputs.append(cloud.weights)
            grads.append(centred_by_class(potential, labels) / n)
    loss = set_gradients(value, inputs, grads) if recording else value
    return Solved(loss, f, g, partners, iterations, residual)


def centred_by_class(potential: Tensor, labels: Tensor | None) -> Tensor:
    if labels is None:
        return potential - potential.mean()
    same = (labels[:, None] == labels).to(potential)
    return potential - same @ potential / same.sum(1)
