"""What a data source gives to the rest of the application."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wgan._runtime import WganError
from wgan._runtime.errors import NotAtHandError
from wgan._runtime.randomness import stream
from wgan.data._condition import Condition
from wgan.data._spec import Spec

Array = NDArray[Any]
Indices = NDArray[np.int64]
MAX_CLASSES = 1000
MIN_SAMPLES = 8
TRAIN, VALIDATION, TEST = range(3)


class Codec(nn.Module):
    """Between the user's units and the model's. `forward` decodes, and is exported too."""

    noise_size = 0  # Standard normal numbers that decoding one sample takes.
    dither_size = 0  # Uniform numbers that encoding one training sample takes.

    def encode(self, values: Array) -> Tensor:
        uniform = stream(0, "dither").random((len(values), self.dither_size))
        return self.dithered(torch.tensor(values), torch.from_numpy(uniform))

    def dithered(self, values: Tensor, uniform: Tensor) -> Tensor:
        """On any device. Where a value stands for a range, `uniform` picks a place in it."""
        raise NotImplementedError

    def forward(self, samples: Tensor, noise: Tensor, labels: Tensor | None) -> Tensor:
        raise NotImplementedError

    def limits(self) -> tuple[Array, Array]:
        """Along the last axis, the range of values that the model has been shown."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments as plain values, for a checkpoint."""
        raise NotImplementedError


class Store(Protocol):
    """Samples in the user's units, in memory or read on demand."""

    def __len__(self) -> int: ...
    def __getitem__(self, indices: Indices, /) -> Array: ...


@dataclass(frozen=True)
class Split:
    """The samples of a `store` that train, validate or test, as `indices` into it."""

    store: Store
    indices: Indices
    all_labels: Array | None = None  # As in a `Condition`.
    # Not 0 if samples share places. In a recording, those whose indices are so near do.
    overlap: int = 0
    source: "Split | None" = None  # For a map: the rows of the same store to move onto these.

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def in_memory(self) -> bool:
        return getattr(self.store, "in_memory", isinstance(self.store, np.ndarray))

    def values(self, rows: Indices | slice = slice(None)) -> Array:
        return self.store[self.indices[rows]]

    def condition(self, rows: Indices | slice = slice(None)) -> Condition:
        known = self.all_labels
        return Condition.of(None if known is None else torch.from_numpy(known[self.indices[rows]]))


def shuffled(store: Store) -> Split:
    return Split(store, stream(0, "split").permutation(len(store)))


@dataclass(frozen=True)
class Data:
    """Loaded data; make it with `from_points` or `from_images`. Its fields are private.

    Each split is in a random order. Validation steers training; test is for the final scores.
    """

    spec: Spec
    codec: Codec
    train: Split
    validation: Split
    test: Split
    fingerprint: str
    notes: tuple[str, ...] = ()
    modes: tuple[Array, float] | None = None  # A toy mixture's centres and σ.
    withheld: dict[str, list[str]] | None = None  # The real labels of a table's groups.

    def _all_rows(self) -> Split:
        """Those of other data than a run's, to score it on."""
        return _joined([self.train, self.validation, self.test])


def _joined(splits: Sequence[Split]) -> Split:
    sources = [split.source for split in splits if split.source is not None]
    indices = np.concatenate([split.indices for split in splits])
    return replace(splits[0], indices=indices, source=_joined(sources) if sources else None)


class Schema(NamedTuple):
    """What a run stores of its data: enough to read it again without guessing anything."""

    spec: Spec
    codec: Codec


class DataSource:
    """Its constructor takes the options of its YAML file, and reads nothing."""

    def load(self) -> Data:
        raise NotImplementedError

    def load_like(self, path: Path, schema: Schema) -> Split:
        """The file at `path` in the units of a run's `schema`, to score against."""
        raise WganError("against= is not supported for this kind of data. Leave it out.")

    def _load(self, given: Any, schema: Schema | None) -> Data:
        """From what the caller has `given` in memory, if anything; by a stored run's `schema`."""
        if given is not None:
            raise WganError(
                f"{type(self).__name__} finds its own data. Pass none, or choose data=array, "
                "table, images, signals or fields."
            )
        return self.load()


def existing_path(path: str | Path | None, what: str) -> Path:
    if path is None:
        raise NotAtHandError(f"data.path is missing. Add data.path=<{what}>.")
    found = Path(path).expanduser()
    if not found.exists():
        raise NotAtHandError(f"{found} does not exist. Give the path of {what}.")
    if not (found.is_file() or found.is_dir()):
        raise NotAtHandError(f"{found} is a device or a pipe. Give the path of {what}.")
    if found.is_file() and found.stat().st_size == 0:
        raise NotAtHandError(f"{found} is empty. Give the path of {what}.")
    return found


