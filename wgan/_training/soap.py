"""SOAP: Adam in the eigenbasis of each matrix's gradient (Vyas et al. 2024, arXiv 2409.11321).

The pixels of a patch are so correlated that Adam alone learns fine detail slowly.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from wgan._runtime.processes import Processes
from wgan._training.matrix_optimizer import MatrixOptimizer, as_matrix, subtract_matrix

# Past these sizes, rotating costs more time than it saves, so those sides keep their axes.
_LONGEST_SIDE = 300
_LARGEST_MATRIX = 2**19
_OBSERVE_EVERY = 4
_REFRESH_EVERY = 40
_COVARIANCE_DECAY = 0.95
_SIDES = ("rows", "columns")


class Soap(MatrixOptimizer):
    """The first moment is kept in the parameter's axes, and the second in the eigenbasis.

    It is Adam until the first refresh: a basis from few gradients would blow rounding up to
    whole steps, and chunks or processes would then change the result at once.
    """

    def __init__(self, parameters: Sequence[Tensor], processes: Processes, **options: Any) -> None:
        super().__init__(parameters, **options)
        self.processes = processes

    def takes(self, parameter: Tensor) -> bool:
        fits = super().takes(parameter) and parameter.numel() <= _LARGEST_MATRIX
        return fits and bool(_rotated_sides(as_matrix(parameter)))

    def matrix_steps(
        self, parameters: list[Tensor], gradients: list[Tensor], group: dict[str, Any]
    ) -> None:
        for parameter, gradient in zip(parameters, gradients, strict=True):
            self._move(parameter, gradient, group)

    def _move(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        if not self.state[parameter]:
            self.state[parameter] = _fresh_state(gradient)
        state = self.state[parameter]
        state["step"] += 1
        step, (beta1, beta2) = state["step"], group["betas"]
        for side in (side for side in _SIDES if side in state):
            if step % _OBSERVE_EVERY == 0:
                lines = gradient if side == "rows" else gradient.T
                state[f"{side}_covariance"].addmm_(lines, lines.T, beta=_COVARIANCE_DECAY)
            if step % _REFRESH_EVERY == 0:
                _refresh(state, side, self.processes)
        if step == _REFRESH_EVERY:
            # What Adam measured says nothing of the faint directions. Both moments start anew:
            # an old mean over one new square would have no bound.
            state["mean"].zero_()
            state["square"].zero_()
        measured = step if step < _REFRESH_EVERY else step - _REFRESH_EVERY + 1
        mean = rotated = _rotate(gradient, state)
        if beta1:
            mean = _rotate(state["mean"].lerp_(gradient, 1 - beta1), state)
        state["square"].mul_(beta2).addcmul_(rotated, rotated, value=1 - beta2)
        size = (state["square"] / (1 - beta2**measured)).sqrt_().add_(group["eps"])
        update = _rotate(mean / size, state, back=True)
        subtract_matrix(parameter, update, group["lr"] / (1 - beta1**measured))


def _rotated_sides(matrix: Tensor) -> dict[str, int]:
    sides = zip(_SIDES, matrix.shape, strict=True)
    return {side: length for side, length in sides if 1 < length <= _LONGEST_SIDE}


def _fresh_state(matrix: Tensor) -> dict[str, Any]:
    state = {"step": 0, "mean": torch.zeros_like(matrix), "square": torch.zeros_like(matrix)}
    for side, length in _rotated_sides(matrix).items():
        state[side] = torch.eye(length, dtype=matrix.dtype, device=matrix.device)
        state[f"{side}_covariance"] = matrix.new_zeros(length, length)
    return state


def _rotate(matrix: Tensor, state: dict[str, Any], back: bool = False) -> Tensor:
    if "rows" in state:
        matrix = (state["rows"] if back else state["rows"].T) @ matrix
    if "columns" in state:
        matrix = matrix @ (state["columns"].T if back else state["columns"])
    return matrix


def _refresh(state: dict[str, Any], side: str, processes: Processes) -> None:
    """Take the covariance's eigenvectors as the basis, and carry the second moment over to it."""
    # On the CPU, since not every device has eigh. The loop reports a gradient that is not finite.
    covariance = state[f"{side}_covariance"].cpu().double().nan_to_num(0, 0, 0)
    # Eigenvectors are not unique, and processes that chose differently would drift apart.
    basis = processes.from_leader(lambda: torch.linalg.eigh(covariance).eigenvectors)
    basis = basis.to(state[side].dtype).to(state[side].device).contiguous()
    overlap, square = (state[side].T @ basis).square(), state["square"]
    state["square"] = overlap.T @ square if side == "rows" else square @ overlap
    state[side] = basis
