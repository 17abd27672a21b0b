"""Weighted sums of transport problems. Several processes take turns at the problems of a sum."""

import contextlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor

from wgan._distributed import Team
from wgan.objectives._base import Loss
from wgan.transport._injection import set_gradients
from wgan.transport._minibatch import Cloud, Solved, transport

_team: ContextVar[Team] = ContextVar("team")


class Problem(NamedTuple):
    """The arguments of `transport`."""

    x: Cloud
    y: Cloud
    cost: str
    epsilon: float
    labels: Tensor | None
    leave_one_out: bool = False
    primal: bool = False

    def solve(self) -> Solved:
        return transport(*self[:5], leave_one_out=self.leave_one_out, primal=self.primal)


Terms = list[tuple[float, Problem]]
_Effort = tuple[float, float]  # A solve's iterations and residual.


@contextlib.contextmanager
def shared_by(team: Team) -> Iterator[None]:
    """Inside the block, every process of `team` must ask for the same sums in the same order."""
    token = _team.set(team)
    try:
        yield
    finally:
        _team.reset(token)


def total(terms: Terms) -> Loss:
    (value,), statistics = totals(terms)
    return Loss(value, statistics)


def totals(*sums: Terms) -> tuple[list[Tensor], dict[str, float]]:
    """The value of each sum, and the statistics of the hardest solve."""
    team, problems = _team.get(Team()), [problem for terms in sums for _, problem in terms]
    alone = team.size == 1 or len(problems) == 1
    values, efforts = _solve_all(sums) if alone else _solve_in_turns(sums, team)
    entropic = [effort for effort, each in zip(efforts, problems, strict=True) if each.epsilon]
    return values, solver_statistics(*map(max, zip(*(entropic or efforts), strict=True)))


def solver_statistics(iterations: float, residual: float) -> dict[str, float]:
    return {"solver/iterations": float(iterations), "solver/residual": residual}


def _solve_all(sums: tuple[Terms, ...]) -> tuple[list[Tensor], list[_Effort]]:
    values, efforts = [], []
    for terms in sums:
        solved = [(weight, problem.solve()) for weight, problem in terms]
        values.append(torch.stack([weight * each.loss for weight, each in solved]).sum())
        efforts += [(float(each.iterations), each.residual) for _, each in solved]
    return values, efforts


def _solve_in_turns(sums: tuple[Terms, ...], team: Team) -> tuple[list[Tensor], list[_Effort]]:
    """Every process ends with the whole values and gradients, as if it had solved everything."""
    problems = [(place, *term) for place, terms in enumerate(sums) for term in terms]
    inputs = [_inputs(problem for _, problem in terms) for terms in sums]
    like = sums[0][0][1].x.points
    values, efforts = like.new_zeros(len(sums)), torch.zeros(len(problems), 2)
    grads = [{key: torch.zeros_like(tensor) for key, tensor in each.items()} for each in inputs]
    for turn in range(team.rank, len(problems), team.size):
        place, weight, problem = problems[turn]
        try:
            solved, slopes = _solve_with_slopes(problem)
        except FloatingPointError:  # Raised below by all, or the others would wait for this one.
            efforts[turn] = torch.nan
            break
        values[place] += weight * solved.loss.detach()
        efforts[turn] = torch.tensor([solved.iterations, solved.residual])
        for key, slope in slopes.items():
            grads[place][key].add_(slope, alpha=weight)
    efforts = efforts.to(like)
    team.add_up([values, efforts, *(grad for each in grads for grad in each.values())])
    if efforts.isnan().any():
        raise FloatingPointError("the transport cost is not finite")
    injected = [
        set_gradients(value, list(tensors.values()), list(slopes.values()))
        for value, tensors, slopes in zip(values, inputs, grads, strict=True)
    ]
    return injected, [(iterations, residual) for iterations, residual in efforts.tolist()]


def _solve_with_slopes(problem: Problem) -> tuple[Solved, dict[int, Tensor]]:
    """On detached inputs, since one input may have been computed from another."""
    leaves = {key: each.detach().requires_grad_() for key, each in _inputs([problem]).items()}
    x, y = (Cloud._make(leaves.get(id(part), part) for part in each) for each in problem[:2])
    solved = problem._replace(x=x, y=y).solve()
    slopes = torch.autograd.grad(solved.loss, list(leaves.values())) if leaves else ()
    return solved, dict(zip(leaves, slopes, strict=True))


def _inputs(problems: Iterable[Problem]) -> dict[int, Tensor]:
    """The points and weights that want a gradient, each once."""
    parts = (part for problem in problems for part in (*problem.x, *problem.y) if part is not None)
    return {id(part): part for part in parts if part.requires_grad and torch.is_grad_enabled()}
