"""Reading npy, npz and IDX files, within limits and without unpickling."""

import gzip
import math
import struct
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil

from wgan._runtime.errors import WganError, reading, suggest
from wgan.data._base import Array

_LABEL_KEYS = ("labels", "label", "y")


def check_unpacked_size(path: Path, size: int) -> None:
    limit = psutil.virtual_memory().total // 4
    if size > limit:
        raise WganError(
            f"{path} unpacks to {size / 1e9:,.1f} GB, over the limit of a quarter of the memory "
            f"({limit / 1e9:.1f} GB). Use a part of it; images may also come as npy or a folder."
        )


def read_numpy(path: Path, key: str | None, labelled: bool) -> tuple[Array, Array | None]:
    """The samples of an npy file (mapped, not read) or an npz file, and the latter's labels."""
    with reading(path, "an npy or npz file of numbers, in which no row is ragged"):
        if not zipfile.is_zipfile(path):
            values, labels = np.lib.format.open_memmap(path, mode="r"), None
        else:
            with np.load(path, allow_pickle=False) as archive:
                check_unpacked_size(path, sum(each.file_size for each in archive.zip.infolist()))
                label_key = next((name for name in _LABEL_KEYS if name in archive.files), None)
                names = [name for name in archive.files if name not in (label_key, "conditions")]
                names = names or [name for name in archive.files if name != label_key]
                if key is None and len(names) != 1:
                    raise WganError(f"{path} holds the arrays {names}. Choose one with data.key=.")
                if key is not None and key not in archive.files:
                    raise WganError(f"{path} has no array {key!r}. {suggest(key, archive.files)}")
                values = archive[key or names[0]]
                labels = archive[label_key] if labelled and label_key else None
    if labelled and labels is None:
        raise WganError(
            f"data.label=true needs an npz file with a `labels` array; {path} has none."
        )
    return values, labels


def read_conditions(path: Path, condition: bool | Sequence[str]) -> Array | None:
    """What `data.condition` asks of a file that has no named columns."""
    if not condition:
        return None
    if condition is True and path.suffix.lower() == ".npz":
        with reading(path, "an npz file of numbers"), np.load(path, allow_pickle=False) as archive:
            if "conditions" in archive.files:
                return archive["conditions"]
    raise WganError(
        f"data.condition cannot be found in {path}. Use data.condition=true with an npz file that "
        "has a `conditions` array, or name the columns of a table, as in data.condition=[a,b]."
    )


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
