"""`data=fields`: numbers on a grid of two axes, in arrays or in PNG and TIFF files."""

import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge

from wgan._runtime.errors import WganError, reading
from wgan._runtime.ranges import Fraction
from wgan.data import _base
from wgan.data._array_files import is_numpy_file
from wgan.data._base import Array, Data, Schema, Split
from wgan.data._folders import FileSet
from wgan.data._grids import pictures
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
from wgan.data._pairs import assembly, cutting
from wgan.data._pairs.inputs import Inputs, from_array
from wgan.data._tiff import TIFF_SUFFIXES, read_tiff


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
        given: A file with an input for each field, on the same grid or a coarser one; or true, for
            the npz file's `given`, or for (fields, inputs) in memory.
        gaps: Whether to learn to fill holes.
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
    given: bool | str = False
    gaps: bool = False

    _accepts = "an npy, npz, PNG or TIFF file, or a folder or zip of PNG or TIFF files"

    def _build(self, given: Any, schema: Schema | None) -> Data:
        if cutting.is_paired(self):
            return assembly.assemble(self._pairs(given), self.aligned, schema)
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

    def _pairs(self, data: Any) -> assembly.Pairs:
        outcomes, inputs = cutting.outcomes_and_inputs(data, self.given)
        keyless, cut = replace(self, key=None), (self.missing, self.holdout)
        if self.window is None:
            given = None if inputs is None else keyless._read(inputs, Wanted())
            return cutting.of_samples(self._read(outcomes, Wanted()), given, 2, *cut)
        arrays, listed = self._read_large(outcomes, Wanted())
        fields, has_channels = Cropping(self.window, False, self.missing).fields(arrays, listed)
        coarse = None
        if inputs is not None:
            others, named = keyless._read_large(inputs, Wanted())
            is_stack = len(others) == 1 and (len(fields) > 1 or len(others[0]) == 1)
            coarse = [Samples(named.origin, one) for one in (others[0] if is_stack else others)]
        return cutting.of_crops(listed, fields, has_channels, coarse, self.window, *cut)

    def _inputs(self, given: Any, schema: Schema) -> Inputs:
        samples = replace(self, key=None)._read(given, Wanted())
        return from_array(samples.origin, samples.values, self.missing, schema)

    def _read_large(self, given: Any, wanted: Wanted) -> tuple[list[Array], Samples]:
        """Arrays that may differ in size, and what goes with each of their fields."""
        if pictures.is_folder(given):
            files, listed = self._listed(given, wanted)
            if not self.volume or listed.labels is not None or listed.parts is not None:
                return [self._decode(files, name) for name in files.names], listed
            return pictures.scans(files), listed
        several, *extras = given if isinstance(given, tuple) and given else (given,)
        if isinstance(several, list) and several and np.ndim(several[0]) > 1:
            listed = read_samples((np.zeros(1), *extras) if extras else [0], None, wanted)
            return [*map(as_array, several)], listed
        samples = self._read(given, wanted)
        return [samples.values], samples

    def _read(self, given: Any, wanted: Wanted) -> Samples:
        if not is_path(given) or is_numpy_file(given):
            return read_samples(given, self.key, wanted)
        if pictures.is_folder(given):
            files, listed = self._listed(given, wanted)
            return listed._replace(values=pictures.stacked(files, self._decode))
        if wanted.required and wanted.condition:
            raise no_conditions(given)
        labelled, suffix = (
            wanted.required and _base.label_switch(wanted.label),
            given.suffix.lower(),
        )
        if suffix not in (*TIFF_SUFFIXES, *pictures.SUFFIXES) or labelled:
            lacking = "labels" if labelled else "fields"
            raise WganError(f"{given} holds no {lacking}. Give {self._accepts}.")
        with reading(given, "a PNG or TIFF file"):
            if suffix in TIFF_SUFFIXES:
                return Samples(given, self._stack_in(given))
            return Samples(given, pictures.picture(given.read_bytes())[None])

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
        return pictures.stack(path, path)

    def _field_in(self, content: io.BytesIO, origin: Path) -> Array:
        return pictures.without_lone_channel(np.ma.dstack(list(read_tiff(content, origin))))

    def _decode(self, files: FileSet, name: str) -> Array:
        with reading(files.path / name, "a PNG or TIFF file"):
            if name.lower().endswith(".png"):
                return pictures.picture(files.read(name))
            return self._field_in(io.BytesIO(files.read(name)), files.path / name)
