"""The one place that writes a user's output. It replaces nothing unasked, and never the data."""

import contextlib
import dataclasses
import math
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from wgan._app.trained import Trained
from wgan._app.training_files import refuse_training_data
from wgan._app.written import foreign_entry, recorded_content
from wgan._kinds.base import Writer
from wgan._runs.ensembles import Ensembles
from wgan._runs.painting import Paintings
from wgan._runs.sampler import Samples
from wgan._runtime.errors import WganError
from wgan._runtime.files import is_taken, replacing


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
        block = dataclasses.replace(samples, count=1, size=corner)
        asked += f" at size={list(samples.size)}"
        growth = samples.count * math.prod(samples.size) / math.prod(corner)
    if isinstance(samples, Ensembles):
        first = dataclasses.replace(samples.inputs, values=samples.inputs.values[:1], stamps=None)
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
