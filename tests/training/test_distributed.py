"""Real processes, on loopback."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from support import OBJECTIVES, QUIET, blobs, command, pictures, rows, weights

import wgan
from wgan._shared_memory import Region

# A large eps makes Adam linear in the gradient, so rounding is not blown up to a full step.
OPTIONS = [*QUIET, "train.batch_size=15", "optimizer.eps=1", "optimizer.warmup=0"]


def torchrun(*overrides, restarts=0, processes=2, module="wgan.train"):
    launch = (
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={processes}",
        f"--max-restarts={restarts}",
    )
    return command("torch.distributed.run", *launch, "-m", module, *overrides)


def assert_close(two, one):
    torch.testing.assert_close(weights(two), weights(one), atol=2e-5, rtol=1e-4)
    for key in ("step", "loss/generator", "gradient_norm/generator"):
        assert [r[key] for r in rows(two)] == pytest.approx(
            [r[key] for r in rows(one)], rel=5e-3, abs=1e-4
        )


def test_three_processes_exchange_alike_over_shared_memory_and_gloo():
    done = torchrun(processes=3, module="team_worker")
    assert done.returncode == 0 and done.stdout.count("checked") == 3, done.stderr


def test_a_foreign_file_is_never_taken_for_shared_memory():
    with open("precious", "w+b") as file:
        file.write(bytes(64))
        file.flush()
        assert Region("wgan-elsewhere", os.getpid(), file.fileno()).attach() is None


def test_two_processes_equal_one_for_every_objective(fit):
    np.savez("a.npz", x=blobs()[0], labels=blobs()[1])
    options = [*OPTIONS, "data=array", "data.path=a.npz", "data.label=true", "train.steps=3"]
    done = torchrun(
        "--multirun",
        "run=sweep",
        f"objective={','.join(OBJECTIVES)}",
        "train.chunk_size=5",
        *options,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Trained 3 steps") == len(OBJECTIVES)
    for objective, two in zip(OBJECTIVES, sorted(Path("sweep").iterdir()), strict=True):
        assert_close(two, fit(None, *options, f"objective={objective}").path)


def test_two_processes_equal_one_on_images_past_the_optimizers_first_basis(fit):
    np.save("a.npy", pictures())
    options = [*OPTIONS, "data=images", "data.path=a.npy", "train.steps=44", "optimizer.eps=30"]
    options += ["optimizer.name=soap"]
    done = torchrun("run=two", *options)
    assert done.returncode == 0, done.stderr
    assert_close("two", fit(None, *options).path)


def test_a_dead_worker_ends_the_job_and_a_restart_continues(fit):
    options = [
        *OPTIONS,
        "optimizer.schedule=constant",
        "checkpoint.every=3",
        "objective._target_=faulty.Signalled",
    ]
    Path("signal").write_text("SIGKILL")
    done = torchrun("run=a", "train.steps=10", *options, restarts=1)
    assert (
        done.returncode == 0 and "from step 6" in done.stdout and "Lost contact" in done.stderr
    ), done.stderr
    wgan.fit(None, ["run=a", "resume=true", "trust=true", "train.steps=12"])
    assert_close("a", fit(None, *options, "train.steps=12").path)


def test_a_restart_never_takes_over_another_run(fit):
    run = fit().path
    done = torchrun(f"run={run}", "train.steps=9", restarts=1)
    assert done.returncode != 0 and "already holds a run" in done.stderr and len(rows(run)) == 3
