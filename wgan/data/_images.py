"""Images: `data=images`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from annotated_types import Interval
from PIL import Image
from torch import Tensor

from wgan._runtime.errors import WganError
from wgan._runtime.ranges import Fraction, NonNegative
from wgan.data import _base, _brightness
from wgan.data._arrays import read_conditions, read_idx, read_numpy
from wgan.data._base import Array, Codec, Data, DataSource, Indices, Spec, Split, Store
from wgan.data._brightness import BYTE, SIGNED, UNIT, WORD, Range
from wgan.data._condition_vectors import with_conditions
from wgan.data._image_classes import classes_of
from wgan.data._image_files import ImageFiles, fit_image

Side = Annotated[int, Interval(ge=4, le=256)]
Shape = tuple[int, int, int]  # Height, width, channels.


class ImageCodec(Codec):
    """`stretched` holds the files' values for black and white, where those are the set's own."""

    def __init__(self, stretched: Range | None = None) -> None:
        super().__init__()
        self.stretched = stretched

    def dithered(self, values: Tensor, uniform: Tensor) -> Tensor:
        return values.permute(0, 3, 1, 2).div(127.5).sub_(1).float()

    def forward(self, samples: Tensor, noise: Tensor, labels: Tensor | None) -> Tensor:
        return ((samples + 1) * 127.5).round().clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1)

    def settings(self) -> dict[str, Any]:
        return {"stretched": self.stretched}


class ImageArray:
    """A view of an array of images, perhaps mapped from disk, as bytes of one shape."""

    shape: Shape  # Set before indexing.

    def __init__(self, values: Array, name: object, stretch: bool = True) -> None:
        values = values[..., None] if values.ndim == 3 else values
        if values.ndim == 4 and values.shape[1] in (1, 3) and values.shape[3] not in (1, 3):
            values = values.transpose(0, 2, 3, 1)
        if values.ndim != 4 or values.shape[3] not in (1, 3, 4) or values.size == 0:
            raise WganError(
                f"{name} has shape {values.shape}, not (images, height, width[, channels]). "
                "For vectors use data=array."
            )
        self.values, self.colour = values, values.shape[3] > 1
        self.sizes = {(values.shape[1], values.shape[2])}
        self.usual, self.stretched = _pixel_ranges(values, name, stretch)

    def fingerprint(self) -> str:
        stride = max(1, self.values.nbytes // 2**28)  # A huge array is sampled.
        return _base.fingerprint(str(len(self)), self.values[::stride])

    def decode_all(self) -> Array:
        starts = range(0, len(self), 1024)
        return np.concatenate([self[np.arange(i, min(i + 1024, len(self)))] for i in starts])

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, indices: Indices) -> Array:
        images = np.asarray(self.values[indices])
        if images.dtype != np.uint8:
            images = _brightness.as_bytes(images, *(self.stretched or self.usual))
        if images.shape[1:] == self.shape:
            return images
        planes = images if self.colour else images[..., 0]
        return np.stack([fit_image(Image.fromarray(image), self.shape) for image in planes])


def _pixel_ranges(values: Array, name: object, stretch: bool) -> tuple[Range, Range | None]:
    """The usual range for such values, and their own if that does not suit them."""
    if values.dtype == np.uint8:
        return BYTE, None
    if values.dtype.kind not in "fiub":
        raise WganError(f"{name} holds {values.dtype}, not pixels. Save the images as uint8.")
    lowest, highest = float(values.min()), float(values.max())
    if not math.isfinite(lowest + highest):
        raise WganError(f"{name} has non-finite pixels (NaN or infinity). Remove those images.")
    extremes, whole = (lowest, highest), values.dtype.kind != "f"
    ranges = [UNIT, SIGNED, BYTE, WORD] if whole else [UNIT, SIGNED, BYTE]
    usual = _brightness.first_around(extremes, ranges)
    if usual and (not stretch or (whole and usual == BYTE) or _brightness.suits(usual, extremes)):
        return usual, None
    nearly = _brightness.first_around(extremes, ranges, slack=0.1)
    if stretch and nearly and lowest < highest:
        return nearly, extremes
    raise WganError(
        f"{name} has pixels from {lowest:g} to {highest:g}. Scale them to 0…255, 0…1 or −1…1."
    )


def _choose_shape(
    images: ImageArray | ImageFiles, size: int | Sequence[int] | None, channels: int | None
) -> Shape:
    if size is None:
        size = next(iter(images.sizes))
        size = size if len(images.sizes) == 1 and 4 <= min(size) <= max(size) <= 128 else 64
    height, width = (size, size) if isinstance(size, int) else size
    return height, width, channels or (3 if images.colour else 1)


def _store(images: ImageArray | ImageFiles, shape: Shape, memory_gb: float) -> Store:
    images.shape = shape
    return images.decode_all() if len(images) * math.prod(shape) <= memory_gb * 1e9 else images


def _assemble(
    images: ImageArray | ImageFiles, store: Store, labels: Any, holdout: float | None
) -> Data:
    indices, classes = _base.number_classes(labels, len(store))
    train, validation, test = _base.split(store, indices, holdout)
    height, width, channels = images.shape
    spec, codec = Spec("images", (channels, height, width), **classes), ImageCodec(images.stretched)
    notes = []
    if images.stretched:
        black, white = images.stretched
        notes.append(f"Pixels run from {black:g} to {white:g}; in samples these are 0 and 255.")
    digest = _base.fingerprint(images.fingerprint(), indices)
    return Data(spec, codec, train, validation, test, digest, tuple(notes))


def from_images(
    values: Any,
    labels: Sequence[Any] | Array | None = None,
    *,
    size: int | Sequence[int] | None = None,
    holdout: float | None = None,
) -> Data:
    """Data from images.

    Args:
        values: An (n, height, width[, channels]) array.
        labels: A name or a whole number for each, which make the run conditional.
        size: The side, or the height and width, to scale and crop them to.
        holdout: The share that validates and tests; by default about a tenth.
    """
    images = ImageArray(np.asarray(values), "The array")
    shape = _choose_shape(images, size, None)
    return _assemble(images, _store(images, shape, math.inf), labels, holdout)


@dataclass
class ImageSource(DataSource):
    """Images in files.

    Args:
        path, key: A folder, or a zip, IDX, npy or npz file; and the name of the last one's array.
        label: Whether to condition on the subfolders, or on the file's labels.
        size, channels: What to convert them to; by default their own, or else 64×64.
        holdout: The share that validates and tests; by default about a tenth.
        memory_gb: Above this many pixels, images are read as they are needed.
        stretch: Whether pixels that fill little of their usual range, or overshoot it, are scaled
            from the set's own. Bytes never are.
        classes_from: `auto` reads a `dataset.json`, and looks inside folders such as `train` and
            `test`; `folder` takes the first subfolders as they are.
        condition: Whether to condition on the npz file's `conditions`.
    """

    path: str | None = None
    label: bool | str = False
    size: Side | tuple[Side, Side] | None = None
    channels: Literal[1, 3] | None = None
    key: str | None = None
    holdout: Fraction | None = None
    memory_gb: NonNegative = 2.0
    stretch: bool = True
    classes_from: Literal["auto", "folder"] = "auto"
    condition: bool = False

    def _open(
        self, given: str | Path | None, labelled: bool
    ) -> tuple[ImageArray | ImageFiles, Any]:
        path = _base.existing_path(given, "a folder of images, or a zip, IDX, npy or npz file")
        suffix = path.suffix.lower()
        if path.is_dir() or suffix == ".zip":
            return ImageFiles(path, self.stretch), None
        if suffix in (".npy", ".npz"):
            values, labels = read_numpy(path, self.key, labelled)
            return ImageArray(values, path, self.stretch), labels
        if "idx" not in path.name.lower() and suffix != ".gz" and "ubyte" not in path.name:
            raise WganError(f"{path} is no folder, zip, IDX, npy or npz file. Give one of those.")
        labels_path = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
        if labelled and (labels_path == path or not labels_path.exists()):
            raise WganError(
                f"data.label=true needs a labels file, named like MNIST's, beside {path}."
            )
        return ImageArray(read_idx(path), path), read_idx(labels_path) if labelled else None

    def load(self) -> Data:
        labelled = _base.label_switch(self.label)
        images, labels = self._open(self.path, labelled)
        store = _store(images, _choose_shape(images, self.size, self.channels), self.memory_gb)
        if labelled and isinstance(images, ImageFiles):
            labels = classes_of(images, first_folder=self.classes_from == "folder")
        conditions = read_conditions(Path(str(self.path)).expanduser(), self.condition)
        data = _assemble(images, store, labels, self.holdout)
        return with_conditions(data, conditions, self.path)

    def load_like(self, path: Path, data: Data) -> Split:
        channels, height, width = data.spec.shape
        images = self._open(path, False)[0]
        # Equal values must be equally bright in both sets.
        images.stretched = getattr(data.codec, "stretched", None) or images.stretched
        return _base.shuffled(_store(images, (height, width, channels), self.memory_gb))
