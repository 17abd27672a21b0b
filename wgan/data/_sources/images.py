"""Images: `data=images`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Interval
from PIL import Image

from wgan._runtime import Fraction, NonNegative, WganError, reading
from wgan.data import _base
from wgan.data._base import Array, Data, Indices, Schema, Split, Store
from wgan.data._condition_vectors import attach_conditions, with_conditions
from wgan.data._files.arrays import is_numpy_file, read_idx
from wgan.data._files.fields import picture
from wgan.data._files.folders import classes_of, parts_of
from wgan.data._files.images import (
    BYTE,
    SIGNED,
    UNIT,
    WORD,
    ImageFiles,
    Range,
    as_bytes,
    first_around,
    fit_image,
    picture_formats,
    suits,
)
from wgan.data._files.samples import Samples, Wanted, as_array, is_path, no_conditions, read_samples
from wgan.data._files.tiff import TIFF_SUFFIXES, as_stack, read_tiff
from wgan.data._images.codec import ImageCodec, nearest_levels
from wgan.data._pairs import assembly, cutting
from wgan.data._pairs.inputs import Inputs, from_array, of_inputs
from wgan.data._sources.base import InputSource
from wgan.data._spec import UNREAD, Spec

Side = Annotated[int, Interval(ge=4, le=256)]
Shape = tuple[int, int, int]  # Height, width, channels.


class ImageArray:
    """A view of an array of images, perhaps mapped from disk, as bytes of one shape."""

    shape: Shape  # Set before indexing.

    def __init__(self, values: Array, name: object, stretch: bool = True) -> None:
        if np.ma.is_masked(values):
            raise WganError(f"{name} has masked pixels. Fill them, or use data=fields.")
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
        return _base.fingerprint(str(len(self)), self.values)

    def decode_all(self) -> Array:
        starts = range(0, len(self), 1024)
        return np.concatenate([self[np.arange(i, min(i + 1024, len(self)))] for i in starts])

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, indices: Indices) -> Array:
        images = np.asarray(self.values[indices])
        if images.dtype != np.uint8:
            images = as_bytes(images, *(self.stretched or self.usual))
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
    usual = first_around(extremes, ranges)
    if usual and (not stretch or (whole and usual == BYTE) or suits(usual, extremes)):
        return usual, None
    nearly = first_around(extremes, ranges, slack=0.1)
    if stretch and nearly and lowest < highest:
        return usual or nearly, extremes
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
    images: ImageArray | ImageFiles,
    store: Store,
    beside: Samples,
    holdout: float | None,
    schema: Schema | None,
) -> Data:
    """`beside` holds what goes with the images."""
    indices, classes = _base.number_classes(beside.labels, len(store))
    splits = train, validation, test = _base.split(store, indices, holdout, parts=beside.parts)
    if isinstance(images, ImageFiles):
        images.kinships = np.zeros(len(store), int) if indices is None else indices * len(splits)
        for number, split in enumerate(splits):
            images.kinships[split.indices] += number
    height, width, channels = images.shape
    spec, codec = schema or (
        Spec("images", (channels, height, width), **classes),
        ImageCodec(images.stretched, nearest_levels(train)),
    )
    notes = _base.describe_parts(beside.parts)
    if images.stretched:
        black, white = images.stretched
        notes.append(f"Pixels run from {black:g} to {white:g}; in samples these are 0 and 255.")
    digest = _base.fingerprint(images.fingerprint(), indices)
    if beside.parts is not None:
        digest = _base.fingerprint(digest, beside.parts)
    data = Data(spec, codec, train, validation, test, digest, tuple(notes))
    return with_conditions(data, beside.conditions, beside.origin, schema)


def like_a_runs(given: Any, spec: Spec) -> Array:
    """One image or several, in any size and range, as bytes of the run's shape."""
    with reading("the images", "an array, or pictures of one size"):
        values = as_array(given)
    is_one = values.ndim == 2 or (values.ndim == 3 and values.shape[2] in (1, 3, 4))
    images = ImageArray(values[None] if is_one else values, "The images", stretch=False)
    channels, height, width = spec.shape
    images.shape = height, width, channels
    return images.decode_all()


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
    samples = Samples("The array", as_array(values), None if labels is None else as_array(labels))
    images = ImageArray(samples.values, samples.origin)
    store = _store(images, _choose_shape(images, size, None), math.inf)
    return _assemble(images, store, samples, holdout, None)