def label_switch(label: bool | str) -> bool:
    """`data.label` for a file without named columns, where 0 might be meant as the first one."""
    word = str(label).lower()
    if word not in ("true", "yes", "on", "t", "y", "1", "false", "no", "off", "f", "n"):
        raise WganError(
            f"data.label={label} cannot pick a column or a class of this file. Use "
            "data.label=true, which takes the labels that come with it, or leave it out."
        )
    return word not in ("false", "no", "off", "f", "n")


def split(
    store: Store,
    labels: Indices | None,
    holdout: float | None,
    groupings: Sequence[Array] = (),
    parts: Array | None = None,
) -> list[Split]:
    """Train, validation and test. The split depends on the data alone, not on the run's seed.

    Every class, and as far as there is room every group of each grouping, stays in training.
    `parts` gives each sample's split, where the user has made one.
    """
    if parts is not None:
        return _split_as_given(store, labels, holdout, parts)
    count = len(store)
    if count < MIN_SAMPLES:
        raise WganError(f"The data has {count} samples; training needs at least {MIN_SAMPLES}.")
    usual = min(max(count / 10, min(count / 5, 400)), 20_000)
    held_out = usual if holdout is None else holdout * count
    each = min(max(2, round(held_out / 2)), count // 2 - 2)
    order = stream(0, "split").permutation(count)[::-1]
    needed = np.zeros(count, int)  # 1 for the last row of a group, and 2 for that of a class.
    for groups in groupings:
        needed[np.unique(groups[order], return_index=True)[1]] = 1
    if labels is not None:
        needed[np.unique(labels[order], return_index=True)[1]] = 2
    if (needed < 2).sum() < 2 * each:
        raise WganError(f"There are too many classes for {count} samples. Leave out data.label.")
    order = order[::-1][np.argsort(needed[::-1], kind="stable")]
    rows = order[2 * each :], order[:each], order[each : 2 * each]
    return [Split(store, indices, labels) for indices in rows]


def _split_as_given(
    store: Store, labels: Indices | None, holdout: float | None, parts: Array
) -> list[Split]:
    """A lone held-out part is the test. Validation then takes some of the training part."""
    order = stream(0, "split").permutation(len(store))
    train, validation, test = (order[parts[order] == part] for part in (TRAIN, VALIDATION, TEST))
    if labels is not None and (untaught := ~np.isin(labels, labels[train])).any():
        raise WganError(
            f"{untaught.sum():,} held-out samples are of a class that the training folder lacks. "
            "Remove them, or give the training folder alone."
        )
    if len(test) < 2:
        validation, test = test, validation
    if len(validation) < 2:
        inner = split(train, None if labels is None else labels[train], holdout)
        validation = train[inner[VALIDATION].indices]
        train = train[np.r_[inner[TRAIN].indices, inner[TEST].indices]]
    return [Split(store, indices, labels) for indices in (train, validation, test)]


def describe_parts(parts: Array | None) -> list[str]:
    if parts is None:
        return []
    return [f"The {(parts != TRAIN).sum():,} files in test and validation folders are held out."]


def number_classes(labels: Sequence[Any] | Array | None, count: int) -> tuple[Indices | None, Any]:
    """Each label's index among the sorted classes, and the classes' fields of a `Spec`."""
    if labels is None:
        return None, {}
    if np.ma.is_masked(labels):
        raise WganError("Some labels are masked. Leave those samples out, or give them a class.")
    given = np.asarray(labels)
    given = given.astype(str) if given.dtype == object else given
    given = given[:, 0] if given.shape[1:] == (1,) else given
    if given.shape != (count,):
        raise WganError(
            f"The labels have shape {given.shape}; give one for each of {count} samples."
        )
    if given.dtype.kind == "f":
        if not (np.isfinite(given) & (given == given.round())).all():
            raise WganError("The labels must be whole numbers or names, without gaps.")
        given = given.astype(np.int64)
    names, indices, counts = np.unique(given, return_inverse=True, return_counts=True)
    if len(names) > MAX_CLASSES:
        raise WganError(f"There are {len(names):,} classes; data.label allows {MAX_CLASSES:,}.")
    fields = {"classes": tuple(map(str, names)), "class_shares": tuple((counts / count).tolist())}
    return indices.astype(np.int64), fields


def fingerprint(*parts: Array | str | None) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(str(part.shape).encode())
            rows = max(1, 2**26 * len(part) // max(1, part.nbytes))  # A mapped file may be huge.
            for start in range(0, len(part), rows):
                digest.update(np.ascontiguousarray(part[start : start + rows]).data)
        else:
            digest.update(str(part).encode(errors="surrogateescape"))
    return digest.hexdigest()
