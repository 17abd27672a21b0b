"""Transport problems as terms state them, and solving all those of an update together."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from wgan._runtime.device import require_memory
from wgan._runtime.processes import Processes
from wgan.objectives._batch import Cloud, CostName
from wgan.transport import Solution
from wgan.transport._costs import reduce_cosine
from wgan.transport._problem import Problem, unbatched
from wgan.transport._solve import differentiable, solve

TOLERANCE = 0.01  # Far below the sampling noise of a minibatch.
_MAX_ITERATIONS = 200
# Entries of the costs in one solve. A CPU gains from its cache, and a GPU from fewer launches.
_MOST_ENTRIES, _MOST_ENTRIES_ON_A_GPU = 2**20, 2**26
Statistics = dict[str, Tensor | float]


@dataclass(frozen=True, eq=False)
class Transport:
    """The cost of moving one cloud onto another, inside each class and by the learned weights.

    Clouds with the same leading axes state a batch of problems, and have a value for each.

    Args:
        x: One cloud. Detach one that must not move.
        y: The other.
        cost: "sqeuclidean", "euclidean", "cityblock" or "cosine": that between two points.
        epsilon: The weight of the entropy, in units of `scale`; 0 solves exactly.
        scale: What moving a continuous condition by its standard deviation costs: a number, or
            one for each problem.
        leave_one_out: Forbids the pairs (i, i): in all problems, or for each index of a batch's
            first axis.
        primal: Gives ⟨P, C⟩ without the entropy, and holds the plan fixed.
        iterations: Stops Sinkhorn after so many. Each point of `x` is then still moved whole, but
            mass is only balanced among near neighbours, so none is dragged between far modes.
        from_zero: Those iterations start from potentials of 0 for `y`, so that a point of it that
            is far from all of `x` gets its mass later.
    """

    x: Cloud
    y: Cloud
    cost: CostName = "sqeuclidean"
    epsilon: Tensor | float = 0.0
    _: KW_ONLY
    scale: Tensor | float = 1.0
    leave_one_out: bool | Sequence[bool] = False
    primal: bool = False
    iterations: int | None = None
    from_zero: bool = False

    def solve(self) -> Solution:
        """For a loss that needs the plan or the potentials, and not just the value."""
        (solution,) = solve(self._problem(None))
        return solution if self.x.points.ndim > 2 else unbatched(solution)

    def _problem(self, count: int | None) -> Problem:
        """As the solver takes it, with one leading axis. `count` bounds Sinkhorn's iterations."""
        x, y, cost = self.x.points, self.y.points, str(self.cost)
        batch, n, m = x.shape[:-2], x.shape[-2], y.shape[-2]
        if cost == "cosine":
            x, y, cost = reduce_cosine(x, y, cost, checked=count is None)
        clouds, weights = [], []
        for points, side in ((x, self.x), (y, self.y)):
            rows = points.shape[:-1]
            if side.condition.vectors is not None:
                more = side.condition.coordinates(cost, self.scale)
                points = torch.cat([points, more.expand(*rows, -1)], -1)
            shares = points.new_full(rows, 1 / rows[-1])
            if side.weights is not None:  # The prior is not asked to move mass between classes.
                shares = shares * (side.weights / side.condition.group_means(side.weights))
            clouds.append(points.reshape(-1, *points.shape[-2:]))
            weights.append(shares.view(-1, rows[-1]))

        barriers, skipped = None, np.ravel(self.leave_one_out)
        if self.x.condition.classes is not None or skipped.any():
            barriers = x.new_zeros(*batch, n, m, dtype=torch.uint8)
            # A sample that is alone in its class would rather go to itself than to another class.
            if self.x.condition.classes is not None and self.y.condition.classes is not None:
                barriers.add_(cast(Tensor, self.x.condition.apart(self.y.condition)), alpha=2)
            for index in np.flatnonzero(skipped):
                barriers.view(len(skipped), -1, n, m)[index].diagonal(0, 1, 2).add_(1)
            barriers = barriers.view(-1, n, m)

        epsilon = iterations = None
        if isinstance(self.epsilon, Tensor) or self.epsilon:
            epsilon = (x.new_ones(batch) * (self.epsilon * self.scale)).view(-1)
            iterations = self.iterations or count
        (x, y), (a, b) = clouds, weights
        problem = Problem(x, y, a, b, cost, epsilon, TOLERANCE, _MAX_ITERATIONS, barriers)
        problem = problem._replace(primal=self.primal, dense=True, from_zero=self.from_zero)
        return problem._replace(iterations=iterations, may_stop=not self.iterations)


