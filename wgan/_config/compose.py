"""From overrides to one plain dictionary, composed by Hydra."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from wgan._config.editing import (
    GROUPS,
    REQUIRED_GROUPS,
    SECTIONS,
    Config,
    apply,
    interpolated,
    sets_a_value,
    with_absolute_path,
)
from wgan._config.overrides import Override, in_grammar
from wgan._config.recipes import VARIANT_OF, Facts, choose_recipe
from wgan._config.sources import Sources
from wgan._runtime import WganError, first_line, suggest

_TOP_LEVEL = {*GROUPS, *SECTIONS, "run", "resume", "trust", "init", "seed", "device", "choices"}
_SETTLED_WITHOUT_DATA = "train", "optimizer", "checkpoint", "log", "evaluation", "data"
_OPTIMIZERS = "adam", "adamw", "muon", "rmsprop", "soap"


def compose(
    overrides: Sequence[Override], sources: Sources | None = None, facts: Facts | None = None
) -> Config:
    """With `facts`, the recipe is the one that suits the data and the device."""
    return with_hydra(overrides, sources or Sources(), facts)[0]


def with_hydra(
    overrides: Sequence[Override], sources: Sources, facts: Facts | None = None
) -> tuple[Config, Config]:
    """The run's config, and Hydra's own, unresolved."""
    try:
        with sources.searched() as folder, hydra.initialize_config_dir(folder, version_base="1.3"):
            config, settings = _with_a_recipe(overrides, sources.name, facts)
        values = [override for override in overrides if sets_a_value(override)]
        if sources == Sources():
            _refuse_unlisted_options(config, overrides)
        apply(config, [value for value in values if not value.literal])
        _refuse_unused_keys(config, settings)
        if not any(value.key == "run" for value in values):
            config["run"] = config["run"] or _folder_in(settings)
        asks_hydra = "${hydra" in repr([config, values])  # Its own config is slow to build.
        with _readable_as_hydra(settings) if asks_hydra else contextlib.nullcontext():
            resolved: Any = OmegaConf.to_container(OmegaConf.create(config), resolve=True)
            names = [e._replace(value=interpolated(e.value, resolved)) for e in values if e.literal]
    except MissingConfigException as error:
        raise WganError(_missing(error)) from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise WganError(f"The config does not compose: {first_line(error)}. Check it.") from error
    if settings["job"]["chdir"]:
        raise WganError("hydra.job.chdir would break relative paths. Set the folder with run=.")
    apply(resolved, names)
    return with_absolute_path(resolved), settings


def _refuse_unlisted_options(config: Config, overrides: Sequence[Override]) -> None:
    """Our own files list every option. The constructors would refuse too, but they load torch."""
    if any(override.key.endswith(("_target_", "hydra.searchpath")) for override in overrides):
        return
    for key in (override.key for override in overrides if "." in override.key):
        section, option, *_ = key.split(".")
        if section in _SETTLED_WITHOUT_DATA and option not in config[section]:
            known = [
                f"{section}.{name}" for name in config[section].keys() - {"_target_", "recipe"}
            ]
            raise WganError(f"{key} is not an option. {suggest(key, known)}")


def _refuse_unused_keys(config: Config, settings: Config) -> None:
    """A user's file may add a key of its own only for other values to refer to."""
    references = re.findall(r"\$\{[^{}]*", repr([config, settings]))
    for key in sorted(map(str, config.keys() - _TOP_LEVEL)):
        if not any(re.search(rf"\b{re.escape(key)}\b", text) for text in references):
            hint = suggest(key, _TOP_LEVEL)
            raise WganError(f"{key} in the config is no option, and nothing refers to it. {hint}")


def choices_for_hydra(overrides: Sequence[Override]) -> list[str]:
    """The arguments that choose files, or that set Hydra's own options."""
    groups = [override for override in overrides if override.key in GROUPS]
    chosen = [
        f"{group.key}={in_grammar(str(group.value))}"
        if group.value is not None
        else f"~{group.key}"
        for group in groups
    ]
    return [*chosen, *(override.argument for override in overrides if override.is_hydras)]


