"""Real processes, on loopback."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from support import OBJECTIVES, QUIET, SMALL_STYLE, blobs, command, pictures, rows, weights

import wgan
from wgan._runtime.processes import agree_on_attempt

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


def test_three_processes_exchange_take_turns_fail_together_and_leave():
    done = torchrun(processes=3, module="process_worker")
    assert done.returncode == 0 and done.stdout.count("checked") == 3, done.stderr
    assert done.stdout.count("freed") == 3, done.stderr


def test_two_processes_equal_one(fit):
    np.savez("points.npz", x=blobs()[0], labels=blobs()[1])
    np.save("small.npy", pictures())
    np.save("photos.npy", pictures(side=32))
    points = ["data=array", "data.path=points.npz", "data.label=true", "train.steps=3"]
    cases = {name: [*points, f"objective={name}", "generator=mlp"] for name in OBJECTIVES}
    cases["flow"] = points
    # Past the step at which this optimiser first renews its basis.
    soap = "optimizer.name=soap", "train.steps=44", "optimizer.eps=30", "train.chunk_size=null"
    cases["soap"] = ["data=images", "data.path=small.npy", *soap]
    cases["photos"] = ["data=images", "data.path=photos.npy", *SMALL_STYLE, "optimizer.name=adam"]
    common = [*OPTIONS, "train.steps=3", "train.chunk_size=5"]
    runs = [[*common, *options, f"run={name}"] for name, options in cases.items()]
    done = torchrun(json.dumps(runs), module="fit_each")
    assert done.returncode == 0, done.stderr
    for name, options in cases.items():
        assert_close(name, fit(None, *common, *options, "train.chunk_size=null").path)


def test_a_restart_never_takes_over_another_run(fit):
    run = fit().path
    done = torchrun(f"run={run}", "train.steps=9", restarts=1, processes=1)
    assert done.returncode != 0 and "already holds a run" in done.stderr and len(rows(run)) == 3


def test_a_sweep_fails_a_job_together_and_continues_after_a_restart(fit):
    Path("signal").write_text("SIGKILL")
    options = [*OPTIONS, "generator=mlp", "train.steps=10", "checkpoint.every=3"]
    jobs = "objective.terms.idle._target_=faulty.FailingOnTheLeader,faulty.Signalled"
    done = torchrun("--multirun", jobs, *options, restarts=1)
    assert "1 of 2 jobs" in done.stderr and "from step 6" in done.stdout, done.stderr
    (sweep,) = Path("runs").iterdir()
    failed, restarted = sorted(sweep.glob("*objective*"))
    assert "only the leader" in (failed / "failure.txt").read_text()
    assert_close(restarted, fit(None, *options).path)
    assert (
        wgan.fit(None, [f"run={restarted}", "resume=true", "trust=true", "train.steps=12"]).step
        == 12
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_the_survivor_says_that_it_lost_contact():
    """Without torchrun, whose signal to the survivor may come before the message."""
    Path("signal").write_text("SIGKILL")
    processes = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    options = [
        *OPTIONS,
        "run=a",
        "train.steps=10",
        "objective.terms.idle._target_=faulty.Signalled",
    ]

    def worker(rank):
        return command("wgan.train", *options, variables=processes | {"RANK": str(rank)})

    with ThreadPoolExecutor() as pool:
        survivor, _ = pool.map(worker, range(2))
    assert survivor.returncode == 1 and "Traceback" not in survivor.stderr
    assert "Lost contact" in survivor.stderr


def test_two_agents_continue_after_one_loses_its_worker(fit):
    port = free_port()
    Path("signal").write_text("SIGKILL")
    launch = (
        f"--nnodes=2 --max-restarts=2 --local-addr=127.0.0.1 --rdzv-backend=c10d --rdzv-id=test "
        f"--rdzv-endpoint=127.0.0.1:{port} --monitor-interval=0.05 -m wgan.train run=a"
    )
    options = [*OPTIONS, "generator=mlp", "train.steps=10", "checkpoint.every=3"]
    words = *launch.split(), *options, "objective.terms.idle._target_=faulty.Signalled"
    with ThreadPoolExecutor() as pool:
        agents = list(pool.map(lambda _: command("torch.distributed.run", *words), range(2)))
    assert [each.returncode for each in agents] == [0, 0], [each.stderr for each in agents]
    assert any("from step 6" in each.stdout for each in agents)
    assert_close("a", fit(None, *options).path)


def test_attempts_are_told_apart_whatever_the_dead_left_in_the_store():
    store, names = torch.distributed.HashStore(), []
    for _ in range(2):
        with ThreadPoolExecutor() as pool:
            (name,) = set(pool.map(lambda rank: agree_on_attempt(store, rank, 3), range(3)))
        names.append(name)
        store.add("tickets", 1)  # A process that died while it waited.
    assert names[0] != names[1]
