"""From noise to samples in the user's units: what sampling, evaluation and export all run."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgan import _rng
from wgan._errors import WganError, suggest
from wgan.data import Spec
from wgan.data._base import Array, Codec
from wgan.data._images import ImageCodec
from wgan.data._points import PointCodec
from wgan.data._table.codec import TableCodec
from wgan.models import Generator

_CODECS: dict[str, type[Codec]] = {"points": PointCodec, "images": ImageCodec, "table": TableCodec}


def describe_codec(codec: Codec) -> dict[str, Any]:
    kind = next(name for name, known in _CODECS.items() if type(codec) is known)
    return {"kind": kind, "settings": codec.settings()}


def restore_codec(description: dict[str, Any]) -> Codec:
    return _CODECS[description["kind"]](**description["settings"])


class Sampler(nn.Module):
    """The codec stays on the CPU, since not every device has float64."""

    def __init__(self, generator: Generator, codec: Codec, spec: Spec) -> None:
        super().__init__()
        self.generator, self.codec, self.spec = generator, codec, spec
        self.noise_size = generator.noise_size + codec.noise_size
        budget = 2**17 if spec.kind == "images" else 2**22
        self.block_size = max(16, min(8192, budget // math.prod(spec.shape)))

    @property
    def device(self) -> torch.device:
        return next(self.generator.parameters()).device

    def forward(self, noise: Tensor, labels: Tensor | None = None) -> Tensor:
        own, device = self.generator.noise_size, self.device
        samples = self.generator(
            noise[:, :own].to(device), None if labels is None else labels.to(device)
        )
        values: Tensor = self.codec(samples.cpu(), noise[:, own:], labels)
        return values

    def draw(
        self, count: int, rng: np.random.Generator, label: str | int | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Noise and labels. Without a label, classes are as frequent as in the data."""
        noise, classes = _rng.normal(rng, count, self.noise_size), self.spec.classes
        if label is not None:
            return noise, torch.full((count,), self._class_index(str(label)))
        if not classes:
            return noise, None
        return noise, torch.from_numpy(rng.choice(len(classes), count, p=self.spec.class_shares))

    def _class_index(self, label: str) -> int:
        classes = self.spec.classes
        if not classes:
            raise WganError("label= needs a conditional run. Train one with data.label.")
        if label not in classes:
            raise WganError(f"label={label} is not a class of this run. {suggest(label, classes)}")
        return classes.index(label)

    @torch.no_grad()
    def generate(self, noise: Tensor, labels: Tensor | None) -> Array:
        rows = [
            slice(start, start + self.block_size) for start in range(0, len(noise), self.block_size)
        ]
        return torch.cat(
            [self(noise[r], None if labels is None else labels[r]) for r in rows]
        ).numpy()

    def blocks(self, count: int, seed: int, label: str | int | None = None) -> Iterator[Array]:
        """Whole blocks are drawn and then cut, so a smaller sample is the start of a larger one."""
        for index, start in enumerate(range(0, count, self.block_size)):
            inputs = self.draw(self.block_size, _rng.stream(seed, "sample", index), label)
            yield self.generate(*inputs)[: count - start]

    def sample(self, count: int, seed: int, label: str | int | None = None) -> Array:
        return np.concatenate(list(self.blocks(count, seed, label)))
