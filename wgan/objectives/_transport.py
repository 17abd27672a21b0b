"""Transport problems as objectives state them, and how they are stacked for the solver."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass

import torch
from torch import Tensor
from torch.nn import functional

from wgan._runtime.device import require_memory
from wgan._runtime.processes import Processes
from wgan.objectives._batch import Cloud, CostName
from wgan.transport._costs import reduce_cosine
from wgan.transport._problem import Problem, Solution, unbatched
from wgan.transport._solve import differentiable, solve

TOLERANCE = 0.01  # Far below the sampling noise of a minibatch.
_MAX_ITERATIONS = 200
_STACKED_VALUES = 2**20  # Past this, a stack saves no time and costs memory.
_PADDED_VALUES = 2**26  # The same where a launch costs more than its arithmetic.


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
        return unbatched(solve(_stack([self])))


def solve_all(
    problems: Sequence[Transport], processes: Processes, count: int | None = None
) -> tuple[dict[Transport, Tensor], dict[str, Tensor | float]]:
    """Each problem's value, and the statistics of the hardest solve.

    The processes take turns, so a value has its gradients on one of them. With a `count`, Sinkhorn
    stops after that many iterations, its residual stays on the device, and clouds of different
    widths are solved together too.
    """
    values: dict[Transport, Tensor] = {}
    iterations: list[Tensor | float] = []
    residuals: list[Tensor | float] = []
    all_exact = all(map(_is_exact, problems))
    for alike in _alike(problems[processes.rank :: processes.size], padded=count is not None):
        found, used, residual = _solve_stacked(alike, count)
        values.update(zip(alike, found.unbind(), strict=True))
        if all_exact or not _is_exact(alike[0]):  # An exact solver counts in other units.
            iterations.append(used)
            residuals.append(residual)
    hardest = [_largest(iterations), _largest(residuals)]
    if processes.size > 1:
        zero = problems[0].x.points.new_zeros(())
        own = [values.get(problem, zero).detach() for problem in problems]
        reports = zero.new_zeros(processes.size, len(hardest))
        reports[processes.rank] = torch.stack([zero + number for number in hardest])
        terms = [torch.stack(own), reports]
        everyones, all_reports = processes.add_up(terms, like=terms)
        assert everyones is not None and all_reports is not None
        values = dict(zip(problems, everyones, strict=True)) | values
        largest = all_reports.amax(0)
        hardest = largest.tolist() if count is None else list(largest)
    statistics = {"solver/iterations": hardest[0]}
    if any(_is_exact(problem) or not problem.iterations for problem in problems):
        statistics["solver/residual"] = hardest[1]
    return values, statistics


def _largest(numbers: Sequence[Tensor | float]) -> Tensor | float:
    on_host = max((number for number in numbers if not isinstance(number, Tensor)), default=0.0)
    on_device = [number for number in numbers if isinstance(number, Tensor)]
    return functools.reduce(torch.maximum, on_device).clamp(min=on_host) if on_device else on_host


def _solve_stacked(
    alike: Sequence[Transport], count: int | None
) -> tuple[Tensor, float, Tensor | float]:
    """The values, the iterations and the residual. The plans are freed before the next solve."""
    problem = _stack(alike, count)
    solution = solve(problem)
    residual: Tensor | float = solution.residual
    if problem.iterations is not None:
        errors = None if alike[0].iterations else solution.plan.sum(1) - problem.b.detach()
        residual = 0.0 if errors is None else torch.linalg.vector_norm(errors, 1, dim=1).max()
    return differentiable(problem, solution), float(solution.iterations), residual


def require_room(n: int, m: int, device: torch.device) -> None:
    what = f"A dense {n:,}×{m:,} transport problem"
    require_memory(16 * n * m, device, what, "Lower train.batch_size.")


def _is_exact(problem: Transport) -> bool:
    return not isinstance(problem.epsilon, Tensor) and not problem.epsilon


def _is_symmetric(problem: Transport) -> bool:
    return problem.x.points is problem.y.points and not (
        problem.leave_one_out or problem.primal or problem.iterations
    )


def _width(problem: Transport) -> int:
    return problem.x.points.shape[1]


def _alike(problems: Sequence[Transport], padded: bool) -> Iterator[list[Transport]]:
    """Groups that one solver can take at once. Unless `padded`, they also waste no arithmetic."""
    groups: dict[object, list[Transport]] = {}
    for problem in problems:
        x, y = problem.x.points, problem.y.points
        solver = (
            len(x),
            len(y),
            problem.cost,
            _is_exact(problem),
            problem.primal,
            problem.iterations,
        )
        work = _width(problem), x.requires_grad, y.requires_grad, _is_symmetric(problem)
        groups.setdefault(solver if padded else (solver, work), []).append(problem)
    for group in groups.values():
        group.sort(key=_width, reverse=True)
        while group:
            n, room = len(group[0].x.points), _PADDED_VALUES if padded else _STACKED_VALUES
            count = max(1, room // (n * max(n, _width(group[0]))))
            yield group[:count]
            del group[:count]


def _stack(problems: Sequence[Transport], count: int | None = None) -> Problem:
    first = problems[0]
    x, a = _stack_clouds([problem.x for problem in problems])
    y, b = _stack_clouds([problem.y for problem in problems])
    require_room(x.shape[1], y.shape[1], x.device)
    x, y, cost = reduce_cosine(x, y, first.cost, checked=count is None)
    x = _with_conditions(x, [problem.x for problem in problems], problems, cost)
    y = _with_conditions(y, [problem.y for problem in problems], problems, cost)
    epsilon = iterations = None
    if not _is_exact(first):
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
        symmetric=count is None and _is_symmetric(first),
        primal=first.primal,
        dense=True,
        iterations=iterations,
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
