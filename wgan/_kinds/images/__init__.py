"""Images."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from wgan._kinds.base import Kind, Scorer, Scoring, Subject, Writer, write_npy
from wgan._kinds.images.augment import augment, with_chroma_noise
from wgan._kinds.images.preview import grid
from wgan._metrics import detection, distances
from wgan._metrics.neighbours import Embedding, fidelity_and_variety
from wgan._metrics.patches import patch_distance
from wgan._metrics.texture import Descriptor
from wgan._runs.sampler import Samples
from wgan._runtime.errors import WganError, notify
from wgan.data import Data
from wgan.data._base import Array
from wgan.data._images import ImageCodec
from wgan.models._pretrained import FrozenFeatures

_MAX_GRID_PIXELS = 64_000_000


class Images(Kind):
    make_codec = ImageCodec
    headlines = "texture_auc", "patch_distance", "sliced_w2"
    unseen_by_a_verdict = "These figures see colour and texture, not objects: look at the samples."
    default_format = ".png"
    block_values = 2**17
    preview_count = 64
    quick_count = 1000
    compares_whole_samples = False  # Except in a pretrained network's features.
    has_patches = True

    def augmentation(
        self, changes: Sequence[str], chroma_noise: float
    ) -> Callable[[Tensor, Tensor], Tensor]:
        # On photographs the critic wins a long run without it; centred grey shapes only lose by it.
        automatic = ["translate"] if "auto" in changes and self.spec.shape[0] > 1 else []
        changes = [*automatic, *(change for change in changes if change != "auto")]

        def change(images: Tensor, draws: Tensor) -> Tensor:
            images = augment(images, draws, changes) if changes else images
            return with_chroma_noise(images, draws, chroma_noise)

        return change

    def embedding(self, data: Data) -> Embedding:
        return lambda values: torch.tensor(values).flatten(1) / 255

    def scorer(self, data: Data, real: Array, scoring: Scoring) -> Scorer:
        usual = super().scorer(data, real, scoring)

        def encode(values: Array) -> Tensor:
            return self.codec.encode(values).to(scoring.device)

        describe = Descriptor(encode(real))

        def in_pixels(values: Array) -> dict[str, float]:
            sides = encode(real), encode(values)
            auc = detection.auc_with_axes(*(describe(side).cpu().numpy() for side in sides))
            return {"texture_auc": auc, "patch_distance": patch_distance(*sides)} | usual(values)

        if scoring.network is None:
            return in_pixels
        try:
            network = FrozenFeatures(scoring.network, max(self.spec.shape[1:]))
        except WganError as error:
            notify(f"The Fréchet and kernel distances are left out. {error}")
            return in_pixels
        scoring.protocol.update(network=scoring.network, resolution=network.resolution)

        @torch.no_grad()
        def embed(values: Array) -> Tensor:
            blocks = np.split(values, range(128, len(values), 128))
            return torch.cat([network(encode(block)) for block in blocks])

        name, seen = Path(scoring.network).name, embed(real)

        def score(values: Array) -> dict[str, float]:
            made = embed(values)
            return {
                f"frechet/{name}": distances.frechet(seen, made),
                f"kernel/{name}": distances.kernel_distance(seen, made),
                **fidelity_and_variety(seen, made),
                **in_pixels(values),
            }

        return score

    def writers(self) -> dict[str, Writer]:
        return {".npy": write_npy, ".png": _write_grid, "": _write_folder}

    def preview(self, real: Array, fake: Array) -> Array:
        return grid(fake)

    def gallery(self, subject: Subject) -> Iterator[Any]:
        from wgan._kinds.images import figures

        return figures.gallery(subject, self.embedding)

    def panel(self, axes: Any, subject: Subject) -> None:
        from wgan._kinds.images import figures

        figures.show(axes, subject.sampler.sample(36))


def _write_grid(path: Path, samples: Samples) -> None:
    if samples.count * math.prod(samples.sampler.spec.shape[1:]) > _MAX_GRID_PIXELS:
        raise WganError(
            f"n={samples.count} is too many for one picture. Lower n, or write a folder or .npy."
        )
    Image.fromarray(grid(samples.whole())).save(path, "PNG")


def _write_folder(path: Path, samples: Samples) -> None:
    for start, block in samples.blocks():
        path.mkdir(parents=True, exist_ok=True)
        for index, image in enumerate(block.squeeze(3) if block.shape[3] == 1 else block, start):
            Image.fromarray(image).save(path / f"{index:06d}.png")
