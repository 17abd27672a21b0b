"""From overrides to one plain dictionary: composed by Hydra for a new run, or taken from a run."""

import contextlib
import copy
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from wgan._config.overrides import Override, in_grammar
from wgan._config.sources import Sources
from wgan._runtime.errors import WganError, first_line, notify, suggest

Config = dict[str, Any]
GROUPS = ("data", "objective", "generator", "critic", "recipe", "optimizer", "experiment")
FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")  # Hydra's names for `run`.
SECTIONS = ("train", "optimizer", "checkpoint", "log", "evaluation", *GROUPS[:4])
# What may differ on resume: nothing that changes the problem being solved.
_ADJUSTABLE = (
    *("run", "resume", "trust", "device", "data.path", "log.", "checkpoint."),
    *("evaluation.count", "evaluation.patience", "evaluation.use"),
    *("train.steps", "train.minutes", "train.chunk_size", "train.compile", "train.precision"),
    *("train.deterministic", "train.solver_iterations", "train.cuda_graph"),
)


def compose(overrides: Sequence[Override], sources: Sources | None = None) -> Config:
    return with_hydra(overrides, sources or Sources())[0]


def with_hydra(overrides: Sequence[Override], sources: Sources) -> tuple[Config, Config]:
    """The run's config, and Hydra's own, unresolved."""
    try:
        with sources.searched() as folder, hydra.initialize_config_dir(folder, version_base="1.3"):
            config, settings = _by_groups(overrides, sources.name)
        values = [each for each in overrides if _sets_a_value(each)]
        _apply(config, [each for each in values if not each.literal])
        if not any(each.key == "run" for each in values):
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
    _apply(resolved, names)
    return _with_absolute_path(resolved), settings


def choices_for_hydra(overrides: Sequence[Override]) -> list[str]:
    """The arguments that choose files, or that set Hydra's own options."""
    groups = [each for each in overrides if each.key in GROUPS]
    chosen = [
        f"{each.key}={in_grammar(str(each.value))}" if each.value is not None else f"~{each.key}"
        for each in groups
    ]
    return [*chosen, *(each.argument for each in overrides if each.is_hydras)]


def interpolated(name: Any, config: Config) -> Any:
    """A file may really have `${` in its name."""
    if not isinstance(name, str) or "${" not in name or os.path.exists(name):
        return name
    try:
        return str(OmegaConf.create({"name": name}, parent=OmegaConf.create(config)).name)
    except OmegaConfBaseException as error:
        notify(f"{name} is taken as it is written: {first_line(error)}.")
        return name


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


def _sets_a_value(override: Override) -> bool:
    return override.key not in GROUPS and not override.is_hydras


def _by_groups(overrides: Sequence[Override], name: str) -> tuple[Config, Config]:
    for each in overrides:
        if each.key in GROUPS[:5] and each.value is None:
            raise WganError(f"A run needs its {each.key}. Choose one, or leave the option out.")
    chosen = choices_for_hydra(overrides)
    untuned, _ = _compose(name, chosen)
    given = {each.key: each.value for each in overrides}
    recipe = given.get("recipe") or untuned["data"].get("recipe", "points")
    # Named here, since a group that Hydra interpolates could not choose a generator.
    chosen = [f"recipe={recipe}", f"tuning={recipe}/{untuned['choices']['objective']}", *chosen]
    config, settings = _compose(name, chosen)
    defaults = config
    if config["choices"]["experiment"]:
        defaults, _ = _compose(
            name, [*(each for each in chosen if not each.startswith("experiment=")), "~experiment"]
        )
    patience = config["evaluation"]["patience"]
    config["choices"]["default_patience"] = patience == defaults["evaluation"]["patience"]
    if given.get("optimizer") and "_target_" not in config["optimizer"]:
        config["optimizer"]["name"] = defaults["optimizer"]["name"]  # Also over an experiment's.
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
    return next((each for each in folders if not each.startswith(usual)), None)


