"""Fields in PNG and TIFF files, alone or in a folder."""

import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from wgan._runtime.device import CPU, require_memory
from wgan._runtime.errors import WganError, reading
from wgan.data._base import Array
from wgan.data._folders import FileSet
from wgan.data._inputs import is_path
from wgan.data._tiff import as_stack, read_tiff

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")


def scans(files: FileSet) -> list[Array]:
    """Each stack is one; single pictures of one size are the slices of one."""
    arrays = []
    for name in sorted(files.names, key=_by_numbers):
        with reading(files.path / name, "a PNG or TIFF file"):
            content, is_png = files.read(name), name.lower().endswith(".png")
            planes = (
                picture(content)[None] if is_png else stack(io.BytesIO(content), files.path / name)
            )
        arrays.append(planes)
    are_slices = {array.shape for array in arrays} == {(1, *arrays[0].shape[1:])}
    return [np.ma.concatenate(arrays)] if are_slices else arrays


def stacked(files: FileSet, decode: Callable[[FileSet, str], Array]) -> Array:
    first = decode(files, files.names[0])
    require_memory(len(files.names) * first.nbytes, CPU, f"{files.path}", "Use a part of it.")
    values = np.ma.empty((len(files.names), *first.shape), first.dtype)
    for index, name in enumerate(files.names):
        field = decode(files, name)
        if (field.shape, field.dtype) != (first.shape, first.dtype):
            raise WganError(
                f"{files.path / name} holds {field.dtype} of shape {field.shape}, but "
                f"{files.names[0]} {first.dtype} of shape {first.shape}. Make them alike, "
                "or cut crops of one size with data.window=."
            )
        values[index] = field
    return values


def stack(file: Path | io.BytesIO, origin: Path) -> Array:
    return without_lone_channel(as_stack(read_tiff(file, origin)))


def _by_numbers(name: str) -> list[str]:
    """So that slice9 comes before slice10."""
    return [part.zfill(20) for part in re.split(r"(\d+)", name)]


def is_folder(given: Any) -> bool:
    return is_path(given) and (given.is_dir() or given.suffix.lower() == ".zip")


def picture(content: bytes) -> Array:
    """Pillow would keep only 8 bits of a colour."""
    import imagecodecs

    return np.asarray(imagecodecs.imread(content, ["png", "jpeg8", "bmp"]))


def without_lone_channel(values: Array) -> Array:
    return values[..., 0] if values.shape[-1] == 1 else values
