"""`data=array`: vectors in a NumPy array, or in a table of numbers."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from wgan._runtime.errors import WganError
from wgan._runtime.ranges import Fraction
from wgan.data._base import Data, Schema, Split
from wgan.data._inputs import InputSource, Samples, Wanted, as_reference, is_table, read_samples
from wgan.data._missing import Markers
from wgan.data._normal_scores import fit_normal_scores
from wgan.data._points import assemble_points, checked_points, fit_standard
from wgan.data._reading import UNREAD
from wgan.data._table.dialect import DecimalMark, Header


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
        header: As for `TableSource`.
        separator: As for `TableSource`.
        decimal: As for `TableSource`.
        encoding: As for `TableSource`.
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
        from wgan.data._table import files, numbers  # They load pandas, which is slow.

        sheet = files.read_sheet(given, self, like=schema.spec.reading if schema else UNREAD)
        if schema is None:
            sheet.require_no_flaw()
        names = schema.spec.names if schema else ()
        return numbers.to_samples(sheet, wanted, names, self.decimal, self.missing)
