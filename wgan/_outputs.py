"""Writing samples block by block. A file appears only once it is whole."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from wgan._errors import WganError
from wgan._plots import thumbnails
from wgan._run import replacing
from wgan._sampler import Sampler
from wgan.data._base import Array
from wgan.data._table.codec import TableCodec

Blocks = Iterator[Array]
Writer = Callable[[Path, Sampler, Blocks, int], None]
_MAX_GRID_PIXELS = 64_000_000


def write(out: Path, sampler: Sampler, blocks: Blocks, count: int) -> None:
    kind, suffix = sampler.spec.kind, "" if out.is_dir() else out.suffix.lower()
    blocks = itertools.chain([next(blocks)], blocks)  # A bad label fails before anything is made.
    if kind == "images" and not suffix:
        _write_folder(out, blocks)
    elif suffix in _WRITERS[kind]:
        with replacing(out) as scratch:
            _WRITERS[kind][suffix](scratch, sampler, blocks, count)
    else:
        formats = ", ".join([*_WRITERS[kind], *["a folder"] * (kind == "images")])
        raise WganError(f"out={out} is no format for {kind}. Use one of: {formats}.")


def _write_npy(path: Path, sampler: Sampler, blocks: Blocks, count: int) -> None:
    with path.open("wb") as file:
        for index, block in enumerate(blocks):
            if index == 0:
                shape = (count, *block.shape[1:])
                header = {"descr": block.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(block.tobytes())


def _write_points_csv(path: Path, sampler: Sampler, blocks: Blocks, count: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(",".join(f"x{index}" for index in range(sampler.spec.shape[0])) + "\n")
        for block in blocks:
            np.savetxt(file, block, "%.9g" if block.dtype == np.float32 else "%.17g", ",")


def _write_scatter(path: Path, sampler: Sampler, blocks: Blocks, count: int) -> None:
    from wgan._plots import points, style

    with style.applied():
        points.samples_alone(np.concatenate(list(blocks))).savefig(path, format="png")


def _write_grid(path: Path, sampler: Sampler, blocks: Blocks, count: int) -> None:
    if count * np.prod(sampler.spec.shape[1:]) > _MAX_GRID_PIXELS:
        raise WganError(
            f"n={count} is too many for one picture. Lower n, or write a folder or .npy."
        )
    Image.fromarray(thumbnails.grid(np.concatenate(list(blocks)))).save(path, "PNG")


def _write_folder(path: Path, blocks: Blocks) -> None:
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise WganError(f"{path} exists and is not empty. Choose another out= folder.")
    path.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(itertools.chain.from_iterable(blocks)):
        Image.fromarray(image.squeeze(2) if image.shape[2] == 1 else image).save(
            path / f"{index:06d}.png"
        )


def _write_table_csv(path: Path, sampler: Sampler, blocks: Blocks, count: int) -> None:
    from wgan.data._table.frames import to_csv

    assert isinstance(sampler.codec, TableCodec)
    with path.open("w", encoding="utf-8", newline="") as file:
        for index, block in enumerate(blocks):
            file.write(to_csv(sampler.codec.columns, block, index * sampler.block_size))


def _write_parquet(path: Path, sampler: Sampler, blocks: Blocks, count: int) -> None:
    import pyarrow
    from pyarrow import parquet

    from wgan.data._table.frames import to_frame

    assert isinstance(sampler.codec, TableCodec)
    columns, size = sampler.codec.columns, sampler.block_size
    frames = (to_frame(columns, block, index * size) for index, block in enumerate(blocks))
    tables = (pyarrow.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with path.open("wb") as file, parquet.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


_WRITERS: dict[str, dict[str, Writer]] = {
    "points": {".npy": _write_npy, ".csv": _write_points_csv, ".png": _write_scatter},
    "images": {".npy": _write_npy, ".png": _write_grid},
    "table": {".csv": _write_table_csv, ".parquet": _write_parquet},
}
