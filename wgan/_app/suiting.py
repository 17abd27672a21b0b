"""A new run's config, once its data has been read and its device is known."""

from collections.abc import Sequence

import torch

from wgan._config import recipes
from wgan._config.compose import compose
from wgan._config.editing import Config
from wgan._config.overrides import Override, parse
from wgan._config.sources import Sources
from wgan._runs.folder import RunFolder
from wgan._runtime import WganError, notify
from wgan._runtime.device import gpu_memory
from wgan.data import Spec
from wgan.models._images.dino import DINO, files_of

_SIZES = {"generator": ("width",), "critic": ("blocks", "patches", "width")}


def suited(config: Config, given: Sequence[Override], sources: Sources, spec: Spec) -> Config:
    """`config` is what the `given` overrides make without the data."""
    facts, data = recipes.Facts(spec, gpu_memory(str(config["device"]))), config["data"]
    if spec.kind == "images" and (facts.are_photographs or config["choices"]["critic"] == "dino"):
        config = _for_photographs(config["init"], given, sources, facts)
    elif not getattr(spec, "stationary", True):
        config = compose(given, sources, facts)
    recipes.settle_batch_size(config, facts)
    return config | {"data": data}


def _for_photographs(
    init: str | None, given: Sequence[Override], sources: Sources, facts: recipes.Facts
) -> Config:
    """A run that starts from another gets its networks, whichever device that had."""
    config = compose(given, sources, facts)
    if config["choices"]["critic"] != "dino":
        return config
    earlier = RunFolder(init).config() if init and RunFolder(init).is_run() else None
    if (earlier and earlier["choices"]["critic"] != "dino") or not _can_be_had(config["critic"]):
        return compose(given, sources, facts._replace(has_dino=False))
    more = []
    for role, keys in _SIZES.items():
        if earlier and earlier["choices"][role] == config["choices"][role] in ("style", "dino"):
            more += [f"{role}.{key}={earlier[role][key]}" for key in keys]
    if facts.gpu_memory and not torch.cuda.is_bf16_supported(including_emulation=False):
        more.append("train.precision=float32")
    return compose([*parse(more), *given], sources, facts) if more else config


def _can_be_had(critic: Config) -> bool:
    """A network that the user has named must be there, and fails later with its own message."""
    try:
        return critic.get("network", DINO) != DINO or bool(files_of(DINO))
    except WganError as error:
        notify(
            "DINOv2 cannot be fetched, so this run learns from nothing, which gives far rougher "
            f"photographs. Give its folder as critic.network=, or add critic=conv. {error}"
        )
        return False
