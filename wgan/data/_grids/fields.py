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
from wgan.data._array_files import is_numpy_file
from wgan.data._base import Array, Data, Schema, Split
from wgan.data._folders import FileSet
from wgan.data._grids.samples import FIELDS
from wgan.data._image_classes import classes_of, parts_of
from wgan.data._inputs import InputSource, Samples, Wanted, is_path, no_conditions, read_samples
from wgan.data._missing import Markers
from wgan.data._tiff import TIFF_SUFFIXES, as_stack, read_tiff


@dataclass
class FieldSource(InputSource):
    """Fields in files.

    Args:
        path: An npy or npz file of (n, height, width[, channels]) numbers; a TIFF stack; or a
            folder or zip of PNG and TIFF files, whose pages are channels.
        key: The name of the npz file's array.
        label: Whether to condition on the subfolders, or on the npz file's `labels`.
        condition: Whether to condition on the npz file's `conditions`.
        holdout: The share that validates and tests; by default about a tenth.
        missing: The marks of a missing value, such as -9999.
    """

    path: str | None = None
    key: str | None = None
    label: bool | str = False
    condition: bool = False
    holdout: Fraction | None = None
    missing: Markers = None

    _accepts = "an npy, npz or TIFF file, or a folder or zip of PNG or TIFF files"

    def _build(self, given: Any, schema: Schema | None) -> Data:
        samples = self._read(given, Wanted(self.label, self.condition))
        return FIELDS.from_samples(samples, self.missing, self.holdout, schema)

    def _reference(self, given: Any, schema: Schema) -> Split:
        samples = self._read(given, Wanted(self.label, self.condition, required=False))
        return FIELDS.as_reference(samples, self.missing, schema)

    def _read(self, given: Any, wanted: Wanted) -> Samples:
        if not is_path(given) or is_numpy_file(given):
            return read_samples(given, self.key, wanted)
        labelled = wanted.required and _base.label_switch(wanted.label)
        if wanted.required and wanted.condition:
            raise no_conditions(given)
        if given.is_dir() or given.suffix.lower() == ".zip":
            files = FileSet(given, {".png", *TIFF_SUFFIXES})
            labels = np.array(classes_of(files, first_folder=False)) if labelled else None
            return Samples(given, self._stacked(files), labels, parts=self._parts(files))
        if given.suffix.lower() not in TIFF_SUFFIXES or labelled:
            lacking = "labels" if labelled else "fields"
            raise WganError(f"{given} holds no {lacking}. Give {self._accepts}.")
        with reading(given, "a TIFF file"):
            return Samples(given, self._stack_in(given))

    def _parts(self, files: FileSet) -> Array | None:
        return parts_of(files.names)

    def _stack_in(self, path: Path) -> Array:
        return _without_lone_channel(as_stack(read_tiff(path, path)))

    def _field_in(self, content: io.BytesIO, origin: Path) -> Array:
        return _without_lone_channel(np.ma.dstack(list(read_tiff(content, origin))))

    def _stacked(self, files: FileSet) -> Array:
        first = self._decode(files, files.names[0])
        require_memory(len(files.names) * first.nbytes, CPU, f"{files.path}", "Use a part of it.")
        values = np.ma.empty((len(files.names), *first.shape), first.dtype)
        for index, name in enumerate(files.names):
            field = self._decode(files, name)
            if (field.shape, field.dtype) != (first.shape, first.dtype):
                raise WganError(
                    f"{files.path / name} holds {field.dtype} of shape {field.shape}, but "
                    f"{files.names[0]} {first.dtype} of shape {first.shape}. Make them alike."
                )
            values[index] = field
        return values

    def _decode(self, files: FileSet, name: str) -> Array:
        """Pillow would keep 8 bits of a colour, and opens no TIFF of two channels."""
        import imagecodecs

        with reading(files.path / name, "a PNG or TIFF file"):
            if name.lower().endswith(".png"):
                return np.asarray(imagecodecs.png_decode(files.read(name)))
            return self._field_in(io.BytesIO(files.read(name)), files.path / name)


def _without_lone_channel(values: Array) -> Array:
    return values[..., 0] if values.shape[-1] == 1 else values
