"""Which file of `configs/recipe/` a run starts from, and what only its data can settle."""

import math
from typing import TYPE_CHECKING, NamedTuple

from wgan._config.editing import Config
from wgan._runtime import WganError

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
    "volumes": "fields",
}
_JOBS = {"past": "forecasts", "given": "pairs", "gaps": "holes", "source": "maps"}
_PLACES_IN_A_BATCH = {"signals": 4096, "fields": 8192}
_PLACES_IN_A_PAIRED_BATCH = 12_288
_SMALLEST_PHOTOGRAPH = 32  # Pixels along the longer side. A grey one must be larger.
_LARGEST_PHOTOGRAPH = 256
_BYTES_FOR_EACH_PIXEL_OF_SIDE = 400_000  # What a photograph takes in a step on a GPU.


class Facts(NamedTuple):
    """What is known once the data has been read."""

    spec: "Spec"
    gpu_memory: int  # In bytes; 0 without a GPU.
    has_dino: bool = True  # Whether its weights are at hand, and wanted.

    @property
    def are_photographs(self) -> bool:
        channels, *size = self.spec.shape
        return max(size) >= _SMALLEST_PHOTOGRAPH + (channels == 1)


def choose_recipe(
    data: Config, generator: str | None, critic: str | None, facts: Facts | None
) -> str:
    """From the `data`'s options, the networks that the user chose, and any `facts`."""
    recipe = str(data.get("recipe", "points"))
    if data.get("source") and recipe != "vectors":
        raise WganError("data.source maps one set of vectors onto another. Use data=array.")
    for option, job in _JOBS.items():
        if data.get(option):
            return job
    if recipe == "vectors" and generator not in (None, "warp"):
        return "vectors_without_flow"
    if recipe == "table" and generator not in (None, "table"):
        return "table_without_likelihood"
    leaves_it_open = critic is None and generator in (None, "style")
    if recipe == "images" and (critic == "dino" or leaves_it_open):
        _refuse_too_large(data.get("size"))
        if critic == "dino" or (facts and facts.are_photographs and facts.has_dino):
            return "photographs_on_a_gpu" if facts and facts.gpu_memory else "photographs"
    if recipe not in ("signals", "fields"):
        return recipe
    has_other_networks = generator not in (None, "texture") or critic not in (None, "grid")
    aligned = data.get("aligned", False)
    if aligned is None and has_other_networks and not data.get("volume"):
        aligned = True
    if generator != "texture" and facts and not getattr(facts.spec, "stationary", True):
        aligned = True
    return f"aligned_{recipe}" if aligned else "volumes" if data.get("volume") else recipe


def _refuse_too_large(size: object) -> None:
    sides = size if isinstance(size, list) else [size]
    if any(isinstance(side, int) and side > _LARGEST_PHOTOGRAPH for side in sides):
        raise WganError(
            f"data.size={size} is too large: photographs are learned with sides of up to "
            f"{_LARGEST_PHOTOGRAPH} pixels. Lower data.size."
        )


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
        each = side * _BYTES_FOR_EACH_PIXEL_OF_SIDE * (1 if train["precision"] == "bfloat16" else 2)
        fitting = int(0.75 * facts.gpu_memory / each)
        usual = 32 * round(8 * (32 / side) ** 0.5)
        train["batch_size"] = max(16, min(256, usual, fitting // 16 * 16))
    else:
        places = (
            _PLACES_IN_A_PAIRED_BATCH
            if spec._given_from
            else _PLACES_IN_A_BATCH.get(spec.kind, 2**20)
        )
        train["batch_size"] = min(64, max(2, places // math.prod(spec.shape[1:])))
