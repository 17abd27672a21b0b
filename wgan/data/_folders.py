"""The files of some types in a folder or a zip archive."""

import zipfile
from collections.abc import Iterator, Set
from pathlib import Path, PurePosixPath

from wgan._runtime.errors import WganError, reading

MAX_FILE_BYTES = 256 * 2**20
MAX_FILES = 5_000_000


class FileSet:
    def __init__(self, path: Path, suffixes: Set[str], content: str = "images") -> None:
        self.path = path
        self.label_file: str | None = None
        with reading(path, f"a folder of {content} or a zip archive"):
            self.archive = None if path.is_dir() else zipfile.ZipFile(path)
            self.file_sizes = sorted(self._list(suffixes))
        if not self.file_sizes:
            raise WganError(f"{path} holds no {content} ({', '.join(sorted(suffixes))}).")
        if len(self.file_sizes) > MAX_FILES:
            raise WganError(f"{path} holds over {MAX_FILES:,} {content}, the limit. Use a part.")
        for name, size in self.file_sizes:
            if size > MAX_FILE_BYTES:
                raise WganError(f"{path / name} is over the limit of 256 MB a file. Remove it.")
        self.names = [name for name, _ in self.file_sizes]

    def _list(self, suffixes: Set[str]) -> Iterator[tuple[str, int]]:
        if self.archive:
            entries = ((entry.filename, entry.file_size) for entry in self.archive.infolist())
        else:
            files = _walk(self.path, set())
            entries = ((e.relative_to(self.path).as_posix(), e.stat().st_size) for e in files)
        for name, size in entries:
            place = PurePosixPath(name)
            hidden = any(part.startswith((".", "__MACOSX")) for part in place.parts)
            if place.suffix.lower() in suffixes and not hidden:
                yield name, size
            elif place.name == "dataset.json" and not hidden:
                self.label_file = min(name, self.label_file or name, key=len)

    def read(self, name: str) -> bytes:
        return self.archive.read(name) if self.archive else (self.path / name).read_bytes()


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Every file below, also through linked folders, each of those once."""
    visited.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if entry.is_file():
            yield entry
        elif entry.is_dir() and entry.resolve() not in visited:
            yield from _walk(entry, visited)
