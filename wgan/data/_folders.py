"""The files of some types in a folder or a zip archive."""

import collections
import zipfile
from collections.abc import Iterator, Set
from pathlib import Path, PurePosixPath

from wgan._runtime.errors import WganError, notify, reading

MAX_FILE_BYTES = 256 * 2**20
MAX_FILES = 5_000_000
_NAMED_GROUPS = 20


class FileSet:
    def __init__(self, path: Path, suffixes: Set[str], content: str = "images") -> None:
        self.path = path
        self.label_file: str | None = None
        self._others: list[str] = []
        with reading(path, f"a folder of {content} or a zip archive"):
            self.archive = None if path.is_dir() else zipfile.ZipFile(path)
            self.file_sizes = sorted(self._list(suffixes))
        if not self.file_sizes:
            only = f", only {_described(self._others)}. Convert them" if self._others else ""
            raise WganError(f"{path} holds no {content} that can be read{only}.")
        if self._others:
            notify(
                f"Left out of {path}, as no {content} that can be read: {_described(self._others)}."
            )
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
            entries = (
                (file.relative_to(self.path).as_posix(), file.stat().st_size if is_sound else -1)
                for file, is_sound in files
            )
        for name, size in entries:
            place = PurePosixPath(name)
            if name.endswith("/") or any(
                part.startswith((".", "__MACOSX")) for part in place.parts
            ):
                continue
            if place.suffix.lower() in suffixes and size >= 0:
                yield name, size
            elif place.name == "dataset.json":
                self.label_file = min(name, self.label_file or name, key=len)
            else:
                self._others.append(name)

    def read(self, name: str) -> bytes:
        return self.archive.read(name) if self.archive else (self.path / name).read_bytes()


def _described(names: list[str]) -> str:
    """By folder and suffix, so that a class that is left out shows."""
    groups = collections.defaultdict(list)
    for name in names:
        groups[PurePosixPath(name).parent, PurePosixPath(name).suffix.lower()].append(name)
    largest = sorted(groups.values(), key=len, reverse=True)
    shown = [
        group[0] + (f" and {len(group) - 1:,} like it" if group[1:] else "")
        for group in largest[:_NAMED_GROUPS]
    ]
    more = sum(map(len, largest[_NAMED_GROUPS:]))
    return "; ".join(shown) + (f"; and {more:,} more" if more else "")


def _walk(folder: Path, visited: set[Path]) -> Iterator[tuple[Path, bool]]:
    """All below, also through linked folders; and whether each is a file, or a link to nothing."""
    visited.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if not entry.is_dir():
            yield entry, entry.is_file()
        elif entry.resolve() not in visited:
            yield from _walk(entry, visited)
