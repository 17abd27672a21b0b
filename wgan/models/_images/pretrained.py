"""Frozen pretrained image features, for a cost or for evaluation. Needs the `pretrained` extra."""

import copy
import inspect
import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from wgan._runtime import Count, WganError, downloads, explained, reading
from wgan.data import Spec
from wgan.models._base import Critic, Head, Verdict, require_kind
from wgan.models._images.dino import DINO

_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


class FrozenFeatures:
    """A `transformers` vision model from the hub or a folder: safetensors only, no remote code.

    It is no Module, so that it stays out of checkpoints and optimisers.
    """

    def __init__(self, name: str, image_side: int, resolution: int | None = None) -> None:
        with explained():
            import transformers
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        offline = name != DINO and not downloads.are_allowed()
        expected = "a vision model's name on the hub, or its folder"
        with reading(f"the network {name}", expected + "; trust=true may download it" * offline):
            model, loaded = transformers.AutoModel.from_pretrained(
                name,
                local_files_only=offline,
                trust_remote_code=False,
                use_safetensors=True,
                attn_implementation="eager",
                output_loading_info=True,
            )
            model.float().eval().requires_grad_(False)
            self.model = getattr(model, "vision_model", model)  # CLIP and its like also read text.
            self.model.config.mask_ratio = 0.0  # A masked autoencoder would hide most patches.
            self.mean, self.std = _normalisation(name, offline)
            # A dense pooler is left over from BERT, and is untrained in most checkpoints.
            self.pools = not hasattr(getattr(self.model, "pooler", None), "dense")
            if absent := [key for key in loaded["missing_keys"] if _is_used(key, self.pools)]:
                raise WganError(f"The network {name} has no weights for {absent[0]}. Use another.")
            scalable = (
                "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
            )
            self.options = {"interpolate_pos_encoding": True} if scalable else {}
            self.resolution = resolution or self._working_resolution(image_side)
            self.size = self(torch.zeros(1, 3, 8, 8)).shape[1]

    def _working_resolution(self, image_side: int) -> int:
        """Twice the image's side in whole patches, since more only adds time; else the model's."""
        patch = getattr(self.model.config, "patch_size", 32)
        side: int = patch * math.ceil(min(224, max(56, 2 * image_side)) / patch)
        try:
            # Swin shrinks its windows for good when it sees a small image.
            copy.deepcopy(self.model)(torch.zeros(1, 3, side, side), **self.options)
        except (RuntimeError, ValueError):
            side = self.model.config.image_size
        return side

    def __call__(self, images: Tensor) -> Tensor:
        """Features of (n, channels, height, width) images in [−1, 1]."""
        size = self.resolution, self.resolution
        pixels = functional.interpolate(images, size, mode="bicubic").clamp(-1, 1) / 2 + 0.5
        pixels = (pixels.expand(-1, 3, -1, -1) - self.mean.to(pixels)) / self.std.to(pixels)
        output = self.model.to(images.device)(pixels, **self.options)
        pooled: Tensor | None = output.get("pooler_output")
        if self.pools and pooled is not None:
            return pooled.flatten(1)
        last: Tensor = output.last_hidden_state
        if last.ndim == 4:
            return last.mean((2, 3))
        has_class_token = hasattr(getattr(self.model, "embeddings", None), "cls_token")
        return last[:, 0] if has_class_token else last.mean(1)


def _is_used(weight: str, pools: bool) -> bool:
    if "pooler." in weight and not pools:
        return False
    return not any(part in weight for part in ("mask_token", "num_batches_tracked", "text_"))


def _normalisation(name: str, offline: bool) -> tuple[Tensor, Tensor]:
    """For pixels from 0 to 1: the model's own mean and deviation, or ImageNet's if it has none."""
    from transformers.image_processing_base import ImageProcessingMixin

    try:
        given: dict[str, Any] = ImageProcessingMixin.get_image_processor_dict(
            name, local_files_only=offline
        )[0]
    except OSError:
        given = {}
    mean, std = (torch.tensor(given.get(key) or usual) for key, usual in _IMAGENET.items())
    if not given.get("do_normalize", True):
        mean, std = torch.zeros(1), torch.ones(1)
    scale = 255 * (given.get("rescale_factor", 1 / 255) if given.get("do_rescale", True) else 1)
    return (mean / scale).reshape(-1, 1, 1), (std / scale).reshape(-1, 1, 1)


class PretrainedCritic(Critic):
    """Frozen features as the hidden layer, under a small head that learns.

    Args:
        spec: What the network needs to know about the data.
        network: A `transformers` vision model's name on the hub, or its folder.
        resolution: The side that images are scaled to; by default twice their own.
        features: The size of the head.
    """

    def __init__(
        self,
        spec: Spec,
        network: str = DINO,
        resolution: Count | None = None,
        features: Count = 128,
    ) -> None:
        super().__init__()
        require_kind(spec, "images", "critic=pretrained")
        self.frozen = FrozenFeatures(network, max(spec.shape[1:]), resolution)
        self.head = Head(spec, self.frozen.size, features)

    def forward(self, samples: Tensor, labels: Tensor | None) -> Verdict:
        return self.head([self.frozen(samples)], labels)
