"""`data=array`: vectors in an array or in a table of numbers; and the built-in laws in a plane."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from wgan._runtime import Fraction, WganError
from wgan.data._base import Array, Data, DataSource, Schema, Split, existing_path
from wgan.data._files.missing import Markers
from wgan.data._files.samples import (
    DecimalMark,
    Header,
    Samples,
    Wanted,
    as_reference,
    is_path,
    is_table,
    read_samples,
)
from wgan.data._maps.assembly import assemble_map, in_columns, require_the_sources_units
from wgan.data._pairs.inputs import Inputs
from wgan.data._points.assembly import assemble_points, checked_points, fit_standard, from_points
from wgan.data._points.normal_scores import fit_normal_scores
from wgan.data._sources.base import InputSource
from wgan.data._spec import UNREAD, MapSpec

_SIZE = 220_000
_ONLY_NUMBERS = "A map moves only numbers. Mend it, or save the rows without that column."


@dataclasses.dataclass
class ArraySource(InputSource):
    """Vectors in a file.

    Args:
        path: An npy or npz file; or a CSV, Parquet or xlsx file of numbers.
        key: The name of the npz file's array.
        label: Whether to condition on the npz file's `labels`; or the column to condition on.
        holdout: The share that validates and tests; by default about a tenth.
        normal_scores: Whether the model sees each column's ranks as normal numbers, which keeps
            samples in range. Otherwise the columns are only standardised.
        header: Whether a table has a header, or the number of its line. None detects it.
        separator: The character between a text file's columns. None detects it.
        decimal: The decimal mark, "point" or "comma". None detects it.
        encoding: A text file's encoding. None detects it.
        condition: Whether to condition on the npz file's `conditions`; or the columns of numbers
            to condition on.
        missing: The marks of a missing value, such as -9999. Rows that have one are left out.
        source: A file of other rows with the same columns. The run then learns a map that moves
            those onto the rows of `path`. True takes them from `wgan.fit((target, source))`.
        unbalanced: Whether the shares of groups may differ between the two sets of a map.
    """

    path: str | None = None
    key: str | None = None
    label: bool | str = False
    holdout: Fraction | None = None
    normal_scores: bool = True
    header: Header = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None
    condition: bool | Sequence[str] = False
    missing: Markers = None
    source: bool | str | None = None
    unbalanced: bool = False

    _accepts = "an npy, npz, CSV or Parquet file"

    def _build(self, given: Any, schema: Schema | None) -> Data:
        if self.source:
            return self._build_map(given, schema)
        if self.unbalanced:
            raise WganError("data.unbalanced is for a map. Add data.source=, or leave it out.")
        samples = self._read(given, Wanted(self.label, self.condition), schema)
        samples = checked_points(samples, self.missing, is_new=schema is None)
        fit = fit_normal_scores if self.normal_scores else fit_standard
        return assemble_points(samples, self.holdout, fit, schema)

    def _build_map(self, given: Any, schema: Schema | None) -> Data:
        if self.label or self.condition or not self.normal_scores:
            raise WganError(
                "data.source does not go with data.label, data.condition or data.normal_scores. "
                "Leave those out; for classes, train a map for each."
            )
        if isinstance(self.source, str) and type(given) is not tuple:
            given = given, existing_path(self.source, f"{self._accepts}, as data.source")
        if type(given) is not tuple or len(given) != 2:
            raise WganError(
                "data.source=true needs both sets, as in wgan.fit((target, source), ...). For a "
                "file, use data.source=<its path>."
            )
        target, source = (
            checked_points(self._named(rows, name, like), self.missing, is_new=schema is None)
            for rows, name, like in zip(
                given, ("The target", "The source"), (schema, _of_the_source(schema)), strict=True
            )
        )
        return assemble_map(target, source, self.holdout, self.unbalanced, schema)

    def _inputs(self, given: Any, schema: Schema) -> Inputs:
        rows = self._named(given, "The input", _of_the_source(schema))
        if rows.values.shape == schema.spec.shape:  # One row.
            rows = rows._replace(values=rows.values[None])
        complete = checked_points(rows, self.missing or [np.nan], is_new=False)
        if incomplete := len(rows.values) - len(complete.values):
            raise WganError(
                f"{rows.origin} has {incomplete:,} row(s) with a missing value, which a map cannot "
                "move. Fill or remove them."
            )
        rows = in_columns(complete, schema.spec.names, schema.spec.shape[0], "the run")
        require_the_sources_units(rows, schema)
        return Inputs(rows.origin, rows.values)

    def _named(self, given: Any, name: str, schema: Schema | None) -> Samples:
        """One of a map's sets. Messages give the `name` to one that has no path."""
        if is_path(given):
            return self._read(existing_path(given, self._accepts), Wanted(), schema)
        return self._read(given, Wanted(), schema)._replace(origin=name)

    def _reference(self, given: Any, schema: Schema) -> Split:
        samples = self._read(given, Wanted(self.label, self.condition, required=False), schema)
        samples = checked_points(samples, self.missing, is_new=True)
        (found,), (wanted,) = samples.values.shape[1:], schema.spec.shape
        if found != wanted:
            raise WganError(f"{given} has {found} columns; the run has {wanted}.")
        return as_reference(samples, schema)

    def _read(self, given: Any, wanted: Wanted, schema: Schema | None) -> Samples:
        if not is_table(given):
            return read_samples(given, self.key, wanted)
        from wgan.data._files.tables import files, numbers  # They load pandas, which is slow.

        sheet = files.read_sheet(given, self, like=schema.spec.reading if schema else UNREAD)
        if schema is None:
            sheet.require_no_flaw()
        names = schema.spec.names if schema else ()
        remedy = _ONLY_NUMBERS if self.source else numbers.USE_A_TABLE
        return numbers.to_samples(sheet, wanted, names, self.decimal, self.missing, remedy)


