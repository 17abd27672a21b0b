"""WAV files as recordings."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from wgan._runtime.errors import WganError, reading
from wgan.data._base import Array
from wgan.data._folders import FileSet
from wgan.data._grids.recording import Recording
from wgan.data._image_classes import classes_of
from wgan.data._inputs import is_path


def is_sound(given: Any) -> bool:
    """A WAV file, or a folder or zip that holds some."""
    if not is_path(given):
        return False
    return given.suffix.lower() in (".wav", ".wave", ".zip") or given.is_dir()


def read_sound(path: Path, labelled: bool) -> Recording:
    """In the files' own numbers. In a folder, the subfolders are the classes."""
    if path.suffix.lower() in (".wav", ".wave") and not path.is_dir():
        if labelled:
            raise WganError(f"{path} has no classes. Give a folder with a subfolder for each.")
        sounds, classes = [_decoded(path, path)], None
    else:
        files = FileSet(path, {".wav", ".wave"}, "WAV files")
        sounds = [_decoded(io.BytesIO(files.read(name)), path / name) for name in files.names]
        classes = classes_of(files, first_folder=False) if labelled else None
    if len({(rate, values.shape[1], values.dtype) for rate, values in sounds}) > 1:
        raise WganError(f"The files of {path} differ in rate, channels or depth. Make them alike.")
    owners = np.repeat(np.arange(len(sounds)), [len(values) for _, values in sounds])
    values = np.concatenate([values for _, values in sounds])
    labels = None if classes is None else np.array(classes)[owners]
    return Recording(path, values, owners[1:] == owners[:-1], labels, rate=sounds[0][0])


def _decoded(file: Path | io.BytesIO, origin: Path) -> tuple[int, Array]:
    from scipy.io import wavfile

    with reading(origin, "a WAV file that is not compressed"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Chunk .* not understood")  # Recorders add their own.
        rate, values = wavfile.read(file)
    return rate, values[:, None] if values.ndim == 1 else values
