"""`data=fields`: numbers on a grid of two axes, in arrays or in PNG and TIFF files."""

import io
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge

from wgan._runtime.device import CPU, require_memory
from wgan._runtime.errors import WganError, reading
from wgan._runtime.ranges import Fraction
from wgan.data import _base
from wgan.data._array_files import is_numpy_file
from wgan.data._base import Array, Data, Schema, Split
from wgan.data._folders import FileSet
from wgan.data._grids.cropping import Cropping
from wgan.data._grids.samples import FIELDS
from wgan.data._image_classes import classes_of, parts_of
from wgan.data._inputs import (
    InputSource,
    Samples,
    Wanted,
    as_array,
    is_path,
    no_conditions,
    read_samples,
)
from wgan.data._missing import Markers
from wgan.data._tiff import TIFF_SUFFIXES, as_stack, read_tiff

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")


@dataclass
class FieldSource(InputSource):
    """Fields in files.

    Args:
        path: An npy or npz file of (n, height, width[, channels]) numbers; a TIFF stack; or a
            folder or zip of PNG and TIFF files, whose pages are channels. With `window`, also
            one field, one picture, a scan, or files of different sizes.
        key: The name of the npz file's array.
        label: Whether to condition on the subfolders, or on the npz file's `labels`.
        condition: Whether to condition on the npz file's `conditions`.
        holdout: The share that validates and tests; by default about a tenth.
        missing: The marks of a missing value, such as -9999.
        window: Cuts crops with sides of so many places from large fields.
        volume: Whether samples are volumes, which are learned from the slices of a (depth, height,
            width) scan, or from a section. It needs `window`.
        aligned: Whether a place's position matters. By default the data decides.
    """

    path: str | None = None
    key: str | None = None
    label: bool | str = False
    condition: bool = False
    holdout: Fraction | None = None
    missing: Markers = None
    window: Annotated[int, Ge(8)] | None = None
    volume: bool = False
    aligned: bool | None = None

    _accepts = "an npy, npz, PNG or TIFF file, or a folder or zip of PNG or TIFF files"

    def _build(self, given: Any, schema: Schema | None) -> Data:
        wanted = Wanted(self.label, self.condition)
        if self.volume and (self.window is None or self.aligned):
            raise WganError(
                "data.volume=true learns from crops, which have no position. Add one such as "
                "data.window=32, and leave data.aligned out."
            )
        if self.window is None:
            layout = replace(FIELDS, aligned=self.aligned)
            return layout.from_samples(
                self._read(given, wanted), self.missing, self.holdout, schema
            )
        cropping = Cropping(self.window, self.volume, self.missing)
        return cropping.data(*self._read_large(given, wanted), self.holdout, self.aligned, schema)

    def _reference(self, given: Any, schema: Schema) -> Split:
        wanted = Wanted(self.label, self.condition, required=False)
        if self.window is None:
            return FIELDS.as_reference(self._read(given, wanted), self.missing, schema)
        cropping = Cropping(self.window, self.volume, self.missing)
        return cropping.reference(*self._read_large(given, wanted), schema)

    def _read_large(self, given: Any, wanted: Wanted) -> tuple[list[Array], Samples]:
        """Arrays that may differ in size, and what goes with each of their fields."""
        if _is_folder(given):
            files, listed = self._listed(given, wanted)
            if not self.volume or listed.labels is not None or listed.parts is not None:
                return [self._decode(files, name) for name in files.names], listed
            return self._scans(files), listed
        several, *extras = given if isinstance(given, tuple) and given else (given,)
        if isinstance(several, list) and several and np.ndim(several[0]) > 1:
            listed = read_samples((np.zeros(1), *extras) if extras else [0], None, wanted)
            return [*map(as_array, several)], listed
        samples = self._read(given, wanted)
        return [samples.values], samples

    def _scans(self, files: FileSet) -> list[Array]:
        """Each stack is one; single pictures of one size are the slices of one."""
        arrays = []
        for name in sorted(files.names, key=_by_numbers):
            with reading(files.path / name, "a PNG or TIFF file"):
                content, is_png = files.read(name), name.lower().endswith(".png")
                stack = (
                    _picture(content)[None]
                    if is_png
                    else _stack(io.BytesIO(content), files.path / name)
                )
            arrays.append(stack)
        are_slices = {array.shape for array in arrays} == {(1, *arrays[0].shape[1:])}
        return [np.ma.concatenate(arrays)] if are_slices else arrays

    def _read(self, given: Any, wanted: Wanted) -> Samples:
        if not is_path(given) or is_numpy_file(given):
            return read_samples(given, self.key, wanted)
        if _is_folder(given):
            files, listed = self._listed(given, wanted)
            return listed._replace(values=self._stacked(files))
        if wanted.required and wanted.condition:
            raise no_conditions(given)
        labelled, suffix = (
            wanted.required and _base.label_switch(wanted.label),
            given.suffix.lower(),
        )
        if suffix not in (*TIFF_SUFFIXES, *_PICTURE_SUFFIXES) or labelled:
            lacking = "labels" if labelled else "fields"
            raise WganError(f"{given} holds no {lacking}. Give {self._accepts}.")
        with reading(given, "a PNG or TIFF file"):
            if suffix in TIFF_SUFFIXES:
                return Samples(given, self._stack_in(given))
            return Samples(given, _picture(given.read_bytes())[None])

    def _listed(self, folder: Path, wanted: Wanted) -> tuple[FileSet, Samples]:
        """Its files, and what their places in it say; the values are not yet read."""
        if wanted.required and wanted.condition:
            raise no_conditions(folder)
        files = FileSet(folder, {".png", *TIFF_SUFFIXES})
        labelled = wanted.required and _base.label_switch(wanted.label)
        labels = np.array(classes_of(files, first_folder=False)) if labelled else None
        return files, Samples(folder, np.zeros(0), labels, parts=self._parts(files))

    def _parts(self, files: FileSet) -> Array | None:
        return parts_of(files.names)

    def _stack_in(self, path: Path) -> Array:
        return _stack(path, path)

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
                    f"{files.names[0]} {first.dtype} of shape {first.shape}. Make them alike, "
                    "or cut crops of one size with data.window=."
                )
            values[index] = field
        return values

    def _decode(self, files: FileSet, name: str) -> Array:
        with reading(files.path / name, "a PNG or TIFF file"):
            if name.lower().endswith(".png"):
                return _picture(files.read(name))
            return self._field_in(io.BytesIO(files.read(name)), files.path / name)


def _stack(file: Path | io.BytesIO, origin: Path) -> Array:
    return _without_lone_channel(as_stack(read_tiff(file, origin)))


def _by_numbers(name: str) -> list[str]:
    """So that slice9 comes before slice10."""
    return [part.zfill(20) for part in re.split(r"(\d+)", name)]


def _is_folder(given: Any) -> bool:
    return is_path(given) and (given.is_dir() or given.suffix.lower() == ".zip")


def _picture(content: bytes) -> Array:
    """Pillow would keep only 8 bits of a colour."""
    import imagecodecs

    return np.asarray(imagecodecs.imread(content, ["png", "jpeg8", "bmp"]))


def _without_lone_channel(values: Array) -> Array:
    return values[..., 0] if values.shape[-1] == 1 else values
