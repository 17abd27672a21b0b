"""The parameters and buffers of an objective, which need not be a torch module."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from wgan._runs.checkpoint import Weights, load_weights
from wgan._runtime.team import Team
from wgan.objectives import Objective


class ObjectiveState:
    def __init__(self, objective: Objective, device: torch.device) -> None:
        self.objective = objective
        # An attribute of that name may be the objective's own, such as a step size.
        self.counts_steps = not hasattr(objective, "step")
        self.held = [name for name, value in vars(objective).items() if _is_state(value)]
        module = self._as_module().to(device)
        if module is not objective:
            for name in self.held:
                setattr(objective, name, getattr(module, name))
        self.parameters = [each for each in module.parameters() if each.requires_grad]

    def _as_module(self) -> nn.Module:
        if isinstance(self.objective, nn.Module):
            return self.objective
        module = nn.Module()
        for name in self.held:  # Read anew, since a buffer may have been replaced.
            value = getattr(self.objective, name)
            if isinstance(value, nn.Module | nn.Parameter):
                setattr(module, name, value)
            else:
                module.register_buffer(name, value)
        return module

    def weights(self) -> Weights:
        return self._as_module().state_dict()

    def load(self, weights: Weights) -> None:
        load_weights(self._as_module(), weights)

    def set_gradients(self, losses: Mapping[str, Tensor], team: Team) -> None:
        """Each parameter follows the first of the `losses` that depends on it."""
        for loss in losses.values():
            found: tuple[Tensor | None, ...] = (None,) * len(self.parameters)
            if loss.requires_grad:
                found = torch.autograd.grad(
                    loss, self.parameters, retain_graph=True, allow_unused=True
                )
            gradients = team.add_up(found, like=self.parameters)
            for parameter, gradient in zip(self.parameters, gradients, strict=True):
                if parameter.grad is None and gradient is not None:
                    parameter.grad = gradient.contiguous()


def _is_state(value: object) -> bool:
    return isinstance(value, nn.Module | nn.Parameter | nn.Buffer)
