"""SOAP: Adam in the eigenbasis of each matrix's gradient (Vyas et al. 2024, arXiv 2409.11321).

The pixels of a patch are so correlated that Adam alone learns fine detail slowly.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from wgan._runtime.team import Team

# Past these sizes, rotating costs more time than it saves, so those sides keep their axes.
_LONGEST_SIDE = 300
_LARGEST_MATRIX = 2**19
_OBSERVE_EVERY = 4
_REFRESH_EVERY = 40
_COVARIANCE_DECAY = 0.95
_SIDES = ("rows", "columns")


class Soap(torch.optim.Optimizer):
    """The first moment is kept in the parameter's axes, and the second in the eigenbasis.

    It is Adam until the first refresh: a basis from few gradients would blow rounding up to
    whole steps, and chunks or processes would then change the result at once.
    """

    def __init__(
        self,
        parameters: Sequence[nn.Parameter],
        team: Team,
        betas: tuple[float, float],
        eps: float,
        weight_decay: float,
        lr: float = 1e-3,
    ) -> None:
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(parameters, options)
        self.team = team

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            plain = []
            for parameter in (each for each in group["params"] if each.grad is not None):
                if not self.state[parameter]:
                    self.state[parameter] = _fresh_state(parameter)
                if any(side in self.state[parameter] for side in _SIDES):
                    _rotated_step(parameter, self.state[parameter], group, self.team)
                else:
                    plain.append(parameter)
            if plain:
                self._plain_step(plain, group)

    def _plain_step(self, parameters: list[Tensor], group: dict[str, Any]) -> None:
        states = [self.state[each] for each in parameters]
        adamw(
            parameters,
            [each.grad for each in parameters if each.grad is not None],
            exp_avgs=[state["mean"] for state in states],
            exp_avg_sqs=[state["square"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["count"] for state in states],
            fused=parameters[0].device.type in ("cpu", "cuda"),
            amsgrad=False,
            maximize=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            **{key: group[key] for key in ("lr", "eps", "weight_decay")},
        )


def _matrix(tensor: Tensor) -> Tensor:
    """A row for each slice along the first axis. Channels-last kernels need no copy."""
    return tensor.movedim(1, -1).flatten(1)


def _fresh_state(parameter: Tensor) -> dict[str, Any]:
    state: dict[str, Any] = {}
    if parameter.ndim > 1 and parameter.numel() <= _LARGEST_MATRIX:
        for side, length in zip(_SIDES, _matrix(parameter).shape, strict=True):
            if 1 < length <= _LONGEST_SIDE:
                state[side] = torch.eye(length, dtype=parameter.dtype, device=parameter.device)
                state[f"{side}_covariance"] = parameter.new_zeros(length, length)
    like = _matrix(parameter) if state else parameter
    # The fused kernel counts on the device; the rotated step must read its count without a sync.
    state |= {"step": 0} if state else {"count": parameter.new_zeros((), dtype=torch.float32)}
    return state | {"mean": torch.zeros_like(like), "square": torch.zeros_like(like)}


def _rotate(matrix: Tensor, state: dict[str, Any], back: bool = False) -> Tensor:
    if "rows" in state:
        matrix = (state["rows"] if back else state["rows"].T) @ matrix
    if "columns" in state:
        matrix = matrix @ (state["columns"].T if back else state["columns"])
    return matrix


def _rotated_step(
    parameter: Tensor, state: dict[str, Any], group: dict[str, Any], team: Team
) -> None:
    assert parameter.grad is not None
    state["step"] += 1
    gradient, step, (beta1, beta2) = _matrix(parameter.grad), state["step"], group["betas"]
    for side in (each for each in _SIDES if each in state):
        if step % _OBSERVE_EVERY == 0:
            lines = gradient if side == "rows" else gradient.T
            state[f"{side}_covariance"].addmm_(lines, lines.T, beta=_COVARIANCE_DECAY)
        if step % _REFRESH_EVERY == 0:
            _refresh(state, side, team)
    if step == _REFRESH_EVERY:  # What Adam measured says nothing of the faint directions.
        state["square"].zero_()
    measured = step if step < _REFRESH_EVERY else step - _REFRESH_EVERY + 1
    mean = rotated = _rotate(gradient, state)
    if beta1:
        mean = _rotate(state["mean"].lerp_(gradient, 1 - beta1), state)
    state["square"].mul_(beta2).addcmul_(rotated, rotated, value=1 - beta2)
    size = (state["square"] / (1 - beta2**measured)).sqrt_().add_(group["eps"])
    update = _rotate(mean / size, state, back=True)
    if group["weight_decay"]:
        parameter.mul_(1 - group["lr"] * group["weight_decay"])
    target = parameter.movedim(1, -1)
    target.sub_(update.view(target.shape), alpha=group["lr"] / (1 - beta1**step))


def _refresh(state: dict[str, Any], side: str, team: Team) -> None:
    """Take the covariance's eigenvectors as the basis, and carry the second moment over to it."""
    # On the CPU, since not every device has eigh. The loop reports a gradient that is not finite.
    covariance = state[f"{side}_covariance"].cpu().double().nan_to_num(0, 0, 0)
    # Eigenvectors are not unique, and processes that chose differently would drift apart.
    basis = team.from_leader(lambda: torch.linalg.eigh(covariance).eigenvectors)
    basis = basis.to(state[side].dtype).to(state[side].device).contiguous()
    overlap, square = (state[side].T @ basis).square(), state["square"]
    state["square"] = overlap.T @ square if side == "rows" else square @ overlap
    state[side] = basis
