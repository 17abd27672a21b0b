"""Some kinds of data have several recipes. The options tell which suits, or only the data can."""

import math
from collections.abc import Callable, Sequence

from wgan._config.editing import Config
from wgan._config.overrides import Override
from wgan.data._spec import GridSpec, PairSpec, Spec

_PLACES_IN_A_BATCH = {"signals": 4096, "fields": 8192, "pairs": 12_288}


def known_recipe(config: Config, overrides: Sequence[Override]) -> str | None:
    """Another recipe than the data's own, where the options or the networks call for one."""
    choices, data = config["choices"], config["data"]
    given = {override.key: override.value for override in overrides}
    options = {key: given.get(f"data.{key}", value) for key, value in data.items()}
    if options.get("past"):
        return "forecasts"
    if options.get("given") or options.get("gaps"):
        return "pairs" if options.get("given") else "holes"
    if choices["recipe"] == "vectors" and choices["generator"] != "warp":
        return "vectors_without_flow"
    if choices["recipe"] not in ("signals", "fields") or "aligned" not in data:
        return None
    has_other_networks = (choices["generator"], choices["critic"]) != ("texture", "grid")
    aligned, volume = options["aligned"], options.get("volume")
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
        places = _PLACES_IN_A_BATCH.get("pairs" if isinstance(spec, PairSpec) else spec.kind, 2**20)
        size = places // math.prod(spec.shape[1:])
        config["train"]["batch_size"] = min(64, max(2, size))
    return config
