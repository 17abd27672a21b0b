"""Data sources that read a file as formats before 6 did, so that a run finds its own data."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wgan import data
from wgan._runs.legacy import format_6
from wgan.data import Array
from wgan.data._base import fingerprint
from wgan.data._files.samples import Wanted
from wgan.data._sources.images import ImageArray

if TYPE_CHECKING:  # They load pandas, which is slow.
    from wgan.data._files.recordings.logs import LogReader
    from wgan.data._files.tables.readings import Conventions
    from wgan.data._files.tables.sheet import Sheet

__all__ = ["FieldSource", "ImageSource", "SignalSource", "TableSource"]


class _ImageFiles(format_6.Images):
    def _identifying(self, content: bytes) -> bytes:
        return content[:16384]

    def _pages_used(self, count: int) -> int:
        return 1


class _ImageArray(ImageArray):
    def fingerprint(self) -> str:
        return fingerprint(str(len(self)), self.values[:: max(1, self.values.nbytes // 2**28)])


@dataclass
class ImageSource(format_6.ImageSource):
    _files, _array = _ImageFiles, _ImageArray

    def _parts(self, images: Any) -> None:
        return None


class _Fields(format_6.Fields):
    def _tiff_stack(self, file: Path | io.BytesIO, origin: Path) -> Array:
        return (
            np.stack(_pages(file)) if isinstance(file, Path) else super()._tiff_stack(file, origin)
        )

    def _tiff_field(self, content: io.BytesIO, origin: Path) -> Array:
        pages = _pages(content)
        return pages[0] if len(pages) == 1 else np.dstack(pages)


@dataclass
class FieldSource(format_6.FieldSource):
    _reader = _Fields

    def _parts(self, files: Any) -> None:
        return None


def _pages(file: Path | io.BytesIO) -> list[Array]:
    """One for each directory of the file, whatever its axes mean."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        full = [page.aspage() for page in tiff.pages if not page.aspage().is_reduced]
        if len(full) > 1 and (shaped := tiff.shaped_metadata) and len(shaped[0]["shape"]) > 2:
            whole = tiff.asarray()
            if whole.shape[-1] <= 8 < min(whole.shape[-3:-1]):
                return list(whole.reshape(-1, *whole.shape[-3:]))
        return [
            np.moveaxis(page.asarray(), 0, -1) if page.axes[0] == "S" else page.asarray()
            for page in full
        ]


@dataclass
class SignalSource(format_6.SignalSource):
    def _reader_of(self, sheet: "Sheet", wanted: Wanted, is_new: bool) -> "LogReader":
        from wgan._runs.legacy.tables import LogReaderByNames

        if not wanted.required:  # A file to score against is read as any is today.
            return super()._reader_of(sheet, wanted, is_new)
        return LogReaderByNames(self, sheet, wanted, is_new)


@dataclass
class TableSource(data.TableSource):
    """That of formats before 5."""

    def _conventions(self) -> "Conventions":
        from wgan._runs.legacy.tables import LiteralConventions

        return LiteralConventions(**vars(super()._conventions()))
