"""The networks and optimisers of a run, and their part of a checkpoint."""

import copy
import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from wgan._kinds import kind_of
from wgan._runs.checkpoint import Checkpoint, load_weights
from wgan._runs.legacy.checkpoints import objective_weights
from wgan._runtime import WganError, randomness
from wgan._runtime.device import CPU, require_memory
from wgan._runtime.errors import is_out_of_memory
from wgan._runtime.processes import Processes
from wgan._training.muon import Muon
from wgan._training.options import Optimizer, Settings
from wgan._training.soap import Soap
from wgan._training.start import EarlierRun, start
from wgan.data import Data, Spec
from wgan.models import DinoCritic, UnitLayer
from wgan.objectives import Statistics, gradients_of

N = TypeVar("N", bound=nn.Module)


class State:
    """What training changes: the networks, the average of the generator, and the optimisers."""

    def __init__(
        self,
        settings: Settings,
        data: Data,
        device: torch.device,
        processes: Processes,
        saved: Checkpoint | None,
        earlier: EarlierRun | None = None,
    ) -> None:
        self.settings, self.data, self.device, self.processes = settings, data, device, processes
        self.kind, self.step, self.seconds = kind_of(data.spec, data.codec), 0, 0.0
        self.objective = settings.objective.to(device)
        self.networks: dict[str, nn.Module] = {}
        with randomness.seeded(randomness.stream(settings.seed, "networks"), CPU):
            self.generator = build_network("generator", settings.make_generator, data.spec)
            self.networks["generator"] = self.generator
            self.kind.sampler(self.generator)  # It refuses one that cannot serve this data.
            critic = None
            if self.objective.critic_role:
                critic = build_network("critic", settings.make_critic, data.spec)
                self.networks["critic"] = critic
            if self.objective.pull and not isinstance(critic, DinoCritic):
                raise WganError("MapDrift and MapScore need critic=dino. Use it, or other terms.")
            if saved is None:
                start(self.generator, critic, data, self.kind, earlier)
        for network in self.networks.values():
            network.to(device)
            for parameter in network.parameters():
                if parameter.ndim == 4:  # contiguous() would skip a kernel of one channel.
                    parameter.data = parameter.data.to(memory_format=torch.channels_last)
        self.average = copy.deepcopy(self.generator).requires_grad_(False).eval()
        self.parameters = {
            name: [parameter for parameter in network.parameters() if parameter.requires_grad]
            for name, network in self.networks.items()
        }
        self.unit_rows = {
            name: [layer.weight for layer in network.modules() if isinstance(layer, UnitLayer)]
            for name, network in self.networks.items()
        }
        self.optimizers = {
            name: _optimizer(parameters, self.unit_rows[name], name, settings.optimizer, processes)
            for name, parameters in self.parameters.items()
        }
        self.objective.prepare(data.spec, self.generator)
        self.objective.to(device)  # With what it has just made.
        self.objective_parameters = [p for p in self.objective.parameters() if p.requires_grad]
        if self.objective_parameters:  # They are seldom matrices, and their decay would be a bias.
            self.optimizers["objective"] = torch.optim.Adam(self.objective_parameters)
        modules = [*self.networks.values(), *self.objective.objectives]
        self.replays = settings.replays(device, processes.size, modules)
        if self.replays:  # A graph would keep a number's first value.
            self.objective.keep_clock_on(device)
            for optimizer in self.optimizers.values():
                optimizer.param_groups[0].update(lr=torch.zeros((), device=device), capturable=True)
                # torch would warn of the updates that come before the recording.
                vars(optimizer)["_warned_capturable_if_run_uncaptured"] = True
        if saved is not None:
            self._restore(saved)
        self._averaged: list[list[Tensor]] = [
            [*network.parameters()] for network in (self.average, self.generator)
        ]

    def set_progress(self, progress: float) -> float:
        """Tell the objective and the optimisers, and return the generator's rate."""
        self.objective.set_clock(self.step, progress)
        options = self.settings.optimizer
        decay = {
            "constant": 1.0,
            "linear": min(1.0, 1.5 * (1 - progress)),  # Flat for the first third.
            "cosine": (1 + math.cos(math.pi * progress)) / 2,
        }[options.schedule]
        slowing = min(1.0, options.slow_after / (self.step + 1)) if options.slow_after else 1.0
        factor = slowing * max(decay, 0.01) * min(1.0, (self.step + 1) / max(options.warmup, 1))
        for name, optimizer in self.optimizers.items():
            rate = options.critic_lr if name == "critic" else options.lr
            (group,) = optimizer.param_groups
            group["lr"] = group["lr"].fill_(factor * rate) if self.replays else factor * rate
        return factor * options.lr

    @torch.no_grad()
    def descend(self, networks: Iterable[str]) -> Statistics:
        """Update these networks and the terms' own parameters. Gives the gradients' norms."""
        norms: Statistics = {}
        for name in networks:
            gradients = [weight.grad for weight in self.parameters[name] if weight.grad is not None]
            if not gradients:
                raise WganError(
                    f"The {name}'s loss does not depend on the {name}. Check the objective."
                )
            norms[f"gradient_norm/{name}"] = torch.stack(torch._foreach_norm(gradients)).norm()
            self.optimizers[name].step()
            for parameter in self.parameters[name]:
                parameter.grad = None
            for weight in self.unit_rows[name]:
                weight.div_(torch.linalg.vector_norm(weight, dim=1, keepdim=True))
            for constrain in self.objective.constraints if name == "critic" else ():
                constrain(self.networks[name])
        if self.objective_parameters:
            self.optimizers["objective"].step()
            self.optimizers["objective"].zero_grad()
        return norms

    def set_objective_gradients(self, losses: Mapping[str, Tensor | float]) -> None:
        """Each of its parameters follows the first of the `losses` that depends on it."""
        own = self.objective_parameters
        for loss in losses.values():
            gradients = self.processes.add_up(gradients_of(loss, own), like=own)
            for parameter, gradient in zip(own, gradients, strict=True):
                if parameter.grad is None and gradient is not None:
                    parameter.grad = gradient.contiguous()

    def drop_gradients(self) -> None:
        for optimizer in self.optimizers.values():
            optimizer.zero_grad()

    @torch.no_grad()
    def finish_step(self) -> None:
        """The average spans the last `train.ema` of the steps so far, whatever the run's length."""
        self.step += 1
        weight = 1 / max(1.0, self.settings.train.ema * self.step)
        torch._foreach_lerp_(self._averaged[0], self._averaged[1], weight)

    @torch.no_grad()
    def complete_the_average(self) -> None:
        """Before it is used, it gets the generator's buffers, which are too many for every step."""
        if buffers := [*self.average.buffers()]:
            torch._foreach_copy_(buffers, [*self.generator.buffers()])
        self.kind.complete(self.average, self.data.train)

    def is_finite(self) -> bool:
        weights = [weight.detach() for own in self.parameters.values() for weight in own]
        return bool(torch.stack(torch._foreach_norm(weights, 1)).isfinite().all())

    def weights(self) -> Checkpoint:
        """Enough to sample from; with `optimizer_states`, enough to resume."""
        return Checkpoint(
            step=self.step,
            average=self.average.state_dict(),
            networks={name: network.state_dict() for name, network in self.networks.items()}
            | ({"objective": own} if (own := self.objective.state_dict()) else {}),
            spec=self.data.spec,
            codec=self.data.codec.settings(),
            critic_role=self.objective.critic_role,
            seconds=self.seconds,
        )

    def optimizer_states(self) -> dict[str, Any]:
        return {
            name: optimizer.state_dict()["state"] for name, optimizer in self.optimizers.items()
        }

    def _restore(self, saved: Checkpoint) -> None:
        self.step, self.seconds = saved.step, saved.seconds
        load_weights(self.average, saved.average)
        for name, network in self.networks.items():
            load_weights(network, saved.networks[name])
        load_weights(self.objective, objective_weights(saved.networks, self.objective))
        for name, optimizer in self.optimizers.items():
            # The groups hold what suits this device, so they are not taken from the checkpoint.
            groups = optimizer.state_dict()["param_groups"]
            state = saved.optimizers.get(name, {})
            optimizer.load_state_dict({"state": state, "param_groups": groups})


