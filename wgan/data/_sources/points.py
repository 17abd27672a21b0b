"""`data=array`: vectors in an array or in a table of numbers; and the built-in laws in a plane."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from wgan._runtime import Fraction, WganError
from wgan.data._base import Array, Data, DataSource, Schema, Split
from wgan.data._files.missing import Markers
from wgan.data._files.samples import (
    DecimalMark,
    Header,
    Samples,
    Wanted,
    as_reference,
    is_table,
    read_samples,
)
from wgan.data._points.assembly import assemble_points, checked_points, fit_standard, from_points
from wgan.data._points.normal_scores import fit_normal_scores
from wgan.data._sources.base import InputSource
from wgan.data._spec import UNREAD

_SIZE = 220_000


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

    _accepts = "an npy, npz, CSV or Parquet file"

    def _build(self, given: Any, schema: Schema | None) -> Data:
        samples = self._read(given, Wanted(self.label, self.condition), schema)
        samples = checked_points(samples, self.missing, is_new=schema is None)
        fit = fit_normal_scores if self.normal_scores else fit_standard
        return assemble_points(samples, self.holdout, fit, schema)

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
        return numbers.to_samples(sheet, wanted, names, self.decimal, self.missing)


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
