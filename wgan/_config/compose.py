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

from wgan._config import alignment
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
from wgan._config.sources import Sources
from wgan._runtime.errors import WganError, first_line, suggest

_TOP_LEVEL = {*GROUPS, *SECTIONS, "run", "resume", "trust", "init", "seed", "device", "choices"}
_VARIANT_OF = {
    "vectors_without_flow": "vectors",
    "aligned_signals": "signals",
    "aligned_fields": "fields",
}


def compose(overrides: Sequence[Override], sources: Sources | None = None) -> Config:
    return with_hydra(overrides, sources or Sources())[0]


def with_hydra(overrides: Sequence[Override], sources: Sources) -> tuple[Config, Config]:
    """The run's config, and Hydra's own, unresolved."""
    try:
        with sources.searched() as folder, hydra.initialize_config_dir(folder, version_base="1.3"):
            config, settings = _by_groups(overrides, sources.name)
            if recipe := alignment.known_recipe(config, overrides):
                config, settings = _by_groups(with_recipe(overrides, recipe), sources.name)
        values = [override for override in overrides if sets_a_value(override)]
        apply(config, [value for value in values if not value.literal])
        _refuse_unused_keys(config, settings)
        if not any(value.key == "run" for value in values):
            config["run"] = config["run"] or _folder_in(settings)
        with _readable_as_hydra(settings):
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


def _refuse_unused_keys(config: Config, settings: Config) -> None:
    """A user's file may add a key of its own only for other values to refer to."""
    references = re.findall(r"\$\{[^{}]*", repr([config, settings]))
    for key in sorted(map(str, config.keys() - _TOP_LEVEL)):
        if not any(re.search(rf"\b{re.escape(key)}\b", text) for text in references):
            hint = suggest(key, _TOP_LEVEL)
            raise WganError(f"{key} in the config is no option, and nothing refers to it. {hint}")


def with_recipe(overrides: Sequence[Override], recipe: str) -> list[Override]:
    return [*(other for other in overrides if other.key != "recipe"), Override("recipe", recipe)]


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


def _by_groups(overrides: Sequence[Override], name: str) -> tuple[Config, Config]:
    for override in overrides:
        if override.key in REQUIRED_GROUPS and override.value is None:
            raise WganError(f"A run needs its {override.key}. Choose one, or leave the option out.")
    chosen = choices_for_hydra(overrides)
    untuned, _ = _compose(name, chosen)
    given = {override.key: override.value for override in overrides}
    recipe = given.get("recipe") or untuned["data"].get("recipe", "points")
    _offer_tuning(recipe, untuned)
    # Named here, since a group that Hydra interpolates could not choose a generator.
    chosen = [f"recipe={recipe}", f"tuning={recipe}/{untuned['choices']['objective']}", *chosen]
    config, settings = _compose(name, chosen)
    defaults = config
    if config["choices"]["experiment"]:
        defaults, _ = _compose(
            name,
            [*(choice for choice in chosen if not choice.startswith("experiment=")), "~experiment"],
        )
    if config["choices"]["experiment"] or name != "train":
        _keep_the_users_budget(config["train"], name, chosen)
    config["objective"].pop("tuning", None)
    patience = config["evaluation"]["patience"]
    config["choices"]["default_patience"] = patience == defaults["evaluation"]["patience"]
    if given.get("optimizer") and "_target_" not in config["optimizer"]:
        config["optimizer"]["name"] = defaults["optimizer"]["name"]  # Also over an experiment's.
    return config, settings


def _keep_the_users_budget(train: Config, name: str, chosen: list[str]) -> None:
    """As on the command line, steps or minutes in a user's file replace the default of both."""
    ConfigStore.instance().store("_none", {}, "recipe", package="_global_")
    others = [choice for choice in chosen if not choice.startswith(("recipe=", "tuning="))]
    own = _compose(name, ["recipe=_none", *others])[0]["train"]
    given = {
        key: own[key] for key in ("steps", "minutes") if own.get(key) and own[key] == train[key]
    }
    if given:
        train |= {"steps": None, "minutes": None} | given


def _offer_tuning(recipe: str, config: Config) -> None:
    """An objective's file has a section for each recipe, which Hydra then merges like a file."""
    sections = config["objective"].get("tuning", {})
    tuning = sections.get(recipe, sections.get(_VARIANT_OF.get(recipe), {}))
    name = str(config["choices"]["objective"])
    ConfigStore.instance().store(name, tuning, f"tuning/{recipe}", package="_global_")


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
