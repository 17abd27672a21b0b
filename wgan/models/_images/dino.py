"""The critic for photographs: small heads that learn on the maps of a frozen DINOv2.

DINOv2 is by Oquab and others (2024). Heads on frozen features are from Sauer and others (2023).
"""

import json
import math
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Count, Positive, downloads, reading
from wgan.data import Spec
from wgan.models._base import Critic, LabelShift, Verdict, require_kind
from wgan.models._images.layers import Block, UnitLayer, activated, in_one_type, normalised

DINO = "facebook/dinov2-small"
_MAPS, _FEWEST_PATCHES, _MOST_PATCHES = 4, 4, 16
_FOR_PIXELS = "down", "across", "means", "deviations"  # These weights stay in float32.
# ImageNet's mean and deviation of each colour, for pixels from −1 to 1.
_MEANS, _DEVIATIONS = (-0.03, -0.088, -0.188), (0.458, 0.448, 0.45)


def files_of(network: str) -> list[Path]:
    """The config and the weights, in a folder or in the hub's cache. They are fetched only once."""
    names = "config.json", "model.safetensors"
    if (folder := Path(network).expanduser()).is_dir():
        return [folder / name for name in names]
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    offline = network != DINO and not downloads.are_allowed()
    expected = "a DINOv2 model's name on the hub, or its folder"
    with reading(f"the network {network}", expected + "; trust=true may download it" * offline):
        cached = [try_to_load_from_cache(network, name) for name in names]
        return [
            Path(
                path
                if isinstance(path, str)
                else hf_hub_download(network, name, local_files_only=offline)
            )
            for name, path in zip(names, cached, strict=True)
        ]


class FrozenDino:
    """The first `blocks` of DINOv2, for images of one `size`, which it sees as a `grid` of patches.

    It is no Module, so that it stays out of checkpoints and optimisers. Its attention and its
    resizing are plain products, whose gradients add up in the same order in every run.
    """

    def __init__(self, network: str, size: Sequence[int], grid: Sequence[int], blocks: int) -> None:
        from safetensors.torch import load_file

        config_file, weights_file = files_of(network)
        with reading(
            f"the network {network}", "a DINOv2 model's config.json and model.safetensors"
        ):
            config, stored = json.loads(config_file.read_bytes()), load_file(weights_file)
            self.width, self.heads = config["hidden_size"], config["num_attention_heads"]
            self.patch, self.grid = config["patch_size"], tuple(grid)
            self.blocks = min(blocks, config["num_hidden_layers"])
            self.is_whole = self.blocks == config["num_hidden_layers"]
            self.weights = _arranged(
                {key: value.float() for key, value in stored.items()}, self.blocks, grid
            )
        self.tapped = sorted({math.ceil(self.blocks * (1 + k) / _MAPS) - 1 for k in range(_MAPS)})
        for name, side, patches in zip(("down", "across"), size, grid, strict=True):
            self.weights[name] = functional.interpolate(
                torch.eye(side)[None], patches * self.patch, mode="linear"
            )[0]
        self.copies: dict[tuple[torch.device, torch.dtype], dict[str, Tensor]] = {}

    def __call__(self, images: Tensor, dtype: torch.dtype) -> tuple[list[Tensor], Tensor]:
        """Some evenly spaced (n, width, *grid) maps, and the last (n, width) class token."""
        if (images.device, dtype) not in self.copies:
            self.copies[images.device, dtype] = {
                key: value.to(images.device, torch.float32 if key in _FOR_PIXELS else dtype)
                for key, value in self.weights.items()
            }
        own, count = self.copies[images.device, dtype], len(images)

        def linear(name: str, inputs: Tensor) -> Tensor:
            return _linear(inputs, own[f"{name}.weight"], own[f"{name}.bias"])

        def normed(name: str, tokens: Tensor) -> Tensor:
            affine = own.get(f"{name}.weight"), own.get(f"{name}.bias")
            return functional.layer_norm(tokens, (self.width,), *affine, 1e-6)

        pixels = ((own["down"].T @ images @ own["across"] - own["means"]) / own["deviations"]).to(
            dtype
        )
        patches = pixels.view(count, 3, self.grid[0], self.patch, self.grid[1], self.patch)
        tokens = linear("patches", patches.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2))
        tokens, maps = (
            torch.cat([own["token"].expand(count, -1, -1), tokens + own["places"]], 1),
            [],
        )
        for block in range(self.blocks):
            heard = linear(f"{block}.qkv", normed(f"{block}.norm1", tokens))
            query, key, value = heard.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            attended = (query @ key.mT / query.shape[3] ** 0.5).softmax(3) @ value
            tokens = tokens + linear(
                f"{block}.attention.output.dense", attended.transpose(1, 2).flatten(2)
            )
            wide = functional.gelu(linear(f"{block}.mlp.fc1", normed(f"{block}.norm2", tokens)))
            tokens = tokens + linear(f"{block}.mlp.fc2", wide)
            if block in self.tapped:
                shown = normed(
                    "layernorm" if self.is_whole and block == self.tapped[-1] else "", tokens
                )
                maps.append(shown[:, 1:].unflatten(1, self.grid).permute(0, 3, 1, 2))
        return maps, shown[:, 0]


