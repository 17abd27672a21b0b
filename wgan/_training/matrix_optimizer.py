"""What SOAP and Muon share: they treat some weights as matrices, and leave the rest to Adam."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class MatrixOptimizer(torch.optim.Optimizer):
    """Gives the weights that it `takes` to `matrix_steps`, and moves the others as AdamW does."""

    def __init__(
        self,
        parameters: Sequence[Tensor],
        betas: tuple[float, float],
        eps: float,
        weight_decay: float,
        lr: float = 1e-3,
    ) -> None:
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(parameters, options)
        self.matrices = {id(parameter) for parameter in parameters if self.takes(parameter)}

    def takes(self, parameter: Tensor) -> bool:
        return parameter.ndim > 1

    def matrix_steps(
        self, parameters: list[Tensor], gradients: list[Tensor], group: dict[str, Any]
    ) -> None:
        raise NotImplementedError

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        moving = [parameter for parameter in group["params"] if parameter.grad is not None]
        if matrices := [parameter for parameter in moving if id(parameter) in self.matrices]:
            if group["weight_decay"]:
                torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            self.matrix_steps(matrices, [as_matrix(weight.grad) for weight in matrices], group)
        if plain := [parameter for parameter in moving if id(parameter) not in self.matrices]:
            self._adam_step(plain, group)

    def _adam_step(self, parameters: list[Tensor], group: dict[str, Any]) -> None:
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if not state:
                state["count"] = parameter.new_zeros((), dtype=torch.float32)
                state["mean"] = torch.zeros_like(parameter)
                state["square"] = torch.zeros_like(parameter)
        adamw(
            parameters,
            [parameter.grad for parameter in parameters if parameter.grad is not None],
            exp_avgs=[state["mean"] for state in states],
            exp_avg_sqs=[state["square"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["count"] for state in states],
            fused=not parameters[0].is_mps,
            amsgrad=False,
            maximize=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            **{key: group[key] for key in ("lr", "eps", "weight_decay")},
        )


def as_matrix(tensor: Tensor) -> Tensor:
    """A row for each slice along the first axis. Channels-last kernels need no copy."""
    return tensor.movedim(1, -1).flatten(1)


def subtract_matrix(parameter: Tensor, update: Tensor, rate: Tensor | float) -> None:
    target = parameter.movedim(1, -1)
    if isinstance(rate, Tensor):
        target.addcmul_(update.reshape(target.shape), rate, value=-1)
    else:
        target.sub_(update.reshape(target.shape), alpha=rate)
