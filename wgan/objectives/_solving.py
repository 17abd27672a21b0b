"""Solving a step's problems: those that are alike together, and the processes in turns."""

import functools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from wgan._runtime.processes import Processes
from wgan.objectives._transport import Transport, is_exact, is_symmetric, stacked
from wgan.transport._solve import differentiable, solve

_STACKED_VALUES = 2**20  # Past this, a stack saves no time and costs memory.
_PADDED_VALUES = 2**26  # The same where a launch costs more than its arithmetic.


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
    all_exact = all(map(is_exact, problems))
    for alike in _alike(problems[processes.rank :: processes.size], padded=count is not None):
        found, used, residual = _solve_stacked(alike, count)
        values.update(zip(alike, found.unbind(), strict=True))
        if all_exact or not is_exact(alike[0]):  # An exact solver counts in other units.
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
    if any(is_exact(problem) or not problem.iterations for problem in problems):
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
    problem = stacked(alike, count)
    solution = solve(problem)
    residual: Tensor | float = solution.residual
    if problem.iterations is not None:
        errors = None if alike[0].iterations else solution.plan.sum(1) - problem.b.detach()
        residual = 0.0 if errors is None else torch.linalg.vector_norm(errors, 1, dim=1).max()
    return differentiable(problem, solution), float(solution.iterations), residual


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
            is_exact(problem),
            problem.primal,
            problem.iterations,
        )
        work = _width(problem), x.requires_grad, y.requires_grad, is_symmetric(problem)
        groups.setdefault(solver if padded else (solver, work), []).append(problem)
    for group in groups.values():
        group.sort(key=_width, reverse=True)
        while group:
            n, room = len(group[0].x.points), _PADDED_VALUES if padded else _STACKED_VALUES
            count = max(1, room // (n * max(n, _width(group[0]))))
            yield group[:count]
            del group[:count]
