"""What `wgan.fit` is given, turned into a file and the overrides that read it."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset

from wgan._config.overrides import Override
from wgan._runtime.errors import WganError, reading
from wgan.data._arrays import read_numpy
from wgan.data._base import Array, existing_path
from wgan.data._table.column import TABLE_SUFFIXES

_EXTRAS = {"data.label": "labels", "data.condition": "conditions"}


def describe(data: Any, scratch: Path, given: Sequence[Override]) -> tuple[list[Override], bool]:
    """The overrides that select `data`, and whether it had to be written into `scratch`."""
    said = {each.key: each.value for each in given}
    if data is None:
        return [], False
    if isinstance(data, str | os.PathLike):
        path = existing_path(Path(data), "an array, a table or images")
    elif "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        from wgan.data._table.typed import write_frame

        path = write_frame(data, scratch / "input.parquet")
    else:
        extras = [name for option, name in _EXTRAS.items() if said.get(option) is True]
        path = _write_arrays(data, scratch, extras)
    source = said.get("data") or ("signals" if said.get("data.window") else None)
    source = source or _source(path, said.get("data.key"))
    implied = [Override("data", source), Override("data.path", str(path), literal=True)]
    return implied, path.parent == scratch


def _source(path: Path, key: str | None) -> str:
    if path.suffix.lower() in (".npy", ".npz"):
        return "array" if read_numpy(path, key, False)[0].ndim <= 2 else "images"
    return "table" if path.suffix.lower() in TABLE_SUFFIXES and path.is_file() else "images"


def as_array(item: Any) -> Array:
    if isinstance(item, torch.Tensor):
        item = item.detach().cpu()
        return (item.float() if item.dtype == torch.bfloat16 else item).numpy()
    return np.asarray(item)


def _items(dataset: Any) -> Iterable[Any]:
    iterable = isinstance(dataset, IterableDataset)
    return dataset if iterable else (dataset[index] for index in range(len(dataset)))


def _write_arrays(data: Any, scratch: Path, extras: list[str]) -> Path:
    """`extras` names what follows the samples in a tuple, or in each item of a Dataset."""
    wanted = ["samples", *extras]
    with reading(f"the {type(data).__name__}", "samples of one shape, or (sample, label) pairs"):
        if isinstance(data, Dataset):
            rows = [item if isinstance(item, tuple | list) else (item,) for item in _items(data)]
            columns = list(zip(*rows, strict=True))[: len(wanted)]
            arrays = [np.stack([as_array(item) for item in column]) for column in columns]
        else:
            arrays = list(map(as_array, data if extras and isinstance(data, tuple) else [data]))
        values = arrays[0]
    if values.dtype.kind not in "fiub":
        raise WganError(
            "fit takes numbers, a DataFrame, a Dataset or a path; mixed columns need a DataFrame."
        )
    if len(arrays) != len(wanted):
        options = " and ".join(f"{key}=true" for key, name in _EXTRAS.items() if name in extras)
        raise WganError(
            f"{options} needs {' and '.join(extras)}. Pass ({', '.join(wanted)}), or a Dataset "
            "of such items."
        )
    if not extras:
        np.save(scratch / "input.npy", values)
        return scratch / "input.npy"
    plain: Any = [each.astype(str) if each.dtype == object else each for each in arrays]
    np.savez(scratch / "input.npz", **dict(zip(wanted, plain, strict=True)))
    return scratch / "input.npz"