def _of_the_source(schema: Schema | None) -> Schema | None:
    """That by which a map's source is read, whose file may be written in another way."""
    if schema is None or not isinstance(spec := schema.spec, MapSpec):
        return schema
    return Schema(dataclasses.replace(spec, reading=spec.source_reading), schema.codec)


def _circle(angles: Array) -> Array:
    return np.stack([np.cos(angles), np.sin(angles)], 1)


_MIXTURES = {
    "gaussians8": (2 * _circle(np.arange(8) * np.pi / 4), 0.02),
    "gaussians25": (np.array(list(itertools.product([-4.0, -2, 0, 2, 4], repeat=2))), 0.05),
}


@dataclasses.dataclass
class Toy(DataSource):
    """The law `name`. With `standardise`, the model sees columns of mean 0 and variance 1."""

    name: Literal["ring", "gaussians8", "gaussians25", "moons", "swiss_roll"] = "ring"
    standardise: bool = True

    def load(self) -> Data:
        # NumPy never changes the legacy stream, so that these data stay the same for old runs.
        rng = np.random.RandomState(0)
        along, noise = rng.random_sample(_SIZE), rng.standard_normal((_SIZE, 2))
        if self.name in _MIXTURES:
            centres, sigma = _MIXTURES[self.name]
            points = centres[(along * len(centres)).astype(int)] + sigma * noise
        elif self.name == "ring":
            points = _circle(2 * np.pi * along) + 0.1 * noise
        elif self.name == "moons":
            lower = (along > 0.5)[:, None]
            points = _circle(2 * np.pi * along) + lower * np.array([1, 0.5]) + 0.05 * noise
        else:
            angles = 1.5 * np.pi * (1 + 2 * along)
            points = angles[:, None] * _circle(angles) / 7.5 + 0.035 * noise
        data = from_points(points.astype(np.float32), standardise=self.standardise)
        return dataclasses.replace(data, fingerprint=self.name, modes=_MIXTURES.get(self.name))
