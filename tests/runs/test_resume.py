import errno
import functools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import (
    ENVIRONMENT,
    KINDS,
    QUIET,
    ROOT,
    blobs,
    command,
    events,
    rows,
    some_data,
    weights,
)

import wgan
from wgan import WganError
from wgan._runs.folder import RunFolder

LONGER = "train.steps=12", "checkpoint.every=3", "train.batch_size=16"


def resume(run, *overrides, data=None):
    return wgan.fit(data, [f"run={run}", "resume=true", *overrides])


def assert_same(broken, unbroken):
    assert torch.equal(weights(broken), weights(unbroken))
    losses = [
        [(row["step"], row["loss/generator"]) for row in rows(run)] for run in (broken, unbroken)
    ]
    assert losses[0] == losses[1]
    assert [step for step, _ in events(broken, "loss/generator")] == list(range(1, 13))


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_signals(fit, name):
    options = [*QUIET, *LONGER, "objective.terms.idle._target_=faulty.Signalled"]
    Path("signal").write_text(name)
    # A shell ignores SIGINT in a job that it starts in the background, and children inherit that.
    listen = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    stopped = command("wgan.train", "run=broken", *options, preexec_fn=listen)
    assert (
        stopped.returncode in (128 + signal.Signals[name], -signal.SIGKILL)
        and "Traceback" not in stopped.stderr
    )
    assert wgan.load("broken").step == (6 if name == "SIGKILL" else 8)
    assert_same(resume("broken", "trust=true").path, fit(None, *options).path)


def test_random_kills():
    script = [sys.executable, ROOT / "scripts/check_kills.py", "--kills=3"]
    assert "0 runs ended differently" in subprocess.check_output(
        script, text=True, env=ENVIRONMENT, timeout=400
    )


@pytest.mark.parametrize("kind", [*KINDS, "dropout"])
def test_a_damaged_checkpoint_falls_back_and_ends_the_same(fit, capsys, kind):
    dropout = ["generator=mlp", "generator._target_=faulty.DropoutGenerator", "objective=wgan_gp"]
    data, options = (None, dropout) if kind == "dropout" else some_data(kind, labelled=True)
    unbroken = fit(data, *LONGER, *options, "log.pictures=4", "evaluation.count=3").path
    newest = max(Path(shutil.copytree(unbroken, "moved"), "checkpoints").glob("step-*"))
    content = bytearray(newest.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 400] = b"x" * 400
    newest.write_bytes(content)
    assert_same(resume("moved", "trust=true", data=data).path, unbroken)
    assert "is damaged" in capsys.readouterr().err


def test_pictures_and_validation_do_not_disturb_training_and_seeds_do(fit):
    plain, watched, other = (
        weights(fit(None, *extra).path)
        for extra in ([], ["log.pictures=3", "evaluation.count=3"], ["seed=1"])
    )
    assert torch.equal(plain, watched) and not torch.equal(plain, other)


def test_fit_trains_where_the_caller_has_turned_gradients_off(fit):
    with torch.no_grad():
        run = fit().path
        assert not torch.is_grad_enabled()
    assert torch.equal(weights(run), weights(fit().path))


def test_fit_leaves_the_callers_random_state(fit):
    before = torch.get_rng_state()
    fit()
    assert torch.equal(before, torch.get_rng_state())


def test_training_further_keeps_few_checkpoints(fit):
    run = fit(None, "checkpoint.every=1", "evaluation.count=2").path
    assert resume(run).step == 3 and resume(run, "train.steps=8").step == 8
    names = sorted(path.name for path in (run / "checkpoints").iterdir())
    assert names == ["best.pt", "start.pt", *(f"step-00000000{step}.pt" for step in (6, 7, 8))]
    with pytest.raises(WganError, match="seed cannot change"):
        resume(run, "seed=5")


def test_nothing_is_overwritten(fit):
    run = fit().path
    before = weights(run)
    with pytest.raises(WganError, match="already holds a run"):
        fit(None, f"run={run}", "seed=1")
    with pytest.raises(WganError, match="not empty"):
        fit(None, f"run={run.parent}")
    with RunFolder(run).locked(), pytest.raises(WganError, match="Another process"):
        resume(run, "train.steps=9")
    assert torch.equal(before, weights(run)) and len(rows(run)) == 3


def test_changed_moved_and_missing_data(fit):
    np.save("a.npy", blobs()[0])
    run = fit("a.npy").path
    os.rename("a.npy", "b.npy")
    assert wgan.load(run).sample(3).shape == (3, 3) and wgan.load(run).gallery().exists()
    np.save("a.npy", blobs()[0] + 1e-6)
    with pytest.raises(WganError, match="data has changed"):
        resume(run, "train.steps=5")
    assert resume(run, "train.steps=5", "data.path=b.npy").step == 5


@pytest.mark.parametrize(
    ("code", "message"), [(errno.ENOSPC, "disk is full"), (errno.EROFS, "read-only")]
)
def test_a_failing_disk_loses_nothing(fit, monkeypatch, code, message):
    write = Path.write_bytes

    def failing(path, content):
        if Path("broken/checkpoints/step-000000006.pt").exists():
            write(path, content[:10])
            raise OSError(code, os.strerror(code))
        return write(path, content)

    with monkeypatch.context() as patch, pytest.raises(WganError, match=message):
        patch.setattr(Path, "write_bytes", failing)
        fit(None, "run=broken", *LONGER)
    assert wgan.load("broken").step == 6
    assert_same(resume("broken").path, fit(None, *LONGER).path)


@pytest.mark.parametrize(
    "options",
    [
        ["objective=emd", "objective.terms.emd._target_=faulty.FailingAtStep8"],
        ["generator=mlp", "optimizer.lr=1e30"],
    ],
)
def test_a_non_finite_loss_stops_and_keeps_the_last_checkpoint(fit, options):
    with pytest.raises(WganError, match=r"non-finite.*is kept"):
        fit(None, "run=a", *LONGER, *options)
    assert np.isfinite(wgan.load("a").sample(9)).all()
    assert all(np.isfinite(list(row.values())).all() for row in rows("a"))


def test_out_of_memory_names_the_option(fit):
    with pytest.raises(WganError, match=r"train\.chunk_size"):
        fit(None, "objective=emd", "objective.terms.emd._target_=faulty.Greedy")


def test_a_foreign_run_executes_nothing(fit):
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("executed",)

    run = fit().path
    config = (run / "config.yaml").read_text()
    for target in ("os.mkdir", "wgan._runtime.files.os.mkdir", "wgan.models._base.nn.Linear"):
        (run / "config.yaml").write_text(config.replace("wgan.models.ResidualGenerator", target))
        with pytest.raises(WganError, match="trust=true"):
            wgan.load(run)
    (run / "config.yaml").write_text(config)
    for path in (run / "checkpoints").iterdir():
        torch.save({"format_version": 1, "step": Payload()}, path)
    with pytest.raises(WganError, match="damaged"):
        wgan.load(run)
    assert not Path("executed").exists()


def test_a_newer_format_is_refused(fit):
    run = fit().path
    RunFolder(run).update_meta(format_version=99)
    with pytest.raises(WganError, match="Upgrade wgan"):
        wgan.load(run)
