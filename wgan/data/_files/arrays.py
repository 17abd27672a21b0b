"""Reading npy, npz and IDX files, within limits and without unpickling."""

import gzip
import math
import struct
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile

from wgan._runtime import WganError, reading, suggest
from wgan._runtime.machine import total_memory
from wgan.data._base import Array

_LABEL_KEYS = ("labels", "label", "y")


def check_unpacked_size(path: Path, size: int) -> None:
    limit = total_memory() // 4
    if size > limit:
        raise WganError(
            f"{path} unpacks to {size / 1e9:,.1f} GB, over the limit of a quarter of the memory "
            f"({limit / 1e9:.1f} GB). Use a part of it; images may also come as npy or a folder."
        )


def is_numpy_file(path: Path) -> bool:
    if path.suffix.lower() in (".npy", ".npz") or not path.is_file():
        return path.is_file()
    with path.open("rb") as file:
        return file.read(6) == b"\x93NUMPY"


def _is_archive(path: Path) -> bool:
    """By its start, as `np.load` tells. An array's values may happen to look like a zip's end."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def read_numpy(path: Path, key: str | None = None) -> Array:
    """An npy file, which is mapped and not read; or an npz file, in which `key` picks an array."""
    with reading(path, "an npy or npz file of numbers, in which no row is ragged"):
        if not _is_archive(path):
            return np.lib.format.open_memmap(path, mode="r")
        with np.load(path, allow_pickle=False) as archive:
            check_unpacked_size(path, sum(entry.file_size for entry in archive.zip.infolist()))
            return archive[_samples_key(path, archive, key)]


def _samples_key(path: Path, archive: NpzFile, chosen: str | None) -> str:
    keys = archive.files
    if chosen is not None:
        if chosen not in keys:
            raise WganError(f"{path} has no array {chosen!r}. {suggest(chosen, keys)}")
        return chosen
    label_key = next((key for key in _LABEL_KEYS if key in keys), None)
    others = [key for key in keys if key != label_key]
    candidates = [key for key in others if key not in ("conditions", "given")] or others
    axes = {key: archive[key].ndim for key in candidates} if len(candidates) > 1 else {}
    # Beside the samples, a file often says where or when each was taken.
    deepest = [key for key in axes if axes[key] == max(axes.values())] or candidates
    if len(deepest) != 1:
        raise WganError(f"{path} holds the arrays {candidates}. Choose one with data.key=.")
    return deepest[0]


def read_labels(path: Path) -> Array | None:
    return _beside_the_samples(path, _LABEL_KEYS)


def read_conditions(path: Path) -> Array | None:
    return _beside_the_samples(path, ("conditions",))


def read_given(path: Path) -> Array | None:
    return _beside_the_samples(path, ("given",)) if path.suffix.lower() == ".npz" else None


def _beside_the_samples(path: Path, keys: tuple[str, ...]) -> Array | None:
    if not _is_archive(path):
        return None
    with reading(path, "an npz file of numbers"), np.load(path, allow_pickle=False) as archive:
        return next((archive[key] for key in keys if key in archive.files), None)


def read_idx(path: Path) -> Array:
    with reading(path, "an IDX file of bytes, gzipped or not"):
        with path.open("rb") as file:
            zipped = file.read(2) == b"\x1f\x8b"
        with gzip.open(path) if zipped else path.open("rb") as file:
            magic = file.read(4)
            if magic[:3] != b"\0\0\x08":
                raise ValueError("it does not start like one")
            shape = struct.unpack(f">{magic[3]}I", file.read(4 * magic[3]))
            check_unpacked_size(path, math.prod(shape))
            return np.frombuffer(file.read(math.prod(shape) + 1), np.uint8).reshape(shape)
