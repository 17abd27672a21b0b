"""Signals, fields and volumes as files. A large sample is written piece by piece."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from wgan._kinds import base
from wgan._runs.sampler import Samples
from wgan._runtime import WganError
from wgan.data import Array, GridSpec, Spec
from wgan.data._files.tables.column import defused
from wgan.data._files.tiff import tags_for
from wgan.data._grids.samples import channel_names
from wgan.data._spec import csv_marks

_LARGEST_PLAIN_TIFF = 2**32 - 2**26
_LARGEST_PICTURE = 2**28


def _spec(samples: Samples) -> GridSpec:
    assert isinstance(samples.sampler.spec, GridSpec)
    return samples.sampler.spec


def _frames(samples: Samples) -> Iterator[Any]:
    """A row for each step of each signal."""
    import pandas as pd

    spec, start = _spec(samples), 0
    (length,), names = samples.grid or spec.window, channel_names(spec)
    counters = [name if name not in names else f"{name} number" for name in ("sample", "step")]
    for piece in samples.pieces():
        rows = piece.reshape(-1, spec.channels)
        places = np.divmod(np.arange(start, start + len(rows)), length)
        index, start = pd.MultiIndex.from_arrays(places, names=counters), start + len(rows)
        yield pd.DataFrame(rows, index, names).reset_index()


def write_csv(path: Path, samples: Samples) -> None:
    save_csv(path, _frames(samples), _spec(samples))


def save_csv(path: Path, frames: Iterator[Any], spec: Spec) -> None:
    separator, decimal = csv_marks(spec.reading)
    with path.open("w", encoding="utf-8", newline="") as file:
        for index, frame in enumerate(frames):
            header = [*map(defused, frame.columns)] if index == 0 else False
            frame.to_csv(
                file,
                sep=separator,
                decimal=decimal,
                index=False,
                header=header,
                lineterminator="\n",
            )


def write_parquet(path: Path, samples: Samples) -> None:
    base.write_parquet(path, _frames(samples))


def write_wav(path: Path, samples: Samples) -> None:
    _require_rate(samples)
    if samples.count > 1:
        raise WganError("A WAV file holds one signal. Add n=1, or give a folder as out=.")
    _save_sound(path, next(samples.blocks())[1][0], samples)


def write_wav_folder(path: Path, samples: Samples) -> None:
    _require_rate(samples)
    for file, signal in _numbered(path, ".wav", samples):
        _save_sound(file, signal, samples)


def _require_rate(samples: Samples) -> None:
    if not round(_spec(samples).rate):
        raise WganError(
            "This run does not know its steps a second, which WAV files need. Write .npy or .csv; "
            "or train on a sound file, or with data.rate=."
        )


def _save_sound(path: Path, signal: Array, samples: Samples) -> None:
    """In the numbers of the run's own sound. Any others are brought within full scale."""
    from scipy.io import wavfile  # libsndfile would write the time of day into a file of floats.

    spec, codec = _spec(samples), samples.sampler.codec
    if "sound_type" not in spec.reading and signal.dtype.name not in ("uint8", "int16"):
        peak = np.abs(codec.limits()).max()
        are_whole = bool((codec.settings()["ticks"] == 1).all())
        if are_whole and 1 < peak < 2**15:
            signal = signal.astype(np.int16)
        else:
            signal = signal / 2 ** math.ceil(math.log2(max(1, peak)))
    is_standard = signal.dtype.name in ("uint8", "int16", "int32")
    wavfile.write(path, round(spec.rate), signal if is_standard else signal.astype(np.float32))


def write_tiff(path: Path, samples: Samples) -> None:
    """A page for each field, or for each slice of each volume."""
    spec = _spec(samples)
    several = (samples.count,) if samples.count > 1 else ()
    save_tiff(path, samples.pieces(), (*several, *(samples.grid or spec.window)), spec)


def write_tiff_folder(path: Path, samples: Samples) -> None:
    spec = _spec(samples)
    for file, field in _numbered(path, ".tif", samples):
        save_tiff(file, iter([field]), samples.grid or spec.window, spec)


def _numbered(folder: Path, suffix: str, samples: Samples) -> Iterator[tuple[Path, Array]]:
    for start, block in samples.blocks():
        folder.mkdir(parents=True, exist_ok=True)
        yield from ((folder / f"{i:06d}{suffix}", one) for i, one in enumerate(block, start))


def save_tiff(path: Path, pieces: Iterator[Array], grid: tuple[int, ...], spec: GridSpec) -> None:
    import tifffile

    first, channels = next(pieces), spec.channels
    dtype = np.dtype(np.uint8) if first.dtype == bool else first.dtype
    shape = (*grid, channels) if channels > 1 else grid
    is_big = math.prod(shape) * dtype.itemsize > _LARGEST_PLAIN_TIFF
    fits_imagej = channels == 1 and dtype.char in "BHhf" and not is_big
    offset, _ = tifffile.imwrite(
        path,
        shape=shape,
        dtype=dtype,
        photometric="rgb" if (channels, dtype.kind) == (3, "u") else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        bigtiff=is_big,
        returnoffset=True,
        **tags_for(spec.reading, "TZYX"[-len(grid) :], fits_imagej),
    )
    with path.open("r+b") as file:
        file.seek(offset)
        for piece in itertools.chain([first], pieces):
            file.write(piece.tobytes())


def write_picture(path: Path, samples: Samples) -> None:
    """A figure of some samples; but a field of a given size becomes a picture of that size."""
    from wgan._kinds._grids import figures
    from wgan._plots import style

    spec = _spec(samples)
    if samples.grid is not None and len(samples.grid) == 2:
        _save_pixels(path, samples)
        return
    with style.applied():
        figure = figures.comparison(spec, None, next(samples.blocks())[1]).content
        figure.savefig(path, format="png")  # type: ignore[union-attr]


def _save_pixels(path: Path, samples: Samples) -> None:
    spec = _spec(samples)
    example = samples.sampler.sample(1)
    is_grey = spec.channels == 1 and example.dtype.name in ("bool", "uint8", "uint16")
    fits = samples.count == 1 and math.prod(samples.grid or ()) <= _LARGEST_PICTURE
    if not fits or not (is_grey or (spec.channels <= 4 and example.dtype == np.uint8)):
        raise WganError("A PNG file holds one field of 8-bit or 16-bit values. Use .tif or .npy.")
    field = samples.whole()[0]
    Image.fromarray(field.reshape(field.shape[:2]) if is_grey else field).save(path, "PNG")
