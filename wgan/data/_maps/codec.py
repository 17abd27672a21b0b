"""A map's units."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgan.data._base import Array, Codec
from wgan.data._points.assembly import PointCodec, fit_standard
from wgan.data._points.normal_scores import NormalScores, fit_columns


class MapCodec(Codec):
    """Both sets are encoded in the source's standard deviations, in which a move has its length.

    Outputs are decoded from the target's normal scores, which keeps its ranges and exact zeros.
    """

    def __init__(self, common: dict[str, Any], target: dict[str, Any]) -> None:
        super().__init__()
        self.common, self.target = PointCodec(**common), NormalScores(**target)

    def dithered(self, values: Tensor, uniform: Tensor) -> Tensor:
        return self.common.dithered(values, uniform)

    def comparable(self, values: Array) -> Tensor:
        return self.common.encode(values)

    def forward(self, samples: Tensor, noise: Tensor, labels: Tensor | None) -> Tensor:
        return self.target.forward(samples, noise, labels)

    def settings(self) -> dict[str, Any]:
        return {"common": self.common.settings(), "target": self.target.settings()}


def fit_map_codec(source: Array, target: Array) -> MapCodec:
    common, of_target = fit_standard(source), fit_standard(target)
    common.scale = torch.where(common.scale > 0, common.scale, of_target.scale)
    ranks = fit_columns(target, is_double=bool(target.dtype == np.float64))
    return MapCodec(common.settings(), ranks.settings())
