"""A multirun: one subfolder for each job, and a failed job does not end the others."""

import contextlib
import gc
import itertools
import math
import os
import re
import signal
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import torch

from wgan._app.launch import Request, launch
from wgan._config import build, compose, editing
from wgan._config.application import Stop, Sweep, Trial
from wgan._config.overrides import Override
from wgan._runs.folder import RunFolder
from wgan._runtime import WganError, notify, reason, say
from wgan._runtime.errors import InterruptedRunError, explain
from wgan._runtime.files import ENDING_SIGNALS, handling
from wgan._runtime.machine import threads_for, usable_cores
from wgan._runtime.processes import LostContactError, Processes, next_launch_token

_SIGNALS = [signal.SIGINT, *ENDING_SIGNALS]


@dataclass
class StopFlag:
    """A file that holds the number of a signal, since a launcher passes none on to its jobs."""

    file: Path
    parent: int = field(default_factory=os.getpid)

    def set(self, number: int, frame: object = None) -> None:
        with contextlib.suppress(OSError):
            self.file.write_text(str(int(number)))

    def __call__(self) -> int:
        """The signal's number, or 0. A parent that was killed could not set it."""
        if self.file.exists():
            return int(self.file.read_text() or signal.SIGTERM)
        return 0 if psutil.pid_exists(self.parent) else signal.SIGTERM

    @contextlib.contextmanager
    def set_by_signals(self) -> Iterator[None]:
        """In the parent, which then waits for its jobs."""

        def ask(number: int, frame: object) -> None:
            if self() and number == signal.SIGINT:
                raise KeyboardInterrupt
            self.set(number)
            say("Stopping. Each job saves first.")

        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.unlink(missing_ok=True)
        try:
            with handling(_SIGNALS, ask):
                yield
        finally:
            self.file.unlink(missing_ok=True)

    def shield_worker(self) -> None:
        """Ctrl-C reaches every worker. If one died of it between jobs, joblib would kill all."""
        if os.getpid() != self.parent:
            signal.signal(signal.SIGINT, self.set)


def sweep(plan: Sweep) -> RunFolder:
    processes, token = Processes.join(), next_launch_token()
    if processes.size > 1 and (plan.searches or not plan.in_process):
        raise WganError("torchrun shares each job among its processes. Use it or Hydra's plug-ins.")
    request = Request.of(plan.fixed, plan.first)
    folder = RunFolder(processes.from_leader(lambda: _prepare(plan, request, token)))
    with processes.together():
        _run_jobs(plan, folder, request)
    jobs = folder.jobs()
    if processes.leads and any(
        job.is_run() and not job.is_vacant() and job.config()["log"]["gallery"] for job in jobs
    ):
        from wgan._app import sweep_page

        trust = request.trust or not request.resume
        say(f"\nComparison: {sweep_page.render(folder, ['png'], trust=trust)}")
    failures = processes.from_leader(
        lambda: [f"{job.path.name}: {job.failure()}" for job in jobs if job.failure()]
    )
    if failures:
        counts = f"{len(failures)} of {len(jobs)}"
        raise WganError(f"{counts} jobs in {folder.path} failed. {failures[0]}")
    return folder


def _run_jobs(plan: Sweep, folder: RunFolder, request: Request) -> None:
    if plan.hides_gpus and plan.first["device"] != "cpu" and torch.cuda.is_available():
        notify("This launcher hides the GPUs from its jobs. Add hydra.launcher.gpus_per_node=1.")
    if not plan.has_local_workers:
        plan.run(folder.path, _Job(plan, folder.path, request, None), usable_cores())
        return
    stop = StopFlag(folder.stop_file)
    with stop.set_by_signals():
        try:
            plan.run(folder.path, _Job(plan, folder.path, request, stop), usable_cores())
        except Exception:
            if not stop():  # A worker that is only starting dies of Ctrl-C.
                raise
        if number := stop():
            raise _stopped(folder.path, number)


def _stopped(folder: Path, signal_number: int) -> InterruptedRunError:
    advice = f"Continue the sweep with the same command and run={folder} resume=true"
    return InterruptedRunError(f"Stopped, and saved. {advice}", signal_number)


@dataclass
class _Job:
    plan: Sweep
    folder: Path
    request: Request
    stop: StopFlag | None

    def __call__(self, trial: Trial) -> float:
        if self.stop is not None:
            self.stop.shield_worker()
            if self.stop():
                return math.inf
        processes, plan, cores = Processes.join(), self.plan, usable_cores()
        if not plan.in_process and (neighbours := plan.neighbours(cores)) > 1:
            torch.set_num_threads(threads_for(torch.get_num_threads(), neighbours))
        name = ",".join(f"{override.key}={override.value}" for override in trial.varied)
        job = RunFolder(self.folder / _folder_name(trial.number, name, plan.count))
        # A new sweep began in an empty folder, so a run there is this very job, requeued.
        place = {"run": str(job.path), "resume": job.is_run() and not job.is_vacant()}
        place["trust"] = self.request.trust or not self.request.resume
        overrides = [
            *plan.fixed,
            *trial.varied,
            *(Override(*option, True) for option in place.items()),
        ]
        if processes.leads:
            say(f"\nJob {trial.number + 1} of {plan.count}: {name}")
        try:
            run = launch(overrides, plan.sources, stop_check=self.stop)
            return run.validation_score() if plan.searches else 0.0
        except InterruptedRunError as interruption:
            if self.stop is None:
                raise Stop(_stopped(self.folder, interruption.signal_number)) from None
            self.stop.set(interruption.signal_number)  # An error would have the others killed.
            return math.inf
        except LostContactError as error:
            raise Stop(error) from None
        except Exception as error:
            if explain(error) is None:
                traceback.print_exc()
            if processes.leads:
                notify(f"This job failed. {reason(error)}")
                job.record_failure(reason(error))
            return math.inf
        finally:
            gc.collect()


def _prepare(plan: Sweep, request: Request, token: str | None) -> Path:
    if (own := RunFolder.begun_by(token, request.run)) is not None:
        return own.path
    folder = RunFolder(request.run) if request.run else RunFolder.fresh("sweep")
    if not folder.is_sweep():
        folder.require_vacant()
    elif not request.resume and not folder.is_vacant():
        advice = "Add resume=true, or choose another run=."
        raise WganError(f"{folder.path} already holds a sweep. {advice}")
    _check(plan, folder.path)
    if token is not None:
        folder.update_meta(launch=token)
    return folder.path


def _check(plan: Sweep, folder: Path) -> None:
    """Find a mistyped option now, not after hours of other jobs."""
    for axis in plan.axes:
        if "interval(" in (axis.sweep or "") and not plan.searches:
            raise WganError(f"{axis.sweep} needs a sweeper that searches: hydra/sweeper=optuna.")
        if axis.choices[0].key in editing.GROUPS:
            for choice in axis.choices[1:]:
                compose.compose([*plan.fixed, choice], plan.sources)
    errors = []
    for varied in itertools.product(*(axis.choices for axis in plan.axes)):
        config = compose.compose([*plan.fixed, *varied], plan.sources)
        try:
            build.settings(config, trust=True)
            build.source(config, folder, trust=True)
            return
        except WganError as error:
            errors.append(error)
    raise errors[0]


def _folder_name(index: int, name: str, count: int) -> str:
    readable = re.sub(r"[^\w.=,+-]+", "_", name)[:120]
    return f"{index:0{len(str(count - 1))}d}-{readable}".rstrip("-")
