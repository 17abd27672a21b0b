"""From a config to checked options and components."""

import dataclasses
import inspect
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch

from wgan._config.editing import Config
from wgan._config.schema import arguments_of, checked, component, converted, locate, section
from wgan._runtime import Count, Natural, NonNegative, WganError, randomness, suggest
from wgan._runtime.device import CPU
from wgan._training import options
from wgan.data import DataSource
from wgan.models import Critic, Generator
from wgan.objectives import Objective, Term, WeightedSum

_TOP_LEVEL = {"seed": Natural, "device": str, "init": str | None}
_WEIGHTS = ("weight", "critic_weight")


def settings(config: Config, trust: bool) -> options.Settings:
    top = {key: converted(key, config[key], kind) for key, kind in _TOP_LEVEL.items()}
    with randomness.seeded(randomness.stream(top["seed"], "objective"), CPU):  # For its weights.
        built = objective(config, trust)
    provisional = {"batch_size": 2} if config["train"].get("batch_size") == "auto" else {}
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


def generator(config: Config, trust: bool) -> partial[Generator]:
    return component(config["generator"], "generator", Generator, trust)


def critic(config: Config, trust: bool) -> partial[Critic]:
    return component(config["critic"], "critic", Critic, trust)


def data_path(config: Config, run: Path) -> Path | None:
    """The saved path is relative only if the data lies in the run."""
    path = config["data"].get("path")
    return run / path if isinstance(path, str) else None


def inputs_option(config: Config) -> str | None:
    """The option of the data that names a second file, of the generator's inputs, if one is set."""
    return next((key for key in ("given", "source") if config["data"].get(key)), None)


def source(config: Config, run: Path, trust: bool) -> DataSource:
    node = dict(config["data"])
    if (path := data_path(config, run)) is not None:
        node["path"] = str(path)
    return component(node, "data", DataSource, trust)()


def objective(config: Config, trust: bool) -> WeightedSum:
    """An option beside `terms` goes to each term that takes it and does not set it.

    A `_target_` there is a term that is named after the objective, and takes all those options.
    """
    shared, terms = dict(config["objective"]), dict[str, Term]()
    choice = str(config["choices"]["objective"])
    nodes = shared.pop("terms", None) or {}
    every = shared.pop("transport_every", "auto")
    every = converted("objective.transport_every", every, Count | Literal["auto"])
    if "_target_" in shared:
        term = component(shared, "objective", Objective, trust)()
        terms[choice.replace(".", "_")], shared = Term(term, 1.0, 1.0), {}
        nodes = {name: node for name, node in nodes.items() if name != choice}
    taken = set[str]()
    for name, node in nodes.items():
        key = f"objective.terms.{name}"
        _check_term(name, node, nodes)
        target = locate(node["_target_"], trust)
        offered = {k: v for k, v in shared.items() if k in arguments_of(target)}
        taken |= offered.keys()
        own = {k: v for k, v in node.items() if k not in _WEIGHTS}
        arguments = checked(target, offered, "objective.", partial=True) | own
        term = component(arguments, key, Objective, trust)()
        weight = converted(f"{key}.weight", node.get("weight", 1.0), NonNegative)
        in_critic = converted(f"{key}.critic_weight", node.get("critic_weight"), NonNegative | None)
        if weight:
            terms[name] = Term(term, weight, weight if in_critic is None else in_critic)
    if unknown := shared.keys() - taken:
        option = min(unknown)
        known = [f"objective.terms.{name}.{key}" for name, node in nodes.items() for key in node]
        hint = suggest(f"objective.{option}", [*known, *(f"objective.{key}" for key in taken)])
        raise WganError(f"objective.{option} is not an option. {hint}")
    if not terms:
        raise WganError("The loss has no term. Give one of objective.terms a weight above 0.")
    return WeightedSum(terms, every)


def _check_term(name: str, node: Any, nodes: dict[str, Any]) -> None:
    if not (isinstance(node, dict) and isinstance(node.get("_target_"), str)):
        known = [
            other for other, term in nodes.items() if isinstance(term, dict) and "_target_" in term
        ]
        raise WganError(
            f"The loss has no term {name!r}. {suggest(name, known)} To add one, name its class in "
            f"objective.terms.{name}._target_."
        )
    if name in ("generator", "critic"):
        raise WganError(f"A term cannot be called {name}: loss/{name} is a network's whole loss.")
