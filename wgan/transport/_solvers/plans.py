"""Entropic plans in factors or in blocks of rows, and the gradients that they give."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from wgan._runtime.products import product
from wgan.transport._costs import distance_gradients
from wgan.transport._injection import off_tape
from wgan.transport._problem import Problem

_NARROW = 16  # BLAS is five times faster with so few rows than with so few columns.


class Factored(NamedTuple):
    """The plans diag(left) · kernel · diag(right), whose rows are exact."""

    left: Tensor
    kernel: Tensor
    right: Tensor

    def dense(self) -> Tensor:
        return (self.kernel * self.right.unsqueeze(1)).mul_(self.left.unsqueeze(2))

    def towards_barycentres(self, x: Tensor, y: Tensor) -> Tensor:
        """The gradient in x of −½ Σ P[i, j] |x[i] − y[j]|²."""
        sizes = x.shape[1], y.shape[1]
        if x.shape[2] > x.shape[1]:  # Here the plan is the smaller thing to scale.
            plan = self.kernel * self.right.unsqueeze(1) * self.left.unsqueeze(2)
            return product(plan, y, sizes).addcmul_(x, plan.sum(2, keepdim=True), value=-1)
        right = self.right.unsqueeze(2)
        sources = torch.cat([y * right, right], 2)
        if x.shape[2] < _NARROW and x.is_cpu:
            sums = sources.mT.contiguous().bmm(self.kernel.mT).mT
        else:
            sums = product(self.kernel, sources, sizes)
        pulls, masses = sums.split(x.shape[2], 2)
        return torch.addcmul(pulls, masses, x, value=-1).mul_(self.left.unsqueeze(2))


@dataclass
class Plans:
    """Plans between clouds that were centred, and divided by `length` to units of ε."""

    blocks: Factored | Callable[[], Iterable[tuple[slice, Factored]]]  # Whole, or rows at a time.
    x: Tensor
    y: Tensor
    length: float | Tensor

    def dense(self) -> Tensor:
        if isinstance(self.blocks, Factored):
            return self.blocks.dense()
        return torch.cat([plan.dense() for _, plan in self.blocks()], 1)

    def gradients(self, problem: Problem) -> tuple[list[Tensor], Sequence[Tensor | None]]:
        if isinstance(problem.cost, Tensor):
            return [problem.cost], [off_tape(self.dense) if problem.cost.requires_grad else None]
        if not (problem.x.requires_grad or problem.y.requires_grad):
            return [], []
        wanted = problem.x.requires_grad, problem.y.requires_grad
        return [problem.x, problem.y], off_tape(self.pull_back, problem.cost, *wanted)

    def pull_back(self, cost: str, for_x: bool, for_y: bool) -> list[Tensor | None]:
        """The gradients of ⟨P, C(x, y)⟩ in x and in y, where wanted."""
        x_total = y_total = None
        is_whole = isinstance(self.blocks, Factored)
        for rows, plan in self.blocks() if callable(self.blocks) else [(slice(None), self.blocks)]:
            x, y = self.x[:, rows], self.y
            if cost == "sqeuclidean":
                left, matrix, right = plan.left * (-2 * self.length), plan.kernel, plan.right
                x_part = Factored(left, matrix, right).towards_barycentres(x, y) if for_x else None
                y_part = (
                    Factored(right, matrix.mT, left).towards_barycentres(y, x) if for_y else None
                )
            else:
                x_part, y_part = distance_gradients(x, y, cost, plan.dense())
            if is_whole:
                x_total = x_part
            elif x_part is not None:
                # Parts that were kept would lie between the freed blocks, and fragment the heap.
                x_total = torch.empty_like(self.x) if x_total is None else x_total
                x_total[:, rows] = x_part
            if y_part is not None:
                y_total = y_part if y_total is None else y_total.add_(y_part)
        return [x_total if for_x else None, y_total]
