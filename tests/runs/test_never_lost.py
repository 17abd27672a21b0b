"""What happens around a run must not cost its steps, or pass a wrong model for the right one."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from support import ENVIRONMENT, QUIET, ROOT, people, rows, weights

import wgan
from wgan import WganError
from wgan._training.monitoring.validation import _ByDistance
from wgan.objectives import Emd


def resume(run, *overrides, data=None):
    return wgan.fit(data, [f"run={run}", "resume=true", "trust=true", *overrides])


def test_the_best_is_of_the_steps_that_were_kept(fit, monkeypatch):
    scores = iter([5, 2, 4, 3, 1, 0.5])
    monkeypatch.setattr(_ByDistance, "score", lambda self: next(scores))
    options = "train.steps=6", "checkpoint.every=4", "evaluation.count=1000", "evaluation.use=best"
    steady = "optimizer.schedule=constant", "objective.terms.samples.annealing=1"
    run = fit(None, *steady, *options)
    assert run.step == 6
    (run.path / "checkpoints/step-000000006.pt").unlink()  # As if killed just before it.
    scores = iter([2.5])
    resumed = resume(run.path, "train.steps=5")
    short = fit(None, *steady, "train.steps=2")
    assert resumed.step == 2 and (resumed.sample(5) == short.sample(5)).all()


def test_a_released_run_forgets_a_best_step_that_it_discards():
    run = shutil.copytree(ROOT / "tests/fixtures/format-1/rmsprop", Path("run"))
    best = torch.load(run / "checkpoints/best.pt")
    assert resume(run, "train.steps=4", "evaluation.count=0").step == 4
    assert wgan.load(run, checkpoint="best").step == best["step"]
    shutil.rmtree(run)
    shutil.copytree(ROOT / "tests/fixtures/format-1/rmsprop", run)
    torch.save(best | {"step": 9}, run / "checkpoints/best.pt")
    resume(run, "train.steps=4", "evaluation.count=0")
    assert wgan.load(run, checkpoint="best").step == 4


def test_a_missing_best_checkpoint_is_noted(fit, capsys):
    run = fit().path
    assert not capsys.readouterr().err
    assert wgan.load(run, checkpoint="best").step == 3
    assert "no best checkpoint" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ([], None),
        (["evaluation.patience=3"], 3),
        (["evaluation.patience=5"], 5),
        (["experiment=mine"], 4),
    ],
)
def test_a_budget_in_steps_turns_off_only_a_default_patience(fit, given, kept):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text("# @package _global_\nevaluation: {patience: 4}\n")
    timed = fit(people(), "train.steps=null", "train.minutes=0.001", *given, config_dir="conf")
    counted = fit(people(), *given, config_dir="conf")
    for run in (resume(timed.path, f"train.steps={timed.step + 1}", data=people()), counted):
        assert run._trained.config["evaluation"]["patience"] == kept


@pytest.mark.parametrize("taken_over", [False, True])
def test_a_deleted_folder_is_a_failure_and_is_not_written_to(fit, own, taken_over):
    other = fit().path

    class Deleting(Emd):
        def phases(self, step):
            if step == 4:
                shutil.rmtree("a")
                if taken_over:
                    shutil.copytree(other, "a")
            return super().phases(step)

    options = "objective=emd", f"objective.terms.emd._target_={own(Deleting)}", "train.steps=9"
    with pytest.raises(WganError, match="a was deleted or moved"):
        fit(None, "run=a", *options)
    if taken_over:
        assert torch.equal(weights("a"), weights(other)) and not Path("a/failure.txt").exists()
    else:
        assert not Path("a").exists()


def test_training_outlives_the_reader_of_its_output():
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "wgan.train", "run=a", "train.steps=30", "generator=mlp", *QUIET]
    done = subprocess.run(words, stdout=writer, stderr=writer, env=ENVIRONMENT)
    os.close(writer)
    assert done.returncode == 0 and wgan.load("a").step == len(rows("a")) == 30


def test_a_hangup_saves_unless_it_is_ignored(fit):
    options = "train.steps=12", "objective.terms.idle._target_=faulty.Signalled"
    Path("signal").write_text("SIGHUP")
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    try:
        with pytest.raises(WganError, match="Stopped at step 8, and saved"):
            fit(None, *options)
        Path("signal").write_text("SIGHUP")
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        assert fit(None, *options).step == 12
    finally:
        signal.signal(signal.SIGHUP, before)


def test_a_terminated_writer_leaves_no_scratch_file(fit):
    words = [sys.executable, "-m", "wgan.sample", f"run={fit().path}", "n=3e7", "out=out/a.csv"]
    with subprocess.Popen(words, env=ENVIRONMENT) as writer:
        while writer.poll() is None and not list(Path().glob("out/.*")):
            time.sleep(0.01)
        writer.terminate()
    assert writer.returncode == -signal.SIGTERM and not list(Path("out").iterdir())
