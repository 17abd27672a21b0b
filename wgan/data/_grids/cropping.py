"""`data.window` on fields: from a few large fields or scans to the `Data` of their crops."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wgan._runtime import WganError
from wgan._runtime.randomness import stream
from wgan.data import _base
from wgan.data._base import Array, Data, Schema, Split
from wgan.data._condition_vectors import attach_conditions, with_conditions
from wgan.data._files.missing import Markers, refuse_fill_values, with_nan
from wgan.data._files.samples import Samples
from wgan.data._grids.crops import SLICES, Blocks, Crops
from wgan.data._grids.samples import FIELDS, VOLUMES, require_numbers

_SCANNED_AT_ONCE = 2**22
_COMPARED_CROPS = 20_000


@dataclass(frozen=True)
class Cropping:
    """Its methods take the `arrays` that hold the fields, and what `goes_with` each field."""

    window: int
    volume: bool
    markers: Markers

    def data(
        self,
        arrays: Sequence[Array],
        goes_with: Samples,
        holdout: float | None,
        aligned: bool | None,
        schema: Schema | None,
    ) -> Data:
        origin, (fields, has_channels) = goes_with.origin, self.fields(arrays, goes_with)
        labels, classes = _base.number_classes(goes_with.labels, len(fields))
        blocks = self._blocks(fields, origin, is_new=schema is None)
        origins = blocks.split(holdout, labels, goes_with.parts, origin)
        splits, owners = self._splits(fields, has_channels, origins, goes_with)
        if labels is not None:
            splits = [replace(split, all_labels=labels[owners]) for split in splits]
        digest = _base.fingerprint(*fields, labels, goes_with.parts)
        notes = [self._describe(fields), *_base.describe_parts(goes_with.parts)]
        if blocks.spoilt:
            notes.append("Crops that hold a missing value are left out.")
        layout = replace(VOLUMES if self.volume else FIELDS, aligned=bool(aligned))
        layout.check_size((*layout.grid_of(self.window), fields[0].shape[-1]), origin)
        described = classes | {"reading": goes_with.reading}
        data = layout.assemble(splits, fields[0].dtype, digest, notes, schema, **described)
        return with_conditions(data, _of_crops(goes_with.conditions, owners), origin, schema)

    def reference(self, arrays: Sequence[Array], goes_with: Samples, schema: Schema) -> Split:
        origin, (fields, _) = goes_with.origin, self.fields(arrays, goes_with)
        origins = self._blocks(fields, origin, is_new=True).anywhere(
            _COMPARED_CROPS, SLICES if self.volume else 1
        )
        channels = len(schema.codec.limits()[0])
        if fields[0].shape[-1] != channels:
            raise WganError(
                f"{origin} has {fields[0].shape[-1]} channel(s); the run has {channels}."
            )
        has_channels = schema.codec.settings()["has_channels"]
        (split,), owners = self._splits(fields, has_channels, [origins], goes_with)
        labels, conditions = goes_with.labels, goes_with.conditions
        split = replace(split, indices=split.indices[split.indices % split.overlap == 0], overlap=0)
        return attach_conditions(
            split, schema.spec, _of_crops(labels, owners), _of_crops(conditions, owners)
        )

    def _splits(
        self, fields: list[Array], has_channels: bool, origins: list[Array], goes_with: Samples
    ) -> tuple[list[Split], Array]:
        """With the field that each sample is cut from."""
        same_field = self.volume and not (goes_with.labels is None and goes_with.conditions is None)
        if same_field:
            origins = [part[part[:, 0].argsort(kind="stable")] for part in origins]
        whole = [np.ma.getdata(field) for field in fields]
        store = Crops(whole, np.concatenate(origins), self.window, has_channels, self.volume)
        rows = np.split(np.arange(len(store)), np.cumsum([*map(len, origins[:-1])], dtype=int))
        parts = [stream(0, "split").permutation(store.samples_among(r, same_field)) for r in rows]
        overlap = SLICES if self.volume else 1
        return [Split(store, part, overlap=overlap) for part in parts], store.origins[:, 0]

    def fields(self, arrays: Sequence[Array], goes_with: Samples) -> tuple[list[Array], bool]:
        """Views of (*grid, channels), and whether the input has an axis for those."""
        origin, fields, kinds = goes_with.origin, list[Array](), set()
        for array in arrays:
            require_numbers(array, origin)
            has_channels = array.ndim > 2 and array.shape[-1] < min(
                self.window, *array.shape[-3:-1]
            )
            has_channels |= array.ndim == 4 + self.volume
            values = array if has_channels else array[..., None]
            if not 3 <= values.ndim <= 4 + self.volume or not values.size:
                raise WganError(
                    f"{origin} has shape {array.shape}, not ([fields, ]height, width[, channels]), "
                    "nor a scan's (depth, height, width[, channels]). Reshape it."
                )
            is_scan = self.volume and values.ndim > 3 and values.shape[-4] >= self.window
            grid = values.shape[-4 if is_scan else -3 : -1]
            if min(grid) < self.window:
                raise WganError(
                    f"data.window={self.window} is larger than {origin}, which has a field of "
                    f"{'×'.join(map(str, grid))}. Lower it. Channels come last."
                )
            fields += list(values.reshape(-1, *grid, values.shape[-1]))
            kinds.add((len(grid), has_channels, values.shape[-1], values.dtype.name))
        if len(kinds) > 1:
            raise WganError(f"The fields of {origin} differ in axes or type. Make them alike.")
        for name in ("labels", "conditions"):
            if (given := getattr(goes_with, name)) is not None and len(given) != len(fields):
                raise WganError(f"{origin} needs {name} for each of its {len(fields):,} fields.")
        return fields, has_channels

    def _blocks(self, fields: list[Array], origin: object, is_new: bool) -> Blocks:
        from scipy.ndimage import maximum_filter

        spoilt, seen = {}, []
        for index, field in enumerate(fields):
            holes = np.empty(field.shape[:-1], bool)
            for rows, numbers in self._scanned(field):
                holes[rows] = ~np.asarray(np.isfinite(numbers).all(-1))
                flat = numbers.reshape(-1, field.shape[-1])
                seen += [flat[::211].copy(), np.fmin.reduce(flat)[None], np.fmax.reduce(flat)[None]]
            if holes.any():
                spoilt[index] = maximum_filter(holes, self.window, origin=-(self.window // 2))
        if is_new:
            channels = enumerate(np.concatenate(seen).T)
            refuse_fill_values(
                ((f"{origin}, in channel {i},", v) for i, v in channels), self.markers
            )
        return Blocks([field.shape[:-1] for field in fields], self.window, spoilt)

    def _scanned(self, field: Array) -> Iterator[tuple[slice, Array]]:
        """A few rows at a time, with NaN for what is missing."""
        step = max(1, _SCANNED_AT_ONCE // field[0].size)
        for rows in (slice(start, start + step) for start in range(0, len(field), step)):
            yield rows, with_nan(field[rows], self.markers, np.result_type(field.dtype, np.float32))

    def _describe(self, fields: list[Array]) -> str:
        size = "×".join(map(str, max(fields, key=np.size).shape[:-1]))
        name = "scan" if fields[0].ndim == 4 else "section" if self.volume else "field"
        several = f"{len(fields):,} {name}s of up to" if len(fields) > 1 else f"one {name} of"
        return f"Crops are cut from {several} {size}."


def _of_crops(of_fields: Array | None, owners: Array) -> Array | None:
    return None if of_fields is None else np.asarray(of_fields)[owners]