def require_room(size: int, device: torch.device) -> None:
    what = f"A dense {size:,}×{size:,} transport problem"
    require_memory(16 * size**2, device, what, "Lower train.batch_size.")


def solve_all(
    transports: Sequence[Transport], processes: Processes, count: int | None
) -> tuple[dict[Transport, Tensor], Statistics]:
    """The values of each, with their gradients injected; and the statistics of the hardest solve.

    The processes take turns, so a value has its gradients on one of them. With a `count`, Sinkhorn
    stops after that many iterations, and its residual stays on the device.
    """
    problems = [transport._problem(count) for transport in transports]
    pieces, groups = _grouped(problems, processes)
    values: dict[int, Tensor] = {}
    iterations, residual, on_device = 0, 0.0, list[Tensor]()
    all_exact = all(problem.epsilon is None for problem in problems)
    for group in groups:
        for index, solution in zip(group, solve(*(pieces[i] for i in group)), strict=True):
            piece = pieces[index]
            values[index] = differentiable(piece, solution)
            if all_exact or piece.epsilon is not None:  # An exact solver counts in other units.
                iterations = max(iterations, solution.iterations)
            if piece.iterations is None:
                residual = max(residual, solution.residual)
            elif piece.may_stop:
                on_device.append((solution.plan.sum(1) - piece.b.detach()).abs().sum(1).max())
    worst = functools.reduce(torch.maximum, on_device) if on_device else residual
    hardest: list[Tensor | float] = [float(iterations), worst]
    own = [
        values[i] if i in values else piece.a.new_zeros(len(piece.a))
        for i, piece in enumerate(pieces)
    ]
    joined = torch.cat(own) if len(own) > 1 else own[0]
    if processes.size > 1:
        joined, hardest = _shared(joined, hardest, processes)
    statistics = {"solver/iterations": hardest[0]}
    if any(problem.epsilon is None or problem.may_stop for problem in problems):
        statistics["solver/residual"] = hardest[1]
    parts = zip(transports, joined.split([len(problem.a) for problem in problems]), strict=True)
    return {each: part.view(each.x.points.shape[:-2]) for each, part in parts}, statistics


def _grouped(
    problems: Sequence[Problem], processes: Processes
) -> tuple[list[Problem], list[list[int]]]:
    """The batches in pieces of a bounded size; and this process's, in groups for one solve each."""
    pieces: list[Problem] = []
    groups: dict[object, list[int]] = {}
    entries: Counter[object] = Counter()
    for problem in problems:
        (total, n), m = problem.a.shape, problem.b.shape[1]
        room = _MOST_ENTRIES if problem.a.is_cpu else _MOST_ENTRIES_ON_A_GPU
        size = min(max(1, room // (n * m)), math.ceil(total / processes.size))
        counted = problem.iterations, problem.may_stop, problem.from_zero
        alike = n, m, problem.epsilon is None, problem.primal, counted
        for start in range(0, total, size):
            rows = slice(start, start + size)
            fields: Any = (f[rows] if isinstance(f, Tensor) else f for f in problem)
            pieces.append(problem if size == total else Problem(*fields))
            if (len(pieces) - 1) % processes.size == processes.rank:
                entries[alike] += size * n * m
                groups.setdefault((alike, (entries[alike] - 1) // room), []).append(len(pieces) - 1)
    return pieces, list(groups.values())


def _shared(
    values: Tensor, hardest: list[Tensor | float], processes: Processes
) -> tuple[Tensor, list[Tensor | float]]:
    """With the values that other processes found, and the largest of everyone's statistics."""
    reports = values.new_zeros(processes.size, len(hardest))
    reports[processes.rank] = torch.stack([reports[0, 0] + number for number in hardest])
    terms = [values.detach(), reports]
    everyones, all_reports = processes.add_up(terms, like=terms)
    assert everyones is not None and all_reports is not None
    return everyones + (values - values.detach()), list(all_reports.amax(0))
