"""Signals and fields have two recipes each. Often only the data can tell which one suits it."""

import math
from collections.abc import Callable, Sequence

from wgan._config.editing import Config
from wgan._config.overrides import Override
from wgan.data._spec import GridSpec, Spec

_PLACES_IN_A_BATCH = {"signals": 4096, "fields": 8192}


def known_recipe(config: Config, overrides: Sequence[Override]) -> str | None:
    """The recipe for aligned data, where the options or the user's own networks call for it."""
    choices, data = config["choices"], config["data"]
    if choices["recipe"] not in ("signals", "fields") or "aligned" not in data:
        return None
    has_other_networks = (choices["generator"], choices["critic"]) != ("texture", "grid")
    given = {override.key: override.value for override in overrides}
    aligned, volume = (given.get(f"data.{key}", data.get(key)) for key in ("aligned", "volume"))
    if aligned is None:
        aligned = has_other_networks and not volume
    return f"aligned_{choices['recipe']}" if aligned else None


def waits_for_the_data(config: Config) -> bool:
    return config["choices"]["recipe"] in ("signals", "fields") or has_no_batch_size(config)


def has_no_batch_size(config: Config) -> bool:
    return bool(config["train"].get("batch_size") == "auto")


def suited(config: Config, spec: Spec, with_recipe: Callable[[str], Config]) -> Config:
    """The config for data of that `spec`."""
    if (
        isinstance(spec, GridSpec)
        and not spec.stationary
        and config["choices"]["recipe"] == spec.kind
    ):
        aligned = with_recipe(f"aligned_{spec.kind}") | {"data": config["data"]}
        config = config if aligned["choices"]["generator"] == "texture" else aligned
    if has_no_batch_size(config):
        size = _PLACES_IN_A_BATCH.get(spec.kind, 2**20) // math.prod(spec.shape[1:])
        config["train"]["batch_size"] = min(64, max(2, size))
    return config
