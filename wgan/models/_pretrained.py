"""Frozen pretrained image features, for a cost or for evaluation. Needs the `pretrained` extra."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from wgan._runtime.errors import needs_extra, reading
from wgan._runtime.ranges import Count
from wgan.data import Spec
from wgan.models._base import Critic, Head, Verdict, require_kind

DEFAULT_NETWORK = "facebook/dinov2-small"
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class FrozenFeatures:
    """A `transformers` vision model from the hub or a folder: safetensors only, no remote code.

    It is no Module, so that it stays out of checkpoints and optimisers.
    """

    def __init__(self, name: str, image_side: int, resolution: int | None = None) -> None:
        with needs_extra("pretrained", "A pretrained network"):
            import transformers
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with reading(f"the network {name}", "a vision model's name on the hub, or its folder"):
            model = transformers.AutoModel.from_pretrained(
                name, trust_remote_code=False, use_safetensors=True, attn_implementation="eager"
            )
            self.model = model.float().eval().requires_grad_(False)
            patch = getattr(model.config, "patch_size", 32)
            # Twice the image's side in whole patches: more only adds time, not detail.
            usual = patch * math.ceil(min(224, max(56, 2 * image_side)) / patch)
            self.resolution = resolution or usual
            is_vit = model.config.model_type == "vit"
            self.options = {"interpolate_pos_encoding": True} if is_vit else {}
            self.size = self(torch.zeros(1, 3, 8, 8)).shape[1]

    def __call__(self, images: Tensor) -> Tensor:
        """Features of (n, channels, height, width) images in [−1, 1]."""
        size = self.resolution, self.resolution
        pixels = functional.interpolate(images, size, mode="bicubic").clamp(-1, 1) / 2 + 0.5
        mean, std = pixels.new_tensor([_IMAGENET_MEAN, _IMAGENET_STD])[..., None, None]
        output = self.model.to(images.device)((pixels - mean) / std, **self.options)
        # A transformer's class token; a pooler on top of it may be untrained.
        tokens: Tensor = output.last_hidden_state
        return tokens[:, 0] if tokens.ndim == 3 else tokens.mean((2, 3))


class PretrainedCritic(Critic):
    """Frozen features as the hidden layer, under a small head that learns.

    Args:
        spec: The data's.
        network: A `transformers` vision model's name on the hub, or its folder.
        resolution: The side that images are scaled to; by default twice their own.
        features: The size of the head.
    """

    def __init__(
        self,
        spec: Spec,
        network: str = DEFAULT_NETWORK,
        resolution: Count | None = None,
        features: Count = 128,
    ) -> None:
        super().__init__()
        require_kind(spec, "images", "critic=pretrained")
        self.frozen = FrozenFeatures(network, max(spec.shape[1:]), resolution)
        self.head = Head(spec, self.frozen.size, features)

    def forward(self, samples: Tensor, labels: Tensor | None) -> Verdict:
        return self.head([self.frozen(samples)], labels)