@contextlib.contextmanager
def _readable_as_hydra(settings: Config) -> Iterator[None]:
    """For `${hydra:runtime.cwd}` and its like. A sweep's job has Hydra's own values already."""
    holder = HydraConfig.instance()
    before = holder.cfg
    holder.cfg = before or OmegaConf.create({"hydra": settings})  # type: ignore[assignment]
    try:
        yield
    finally:
        holder.cfg = before


def _with_a_recipe(
    overrides: Sequence[Override], name: str, facts: Facts | None
) -> tuple[Config, Config]:
    """Hydra composes twice: without a recipe, to show what the user chose, and then with it."""
    given = {override.key: override.value for override in overrides}
    for group in (group for group in REQUIRED_GROUPS if given.get(group, True) is None):
        raise WganError(f"A run needs its {group}. Choose one, or leave the option out.")
    chosen = choices_for_hydra(overrides)
    own, _ = _compose(name, [choice for choice in chosen if not choice.startswith("recipe=")])
    data = {key: given.get(f"data.{key}", value) for key, value in own["data"].items()}
    data.setdefault("source", given.get("data.source"))  # So that other kinds can refuse it.
    networks = own["choices"]["generator"], own["choices"]["critic"]
    recipe = given.get("recipe") or choose_recipe(data, *networks, facts)

    # The objective's file has a section for each recipe, which Hydra then merges like a file.
    sections, objective = own["objective"].get("tuning") or {}, str(own["choices"]["objective"])
    tuning = sections.get(recipe, sections.get(VARIANT_OF.get(recipe), {}))
    ConfigStore.instance().store(objective, tuning, f"tuning/{recipe}", package="_global_")
    config, settings = _compose(name, [f"recipe={recipe}", f"tuning={recipe}/{objective}", *chosen])
    config["objective"].pop("tuning", None)
    terms = config.pop("default_objective", {})
    if config["objective"].pop("from_recipe", False):
        config["objective"] = OmegaConf.to_container(OmegaConf.merge(terms, config["objective"]))

    # As on the command line, steps or minutes in a user's file replace the default of both.
    if budget := {key: own["train"][key] for key in ("steps", "minutes") if own["train"].get(key)}:
        config["train"] |= {"steps": None, "minutes": None} | budget
    config["choices"]["default_patience"] = own["evaluation"]["patience"] is None
    if given.get("optimizer") in _OPTIMIZERS:  # It also holds over an experiment's.
        config["optimizer"]["name"] = given["optimizer"]
    return config, settings


def _compose(name: str, arguments: list[str]) -> tuple[Config, Config]:
    config: Any = OmegaConf.to_container(hydra.compose(name, arguments, return_hydra_config=True))
    settings = config.pop("hydra")
    choices = {group: settings["runtime"]["choices"].get(group) for group in GROUPS}
    if "experiment" in config:
        raise WganError(
            f"experiment={choices['experiment']} would be ignored. Begin its file with the line: "
            "# @package _global_"
        )
    if any(not isinstance(config.get(section), dict) for section in SECTIONS):
        raise WganError(f"The config {name} is not whole. Begin it with: defaults: [train, _self_]")
    return config | {"choices": choices}, settings


def _folder_in(settings: Config) -> str | None:
    """Where a file has told Hydra to write."""
    folders = settings["run"]["dir"], settings["sweep"]["dir"]
    usual = ("outputs/${now:", "multirun/${now:")
    return next((folder for folder in folders if not folder.startswith(usual)), None)


def _missing(error: MissingConfigException) -> str:
    group, _, name = (error.missing_cfg_file or "").rpartition("/")
    if not group:
        return f"The config {name} does not exist. Give its folder with --config-dir."
    if group in ("hydra/launcher", "hydra/sweeper") and len(error.options or ()) == 1:
        return f"{group}={name} needs its plug-in: run pip install '.[sweeps]' in the project."
    return f"{group}={name} does not exist. {suggest(name, error.options or ())}"
