"""Sound files as recordings. libsndfile decodes them."""

import io
from collections.abc import Set
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from wgan._runtime import WganError, notify, reading
from wgan.data._base import Array
from wgan.data._files.folders import FileSet, classes_of, parts_of
from wgan.data._files.recordings.recording import Recording
from wgan.data._files.samples import is_path
from wgan.data._spec import Reading

SOUND_SUFFIXES = {f".{name.lower()}" for name in soundfile.available_formats()} - {".raw"}
SOUND_SUFFIXES |= {".wave", ".bwf", ".aif", ".aifc", ".oga", ".opus", ".sph"}
FULL_SCALES = {"uint8": 2**7, "int16": 2**15, "int32": 2**31, "float32": 1, "float64": 1}
_TYPES = {"PCM_U8": "uint8", "PCM_24": "int32", "PCM_32": "int32", "DOUBLE": "float64"}
_TYPES |= dict.fromkeys(("FLOAT", "VORBIS", "OPUS", "MPEG_LAYER_III"), "float32")


def is_sound(given: Any) -> bool:
    """A sound file, or a folder or zip that holds some."""
    return is_path(given) and (given.suffix.lower() in {*SOUND_SUFFIXES, ".zip"} or given.is_dir())


def read_sound(
    path: Path, labelled: bool, like: Reading, suffixes: Set[str] = SOUND_SUFFIXES
) -> Recording:
    """In the numbers of a run's own sound, if it is `like` one; or else in those of its files.

    In a folder, each file is a series, and the subfolders are the classes.
    """
    files = None
    if path.is_dir() or path.suffix.lower() == ".zip":
        files = FileSet(path, suffixes, "sound files")
        sounds = {name: _decoded(files.read(name), path / name) for name in files.names}
    elif labelled:
        raise WganError(f"{path} has no classes. Give a folder with a subfolder for each.")
    else:
        sounds = {"": _decoded(path.read_bytes(), path)}
    empty = [name for name, (values, _) in sounds.items() if not len(values)]
    if len(empty) == len(sounds):
        raise WganError(f"{path / empty[0]} holds no sound. Give a file that does.")
    for name in empty:
        notify(f"{path / name} is left out: it holds no sound.")
        del sounds[name]
    found = _shared_reading(path, sounds, like)
    values = np.concatenate(
        [_in_type(values, found["sound_type"]) for values, _ in sounds.values()]
    )
    owners = np.repeat(np.arange(len(sounds)), [len(values) for values, _ in sounds.values()])
    recording = Recording(
        path, values, owners[1:] == owners[:-1], rate=found["rate"], reading=found
    )
    if files is not None:
        files.names = list(sounds)
        recording.series, recording.series_names = owners, tuple(sounds)
        if labelled:
            recording.labels = np.array(classes_of(files, first_folder=False))[owners]
        if (parts := parts_of(files.names, fewest=1)) is not None:
            recording.parts = parts.astype(np.int8)[owners]
    return recording


def _decoded(content: bytes, origin: Path) -> tuple[Array, Reading]:
    """(frames, channels) with a full scale of 1."""
    with reading(origin, "a sound file, such as WAV or FLAC"):
        with soundfile.SoundFile(io.BytesIO(content)) as file:
            own = _TYPES.get(file.subtype, "int16")
            values = file.read(dtype=np.result_type(own, np.float32).name, always_2d=True)
        return values, {"rate": file.samplerate, "sound_type": own}


def _shared_reading(path: Path, sounds: dict[str, tuple[Array, Reading]], like: Reading) -> Reading:
    first, (example, usual) = next(iter(sounds.items()))
    rate = like.get("rate", usual["rate"])
    for name, (values, own) in sounds.items():
        if own["rate"] != rate:
            other = "the run's sound" if "rate" in like else first
            raise WganError(
                f"{path / name} has a rate of {own['rate']:,} Hz, and {other} has {rate:,}. "
                "Resample it."
            )
        if values.shape[1] != example.shape[1]:
            raise WganError(f"{path / name} and {first} differ in channels. Make them alike.")
    finest = max((own["sound_type"] for _, own in sounds.values()), key=list(FULL_SCALES).index)
    return {"rate": rate, "sound_type": like.get("sound_type", finest)}


def _in_type(values: Array, name: str) -> Array:
    if (scale := FULL_SCALES[name]) == 1:
        return values.astype(name, copy=False)
    steps = (values.astype(np.result_type(name, values.dtype)) * scale).round()
    return np.asarray(steps.clip(-scale, scale - 1) + (scale if name == "uint8" else 0), name)
