"""Differentiable augmentation of real and generated images alike (after Zhao et al. 2020)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from wgan._kinds.grain import grain_like


def augment(images: Tensor, draws: Tensor, kinds: Sequence[str]) -> Tensor:
    """A pure function of each image and its row of `draws`, so chunks and processes agree."""
    flip, down, right, light, colour, contrast, top, left = draws.T[:, :, None, None, None]
    height, width = images.shape[2:]
    rows = torch.arange(height, device=images.device)[:, None]
    columns = torch.arange(width, device=images.device)
    if "flip" in kinds:
        images = torch.where(flip < 0.5, images, images.flip(3))
    if "colour" in kinds:
        images = images + (light - 0.5)
        images = images.mean(1, keepdim=True).lerp(images, 2 * colour)
        images = images.mean((1, 2, 3), keepdim=True).lerp(images, contrast + 0.5)
    if "translate" in kinds:
        margin = max(1, min(height, width) // 8)
        padded = functional.pad(images, [margin] * 4)
        down, right = ((offset * (2 * margin + 1)).long() for offset in (down, right))
        padded = padded.gather(2, (rows + down).expand(-1, images.shape[1], -1, padded.shape[3]))
        images = padded.gather(3, (columns + right).expand_as(images))
    if "cutout" in kinds:
        inside = ((rows / height - top).abs() < 0.25) & ((columns / width - left).abs() < 0.25)
        images = images * ~inside
    return images


def with_chroma_noise(images: Tensor, draws: Tensor, strength: float) -> Tensor:
    """Jitter each pixel's colour, and keep its brightness.

    Photographs have almost no fine detail in colour, so a critic can win by amplifying what
    little the generator has.
    """
    if not strength or images.shape[1] == 1:
        return images
    return images.add(grain_like(images, draws), alpha=strength)
