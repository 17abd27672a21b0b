"""The config of a run that goes on: its own, with the few options that may change."""

import copy
from collections.abc import Sequence

from wgan._config.compose import compose
from wgan._config.editing import (
    DATA_FILES,
    GROUPS,
    SECTIONS,
    Config,
    all_keys,
    apply,
    interpolated,
    parent_of,
    sets_a_value,
    with_absolute_path,
)
from wgan._config.overrides import Override
from wgan._config.sources import Sources
from wgan._runtime import WganError, suggest

# What may differ on resume: nothing that changes the problem being solved.
_ADJUSTABLE = (
    *("run", "resume", "trust", "device", *DATA_FILES, "log.", "checkpoint."),
    *("evaluation.count", "evaluation.patience", "evaluation.use"),
    *("train.steps", "train.minutes", "train.chunk_size", "train.compile", "train.precision"),
    *("train.deterministic", "train.solver_iterations", "train.cuda_graph"),
)


def adjust(saved: Config, overrides: Sequence[Override]) -> Config:
    """A run's config with what may change on resume. Other overrides must repeat its values."""
    config = copy.deepcopy(saved)
    values = [override for override in overrides if sets_a_value(override)]
    values = [value._replace(value=interpolated(value.value, saved)) for value in values]
    for key, value, *_ in [
        *values,
        *(override for override in overrides if override.key in GROUPS),
    ]:
        if key in GROUPS:
            current = saved["choices"][key] or (saved[key]["name"] if key == "optimizer" else None)
        else:
            node, leaf = parent_of(copy.deepcopy(saved), key)
            if leaf not in node and not key.startswith("data.types."):
                raise WganError(f"{key} is not an option. {suggest(key, all_keys(saved))}")
            current = node.get(leaf)
        if current != value and not key.startswith(_ADJUSTABLE):
            raise WganError(
                f"{key} cannot change on resume: the run has {current}. Start a new run."
            )
    apply(config, values)
    moved = any(value.key in DATA_FILES for value in values)
    return with_absolute_path(config) if moved else config


def with_experiment_spelled_out(
    overrides: Sequence[Override], config: Config, sources: Sources
) -> list[Override]:
    """What an experiment that resumes a run changes in `config`, as overrides of that run."""
    others = [override for override in overrides if override.key != "experiment"]
    plain = compose([*others, Override("experiment", None)], sources)
    changes = [
        Override(f"{name}.{key}", value)
        for name in SECTIONS
        for key, value in config[name].items()
        if value != plain[name].get(key)
    ]
    return [*changes, *others]
