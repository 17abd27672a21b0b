"""The run folder: the only module that knows its file names. See docs/run-format.md."""

import contextlib
import io
import json
import os
import secrets
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import torch
import yaml

from wgan._errors import WganError, first_line, notify, reading

FORMAT_VERSION = 1
_PARTIAL = ".partial"
_MAX_SNAPSHOTS = 64


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(4)}{_PARTIAL}")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def write_atomically(path: Path, content: bytes | str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def _save(path: Path, state: dict[str, Any]) -> None:
    buffer = io.BytesIO()  # Through memory: torch hides the cause of a failed write.
    torch.save({"format_version": FORMAT_VERSION, **state}, buffer)
    write_atomically(path, buffer.getvalue())


def _load(path: Path) -> dict[str, Any]:
    content = io.BytesIO(path.read_bytes())
    with zipfile.ZipFile(content) as archive:
        # torch.load checks no checksum, and would unpack anything.
        if sum(entry.file_size for entry in archive.infolist()) > content.getbuffer().nbytes:
            raise ValueError("it is compressed")
        if archive.testzip() is not None:
            raise ValueError("its checksum is wrong")
    content.seek(0)
    state: dict[str, Any] = torch.load(content, map_location="cpu", weights_only=True)
    _check_version(state["format_version"], path)
    return state


