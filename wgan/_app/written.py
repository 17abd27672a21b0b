"""The record of what wgan wrote into a user's folder. Only those files are ever deleted.

It lies beside the folder, so that the folder holds nothing but the output.
"""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from wgan._runtime.files import digest, replacing_content, write_atomically


def foreign_entry(folder: Path) -> Path | None:
    """The first thing in it that wgan did not write there, or that has changed since."""
    recorded = _recorded(folder)
    parents = {parent for name, _ in recorded for parent in Path(name).parents}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if path.is_symlink() or not (
            (name.as_posix(), digest(path)) in recorded if path.is_file() else name in parents
        ):
            return path
    return None


@contextlib.contextmanager
def recorded_content(folder: Path) -> Iterator[Path]:
    """As `replacing_content`. The caller makes sure that nothing foreign is in the folder."""
    with replacing_content(folder) as scratch:
        yield scratch
        files = (path for path in scratch.rglob("*") if path.is_file())
        new = {(path.relative_to(scratch).as_posix(), digest(path)) for path in files}
        _record(folder, _recorded(folder) | new)  # A kill may now leave some of both.
    _record(folder, new)


def _record_of(folder: Path) -> Path:
    folder = folder.resolve()
    return folder.parent / f".{folder.name}.wgan.json"


def _record(folder: Path, files: set[tuple[str, str]]) -> None:
    write_atomically(_record_of(folder), json.dumps(sorted(files)))


def _recorded(folder: Path) -> set[tuple[str, str]]:
    """Each file's name and checksum. Without a sound record, nothing counts as wgan's."""
    try:
        return {(name, checksum) for name, checksum in json.loads(_record_of(folder).read_bytes())}
    except (FileNotFoundError, ValueError, TypeError):
        return set()
