"""Transport problems as objectives state them, and as the solver takes them."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import torch
from torch import Tensor
from torch.nn import functional

from wgan._runtime.device import require_memory
from wgan.objectives._batch import Cloud, CostName
from wgan.transport._costs import reduce_cosine
from wgan.transport._problem import Problem, Solution, unbatched
from wgan.transport._solve import solve

TOLERANCE = 0.01  # Far below the sampling noise of a minibatch.
_MAX_ITERATIONS = 200


@dataclass(frozen=True, eq=False)
class Transport:
    """The cost of moving one cloud onto another, inside each class and by the learned weights.

    Args:
        x: One cloud. Detach one that must not move.
        y: The other.
        cost: The name of a cost between two points.
        epsilon: The weight of the entropy, in units of `scale`; 0 solves exactly.
        scale: What moving a continuous condition by its standard deviation costs.
        leave_one_out: Forbids the pairs (i, i).
        primal: Gives ⟨P, C⟩ without the entropy, and holds the plan fixed.
        iterations: Stops Sinkhorn after so many. Each point of `x` is then still moved whole, but
            mass is only balanced among near neighbours, so none is dragged between far modes.
    """

    x: Cloud
    y: Cloud
    cost: CostName = "sqeuclidean"
    epsilon: Tensor | float = 0.0
    _: KW_ONLY
    scale: Tensor | float = 1.0
    leave_one_out: bool = False
    primal: bool = False
    iterations: int | None = None

    def solve(self) -> Solution:
        """For a loss that needs the plan or the potentials, and not just the value."""
        return unbatched(solve(stacked([self])))


def require_room(n: int, m: int, device: torch.device) -> None:
    what = f"A dense {n:,}×{m:,} transport problem"
    require_memory(16 * n * m, device, what, "Lower train.batch_size.")


def is_exact(problem: Transport) -> bool:
    return not isinstance(problem.epsilon, Tensor) and not problem.epsilon


def is_symmetric(problem: Transport) -> bool:
    return problem.x.points is problem.y.points and not (
        problem.leave_one_out or problem.primal or problem.iterations
    )


def stacked(problems: Sequence[Transport], count: int | None = None) -> Problem:
    first = problems[0]
    x, a = _stack_clouds([problem.x for problem in problems])
    y, b = _stack_clouds([problem.y for problem in problems])
    require_room(x.shape[1], y.shape[1], x.device)
    x, y, cost = reduce_cosine(x, y, first.cost, checked=count is None)
    x = _with_conditions(x, [problem.x for problem in problems], problems, cost)
    y = _with_conditions(y, [problem.y for problem in problems], problems, cost)
    epsilon = iterations = None
    if not is_exact(first):
        epsilons = [problem.epsilon * problem.scale for problem in problems]
        epsilon = torch.stack(
            [
                epsilon.to(x) if isinstance(epsilon, Tensor) else x.new_full((), epsilon)
                for epsilon in epsilons
            ]
        )
        iterations = first.iterations or count
    return Problem(
        x,
        y,
        a,
        b,
        cost,
        epsilon,
        TOLERANCE,
        _MAX_ITERATIONS,
        barriers=_barriers(problems),
        symmetric=count is None and is_symmetric(first),
        primal=first.primal,
        dense=True,
        iterations=iterations,
        may_stop=not first.iterations,
    )


def _stack_clouds(clouds: Sequence[Cloud]) -> tuple[Tensor, Tensor]:
    """The first cloud is the widest. Columns of zeros change no cost."""
    count, width = clouds[0].points.shape
    parts = [
        side if side.shape[1] == width else functional.pad(side, (0, width - side.shape[1]))
        for side in (cloud.points for cloud in clouds)
    ]
    # A cloud too large to be stacked is not copied either, since backward would keep the copy.
    points = parts[0][None] if len(parts) == 1 else torch.stack(parts)
    ones = points.new_ones(count)
    # Relative to their class's, so that the prior is not asked to move mass between classes.
    weights = [
        ones
        if cloud.weights is None
        else cloud.weights / cloud.condition.group_means(cloud.weights)
        for cloud in clouds
    ]
    return points, torch.stack(weights) / count


def _with_conditions(
    points: Tensor, clouds: Sequence[Cloud], problems: Sequence[Transport], cost: str
) -> Tensor:
    pairs = zip(clouds, problems, strict=True)
    found = [cloud.condition.coordinates(cost, problem.scale) for cloud, problem in pairs]
    columns = [part for part in found if part is not None]
    return torch.cat([points, torch.stack(columns)], 2) if columns else points


def _barriers(problems: Sequence[Transport]) -> Tensor | None:
    """A sample that is alone in its class would rather go to itself than to another class."""
    apart = [problem.x.condition.apart(problem.y.condition) for problem in problems]
    if all(pairs is None for pairs in apart) and not any(
        problem.leave_one_out for problem in problems
    ):
        return None
    x, y = problems[0].x.points, problems[0].y.points
    barriers = x.new_zeros(len(problems), len(x), len(y), dtype=torch.uint8)
    for problem, barrier, pairs in zip(problems, barriers, apart, strict=True):
        if pairs is not None:
            barrier.add_(pairs, alpha=2)
        if problem.leave_one_out:
            barrier.diagonal().add_(1)
    return barriers