def _optimizer(
    parameters: list[nn.Parameter],
    unit_rows: list[nn.Parameter],
    name: str,
    options: Optimizer,
    processes: Processes,
) -> torch.optim.Optimizer:
    if not parameters:
        raise WganError(f"The {name} has no parameters to train. Give it at least one layer.")
    if options.make is not None:
        own: torch.optim.Optimizer = options.make(parameters)
        return own
    shared: dict[str, Any] = {"eps": options.eps, "weight_decay": options.weight_decay}
    if options.name == "rmsprop":
        return torch.optim.RMSprop(parameters, **shared)
    if options.name == "soap":
        return Soap(parameters, processes, betas=options.betas, **shared)
    if options.name == "muon":
        return Muon(parameters, unit_rows, betas=options.betas, **shared)
    fused = not parameters[0].is_mps
    return torch.optim.AdamW(parameters, betas=options.betas, fused=fused, **shared)


def build_network(name: str, make: "functools.partial[N]", spec: Spec) -> N:
    """Each weight is counted as it is registered, which is before it is filled."""
    sizes = {k: v for k, v in make.keywords.items() if type(v) in (int, list, tuple)}
    largest = sorted(sizes, key=lambda key: -np.max([0, *np.ravel(sizes[key])]))[:2]
    remedy = f"Lower {' or '.join(f'{name}.{key}={sizes[key]}' for key in largest) or 'its size'}."
    total = 0

    def count(module: nn.Module, key: str, weight: Any) -> None:
        nonlocal total
        total += 4 * weight.nbytes if weight.requires_grad else 0  # With gradients and moments.
        require_memory(total, CPU, f"The {name}", remedy)

    try:
        with nn.modules.module.register_module_parameter_registration_hook(count):
            return make(spec)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise WganError(f"The {name} does not fit in memory. {remedy}") from error