def _check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise WganError(
            f"{path} has format version {version}, and this wgan reads up to {FORMAT_VERSION}. "
            "Upgrade wgan."
        )


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.metrics_file = self.path / "metrics.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self.gallery = self.path / "gallery"
        self.evaluation_file = self.path / "evaluation.json"
        self._quick_evaluation_file = self.gallery / "quick-evaluation.json"
        self._config_file = self.path / "config.yaml"
        self._meta_file = self.path / "meta.json"
        self._failure_file = self.path / "failure.txt"
        self._lock_file = self.path / ".lock"
        self._checkpoints = self.path / "checkpoints"
        self._best_file = self._checkpoints / "best.pt"
        self._snapshots = self.path / "snapshots"

    @classmethod
    def fresh(cls, prefix: str) -> "RunFolder":
        return cls(
            Path("runs") / f"{time.strftime('%Y%m%d-%H%M%S')}-{prefix}-{secrets.token_hex(2)}"
        )

    @classmethod
    def existing(cls, path: str | Path) -> "RunFolder":
        folder = cls(path)
        if folder.is_run():
            _check_version(folder.meta()["format_version"], folder.path)
            return folder
        jobs = folder.jobs()
        hint = f"It is a sweep: name one job, such as {jobs[0].path}." if jobs else ""
        raise WganError(f"There is no run at {folder.path}. {hint or 'Check run=, or train one.'}")

    def is_run(self) -> bool:
        return self._config_file.is_file() and self._meta_file.is_file()

    def jobs(self) -> list["RunFolder"]:
        """The runs in this folder's subfolders, with those that failed before they began."""
        children = map(RunFolder, sorted(self.path.iterdir()) if self.path.is_dir() else [])
        return [child for child in children if child.is_run() or child.failure()]

    def require_vacant(self) -> None:
        if self.is_run():
            raise WganError(
                f"{self.path} already holds a run. Continue it with resume=true, "
                "or choose another run= folder."
            )
        leftovers = self._lock_file, self._meta_file, self._failure_file  # Of a failed start.
        ours = self._lock_file.exists() or self._failure_file.exists()
        entries = self.path.iterdir() if self.path.is_dir() else []
        taken = any(not (ours and (e in leftovers or e.suffix == _PARTIAL)) for e in entries)
        if taken or self.path.is_file():
            raise WganError(f"{self.path} exists and is not empty. Choose another run= folder.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Become the only writer. The system drops the lock when the process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self._lock_file)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise WganError(
                f"Another process is training in {self.path}. Stop it, or choose another run=."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def begin(self, config: dict[str, Any], meta: dict[str, Any]) -> None:
        self.update_meta(**meta)
        write_atomically(
            self._config_file, yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        )
        self._failure_file.unlink(missing_ok=True)
        for folder in (self.path, self._checkpoints, self._snapshots):
            for scratch in folder.glob(f".*{_PARTIAL}"):
                scratch.unlink(missing_ok=True)

    def config(self) -> dict[str, Any]:
        with reading(self._config_file, "the YAML file that training wrote"):
            return dict(yaml.safe_load(self._config_file.read_text("utf-8")))

    def meta(self) -> dict[str, Any]:
        with reading(self._meta_file, "the JSON file that training wrote"):
            meta = dict(json.loads(self._meta_file.read_text("utf-8")))
            return meta | {"format_version": int(meta["format_version"])}

    def update_meta(self, **changes: Any) -> None:
        meta = self.meta() if self.is_run() else {"format_version": FORMAT_VERSION}
        write_atomically(self._meta_file, json.dumps(meta | changes, indent=2) + "\n")

    def record_failure(self, message: str) -> None:
        with contextlib.suppress(OSError):  # The failure may be that nothing can be written.
            write_atomically(self._failure_file, message + "\n")

    def failure(self) -> str | None:
        known = self._failure_file.is_file()
        return self._failure_file.read_text("utf-8").strip() if known else None

    def save_checkpoint(self, state: dict[str, Any], keep: int) -> None:
        _save(self._checkpoints / f"step-{state['step']:09d}.pt", state)
        for old in sorted(self._checkpoints.glob("step-*.pt"))[:-keep]:
            old.unlink()

    def save_best(self, state: dict[str, Any]) -> None:
        _save(self._best_file, state)

    def load_checkpoint(self, best: bool = False) -> dict[str, Any] | None:
        """The best or newest sound checkpoint; None if none was ever written."""
        paths = sorted(self._checkpoints.glob("step-*.pt"), reverse=True)
        paths = [self._best_file, *paths] if best and self._best_file.exists() else paths
        for path in paths:
            try:
                return _load(path)
            except (WganError, MemoryError, PermissionError):
                raise
            except Exception as error:
                reason = first_line(error)[:80]
                notify(f"{path} is damaged ({reason}); falling back to an earlier checkpoint.")
        if paths:
            raise WganError(f"Every checkpoint in {self._checkpoints} is damaged. Restore a copy.")
        return None

    def rewind(self, step: int) -> None:
        """Set aside what was written after `step`, which training is about to make again."""
        for path in self._checkpoints.glob("step-*.pt"):
            if _step_of(path) > step:
                path.replace(self._checkpoints / "damaged.pt")
        for path in self._snapshots.glob("step-*.pt"):
            if _step_of(path) > step:
                path.unlink()

    def save_snapshot(self, step: int, samples: torch.Tensor) -> None:
        _save(self._snapshots / f"step-{step:09d}.pt", {"samples": samples})
        paths = sorted(self._snapshots.glob("step-*.pt"))
        for path in paths[1:-1:2] if len(paths) > _MAX_SNAPSHOTS else []:
            path.unlink()

    def snapshots(self) -> dict[int, torch.Tensor]:
        found = {}
        for path in sorted(self._snapshots.glob("step-*.pt")):
            try:
                found[_step_of(path)] = _load(path)["samples"]
            except Exception as error:
                notify(f"{path} is left out: {first_line(error)[:80]}.")
        return found

    def metrics(self) -> Iterator[dict[str, float]]:
        """The logged steps, without a line that is still being written."""
        if self.metrics_file.exists():
            path = self.metrics_file
            with reading(path, "a JSON object on each line"), path.open(encoding="utf-8") as file:
                yield from (json.loads(line) for line in file if line.endswith("\n"))

    def save_evaluation(self, report: dict[str, Any], quick: bool = False) -> None:
        path = self._quick_evaluation_file if quick else self.evaluation_file
        write_atomically(path, json.dumps(report, indent=2) + "\n")

    def evaluation(self, quick: bool = False) -> dict[str, Any] | None:
        path = self._quick_evaluation_file if quick else self.evaluation_file
        if not path.exists():
            return None
        with reading(path, "what wgan wrote; delete the file to go on"):
            return dict(json.loads(path.read_text("utf-8")))


def _step_of(path: Path) -> int:
    digits = path.stem.removeprefix("step-")
    return int(digits) if digits.isdigit() else -1