def _linear(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """On a CPU, a convolution takes a faster library than a product does."""
    if not tokens.is_cpu:
        return functional.linear(tokens, weight, bias)
    maps = functional.conv2d(tokens[:, None].permute(0, 3, 1, 2), weight[:, :, None, None], bias)
    return maps.permute(0, 2, 3, 1)[:, 0]


def _arranged(stored: dict[str, Tensor], blocks: int, grid: Sequence[int]) -> dict[str, Tensor]:
    """Under short names, with the attention's three products joined, and the scales folded in."""
    places = stored["embeddings.position_embeddings"]
    square = places[:, 1:].unflatten(1, (math.isqrt(places.shape[1]), -1)).permute(0, 3, 1, 2)
    weights = {
        "token": places[:, :1] + stored["embeddings.cls_token"],
        "places": functional.interpolate(square, tuple(grid), mode="bicubic").flatten(2).mT,
        "means": torch.tensor(_MEANS).view(3, 1, 1),
        "deviations": torch.tensor(_DEVIATIONS).view(3, 1, 1),
    }
    for part in ("weight", "bias"):
        first = stored[f"embeddings.patch_embeddings.projection.{part}"]
        weights[f"patches.{part}"] = first.flatten(1) if part == "weight" else first
        weights[f"layernorm.{part}"] = stored[f"layernorm.{part}"]
        for block in range(blocks):
            at = f"encoder.layer.{block}."
            three = (
                stored[f"{at}attention.attention.{name}.{part}"]
                for name in ("query", "key", "value")
            )
            weights[f"{block}.qkv.{part}"] = torch.cat([*three])
            for name in ("norm1", "norm2", "mlp.fc1"):
                weights[f"{block}.{name}.{part}"] = stored[f"{at}{name}.{part}"]
            for name, scale in (
                ("attention.output.dense", "layer_scale1"),
                ("mlp.fc2", "layer_scale2"),
            ):
                factors = stored[f"{at}{scale}.lambda1"].view(-1, *[1] * (part == "weight"))
                weights[f"{block}.{name}.{part}"] = stored[f"{at}{name}.{part}"] * factors
    return weights


class _Head(nn.Module):
    """A score for every second place of one map, along a direction that a condition may turn."""

    def __init__(self, spec: Spec, inputs: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            UnitLayer(inputs, width, 1),
            Block(width),
            UnitLayer(width, 2 * width, 4, 2, 1.0),
            Block(2 * width),
        )
        self.direction, self.bias = (
            nn.Parameter(torch.zeros(2 * width)),
            nn.Parameter(torch.zeros(1)),
        )
        self.turn = LabelShift(spec, 2 * width)
        for last in (self.turn.shifts, self.turn.embed and self.turn.embed[-1]):
            for weight in last.parameters() if last else ():
                nn.init.zeros_(weight)

    def forward(self, maps: Tensor, labels: Tensor | None) -> Tensor:
        features = activated(self.layers(normalised(maps))).flatten(2)
        direction = self.turn(self.direction[None], labels).to(features.dtype)
        return (direction[:, None] @ features)[:, 0].float() + self.bias


class DinoCritic(Critic):
    """Frozen DINOv2, and a small head that learns to score the places of each of four of its maps.

    Its verdict's `features` are the class token. `hidden` has the maps, and then their scores.

    Args:
        spec: What the network needs to know about the data.
        network: A DINOv2 model's name on the hub, or its folder.
        blocks: So many of its first blocks are used.
        patches: How many it sees along the longer side of an image of 32 pixels. The number grows
            with the root of the side, and is kept from 4 to 16.
        width: The channels of the heads.
    """

    def __init__(
        self,
        spec: Spec,
        network: str = DINO,
        blocks: Count = 12,
        patches: Positive = 6,
        width: Count = 128,
    ) -> None:
        super().__init__()
        require_kind(spec, "images", "critic=dino")
        size = spec.shape[1:]
        along = min(_MOST_PATCHES, max(_FEWEST_PATCHES, round(patches * (max(size) / 32) ** 0.5)))
        grid = [max(2, round(along * side / max(size))) for side in size]
        self.frozen = FrozenDino(network, size, grid, blocks)
        self.heads = nn.ModuleList(
            _Head(spec, self.frozen.width, width) for _ in self.frozen.tapped
        )

    def forward(self, samples: Tensor, labels: Tensor | None, with_slopes: bool = False) -> Verdict:
        """Judges `samples` with `labels`. `with_slopes` adds each map's gradient to `hidden`."""
        with in_one_type(samples.device) as dtype:
            maps, token = self.frozen(samples, dtype)
            seen = [layer.detach().requires_grad_() for layer in maps] if with_slopes else maps
            with torch.set_grad_enabled(with_slopes or torch.is_grad_enabled()):
                scores = [head(layer, labels) for head, layer in zip(self.heads, seen, strict=True)]
                score = torch.stack([of_places.mean(1) for of_places in scores]).mean(0)
                slopes = (
                    torch.autograd.grad(score.sum(), seen, retain_graph=True) if with_slopes else ()
                )
        return Verdict(score, token, (*maps, *scores, *slopes))
