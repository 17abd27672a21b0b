"""The one way from a problem to its solution and on to autograd, for losses and for training."""

from typing import cast

import torch
from torch import Tensor

from wgan.transport._injection import inject, off_tape
from wgan.transport._problem import Differentiable, Problem, Solution
from wgan.transport._solvers.entropic import solve_entropic, unmoved
from wgan.transport._solvers.exact import solve_exact


def solve(*problems: Problem) -> list[Solution]:
    """Problems that differ only in their clouds, barriers and ε; several must be `dense`.

    `iterations` and `residual` are the worst of a batch, and the caller judges them.
    """
    if problems[0].epsilon is None:
        return [off_tape(solve_exact, problem) for problem in problems]
    return off_tape(solve_entropic, problems)


def differentiable(problem: Problem, solution: Solution) -> Tensor:
    """The (B,) values, with their gradients in the points or costs, and in the weights."""
    if not torch.is_grad_enabled():
        return solution.value
    inputs, gradients = cast(Differentiable, solution.coupling).gradients(problem)
    prices = [solution.f, solution.g]
    if problem.rho is not None and isinstance(problem.epsilon, float):
        prices = [(problem.rho + problem.epsilon) * unmoved(side, problem.rho) for side in prices]
    return inject(
        solution.value,
        [*inputs, problem.a, problem.b],
        [*gradients, *prices],
        linear=problem.epsilon is None,
    )
