"""`data=fields`: numbers on a grid of two axes, in arrays or in PNG and TIFF files."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wgan._runtime.device import CPU, require_memory
from wgan._runtime.errors import WganError, reading
from wgan._runtime.ranges import Fraction
from wgan.data import _base
from wgan.data._arrays import read_conditions, read_numpy
from wgan.data._base import Array, Data, DataSource, Split
from wgan.data._condition_vectors import with_conditions
from wgan.data._folders import FileSet
from wgan.data._grids.samples import FIELDS, like
from wgan.data._image_classes import classes_of

_SUFFIXES = {".png", ".tif", ".tiff"}
_FILES = "an npy, npz or TIFF file, or a folder or zip of PNG or TIFF files"


@dataclass
class FieldSource(DataSource):
    """Fields in files.

    Args:
        path, key: An npy or npz file of (n, height, width[, channels]) numbers, and the name of
            the latter's array; a TIFF file of as many pages; or a folder or zip of PNG and TIFF
            files, whose pages are channels.
        label: Whether to condition on the subfolders, or on the npz file's `labels`.
        condition: Whether to condition on the npz file's `conditions`.
        holdout: The share that validates and tests; by default about a tenth.
    """

    path: str | None = None
    key: str | None = None
    label: bool | str = False
    condition: bool = False
    holdout: Fraction | None = None

    def load(self) -> Data:
        path = _base.existing_path(self.path, _FILES)
        values, labels = self._read(path, _base.label_switch(self.label))
        data = FIELDS.from_samples(values, labels, self.holdout, path, ())
        return with_conditions(data, read_conditions(path, self.condition), path)

    def load_like(self, path: Path, data: Data) -> Split:
        values = self._read(_base.existing_path(path, _FILES), labelled=False)[0]
        return _base.shuffled(like(FIELDS.checked(values, path), data, path))

    def _read(self, path: Path, labelled: bool) -> tuple[Array, Any]:
        suffix = path.suffix.lower()
        if path.is_dir() or suffix == ".zip":
            files = FileSet(path, _SUFFIXES)
            return _stacked(files), classes_of(files, first_folder=False) if labelled else None
        if suffix in (".npy", ".npz"):
            return read_numpy(path, self.key, labelled)
        if suffix not in (".tif", ".tiff") or labelled:
            raise WganError(f"{path} holds no {'labels' if labelled else 'fields'}. Give {_FILES}.")
        with reading(path, "a TIFF file"):
            pages = _pages(path)
        if len({(page.shape, page.dtype) for page in pages}) > 1:
            raise WganError(f"The pages of {path} differ in size or type. Make them alike.")
        return np.stack(pages), None


def _stacked(files: FileSet) -> Array:
    first = _decode(files, files.names[0])
    require_memory(len(files.names) * first.nbytes, CPU, f"{files.path}", "Use a part of it.")
    values = np.empty((len(files.names), *first.shape), first.dtype)
    for index, name in enumerate(files.names):
        field = _decode(files, name)
        if (field.shape, field.dtype) != (first.shape, first.dtype):
            raise WganError(
                f"{files.path / name} holds {field.dtype} of shape {field.shape}, but "
                f"{files.names[0]} {first.dtype} of shape {first.shape}. Make them alike."
            )
        values[index] = field
    return values


def _decode(files: FileSet, name: str) -> Array:
    """Pillow would keep 8 bits of a colour, and opens no TIFF of two channels."""
    import imagecodecs

    with reading(files.path / name, "a PNG or TIFF file"):
        if name.lower().endswith(".png"):
            return np.asarray(imagecodecs.png_decode(files.read(name)))
        pages = _pages(io.BytesIO(files.read(name)))
        return pages[0] if len(pages) == 1 else np.dstack(pages)


def _pages(file: Path | io.BytesIO) -> list[Array]:
    """Each as (height, width[, channels]), without previews."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        full = [page.aspage() for page in tiff.pages if not page.aspage().is_reduced]
        if len(full) > 1 and (shaped := tiff.shaped_metadata) and len(shaped[0]["shape"]) > 2:
            # Written from one array, whose last axis was taken for the width if it is no colour.
            whole = tiff.asarray()
            if whole.shape[-1] <= 8 < min(whole.shape[-3:-1]):
                return list(whole.reshape(-1, *whole.shape[-3:]))
        return [
            np.moveaxis(each.asarray(), 0, -1) if each.axes[0] == "S" else each.asarray()
            for each in full
        ]
