"""The one place that writes a user's output. It replaces nothing unasked, and never the data."""

import contextlib
import dataclasses
import json
import math
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from wgan._app.trained import Trained
from wgan._app.training_files import refuse_training_data
from wgan._kinds.base import Writer
from wgan._runs.ensembles import Ensembles
from wgan._runs.painting import Paintings
from wgan._runs.sampler import Samples
from wgan._runtime import WganError
from wgan._runtime.files import digest, is_taken, replacing, replacing_content, write_atomically


@contextlib.contextmanager
def writing(out: Path, run: Trained, overwrite: bool, is_folder: bool = False) -> Iterator[Path]:
    """Yield a scratch file or folder, which becomes `out` once it is whole."""
    refuse_training_data(out, run)
    if out.is_dir() != is_folder and out.exists():
        raise WganError(f"out={out} is a {'file' if is_folder else 'folder'}. Choose another name.")
    _refuse_to_replace(out, overwrite)
    with (recorded_content if is_folder else replacing)(out) as scratch:
        yield scratch
        _refuse_to_replace(out, overwrite)  # Someone may have put something there meanwhile.


def write_samples(out: Path, run: Trained, samples: Samples, overwrite: bool) -> None:
    writers, suffix = run.kind.writers(), "" if out.is_dir() else out.suffix.lower()
    if suffix not in writers:
        formats = ", ".join(known or "a folder" for known in writers)
        raise WganError(f"out={out} is no format for {run.kind.spec.kind}. Use one of: {formats}.")
    _require_space(out, writers[suffix], samples)
    with writing(out, run, overwrite, is_folder=not suffix) as scratch:
        writers[suffix](scratch, samples)


def _refuse_to_replace(out: Path, overwrite: bool) -> None:
    if out.is_dir() and (foreign := foreign_entry(out)):
        raise WganError(
            f"out={out} is a folder that is not empty, and wgan did not write {foreign} as it is "
            "now. Choose another folder, or empty this one yourself."
        )
    if is_taken(out) and not overwrite:
        raise WganError(f"{out} exists already. Choose another out=, or add overwrite=true.")


def _require_space(out: Path, writer: Writer, samples: Samples) -> None:
    """For a large request, judged from what a small part of it takes."""
    block = dataclasses.replace(samples, count=min(samples.count, samples.sampler.block_size))
    asked, growth = f"n={samples.count:,}", samples.count / block.count
    options = "n or size" if samples.grid else "n"
    if isinstance(samples, Paintings):
        corner = tuple(min(side, round(2 ** (15 / len(samples.size)))) for side in samples.size)
        block = dataclasses.replace(samples, count=1, size=corner, periodic=False)
        asked += f" at size={list(samples.size)}"
        growth = samples.count * math.prod(samples.size) / math.prod(corner)
    if isinstance(samples, Ensembles):
        values = samples.inputs.values[:1]
        first = dataclasses.replace(samples.inputs, values=values, stamps=None, labelled=None)
        block = dataclasses.replace(samples, count=1, inputs=first, length=None)
        growth = samples.count * math.prod(samples.grid) / math.prod(block.grid)
        options = "n, or give fewer inputs"
    if growth <= 100:
        return
    with tempfile.TemporaryDirectory() as trial:
        writer(Path(trial, "block"), block)
        size = sum(file.stat().st_size for file in Path(trial).rglob("*") if file.is_file())
    needed = size * growth
    free = shutil.disk_usage(next(filter(Path.exists, out.absolute().parents))).free
    if needed > free:
        raise WganError(
            f"{asked} needs about {needed / 1e9:,.1f} GB, and the disk of {out} has "
            f"{free / 1e9:,.1f} GB free. Lower {options}."
        )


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
    """It lists what wgan wrote there, and lies beside the folder, which holds only the output."""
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
