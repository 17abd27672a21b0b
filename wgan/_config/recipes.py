"""Which file of `configs/recipe/` a run starts from, and what only its data can settle."""

import math
from typing import TYPE_CHECKING, NamedTuple

from wgan._config.editing import Config

if TYPE_CHECKING:  # A config is composed before torch is loaded.
    from wgan.data import Spec

# An objective's `tuning` for the second also holds for the first, unless it has one of its own.
VARIANT_OF = {
    "vectors_without_flow": "vectors",
    "table_without_likelihood": "table",
    "photographs": "images",
    "photographs_on_a_gpu": "images",
    "aligned_signals": "signals",
    "aligned_fields": "fields",
}
_PLACES_IN_A_BATCH = {"signals": 4096, "fields": 8192}
_PLACES_IN_A_PAIRED_BATCH = 12_288
_SMALLEST_PHOTOGRAPH = 32  # Pixels along the longer side. A grey one must be larger.
_BYTES_FOR_EACH_PIXEL_OF_SIDE = 400_000  # What a photograph takes in a step on a GPU.


class Facts(NamedTuple):
    """What is known once the data has been read."""

    spec: "Spec"
    gpu_memory: int  # In bytes; 0 without a GPU.
    has_dino: bool = True  # Whether its weights are at hand.


def choose_recipe(
    data: Config, generator: str | None, critic: str | None, facts: Facts | None
) -> str:
    """From the `data`'s options, the networks that the user chose, and any `facts`."""
    recipe = str(data.get("recipe", "points"))
    for option, paired in ("past", "forecasts"), ("given", "pairs"), ("gaps", "holes"):
        if data.get(option):
            return paired
    if recipe == "vectors" and generator not in (None, "warp"):
        return "vectors_without_flow"
    if recipe == "table" and generator not in (None, "table"):
        return "table_without_likelihood"
    if recipe == "images":
        channels, *size = facts.spec.shape if facts else (1, 0)
        suits = facts and facts.has_dino and max(size) >= _SMALLEST_PHOTOGRAPH + (channels == 1)
        if critic == "dino" or (suits and critic is None and generator in (None, "style")):
            return "photographs_on_a_gpu" if facts and facts.gpu_memory else "photographs"
    if recipe not in ("signals", "fields"):
        return recipe
    has_other_networks = generator not in (None, "texture") or critic not in (None, "grid")
    aligned = data.get("aligned", False)
    if aligned is None and has_other_networks and not data.get("volume"):
        aligned = True
    if generator != "texture" and facts and not getattr(facts.spec, "stationary", True):
        aligned = True
    return f"aligned_{recipe}" if aligned else recipe


def waits_for_the_data(config: Config) -> bool:
    """Whether the recipe or the batch size may still depend on what the data turns out to be."""
    is_open = config["choices"]["recipe"] in ("signals", "fields", "images", "photographs")
    return is_open or config["train"].get("batch_size") == "auto"


def settle_batch_size(config: Config, facts: Facts) -> None:
    spec, train = facts.spec, config["train"]
    if train.get("batch_size") != "auto":
        return
    if spec.kind == "images" and facts.gpu_memory:
        side = max(spec.shape[1:])
        fitting = int(0.75 * facts.gpu_memory / (side * _BYTES_FOR_EACH_PIXEL_OF_SIDE))
        train["batch_size"] = max(
            16, min(256, 32 * round(8 * (32 / side) ** 0.5), fitting // 16 * 16)
        )
    else:
        places = (
            _PLACES_IN_A_PAIRED_BATCH
            if spec._given_from
            else _PLACES_IN_A_BATCH.get(spec.kind, 2**20)
        )
        train["batch_size"] = min(64, max(2, places // math.prod(spec.shape[1:])))
