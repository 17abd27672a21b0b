"""Which file of `configs/recipe/` a run starts from, and what only its data can settle."""

import math
from typing import TYPE_CHECKING

from wgan._config.editing import Config

if TYPE_CHECKING:  # A config is composed before torch is loaded.
    from wgan.data import Spec

# An objective's `tuning` for the second also holds for the first, unless it has one of its own.
VARIANT_OF = {
    "vectors_without_flow": "vectors",
    "table_without_likelihood": "table",
    "aligned_signals": "signals",
    "aligned_fields": "fields",
}
_PLACES_IN_A_BATCH = {"signals": 4096, "fields": 8192}
_PLACES_IN_A_PAIRED_BATCH = 12_288


def choose_recipe(
    data: Config, generator: str | None, critic: str | None, spec: "Spec | None"
) -> str:
    """From the `data`'s options, the networks that the user chose, and the data once it is read."""
    recipe = str(data.get("recipe", "points"))
    for option, paired in ("past", "forecasts"), ("given", "pairs"), ("gaps", "holes"):
        if data.get(option):
            return paired
    if recipe == "vectors" and generator not in (None, "warp"):
        return "vectors_without_flow"
    if recipe == "table" and generator not in (None, "table"):
        return "table_without_likelihood"
    if recipe not in ("signals", "fields"):
        return recipe
    has_other_networks = generator not in (None, "texture") or critic not in (None, "grid")
    aligned = data.get("aligned", False)
    if aligned is None and has_other_networks and not data.get("volume"):
        aligned = True
    if generator != "texture" and not getattr(spec, "stationary", True):
        aligned = True
    return f"aligned_{recipe}" if aligned else recipe


def waits_for_the_data(config: Config) -> bool:
    """Whether the recipe or the batch size may still depend on what the data turns out to be."""
    return (
        config["choices"]["recipe"] in ("signals", "fields")
        or config["train"].get("batch_size") == "auto"
    )


def settle_batch_size(config: Config, spec: "Spec") -> None:
    if config["train"].get("batch_size") == "auto":
        places = (
            _PLACES_IN_A_PAIRED_BATCH
            if spec._given_from
            else _PLACES_IN_A_BATCH.get(spec.kind, 2**20)
        )
        config["train"]["batch_size"] = min(64, max(2, places // math.prod(spec.shape[1:])))
