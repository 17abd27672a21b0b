"""Writing samples in one of their kind's formats."""

import dataclasses
import shutil
import tempfile
from pathlib import Path

from wgan._app.trained import Trained
from wgan._config import build
from wgan._kinds.base import Writer
from wgan._runs.sampler import Samples
from wgan._runtime.errors import WganError
from wgan._runtime.files import replacing


def write(out: Path, run: Trained, samples: Samples) -> None:
    original = build.data_path(run.config, run.folder.path)
    if original and original.exists() and out.exists() and out.samefile(original):
        raise WganError(f"out={out} is the run's training data. Choose another name.")
    writers, suffix = run.kind.writers(), "" if out.is_dir() else out.suffix.lower()
    if suffix not in writers:
        formats = ", ".join(each or "a folder" for each in writers)
        raise WganError(f"out={out} is no format for {run.kind.spec.kind}. Use one of: {formats}.")
    if samples.count > 100 * run.sampler.block_size:
        _require_space(out, writers[suffix], samples)
    if not suffix:
        writers[suffix](out, samples)
        return
    with replacing(out) as scratch:
        writers[suffix](scratch, samples)


def _require_space(out: Path, writer: Writer, samples: Samples) -> None:
    """Judged from what one block takes."""
    block = dataclasses.replace(samples, count=samples.sampler.block_size)
    with tempfile.TemporaryDirectory() as trial:
        writer(Path(trial, "block"), block)
        size = sum(each.stat().st_size for each in Path(trial).rglob("*") if each.is_file())
    needed = size * samples.count / block.count
    free = shutil.disk_usage(next(filter(Path.exists, out.absolute().parents))).free
    if needed > free:
        raise WganError(
            f"n={samples.count:,} needs about {needed / 1e9:,.1f} GB, and the disk of {out} has "
            f"{free / 1e9:,.1f} GB free. Lower n."
        )
