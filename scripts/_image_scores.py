"""Fréchet distances between generated and real images, in several feature spaces."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn

from wgan._metrics.distances import frechet
from wgan._metrics.neighbours import fidelity_and_variety
from wgan.data import Array, Data, FashionMnist
from wgan.models._images.pretrained import FrozenFeatures

Space = Callable[[Tensor], Tensor]
_PRETRAINED = {"DINOv2": "facebook/dinov2-small", "ResNet-50": "microsoft/resnet-50"}


@functools.cache
def fashion() -> Data:
    return FashionMnist(label=True).load()


@functools.cache
def classifier() -> nn.Sequential:
    """A small network trained for two epochs on Fashion-MNIST's training images."""
    torch.manual_seed(0)
    data, layers = fashion(), []
    for inputs, outputs in ((1, 16), (16, 48)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
    model = nn.Sequential(
        *layers, nn.Flatten(), nn.Linear(48 * 49, 128), nn.ReLU(), nn.Linear(128, 10)
    )
    batches = [slice(start, start + 100) for start in range(0, len(data.train), 100)] * 2
    optimiser = torch.optim.Adam(model.to(memory_format=torch.channels_last).parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, len(batches))
    for rows in batches:
        optimiser.zero_grad()
        logits = model(data.codec.encode(data.train.values(rows)))
        nn.functional.cross_entropy(logits, data.train.condition(rows).labels).backward()
        optimiser.step()
        schedule.step()
    return model


@torch.no_grad()
def through(space: Space, values: Array) -> Tensor:
    pixels = torch.tensor(values).permute(0, 3, 1, 2) / 127.5 - 1
    return torch.cat([space(block) for block in pixels.split(125)])


class Judge:
    """Scores images against `held_out`, counted above what as many `training` images score."""

    def __init__(self, held_out: Array, training: Array, spaces: list[str]) -> None:
        side, self.count = held_out.shape[1], len(held_out)
        self.spaces: dict[str, Space] = {
            key: FrozenFeatures(_PRETRAINED[key], side) if key in _PRETRAINED else classifier()[:-1]
            for key in spaces
        }
        self.reference = self._features(held_out)
        real = self._features(training[: self.count])
        self.floor = {key: frechet(self.reference[key], real[key]) for key in spaces}

    def _features(self, images: Array) -> dict[str, Tensor]:
        return {key: through(space, images) for key, space in self.spaces.items()}

    def __call__(self, images: Array) -> dict[str, float]:
        figures = {}
        for key, features in self._features(images).items():
            figures[key] = frechet(self.reference[key], features) - self.floor[key]
            figures[f"recall {key}"] = fidelity_and_variety(self.reference[key], features)["recall"]
        return figures