@dataclass
class ImageSource(InputSource):
    """Images in files.

    Args:
        path: A folder, or a zip, IDX, TIFF, npy or npz file.
        label: Whether to condition on the subfolders, or on the file's labels.
        size: The side, or the height and width, to convert them to; by default their own, or 64.
        channels: 1 for grey, 3 for colour; by default their own.
        key: The name of the npz file's array.
        holdout: The share that validates and tests; by default about a tenth.
        memory_gb: Above this many pixels, images are read as they are needed.
        stretch: Whether pixels that fill little of their usual range, or overshoot it, are scaled
            from the set's own. Bytes never are.
        classes_from: `auto` reads a `dataset.json`, and holds out folders such as `test` beside
            `train`; `folder` takes the first subfolders as classes, whatever their names.
        condition: Whether to condition on the npz file's `conditions`.
        given: A folder or a file with an input for each image, such as a smaller copy; or true, for
            (images, inputs) in memory. Paired images keep their own size.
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
    given: bool | str = False

    _accepts = "a folder of images, or a zip, IDX, TIFF, npy or npz file"
    _files: ClassVar[type[ImageFiles]] = ImageFiles
    _array: ClassVar[type[ImageArray]] = ImageArray

    def _build(self, given: Any, schema: Schema | None) -> Data:
        if cutting.is_paired(self):
            outcomes, inputs = cutting.outcomes_and_inputs(given, self.given)
            first = self._as_they_are(outcomes, self.key, schema)
            second = self._as_they_are(inputs, None, schema and of_inputs(schema))
            second = self._paired(first, second)
            pairs = cutting.of_samples(first, second, 2, [], self.holdout)
            return assembly.assemble(pairs, None, schema)
        images, beside = self._open(given, Wanted(self.label, self.condition))
        store = self._decoded(images, schema)
        if isinstance(images, ImageFiles):
            if _base.label_switch(self.label):
                labels = classes_of(images, first_folder=self.classes_from == "folder")
                beside = beside._replace(labels=np.array(labels))
            beside = beside._replace(parts=self._parts(images))
        return _assemble(images, store, beside, self.holdout, schema)

    def _reference(self, given: Any, schema: Schema) -> Split:
        images, beside = self._open(given, Wanted(self.label, self.condition, required=False))
        own_range = images.stretched
        split = _base.shuffled(self._decoded(images, schema, own_range))
        return attach_conditions(split, schema.spec, beside.labels, beside.conditions)

    def _inputs(self, given: Any, schema: Schema) -> Inputs:
        samples = self._as_they_are(given, None, of_inputs(schema)).as_counted()
        return from_array(samples.origin, samples.values, [], schema)

    def _as_they_are(self, given: Any, key: str | None, schema: Schema | None) -> Samples:
        """An array keeps its own numbers; files are decoded to bytes, as bright as a run's were."""
        like = schema.spec.reading if schema else UNREAD
        if self.size or self.channels:
            raise WganError(
                "Paired images are not converted. Leave out data.size and data.channels."
            )
        if not is_path(given) or is_numpy_file(given):
            return read_samples(given, key, Wanted())
        if given.is_file() and given.suffix.lower() in picture_formats().keys() - TIFF_SUFFIXES:
            with reading(given, "a picture"):
                pixels = picture(given.read_bytes())[None]
            if "brightness" in like and pixels.dtype == np.uint16:
                pixels = as_bytes(pixels, *(like["brightness"] or WORD))
            return Samples(given, pixels)
        images, beside = self._open(given, Wanted())
        images.stretched = like.get("brightness", images.stretched)
        if len(images.sizes) > 1:
            raise WganError(
                f"The images of {given} differ in size. Make them alike, or cut crops with "
                "data=fields data.window=32."
            )
        images.shape = _choose_shape(images, next(iter(images.sizes)), None)
        beside = beside._replace(
            values=images.decode_all(), reading={"brightness": images.stretched}
        )
        if not isinstance(images, ImageFiles):
            return beside
        return beside._replace(parts=self._parts(images), files=tuple(images.names))

    def _parts(self, images: ImageFiles) -> Array | None:
        return parts_of(images.names) if self.classes_from == "auto" else None

    def _decoded(
        self, images: ImageArray | ImageFiles, schema: Schema | None, otherwise: Range | None = None
    ) -> Store:
        """With a `schema`, equal values are as bright as in the run, if that has its own range."""
        if schema is None:
            return _store(images, _choose_shape(images, self.size, self.channels), self.memory_gb)
        assert isinstance(schema.codec, ImageCodec)
        channels, height, width = schema.spec.shape
        images.stretched = schema.codec.stretched or otherwise
        return _store(images, (height, width, channels), self.memory_gb)

    def _open(self, given: Any, wanted: Wanted) -> tuple[ImageArray | ImageFiles, Samples]:
        if not is_path(given) or is_numpy_file(given):
            samples = read_samples(given, self.key, wanted)
        elif wanted.required and wanted.condition:
            raise no_conditions(given)
        elif given.is_dir() or given.suffix.lower() == ".zip":
            return self._files(given, self.stretch), Samples(given, np.zeros(0))
        else:
            samples = self._read_stack(given, wanted.required and _base.label_switch(self.label))
        return self._array(samples.values, samples.origin, self.stretch), samples

    def _read_stack(self, path: Path, labelled: bool) -> Samples:
        labels = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
        if labelled and (labels == path or not labels.exists()):
            raise WganError(
                f"data.label=true needs a labels file, named like MNIST's, beside {path}."
            )
        if path.suffix.lower() in TIFF_SUFFIXES:
            with reading(path, "a TIFF file"):
                values = as_stack(read_tiff(path, path, as_brightness=True).planes)
        elif "idx" in path.name.lower() or path.suffix.lower() == ".gz" or "ubyte" in path.name:
            values = read_idx(path)
        else:
            raise WganError(f"{path} holds no set of images. Give {self._accepts}.")
        return Samples(path, values, read_idx(labels) if labelled else None)
