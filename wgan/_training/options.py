"""The options of training. `configs/` has their defaults, and docs/options.md their meaning."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import torch
from annotated_types import Ge
from torch import nn

from wgan._runtime import Count, Fraction, Natural, NonNegative, Positive, WganError
from wgan.models import Critic, Generator
from wgan.objectives import WeightedSum

Augmentation = Literal["auto", "flip", "translate", "colour", "cutout"]
_ACCELERATOR_ITERATIONS = 50  # They bring the image default to about a CPU's tolerance.


@dataclass(frozen=True)
class Train:
    """The options under `train`."""

    steps: Count | None
    minutes: Positive | None
    batch_size: Annotated[int, Ge(2)]
    chunk_size: Count | None
    ema: Fraction
    augment: Sequence[Augmentation]
    chroma_noise: NonNegative
    precision: Literal["float32", "bfloat16"]
    compile: bool
    deterministic: bool
    solver_iterations: Count | Literal["auto"] | None
    cuda_graph: bool | Literal["auto"]

    def __post_init__(self) -> None:
        if self.steps is None and self.minutes is None:
            raise WganError("Training has no end. Set train.steps or train.minutes.")

    def iterations_on(self, device: torch.device) -> int | None:
        if self.solver_iterations != "auto":
            return self.solver_iterations
        return None if device.type == "cpu" else _ACCELERATOR_ITERATIONS

    def progress(self, step: int, seconds: float) -> float:
        """The used part of the budget that runs out first."""
        by_steps = step / self.steps if self.steps else 0.0
        return min(1.0, max(by_steps, seconds / (60 * self.minutes) if self.minutes else 0.0))


@dataclass(frozen=True)
class Optimizer:
    name: Literal["adam", "adamw", "muon", "soap", "rmsprop"]
    lr: Positive
    critic_lr: Positive
    betas: tuple[Fraction, Fraction]
    eps: Positive
    weight_decay: NonNegative
    schedule: Literal["constant", "linear", "cosine"]
    warmup: Natural
    slow_after: Count | None = None
    make: Any = None  # The user's own class, with its options bound. It replaces `name`.


@dataclass(frozen=True)
class Checkpoint:
    every: Count
    keep: Count


@dataclass(frozen=True)
class Log:
    pictures: Natural
    gallery: bool


@dataclass(frozen=True)
class Evaluation:
    count: Natural
    patience: Count | None
    use: Literal["auto", "last", "best"]
    score: Literal["sliced_w2", "neighbours", "patches", "texture", "features"]


@dataclass(frozen=True)
class Settings:
    """A checked config: the options, the terms, and the constructors of the networks."""

    seed: int
    device: str
    init: str | None
    train: Train
    optimizer: Optimizer
    checkpoint: Checkpoint
    log: Log
    evaluation: Evaluation
    objective: WeightedSum
    make_generator: functools.partial[Generator]
    make_critic: functools.partial[Critic]

    def replays(self, device: torch.device, processes: int, modules: Iterable[nn.Module]) -> bool:
        """Whether a run with these networks and terms replays its updates as CUDA graphs."""
        train, optimizer = self.train, self.optimizer
        if not train.cuda_graph or not has_graphs(device):
            return False
        obstacles = {
            "several processes": processes > 1,
            "train.chunk_size": train.chunk_size is not None,
            "train.solver_iterations=null": train.solver_iterations is None,
            "optimizer.name=soap": optimizer.name == "soap",
            "optimizer._target_": optimizer.make is not None,
        }
        found = [name for name, present in obstacles.items() if present]
        if train.cuda_graph == "auto":
            # A user's class may keep state in Python, which a graph would freeze.
            return not found and all(type(each).__module__.startswith("wgan.") for each in modules)
        if found:
            raise WganError(f"train.cuda_graph does not work with {found[0]}. Give up one of them.")
        return True


def has_graphs(device: torch.device) -> bool:
    return device.type == "cuda"
