"""From a config to checked options and components."""

from functools import partial
from pathlib import Path

from wgan._config.compose import Config
from wgan._config.schema import checked, component, section
from wgan._runtime.ranges import Natural
from wgan._training import options
from wgan.data import DataSource
from wgan.models import Critic, Generator
from wgan.objectives import Objective


def _top_level(seed: Natural, device: str) -> None: ...


def settings(config: Config, trust: bool) -> options.Settings:
    objective = component(config["objective"], "objective", Objective, trust)()
    return options.Settings(
        **checked(_top_level, {key: config[key] for key in ("seed", "device")}, ""),
        train=section(options.Train, config["train"], "train"),
        optimizer=section(options.Optimizer, config["optimizer"], "optimizer"),
        checkpoint=section(options.Checkpoint, config["checkpoint"], "checkpoint"),
        log=section(options.Log, config["log"], "log"),
        evaluation=section(options.Evaluation, config["evaluation"], "evaluation"),
        objective=objective,
        make_generator=generator(config, trust),
        make_critic=critic(config, trust),
    )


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