def _missing(error: MissingConfigException) -> str:
    group, _, name = (error.missing_cfg_file or "").rpartition("/")
    if not group:
        return f"The config {name} does not exist. Give its folder with --config-dir."
    if group in ("hydra/launcher", "hydra/sweeper") and len(error.options or ()) == 1:
        return f"{group}={name} needs its plug-in: run pip install '.[sweeps]' in the project."
    return f"{group}={name} does not exist. {suggest(name, error.options or ())}"


def adjust(saved: Config, overrides: Sequence[Override]) -> Config:
    """A run's config with what may change on resume. Other overrides must repeat its values."""
    config = copy.deepcopy(saved)
    values = [each for each in overrides if _sets_a_value(each)]
    values = [each._replace(value=interpolated(each.value, saved)) for each in values]
    for key, value, *_ in [*values, *(each for each in overrides if each.key in GROUPS)]:
        if key in GROUPS:
            current = saved["choices"][key] or (saved[key]["name"] if key == "optimizer" else None)
        else:
            node, leaf = _parent(copy.deepcopy(saved), key)
            if leaf not in node and not key.startswith("data.types."):
                raise WganError(f"{key} is not an option. {suggest(key, _keys(saved))}")
            current = node.get(leaf)
        if current != value and not key.startswith(_ADJUSTABLE):
            raise WganError(
                f"{key} cannot change on resume: the run has {current}. Start a new run."
            )
    _apply(config, values)
    moved = any(each.key == "data.path" for each in values)
    return _with_absolute_path(config) if moved else config


def with_experiment_spelled_out(
    overrides: Sequence[Override], config: Config, sources: Sources
) -> list[Override]:
    """What an experiment that resumes a run changes in `config`, as overrides of that run."""
    others = [each for each in overrides if each.key != "experiment"]
    plain = compose([*others, Override("experiment", None)], sources)
    changes = [
        Override(f"{name}.{key}", value)
        for name in SECTIONS
        for key, value in config[name].items()
        if value != plain[name].get(key)
    ]
    return [*changes, *others]


def _with_absolute_path(config: Config) -> Config:
    if isinstance(path := config["data"].get("path"), str):
        config["data"]["path"] = str(Path(path).expanduser().absolute())
    return config


def _keys(node: Config, prefix: str = "") -> list[str]:
    nested = [
        _keys(v, f"{prefix}{k}.") if isinstance(v, dict) else [prefix + k] for k, v in node.items()
    ]
    return [key for keys in nested for key in keys if not key.startswith("choices")]


def _parent(config: Config, key: str) -> tuple[Config, str]:
    """The dictionary that holds `key`. Unknown leaves are left to the constructors to judge."""
    *path, leaf = key.split(".", 2)  # Below the second level, dots belong to a column's name.
    node = config
    for name in path:
        node = node.get(name)  # type: ignore[assignment]
        if not isinstance(node, dict):
            break
    if not isinstance(node, dict) or (not path and leaf not in config) or key.startswith("choices"):
        raise WganError(f"{key} is not an option. {suggest(key, [*_keys(config), *GROUPS])}")
    if not path and isinstance(config[leaf], dict):
        raise WganError(f"{key} is a section. Set one of its options, as in {key}.<option>=.")
    return node, leaf


def _apply(config: Config, overrides: Sequence[Override]) -> None:
    given = {each.key for each in overrides if each.value is not None}
    if given & {"train.steps", "train.minutes"}:
        config["train"] |= {"steps": None, "minutes": None}  # The given one replaces the default.
    if "evaluation.patience" in given:
        config["choices"]["default_patience"] = False
    if "train.steps" in given and config["choices"]["default_patience"]:
        config["evaluation"]["patience"] = None  # Who counts the steps wants them all.
    for each in overrides:
        key = "run" if each.key in FOLDER_KEYS else each.key
        node, leaf = _parent(config, key)
        if not each.deletes:
            node[leaf] = each.value
        elif leaf not in node:
            raise WganError(f"~{key} deletes nothing. {suggest(key, _keys(config))}")
        elif node is config:
            raise WganError(f"{key} cannot be deleted. Set it, or leave the option out.")
        else:
            del node[leaf]
