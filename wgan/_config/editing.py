"""A composed config as a plain dictionary, and overrides of its values."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from wgan._config.overrides import Override
from wgan._runtime import WganError, first_line, notify, suggest

Config = dict[str, Any]
REQUIRED_GROUPS = ("data", "objective", "generator", "critic", "recipe")
GROUPS = (*REQUIRED_GROUPS, "optimizer", "experiment")
FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")  # Hydra's names for `run`.
DATA_FILES = ("data.path", "data.given", "data.source")  # They may move after training.
SECTIONS = (
    "train",
    "optimizer",
    "checkpoint",
    "log",
    "evaluation",
    "data",
    "objective",
    "generator",
    "critic",
)


def interpolated(name: Any, config: Config) -> Any:
    """A file may really have `${` in its name."""
    if not isinstance(name, str) or "${" not in name or os.path.exists(name):
        return name
    try:
        return str(OmegaConf.create({"name": name}, parent=OmegaConf.create(config)).name)
    except OmegaConfBaseException as error:
        notify(f"{name} is taken as it is written: {first_line(error)}.")
        return name


def sets_a_value(override: Override) -> bool:
    return override.key not in GROUPS and not override.is_hydras


def with_absolute_path(config: Config) -> Config:
    for key in (option.removeprefix("data.") for option in DATA_FILES):
        if isinstance(path := config["data"].get(key), str):
            config["data"][key] = str(Path(path).expanduser().absolute())
    return config


def all_keys(node: Config, prefix: str = "") -> list[str]:
    nested = [
        all_keys(v, f"{prefix}{k}.") if isinstance(v, dict) else [prefix + k]
        for k, v in node.items()
    ]
    return [key for keys in nested for key in keys if not key.startswith("choices")]


def parent_of(config: Config, key: str) -> tuple[Config, str]:
    """The dictionary that holds `key`. Unknown leaves are left to the constructors to judge."""
    is_term = key.startswith("objective.terms.")
    *path, leaf = key.split(".", 3 if is_term else 2)  # Further dots belong to a column's name.
    if is_term:  # A new name adds a term.
        terms = config["objective"].setdefault("terms", {})
        if len(path) == 3:
            terms.setdefault(path[2], {})
    node = config
    for name in path:
        node = node.get(name)  # type: ignore[assignment]
        if not isinstance(node, dict):
            break
    if not isinstance(node, dict) or (not path and leaf not in config) or key.startswith("choices"):
        raise WganError(f"{key} is not an option. {suggest(key, [*all_keys(config), *GROUPS])}")
    if not path and isinstance(config[leaf], dict):
        raise WganError(f"{key} is a section. Set one of its options, as in {key}.<option>=.")
    return node, leaf


def apply(config: Config, overrides: Sequence[Override]) -> None:
    given = {override.key for override in overrides if override.value is not None}
    if given & {"train.steps", "train.minutes"}:
        config["train"] |= {"steps": None, "minutes": None}  # The given one replaces the default.
    if "evaluation.patience" in given:
        config["choices"]["default_patience"] = False
    if "train.steps" in given and config["choices"]["default_patience"]:
        config["evaluation"]["patience"] = None  # Who counts the steps wants them all.
    for override in overrides:
        key = "run" if override.key in FOLDER_KEYS else override.key
        node, leaf = parent_of(config, key)
        if not override.deletes:
            node[leaf] = override.value
        elif leaf not in node:
            raise WganError(f"~{key} deletes nothing. {suggest(key, all_keys(config))}")
        elif node is config:
            raise WganError(f"{key} cannot be deleted. Set it, or leave the option out.")
        else:
            del node[leaf]
