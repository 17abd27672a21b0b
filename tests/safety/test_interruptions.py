"""Failing disks, signals and schedulers lose no work."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from support import ENVIRONMENT, QUIET, blobs, every_byte, rows

import wgan
from wgan import WganError
from wgan._runs import checkpoint
from wgan._runs.folder import RunFolder

LONG = [*QUIET, "objective=drift", "generator=mlp", "train.batch_size=8", "train.minutes=5"]


def test_a_passing_read_error_stops_a_resume_and_changes_nothing(fit, monkeypatch):
    run = fit(None, "checkpoint.every=1", "train.steps=4")
    before, read, failed = every_byte(run.path), Path.read_bytes, []

    def flaky(path):
        if path.match("checkpoints/step-*") and len(failed) < 2:
            failed.append(path)
            raise OSError(errno.EIO, "Input/output error")
        return read(path)

    resume = [f"run={run.path}", "resume=true", "train.steps=6"]
    with monkeypatch.context() as patched:
        patched.setattr(Path, "read_bytes", flaky)
        with pytest.raises(WganError, match=r"Input/output error.*Nothing was changed"):
            wgan.fit(None, resume)
    assert every_byte(run.path) == before
    assert wgan.fit(None, resume).step == 6


def test_each_damaged_checkpoint_is_kept(fit):
    run = fit(None, "checkpoint.every=1", "train.steps=4")
    for path in sorted(run.path.glob("checkpoints/step-*"))[-2:]:
        path.write_bytes(path.name.encode())
    wgan.fit(None, [f"run={run.path}", "resume=true"])
    assert len(list(run.path.glob("checkpoints/damaged-*"))) == 2


@pytest.mark.parametrize("writes", range(5))
def test_the_same_command_works_after_the_disk_filled_at_the_start(fit, monkeypatch, writes):
    left, sync = iter(range(writes)), os.fsync

    def filling(file):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(file)

    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", filling)
        with pytest.raises(WganError, match="disk is full"):
            fit(blobs()[0], "run=same")
    fit(blobs()[0], "run=same")
    assert [row["step"] for row in rows("same")] == [1, 2, 3]
    with pytest.raises(WganError, match="already holds a run"):
        fit(blobs()[0], "run=same")


def wait_for(condition, seconds=200):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end
        time.sleep(0.1)
    return result


@pytest.fixture
def sweep():
    started = []

    def start(*arguments, jobs):
        words = [sys.executable, "-m", "wgan.train", "-m", *LONG, "run=sweep", *arguments]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(words, env=ENVIRONMENT, start_new_session=True, **options))
        logs = lambda: [log for log in Path().glob("sweep/*/metrics.jsonl") if log.stat().st_size]  # noqa: E731
        wait_for(lambda: len(logs()) == jobs)
        return started[0], [RunFolder(log.parent) for log in logs()]

    yield start
    if started[0].poll() is None:
        os.killpg(started[0].pid, signal.SIGKILL)


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGTERM to the parent"])
def test_every_job_of_a_parallel_sweep_saves_and_stops(sweep, how):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    options = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "checkpoint.every=1000000"
    parent, jobs = sweep(*options, "seed=0,1,2", jobs=2)
    number = signal.SIGINT if how == "Ctrl-C" else signal.SIGTERM
    (os.killpg if how == "Ctrl-C" else os.kill)(parent.pid, number)
    output = parent.communicate(timeout=100)[0]
    assert parent.returncode == 128 + number and "resume=true" in output
    assert "Traceback" not in output and len(RunFolder("sweep").jobs()) == 2
    for job in jobs:
        assert job.status() == "interrupted" and job.newest().step == rows(job.path)[-1]["step"]


def test_a_submitit_job_saves_at_each_signal_and_is_requeued(sweep):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    options = "hydra/launcher=submitit_local", "checkpoint.every=1000000", "seed=0"
    parent, (job,) = sweep(*options, "hydra.launcher.timeout_min=60", jobs=1)
    family = psutil.Process(parent.pid).children(recursive=True)
    (task,) = (child for child in family if "submitit.core._submit" in child.cmdline())

    def saved():
        return checkpoint.load(max(job.path.glob("checkpoints/step-*")))["step"]

    task.send_signal(signal.SIGTERM)  # SLURM sends it first, and submitit passes over it.
    at_sigterm = wait_for(saved)
    wait_for(lambda: max(row["step"] for row in job.metrics()) > at_sigterm + 50)
    task.send_signal(signal.SIGUSR2)
    task.wait(60)
    at_requeue = saved()
    assert at_requeue > at_sigterm and job.status() == "interrupted"
    wait_for(lambda: max(row["step"] for row in job.metrics()) > at_requeue)
    parent.terminate()
    assert "Traceback" not in parent.communicate(timeout=100)[0]
    lines = job.metrics_file.read_text().splitlines()
    assert [json.loads(line)["step"] for line in lines] == list(range(1, saved() + 1))
