"""`data=fields`: numbers on a grid of two axes, in arrays or in picture files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge

from wgan._runtime import Fraction, WganError
from wgan.data import _base
from wgan.data._base import Array, Data, Schema, Split
from wgan.data._files import netcdf
from wgan.data._files.arrays import is_numpy_file
from wgan.data._files.fields import FieldReader, is_folder
from wgan.data._files.folders import FileSet, classes_of, parts_of
from wgan.data._files.images import picture_formats
from wgan.data._files.missing import Markers
from wgan.data._files.samples import Samples, Wanted, as_array, is_path, no_conditions, read_samples
from wgan.data._grids.cropping import Cropping
from wgan.data._grids.samples import FIELDS
from wgan.data._pairs import assembly, cutting
from wgan.data._pairs.inputs import Inputs, from_array, of_inputs
from wgan.data._sources.base import InputSource
from wgan.data._spec import Reading

_CHANNELS_IN_A_STACK, _CHANNELS_IN_A_FIELD = 8, 32


@dataclass
class FieldSource(InputSource):
    """Fields in files.

    Args:
        path: An npy or npz file of (n, height, width[, channels]) numbers; a NetCDF file; a
            TIFF stack; or a folder or zip of pictures, whose pages are channels.
            With `window`, also one field, one picture, a scan, or files of different sizes.
        key: The name of the npz file's array, or of the NetCDF file's variable.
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

    _accepts = "an npy, npz, NetCDF, picture or TIFF file, or a folder or zip of pictures"
    _reader: ClassVar[type[FieldReader]] = FieldReader

    def _build(self, given: Any, schema: Schema | None) -> Data:
        if cutting.is_paired(self):
            return assembly.assemble(self._pairs(given, schema), self.aligned, schema)
        wanted, like = Wanted(self.label, self.condition), schema and schema.spec.reading
        if self.volume and (self.window is None or self.aligned):
            raise WganError(
                "data.volume=true learns from crops, which have no position. Add one such as "
                "data.window=32, and leave data.aligned out."
            )
        if self.window is None:
            layout, samples = replace(FIELDS, aligned=self.aligned), self._read(given, wanted, like)
            return layout.from_samples(samples, self.missing, self.holdout, schema)
        cropping = Cropping(self.window, self.volume, self.missing)
        large = self._read_large(given, wanted, like)
        return cropping.data(*large, self.holdout, self.aligned, schema)

    def _reference(self, given: Any, schema: Schema) -> Split:
        wanted, like = Wanted(self.label, self.condition, required=False), schema.spec.reading
        if self.window is None:
            return FIELDS.as_reference(self._read(given, wanted, like), self.missing, schema)
        cropping = Cropping(self.window, self.volume, self.missing)
        return cropping.reference(*self._read_large(given, wanted, like), schema)

    def _pairs(self, data: Any, schema: Schema | None) -> assembly.Pairs:
        outcomes, inputs = cutting.outcomes_and_inputs(data, self.given)
        keyless, cut = replace(self, key=None), (self.missing, self.holdout)
        like, like_inputs = (
            schema and schema.spec.reading,
            schema and of_inputs(schema).spec.reading,
        )
        if netcdf.is_labelled(inputs) and self.key and not schema:
            like_inputs = {"variable": self.key}  # If the inputs' file has several too.
        if self.window is None:
            samples, given = self._read(outcomes, Wanted(), like), None
            if inputs is not None:
                given = self._paired(samples, keyless._read(inputs, Wanted(), like_inputs))
                given = netcdf.nested(samples, given)
            return cutting.of_samples(samples, given, 2, *cut)
        arrays, listed = self._read_large(outcomes, Wanted(), like)
        fields, has_channels = Cropping(self.window, False, self.missing).fields(arrays, listed)
        coarse = None
        if inputs is not None:
            others, named = keyless._read_large(inputs, Wanted(), like_inputs)
            if named.labelled is not None:
                named = netcdf.nested(listed, named)
                others = [named.values]
            if (order := self._pairing(listed.files, named.files, named.origin)) is not None:
                others = [others[index] for index in order]
            is_stack = len(others) == 1 and (len(fields) > 1 or len(others[0]) == 1)
            coarse = [named._replace(values=one) for one in (others[0] if is_stack else others)]
        return cutting.of_crops(listed, fields, has_channels, coarse, self.window, *cut)

    def _inputs(self, given: Any, schema: Schema) -> Inputs:
        like = of_inputs(schema).spec.reading
        samples = replace(self, key=None)._read(given, Wanted(), like).as_counted()
        inputs = from_array(samples.origin, samples.values, self.missing, schema)
        return replace(inputs, labelled=samples.labelled)

    def _read_large(
        self, given: Any, wanted: Wanted, like: Reading | None
    ) -> tuple[list[Array], Samples]:
        """Arrays that may differ in size, and what goes with each of their fields."""
        if is_folder(given):
            reader = self._reader_like(like)
            files, listed = self._listed(given, wanted, reader)
            if not self.volume or listed.labels is not None or listed.parts is not None:
                arrays = [reader.field(files, name) for name in files.names]
            else:
                arrays = reader.scans(files)
            return arrays, listed._replace(reading=reader.reading)
        several, *extras = given if isinstance(given, tuple) and given else (given,)
        if isinstance(several, list) and several and np.ndim(several[0]) > 1:
            listed = read_samples((np.zeros(1), *extras) if extras else [0], None, wanted)
            return [*map(as_array, several)], listed
        samples = self._read(given, wanted, like)
        return [samples.values], samples

    def _read(self, given: Any, wanted: Wanted, like: Reading | None) -> Samples:
        if netcdf.is_labelled(given) and not (
            wanted.required and (wanted.label or wanted.condition)
        ):
            return netcdf.read(given, self.key, like)
        if not is_path(given) or is_numpy_file(given):
            return read_samples(given, self.key, wanted)
        reader = self._reader_like(like)
        if is_folder(given):
            files, listed = self._listed(given, wanted, reader)
            return listed._replace(values=reader.stacked(files), reading=reader.reading)
        if wanted.required and wanted.condition:
            raise no_conditions(given)
        labelled = wanted.required and _base.label_switch(wanted.label)
        if given.suffix.lower() not in picture_formats() or labelled:
            lacking = "labels" if labelled else "fields"
            raise WganError(f"{given} holds no {lacking}. Give {self._accepts}.")
        return Samples(given, reader.stack(given, given), reading=reader.reading)

    def _reader_like(self, like: Reading | None) -> FieldReader:
        needs_a_stack = self.window is None or self.volume
        return self._reader(like, _CHANNELS_IN_A_STACK if needs_a_stack else _CHANNELS_IN_A_FIELD)

    def _listed(self, folder: Path, wanted: Wanted, reader: FieldReader) -> tuple[FileSet, Samples]:
        """Its files, and what their places in it say; the values are not yet read."""
        if wanted.required and wanted.condition:
            raise no_conditions(folder)
        files = FileSet(folder, reader.suffixes())
        labelled = wanted.required and _base.label_switch(wanted.label)
        labels = np.array(classes_of(files, first_folder=False)) if labelled else None
        parts, names = self._parts(files), tuple(files.names)
        return files, Samples(folder, np.zeros(0), labels, parts=parts, files=names)

    def _parts(self, files: FileSet) -> Array | None:
        return parts_of(files.names, fewest=1 if self.window else 2)
