"""Images."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from wgan._kinds._images.preview import grid
from wgan._kinds.base import Scorer, Scoring, Subject, Writer, grain_like, write_npy
from wgan._kinds.unpaired import Unpaired
from wgan._metrics import detection, distances
from wgan._metrics.neighbours import Embedding, fidelity_and_variety
from wgan._metrics.texture import Descriptor, patch_distance
from wgan._runs.sampler import Samples
from wgan._runtime import WganError, notify
from wgan._runtime.progress import progress_bar
from wgan.data import Array, Data
from wgan.data._images.codec import ImageCodec
from wgan.models._images.pretrained import FrozenFeatures

_MAX_GRID_PIXELS = 64_000_000


class Images(Unpaired):
    make_codec = ImageCodec
    headlines = "texture_auc", "patch_distance", "sliced_w2"
    unseen_by_a_verdict = "These figures see colour and texture, not objects."
    default_format = ".png"
    block_values = 2**17
    preview_count = 64
    quick_count = 1000
    compares_whole_samples = False  # Except in a pretrained network's features.
    has_patches = True

    @property
    def needs_a_look(self) -> bool:  # type: ignore[override]
        """Rough shapes can have the colours and the texture of photographs."""
        return self.spec.shape[0] > 1 or max(self.spec.shape[1:]) > 32

    def augmentation(
        self, changes: Sequence[str], chroma_noise: float
    ) -> Callable[[Tensor, Tensor], Tensor]:
        # On photographs the critic wins a long run without it; centred grey shapes only lose by it.
        automatic = ["translate"] if "auto" in changes and self.spec.shape[0] > 1 else []
        changes = [*automatic, *(change for change in changes if change != "auto")]
        return functools.partial(augment, kinds=changes, chroma_noise=chroma_noise)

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
            network = FrozenFeatures(scoring.network, max(self.spec.shape[1:]), scoring.resolution)
        except WganError as error:
            notify(f"The Fréchet and kernel distances are left out. {error}")
            return in_pixels
        scoring.protocol.update(network=scoring.network, resolution=network.resolution)

        @torch.no_grad()
        def embed(values: Array) -> Tensor:
            blocks = np.split(values, range(128, len(values), 128))
            return torch.cat([network(encode(block)) for block in progress_bar("Features", blocks)])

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
        from wgan._kinds._images import figures

        return figures.gallery(subject, self.embedding)

    def panel(self, axes: Any, subject: Subject) -> None:
        from wgan._kinds._images import figures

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


def augment(images: Tensor, draws: Tensor, kinds: Sequence[str], chroma_noise: float = 0) -> Tensor:
    """Differentiable, and alike for real and generated images (after Zhao and others, 2020).

    It is a pure function of each image and its row of `draws`, so chunks and processes agree.
    """
    if not kinds and not (chroma_noise and images.shape[1] > 1):
        return images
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
    if chroma_noise and images.shape[1] > 1:
        # Photographs have almost no fine detail in colour, so a critic could win by amplifying
        # what little the generator has. This noise keeps each pixel's brightness.
        images = images.add(grain_like(images, draws), alpha=chroma_noise)
    return images
