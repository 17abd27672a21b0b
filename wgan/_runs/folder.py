"""The run folder: the only module that knows its file names. See docs/run-format.md."""

import contextlib
import json
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock
import torch
import yaml

from wgan._runs import checkpoint
from wgan._runs.checkpoint import FORMAT_VERSION, Checkpoint, check_version
from wgan._runs.legacy.configs import migrated
from wgan._runtime import WganError, first_line, notify, reading
from wgan._runtime.files import PARTIAL, remove, write_atomically

EXPORTED = "exported"  # The status of a folder that only samples.
_MAX_SNAPSHOTS = 64
_STEP_FILE = re.compile(r"step-\d{9,}\.pt")  # A user's copy under another name is left alone.


class RunFolder:
    """The files of one run, or of a sweep, which need not exist yet."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.metrics_file = self.path / "metrics.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self.levels = self.path / "levels"
        self.gallery = self.path / "gallery"
        self.evaluation_file = self.path / "evaluation.json"
        self.stop_file = self.path / ".stop"  # A sweep's, like the next.
        self._hydras_file = self.path / "multirun.yaml"
        self._quick_evaluation_file = self.gallery / "quick-evaluation.json"
        self._config_file = self.path / "config.yaml"
        self._meta_file = self.path / "meta.json"
        self._failure_file = self.path / "failure.txt"
        self._lock_file = self.path / ".lock"
        self._checkpoints = self.path / "checkpoints"
        self._best_file = self._checkpoints / "best.pt"
        self._start_file = self._checkpoints / "start.pt"
        self._snapshots = self.path / "snapshots"
        self._held_lock: int | None = None  # Its inode.

    @classmethod
    def fresh(cls, prefix: str) -> "RunFolder":
        return cls(f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{prefix}-{secrets.token_hex(2)}")

    @classmethod
    def begun_by(cls, launch: str | None, path: str | None) -> "RunFolder | None":
        """After a restart by torchrun, the run or sweep that this same launch began."""
        if launch is None:
            return None
        for folder in [cls(path)] if path else map(cls, Path("runs").glob("*")):
            with contextlib.suppress(WganError):
                if folder.meta().get("launch") == launch:
                    return folder
        return None

    @classmethod
    def existing(cls, path: str | Path) -> "RunFolder":
        folder = cls(path)
        if folder.is_run():
            check_version(folder.meta()["format_version"], folder.path)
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

    def is_sweep(self) -> bool:
        """Hydra writes its file before the first job begins."""
        return not self.is_run() and (bool(self.jobs()) or self._hydras_file.exists())

    def is_vacant(self) -> bool:
        """Whether it holds nothing, or only what a start left that never came to its first step."""
        if not self.path.is_dir():
            return not self.path.exists()
        entries = {entry for entry in self.path.iterdir() if entry.suffix != PARTIAL}
        if self._hydras_file in entries:
            jobs = entries - {self._hydras_file, self._meta_file, self.stop_file}
            return all(RunFolder(job).is_vacant() for job in jobs)
        if not entries & {self._lock_file, self._failure_file}:
            return not entries
        saved_later = any(_step_of(path) for path in _steps_in(self._checkpoints))
        logged = self.metrics_file.exists() and b"\n" in self.metrics_file.read_bytes()
        return entries <= {self._lock_file, *self._written_at_the_start()} and not (
            saved_later or logged
        )

    def _written_at_the_start(self) -> list[Path]:
        files = self._config_file, self._meta_file, self._failure_file, self.metrics_file
        return [*files, self.tensorboard, self._checkpoints, self._snapshots]

    def require_vacant(self) -> None:
        if self.is_vacant():
            return
        if self.is_run():
            raise WganError(
                f"{self.path} already holds a run. Continue it with resume=true, "
                "or choose another run= folder."
            )
        raise WganError(f"{self.path} exists and is not empty. Choose another run= folder.")

    def clear(self) -> None:
        """Make way for a new run. The caller holds the lock."""
        self.require_vacant()
        for path in self._written_at_the_start():
            remove(path)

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
            self._held_lock = self._lock_file.stat().st_ino
            yield
        finally:
            lock.release()

    def require_still_ours(self, step: int) -> None:
        """Raise once the locked folder has been deleted or moved, whatever has taken its place."""
        present = all(map(Path.exists, (self._config_file, self._meta_file, self._lock_file)))
        if not present or self._lock_file.stat().st_ino != self._held_lock:
            raise WganError(
                f"{self.path} was deleted or moved during training, which stopped at step "
                f"{step}. If it was moved, continue it there with resume=true."
            )

    def begin(self, config: dict[str, Any], meta: dict[str, Any]) -> None:
        self.update_meta(**({"first_format": self.first_format()} if self.is_run() else {}) | meta)
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        write_atomically(self._config_file, text)
        self.update_meta(format_version=FORMAT_VERSION)  # Only now is the config a migrated one.
        self._failure_file.unlink(missing_ok=True)
        for folder in (self.path, self._checkpoints, self._snapshots):
            for scratch in folder.glob(f".*{PARTIAL}"):
                scratch.unlink(missing_ok=True)

    def config(self) -> dict[str, Any]:
        with reading(self._config_file, "the YAML file that training wrote"):
            config = dict(yaml.safe_load(self._config_file.read_text("utf-8")))
            return migrated(config, self.meta()["format_version"])

    def meta(self) -> dict[str, Any]:
        with reading(self._meta_file, "the JSON file that training wrote"):
            meta = dict(json.loads(self._meta_file.read_text("utf-8")))
            return meta | {"format_version": int(meta["format_version"])}

    def first_format(self) -> int:
        """That in which it began; resuming writes today's."""
        meta = self.meta()
        return int(meta.get("first_format", meta["format_version"]))

    def update_meta(self, **changes: Any) -> None:
        meta = self.meta() if self.is_run() else {"format_version": FORMAT_VERSION}
        write_atomically(self._meta_file, json.dumps(meta | changes, indent=2) + "\n")

    def record_failure(self, message: str) -> None:
        with contextlib.suppress(OSError):  # The failure may be that nothing can be written.
            write_atomically(self._failure_file, message + "\n")

    def failure(self) -> str | None:
        known = self._failure_file.is_file()
        return self._failure_file.read_text("utf-8").strip() if known else None

    def status(self) -> str:
        return f"failed: {self.failure()}" if self.failure() else self.meta()["status"]

    def save_checkpoint(self, saved: Checkpoint, keep: int) -> None:
        checkpoint.save(self._checkpoints / f"step-{saved.step:09d}.pt", saved.plain())
        for old in _steps_in(self._checkpoints)[:-keep]:
            old.unlink()

    def save_best(self, saved: Checkpoint) -> None:
        checkpoint.save(self._best_file, saved.plain())

    def save_start(self, saved: Checkpoint) -> None:
        checkpoint.save(self._start_file, replace(saved, networks={}).plain())

    def start(self) -> Checkpoint | None:
        """The generator before its first step."""
        return _read_if_sound(self._start_file)

    def best(self) -> Checkpoint | None:
        return _read_if_sound(self._best_file)

    def newest(self) -> Checkpoint | None:
        """The newest sound checkpoint; None if none was ever written."""
        paths = _steps_in(self._checkpoints)[::-1]
        found = next(filter(None, map(_read_if_sound, paths)), None)
        if paths and found is None:
            raise WganError(f"Every checkpoint in {self._checkpoints} is damaged. Restore a copy.")
        return found

    def resumable(self) -> Checkpoint | None:
        """The newest, with the best before it. All is read before a resume changes anything."""
        if self.meta()["status"] == EXPORTED:
            raise WganError(
                f"{self.path} was exported to sample from, and cannot resume. Start a new run from "
                f"its weights, with init={self.path}."
            )
        if (saved := self.newest()) is None or saved.best is not None:
            return saved
        best = self.best()
        return replace(saved, best=best) if best is not None and best.step <= saved.step else saved

    def rewind(self, step: int, best: Checkpoint | None) -> None:
        """Set aside what was written after `step`, which training is about to make again."""
        if best is None:
            self._best_file.unlink(missing_ok=True)
        else:
            self.save_best(best)
        for path in _steps_in(self._checkpoints):
            if _step_of(path) > step:
                path.replace(path.with_name(f"damaged-{path.stem}-{secrets.token_hex(2)}.pt"))
        for path in _steps_in(self._snapshots):
            if _step_of(path) > step:
                path.unlink()

    def save_snapshot(self, step: int, samples: torch.Tensor) -> None:
        checkpoint.save(self._snapshots / f"step-{step:09d}.pt", {"samples": samples})
        paths = _steps_in(self._snapshots)
        if len(paths) > _MAX_SNAPSHOTS:
            for path in paths[1:-1:2]:
                path.unlink()

    def snapshots(self) -> dict[int, torch.Tensor]:
        found = {}
        for path in _steps_in(self._snapshots):
            try:
                found[_step_of(path)] = checkpoint.load(path)["samples"]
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

    def evaluation(self, step: int, quick: bool = False) -> dict[str, Any] | None:
        """The saved one, if it is of this step."""
        path = self._quick_evaluation_file if quick else self.evaluation_file
        if not path.exists():
            return None
        with reading(path, "what wgan wrote; delete the file to go on"):
            report = json.loads(path.read_text("utf-8"))
            return report if report["step"] == step else None


def _steps_in(folder: Path) -> list[Path]:
    """In order. glob would pass over a folder that cannot be read just now."""
    try:
        return sorted(path for path in folder.iterdir() if _STEP_FILE.fullmatch(path.name))
    except FileNotFoundError:
        return []


def _read_if_sound(path: Path) -> Checkpoint | None:
    """Only what was read whole can be called damaged."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:  # None was written, or a run that still trains has replaced it.
        return None
    except OSError as error:
        raise WganError(
            f"Cannot read {path}: {error.strerror}. Nothing was changed; try again. If the file is "
            "lost for good, move it away, and an earlier checkpoint is used."
        ) from error
    try:
        return Checkpoint.from_plain(checkpoint.decode(content, path))
    except (WganError, MemoryError):
        raise
    except Exception as error:
        notify(f"{path} is damaged ({first_line(error)[:80]}); falling back to another checkpoint.")
        return None


def _step_of(path: Path) -> int:
    return int(path.stem.removeprefix("step-"))
