"""From a config to checked options and components."""

import dataclasses
import inspect
from functools import partial
from pathlib import Path

import torch

from wgan._config.alignment import has_no_batch_size
from wgan._config.editing import Config
from wgan._config.schema import checked, component, locate, section
from wgan._config.terms import weighted_terms
from wgan._runtime import randomness
from wgan._runtime.device import CPU
from wgan._runtime.errors import WganError, suggest
from wgan._runtime.ranges import Natural
from wgan._training import options
from wgan.data import DataSource
from wgan.models import Critic, Generator
from wgan.objectives._weighted_sum import WeightedSum


def _top_level(seed: Natural, device: str, init: str | None) -> None: ...


def settings(config: Config, trust: bool) -> options.Settings:
    top = checked(_top_level, {key: config[key] for key in ("seed", "device", "init")}, "")
    with randomness.seeded(randomness.stream(top["seed"], "objective"), CPU):  # For its weights.
        built = objective(config, trust)
    provisional = {"batch_size": 2} if has_no_batch_size(config) else {}
    return options.Settings(
        **top,
        train=section(options.Train, config["train"] | provisional, "train"),
        optimizer=_optimizer(config["optimizer"], trust),
        checkpoint=section(options.Checkpoint, config["checkpoint"], "checkpoint"),
        log=section(options.Log, config["log"], "log"),
        evaluation=section(options.Evaluation, config["evaluation"], "evaluation"),
        objective=built,
        make_generator=generator(config, trust),
        make_critic=critic(config, trust),
    )


def _optimizer(node: Config, trust: bool) -> options.Optimizer:
    shared = {field.name for field in dataclasses.fields(options.Optimizer)} - {"make"}
    if "_target_" not in node:
        for key in node.keys() - shared:
            known = [f"optimizer.{name}" for name in shared]
            raise WganError(
                f"optimizer.{key} is not an option. {suggest(f'optimizer.{key}', known)}"
            )
        return section(options.Optimizer, node, "optimizer")
    common = section(options.Optimizer, {k: v for k, v in node.items() if k in shared}, "optimizer")
    # The user's class gets those of the shared options that it names.
    wanted = inspect.signature(locate(str(node["_target_"]), trust)).parameters
    own = {k: v for k, v in node.items() if k not in shared or (k in wanted and k != "name")}
    return dataclasses.replace(
        common, make=component(own, "optimizer", torch.optim.Optimizer, trust)
    )


def objective(config: Config, trust: bool) -> WeightedSum:
    return weighted_terms(config["objective"], str(config["choices"]["objective"]), trust)


def generator(config: Config, trust: bool) -> partial[Generator]:
    return component(config["generator"], "generator", Generator, trust)


def critic(config: Config, trust: bool) -> partial[Critic]:
    return component(config["critic"], "critic", Critic, trust)


def data_path(config: Config, run: Path) -> Path | None:
    """The saved path is relative only if the data lies in the run."""
    path = config["data"].get("path")
    return run / path if isinstance(path, str) else None


def source(config: Config, run: Path, trust: bool) -> DataSource:
    node = dict(config["data"])
    if (path := data_path(config, run)) is not None:
        node["path"] = str(path)
    return component(node, "data", DataSource, trust)()
