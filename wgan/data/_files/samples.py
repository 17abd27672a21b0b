"""What the readers are asked for and what they give, and samples from arrays."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset

from wgan._runtime import Count, WganError, reading
from wgan.data import _base
from wgan.data._base import Array, Schema, Split
from wgan.data._condition_vectors import attach_conditions
from wgan.data._files.arrays import is_numpy_file, read_conditions, read_labels, read_numpy
from wgan.data._files.folders import counting_order
from wgan.data._spec import UNREAD, Reading

IN_MEMORY = "`data`"  # What messages call an input that has no path.
DecimalMark = Literal["point", "comma", ".", ","]
Header = bool | Count | None  # A number is that of the header's line.


class Samples(NamedTuple):
    """Samples with what goes with each of them. `values` may be a masked array."""

    origin: object  # For messages.
    values: Array
    labels: Array | None = None
    conditions: Array | None = None
    names: tuple[str, ...] = ()  # Those of the last axis.
    notes: tuple[str, ...] = ()
    lines: Array | None = None  # Where each stands in its table.
    parts: Array | None = None  # The split of each, if the user has made one.
    files: tuple[str, ...] = ()  # In a folder, the name of each.
    reading: Reading = UNREAD
    labelled: Any = None  # The DataArray that they came from.

    def only(self, rows: Array) -> "Samples":
        """Some of them. What has the wrong length stays so, for its own check to find."""
        extras = {"labels": self.labels, "conditions": self.conditions, "parts": self.parts}
        fitting = {k: v[rows] for k, v in extras.items() if v is not None and len(v) == len(rows)}
        return self._replace(values=self.values[rows], lines=None, **fitting)  # type: ignore[arg-type]

    def as_counted(self) -> "Samples":
        """A folder's values in the order of the numbers in their names."""
        return self._replace(values=self.values[counting_order(self.files)]) if self.files else self


class Wanted(NamedTuple):
    """What `data.label` and `data.condition` ask for beside the samples."""

    label: bool | str = False
    condition: bool | Sequence[str] = False
    required: bool = True  # A file to score against need not have them.


def as_reference(samples: Samples, schema: Schema) -> Split:
    """Samples to score against, with their conditions if they have all that the run needs."""
    split = _base.shuffled(samples.values)
    return attach_conditions(split, schema.spec, samples.labels, samples.conditions)


class Items(tuple[Sequence[Any], ...]):
    """What a torch Dataset holds: its samples, and then each further part of its items."""

    @staticmethod
    def of(dataset: Dataset[Any]) -> "Items":
        with reading(f"the {type(dataset).__name__}", "samples, or (sample, label) pairs"):
            source: Any = dataset
            if not isinstance(dataset, IterableDataset):
                source = (dataset[index] for index in range(len(source)))
            rows = [item if isinstance(item, tuple | list) else (item,) for item in source]
            return Items(zip(*rows, strict=True))


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def is_frame(given: Any) -> bool:
    return "pandas" in sys.modules and isinstance(given, sys.modules["pandas"].DataFrame)


def is_table(given: Any) -> bool:
    """A DataFrame, or any file but NumPy's."""
    return not is_numpy_file(given) if is_path(given) else is_frame(given)


def as_array(given: Any) -> Array:
    """Masks are kept, also those of a list's items."""
    if isinstance(given, torch.Tensor):
        given = given.detach().cpu()
        return (given.float() if given.dtype == torch.bfloat16 else given).numpy()
    if isinstance(given, list | tuple) and given and hasattr(given[0], "shape"):
        parts = [as_array(item) for item in given]
        return (np.ma.stack if any(map(np.ma.is_masked, parts)) else np.stack)(parts)
    return given if np.ma.is_masked(given) else np.asarray(given)


def read_samples(given: Any, key: str | None, wanted: Wanted) -> Samples:
    """From an npy or npz file, an array, or a tuple of the samples and what goes with them."""
    origin = given if is_path(given) else IN_MEMORY
    labelled = _base.label_switch(wanted.label)
    if not isinstance(wanted.condition, bool) and wanted.condition:
        raise WganError(f"data.condition names columns, and {origin} has none. Set it to true.")
    if not is_path(given):
        return _from_memory(given, labelled, bool(wanted.condition))
    values = read_numpy(given, key)
    labels = read_labels(given) if labelled else None
    conditions = read_conditions(given) if wanted.condition else None
    if wanted.required and labelled and labels is None:
        raise WganError(
            f"data.label=true needs an npz file with a `labels` array; {given} has none."
        )
    if wanted.required and wanted.condition and conditions is None:
        raise no_conditions(given)
    return Samples(origin, values, labels, conditions)


def no_conditions(path: Path) -> WganError:
    return WganError(
        f"data.condition cannot be found in {path}. Use data.condition=true with an npz file that "
        "has a `conditions` array, or name the columns of a table, as in data.condition=[a,b]."
    )


def _from_memory(given: Any, labelled: bool, conditioned: bool) -> Samples:
    extras = ["labels"] * labelled + ["conditions"] * conditioned
    if isinstance(given, Items):
        parts = given[: 1 + len(extras)]
    else:
        parts = given if extras and isinstance(given, tuple) else (given,)
    if len(parts) != 1 + len(extras):
        raise WganError(
            f"The options ask for {' and '.join(extras) or 'samples'}. Pass "
            f"({', '.join(['samples', *extras])}), or a Dataset of such items."
        )
    with reading(IN_MEMORY, "samples of one shape, or (sample, label) pairs"):
        values, *others = map(as_array, parts)
    if values.dtype.kind not in "fiub":
        raise WganError(
            f"{IN_MEMORY} takes numbers, a DataFrame or a path; mixed columns need a DataFrame."
        )
    found = dict(zip(extras, others, strict=True))
    return Samples(IN_MEMORY, values, found.get("labels"), found.get("conditions"))


class Dialect(Protocol):
    """The options that say how a table's file is written. What is None is detected."""

    header: Header
    separator: str | None
    decimal: DecimalMark | None
    encoding: str | None
