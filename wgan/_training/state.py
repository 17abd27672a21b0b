"""The networks and optimisers of a run, and their part of a checkpoint."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import nn

from wgan import _rng
from wgan._distributed import Team
from wgan._errors import WganError
from wgan._training.options import Optimizer, Settings
from wgan._training.soap import Soap
from wgan.data import Data
from wgan.data._base import Indices

_INITIAL_VALUES = 20_000_000  # Numbers of training data that a generator may start from.


class State:
    def __init__(
        self, settings: Settings, data: Data, device: torch.device, team: Team, fresh: bool
    ) -> None:
        self.settings, self.step, self.seconds = settings, 0, 0.0
        with _rng.seeded(_rng.stream(settings.seed, "networks"), torch.device("cpu")):
            self.generator = settings.make_generator(data.spec)
            self.critic = settings.make_critic(data.spec) if settings.objective.critic else None
            if fresh:
                rows = _initial_rows(data)
                samples = data.codec.encode(data.train.values(rows))
                self.generator.initialise(samples, data.train.labels(rows))
        self.networks: dict[str, nn.Module] = {"generator": self.generator}
        self.networks |= {"critic": self.critic} if self.critic else {}
        for network in self.networks.values():
            network.to(device)
            for parameter in network.parameters():
                if parameter.ndim == 4:  # contiguous() would skip a kernel of one channel.
                    parameter.data = parameter.data.to(memory_format=torch.channels_last)
        self.average = copy.deepcopy(self.generator).requires_grad_(False).eval()
        self.parameters = {
            name: [each for each in network.parameters() if each.requires_grad]
            for name, network in self.networks.items()
        }
        self.optimizers = {
            name: _optimizer(parameters, name, settings.optimizer, device, team)
            for name, parameters in self.parameters.items()
        }

    def set_rates(self, progress: float) -> float:
        options = self.settings.optimizer
        decay = {
            "constant": 1.0,
            "linear": min(1.0, 1.5 * (1 - progress)),  # Flat for the first third.
            "cosine": (1 + math.cos(math.pi * progress)) / 2,
        }[options.schedule]
        factor = max(decay, 0.01) * min(1.0, (self.step + 1) / max(options.warmup, 1))
        for name, optimizer in self.optimizers.items():
            optimizer.param_groups[0]["lr"] = factor * (
                options.critic_lr if name == "critic" else options.lr
            )
        return factor * options.lr

    @torch.no_grad()
    def update_average(self) -> None:
        """The average spans the last `train.ema` of the steps so far, whatever the run's length."""
        weight = 1 / max(1.0, self.settings.train.ema * self.step)
        torch._foreach_lerp_(
            list(self.average.parameters()), list(self.generator.parameters()), weight
        )
        for average, current in zip(self.average.buffers(), self.generator.buffers(), strict=True):
            average.copy_(current)

    def is_finite(self) -> bool:
        weights = [each.detach() for parameters in self.parameters.values() for each in parameters]
        return bool(torch.stack([each.isfinite().all() for each in weights]).all())

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "seconds": self.seconds,
            "average": self.average.state_dict(),
            "networks": {name: each.state_dict() for name, each in self.networks.items()},
            "optimizers": {
                name: each.state_dict()["state"] for name, each in self.optimizers.items()
            },
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.step, self.seconds = saved["step"], saved["seconds"]
        load_weights(self.average, saved["average"])
        for name, optimizer in self.optimizers.items():
            load_weights(self.networks[name], saved["networks"][name])
            # The groups hold what suits this device, so they are not taken from the checkpoint.
            groups = optimizer.state_dict()["param_groups"]
            optimizer.load_state_dict({"state": saved["optimizers"][name], "param_groups": groups})


def _initial_rows(data: Data) -> Indices:
    """A bounded part of the training data, with some samples of every class."""
    fitting = 256 if data.spec.kind == "images" else _INITIAL_VALUES // math.prod(data.spec.shape)
    rows, labels = np.arange(min(50_000, fitting, len(data.train))), data.train.labels()
    if labels is None or data.spec.kind != "points":
        return rows
    members = [np.flatnonzero(labels.numpy() == c)[:100] for c in range(len(data.spec.classes))]
    return np.unique(np.concatenate([rows, *members]))


def load_weights(network: nn.Module, weights: dict[str, Any]) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise WganError(
            f"The checkpoint does not fit {type(network).__name__} as config.yaml describes it. "
            "Undo your changes to that file or class."
        ) from error


def _optimizer(
    parameters: list[nn.Parameter], name: str, options: Optimizer, device: torch.device, team: Team
) -> torch.optim.Optimizer:
    if not parameters:
        raise WganError(f"The {name} has no parameters to train. Give it at least one layer.")
    shared: dict[str, Any] = {"eps": options.eps, "weight_decay": options.weight_decay}
    if options.name == "rmsprop":
        return torch.optim.RMSprop(parameters, **shared)
    if options.name == "soap":
        return Soap(parameters, team, options.betas, **shared)
    fused = device.type in ("cpu", "cuda")
    return torch.optim.AdamW(parameters, betas=options.betas, fused=fused, **shared)
