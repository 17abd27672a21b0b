"""Fields in picture files, alone or in a folder."""

import io
from collections.abc import Set
from pathlib import Path
from typing import Any

import numpy as np

from wgan._runtime import WganError, reading
from wgan._runtime.device import CPU, require_memory
from wgan.data._base import Array
from wgan.data._files.folders import FileSet, counting_order
from wgan.data._files.images import deep_colours, has_deep_colours, open_picture, picture_formats
from wgan.data._files.samples import is_path
from wgan.data._files.tiff import (
    TIFF_SUFFIXES,
    as_stack,
    for_channels,
    has_other_pixels,
    has_the_scale,
    in_units_of,
    read_tiff,
)
from wgan.data._spec import Reading

_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "F")


class FieldReader:
    """Reads the files of one set, in the units of a run that it is `like`, or of its first file.

    Args:
        like: The run's record; None for a new run.
        most_channels: A file that calls more pages than that channels is taken for a stack.
    """

    def __init__(self, like: Reading | None, most_channels: int) -> None:
        self.is_new, self.reading = like is None, (like or Reading()).copy()
        self.most_channels = self.reading.get("channels", most_channels)

    def suffixes(self) -> Set[str]:
        return picture_formats().keys()

    def stack(self, file: Path | io.BytesIO, origin: Path) -> Array:
        """(fields, height, width[, channels])."""
        with reading(origin, "a picture or a TIFF file"):
            if origin.suffix.lower() in TIFF_SUFFIXES:
                return self._as_deep(self._tiff_stack(file, origin), origin)
            content = file.read_bytes() if isinstance(file, Path) else file.read()
            return self._as_deep(self._picture(content)[None], origin)

    def field(self, files: FileSet, name: str) -> Array:
        """In a folder, a file's pages are its channels."""
        with reading(origin := files.path / name, "a picture or a TIFF file"):
            if origin.suffix.lower() in TIFF_SUFFIXES:
                return self._as_deep(self._tiff_field(io.BytesIO(files.read(name)), origin), origin)
            return self._as_deep(self._picture(files.read(name)), origin)

    def stacked(self, files: FileSet) -> Array:
        first = self.field(files, files.names[0])
        require_memory(len(files.names) * first.nbytes, CPU, f"{files.path}", "Use a part of it.")
        values = np.ma.empty((len(files.names), *first.shape), first.dtype)
        for index, name in enumerate(files.names):
            field = self.field(files, name)
            if (field.shape, field.dtype) != (first.shape, first.dtype):
                raise WganError(
                    f"{files.path / name} holds {field.dtype} of shape {field.shape}, but "
                    f"{files.names[0]} {first.dtype} of shape {first.shape}. Make them alike, "
                    "or cut crops of one size with data.window=."
                )
            values[index] = field
        return values

    def scans(self, files: FileSet) -> list[Array]:
        """Each stack is one; single pictures of one size are the slices of one."""
        arrays = []
        for name in (files.names[index] for index in counting_order(files.names)):
            with reading(files.path / name, "a picture or a TIFF file"):
                content = io.BytesIO(files.read(name))
            arrays.append(self.stack(content, files.path / name))
        are_slices = {array.shape for array in arrays} == {(1, *arrays[0].shape[1:])}
        return [np.ma.concatenate(arrays)] if are_slices else arrays

    def _as_deep(self, values: Array, origin: Path) -> Array:
        """Another depth may be the same numbers, or the same brightness. Only the user knows."""
        own, due = values.dtype.name, self.reading.get("pixel_type")
        if self.is_new:
            self.reading["pixel_type"] = own
        elif {own, due} == {"uint8", "uint16"}:
            raise WganError(f"{origin} holds {own}, and the run's files held {due}. Save it so.")
        return values

    def _picture(self, content: bytes) -> Array:
        return picture(content)

    def _tiff_stack(self, file: Path | io.BytesIO, origin: Path) -> Array:
        planes, has_bands, own = read_tiff(file, origin)
        planes = planes if has_bands else as_stack(planes, self.most_channels)
        return without_lone_channel(self._agreeing(planes, own, origin))

    def _tiff_field(self, content: io.BytesIO, origin: Path) -> Array:
        planes, _, own = read_tiff(content, origin)
        return without_lone_channel(self._agreeing(np.ma.dstack(list(planes)), own, origin))

    def _agreeing(self, values: Array, own: Reading, origin: Path) -> Array:
        own = for_channels(own, values.shape[-1])
        if not self.is_new:
            return in_units_of(values, own, self.reading, origin)
        if "channels" not in self.reading:
            self.reading |= own
        if not has_the_scale(own, self.reading):
            raise WganError(
                f"{origin} has another scale or offset than the files before it. Save them alike."
            )
        if has_other_pixels(own, self.reading):  # Then samples have no one size.
            del self.reading["pixel_size"]
        return values


def is_folder(given: Any) -> bool:
    return is_path(given) and (given.is_dir() or given.suffix.lower() == ".zip")


def picture(content: bytes) -> Array:
    """(height, width[, channels]), with every bit. A palette's indices become their colours."""
    image = open_picture(content)
    if has_deep_colours(image):
        return deep_colours(content)
    if image.mode.partition(";")[0] not in _PLAIN_MODES:
        colours = "RGBA" if image.has_transparency_data else "RGB"
        image = image.convert("L" if image.mode == "1" else colours)
    return np.asarray(image)


def without_lone_channel(values: Array) -> Array:
    return values[..., 0] if values.shape[-1] == 1 else values
