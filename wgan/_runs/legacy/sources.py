"""Data sources that read a file as formats before 6 did, so that a run finds its own data."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wgan import data
from wgan.data._base import Array, fingerprint
from wgan.data._image_files import ImageFiles
from wgan.data._images import ImageArray
from wgan.data._inputs import Wanted

if TYPE_CHECKING:  # They load pandas, which is slow.
    from wgan.data._grids.logs import LogReader
    from wgan.data._table.readings import Conventions
    from wgan.data._table.sheet import Sheet

__all__ = ["FieldSource", "ImageSource", "SignalSource", "TableSource"]


class _ImageFiles(ImageFiles):
    def _identifying(self, content: bytes) -> bytes:
        return content[:16384]

    def _pages_used(self, count: int) -> int:
        return 1


class _ImageArray(ImageArray):
    def fingerprint(self) -> str:
        return fingerprint(str(len(self)), self.values[:: max(1, self.values.nbytes // 2**28)])


@dataclass
class ImageSource(data.ImageSource):
    _files, _array = _ImageFiles, _ImageArray

    def _parts(self, images: Any) -> None:
        return None


@dataclass
class FieldSource(data.FieldSource):
    def _parts(self, files: Any) -> None:
        return None

    def _stack_in(self, path: Path) -> Array:
        return np.stack(_pages(path))

    def _field_in(self, content: io.BytesIO, origin: Path) -> Array:
        pages = _pages(content)
        return pages[0] if len(pages) == 1 else np.dstack(pages)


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
class SignalSource(data.SignalSource):
    def _reader_of(self, sheet: "Sheet", wanted: Wanted) -> "LogReader":
        from wgan._runs.legacy.tables import LogReaderByNames

        if not wanted.required:  # A file to score against is read as any is today.
            return super()._reader_of(sheet, wanted)
        return LogReaderByNames(self, sheet, wanted)


@dataclass
class TableSource(data.TableSource):
    """That of formats before 5."""

    def _conventions(self) -> "Conventions":
        from wgan._runs.legacy.tables import LiteralConventions

        return LiteralConventions(**vars(super()._conventions()))
