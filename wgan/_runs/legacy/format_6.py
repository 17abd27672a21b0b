"""Data sources that read files as format 6 did, so that a run of it finds its own data."""

import io
from collections.abc import Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from wgan import data
from wgan.data import Array
from wgan.data._files.fields import FieldReader, without_lone_channel
from wgan.data._files.folders import parts_of
from wgan.data._files.images import ImageFiles
from wgan.data._files.missing import Settled
from wgan.data._files.recordings.recording import Recording
from wgan.data._files.recordings.sound import read_sound
from wgan.data._files.tiff import TIFF_SUFFIXES, as_stack, contents
from wgan.data._pairs.cutting import is_paired
from wgan.data._spec import Reading

__all__ = ["FieldSource", "ImageSource", "SignalSource"]


def _with_its_siblings(file: Path | io.BytesIO) -> Any:
    import tifffile

    return tifffile.TiffFile(file)


class _InSortedOrder:
    """Two folders were paired by their sorted names, and fewer values were taken for marks."""

    missing: Any

    def __post_init__(self) -> None:
        if is_paired(self):
            self.missing = Settled(getattr(self, "missing", None) or ())

    def _pairing(self, *_: Any, **__: Any) -> None:
        return None


class Images(ImageFiles):
    def _suffixes(self) -> Set[str]:
        return {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".ppm", ".pgm", *TIFF_SUFFIXES}

    def _open_tiff(self, content: io.BytesIO) -> Any:
        return _with_its_siblings(content)


class Fields(FieldReader):
    def suffixes(self) -> Set[str]:
        return {".png", *TIFF_SUFFIXES}

    def _picture(self, content: bytes) -> Array:
        import imagecodecs

        return np.asarray(imagecodecs.imread(content, ["png", "jpeg8", "bmp"]))

    def _tiff_stack(self, file: Path | io.BytesIO, origin: Path) -> Array:
        with _with_its_siblings(file) as tiff:
            return without_lone_channel(as_stack(contents(tiff, origin, False).planes))

    def _tiff_field(self, content: io.BytesIO, origin: Path) -> Array:
        with _with_its_siblings(content) as tiff:
            return without_lone_channel(np.ma.dstack(list(contents(tiff, origin, False).planes)))


@dataclass
class ImageSource(_InSortedOrder, data.ImageSource):
    _files = Images


@dataclass
class FieldSource(_InSortedOrder, data.FieldSource):
    _reader = Fields

    def _parts(self, files: Any) -> Array | None:
        return parts_of(files.names)


@dataclass
class SignalSource(_InSortedOrder, data.SignalSource):
    def _sound(self, path: Path, labelled: bool, like: Reading) -> Recording:
        return replace(read_sound(path, labelled, like, {".wav", ".wave"}), parts=None)
