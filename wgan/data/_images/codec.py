"""Images between bytes and the model's range."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgan.data._base import Array, Codec, Split
from wgan.data._files.images import Range

_MOST_LEVELS = 16


class ImageCodec(Codec):
    """Between bytes and numbers from −1 to 1.

    Args:
        stretched: The files' values for black and white, where those are the set's own.
        nearest_level: For images with few levels, each channel's nearest one to every byte.
    """

    nearest_level: Tensor | None

    def __init__(self, stretched: Range | None = None, nearest_level: Tensor | None = None) -> None:
        super().__init__()
        self.stretched = stretched
        self.register_buffer("nearest_level", nearest_level)

    def dithered(self, values: Tensor, uniform: Tensor) -> Tensor:
        return values.permute(0, 3, 1, 2).div(127.5).sub_(1).float()

    def forward(self, samples: Tensor, noise: Tensor, labels: Tensor | None) -> Tensor:
        values = ((samples + 1) * 127.5).round().clamp(0, 255).permute(0, 2, 3, 1)
        if self.nearest_level is not None:
            channels = zip(self.nearest_level, values.nan_to_num().long().unbind(3), strict=True)
            values = torch.stack([table[channel] for table, channel in channels], 3)
        return values.to(torch.uint8)

    def limits(self) -> tuple[Array, Array]:
        return np.zeros(1), np.full(1, 255.0)

    def settings(self) -> dict[str, Any]:
        return {"stretched": self.stretched, "nearest_level": self.nearest_level}


def nearest_levels(train: Split) -> Tensor | None:
    def levels(count: int) -> list[Array]:
        return [np.unique(channel) for channel in np.moveaxis(train.values(slice(count)), 3, 0)]

    if any(max(map(len, found := levels(count))) > _MOST_LEVELS for count in (16, 2000)):
        return None
    return torch.tensor(
        np.array([own[np.abs(np.arange(256)[:, None] - own).argmin(1)] for own in found])
    )
