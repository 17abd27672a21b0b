import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import QUIET, blobs, command, pictures

COMMANDS = ["train", "sample", "evaluate", "gallery", "export"]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_needs_no_torch(name):
    words = [sys.executable, "-X", "importtime", "-m", f"wgan.{name}", "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "example" in done.stdout and "torch" not in done.stderr


def test_a_failure_is_one_line():
    done = command("wgan.train", "train.stpes=3")
    assert (
        done.returncode == 1
        and done.stderr == "error: train.stpes is not an option. Did you mean train.steps?\n"
    )


@pytest.mark.parametrize("name", COMMANDS[1:])
def test_a_missing_run(call, name):
    with pytest.raises(SystemExit, match="run is missing"):
        call(name)
    with pytest.raises(SystemExit, match="no run at nowhere"):
        call(name, "run=nowhere")


def test_the_bare_command_makes_a_whole_run(call, capsys):
    call("train", "train.steps=12")
    (run,) = Path("runs").iterdir()
    names = (
        "config.yaml meta.json metrics.jsonl checkpoints tensorboard gallery/index.html "
        "gallery/training.gif"
    )
    assert all((run / name).exists() for name in names.split()) and list(Path().iterdir()) == [
        Path("runs")
    ]
    printed = capsys.readouterr().out
    assert f"tensorboard --logdir {run}" in printed and "\r" not in printed
    call("evaluate", f"run={run}", "n=500")
    assert json.loads((run / "evaluation.json").read_text())["protocol"]["samples"] == 500
    call("gallery", f"run={run}", "format=[svg,pdf]")
    assert (run / "gallery/samples.pdf").read_bytes().startswith(b"%PDF")


def test_sample_formats(call, fit):
    points, images = fit(blobs()[0]), fit(pictures())
    for out in ("a.npy", "a.csv", "a.png"):
        call("sample", f"run={points.path}", "n=1e4", "seed=3", f"out={out}")
    np.testing.assert_array_equal(np.load("a.npy")[:7], points.sample(7, seed=3))
    np.testing.assert_array_equal(np.loadtxt("a.csv", delimiter=",", skiprows=1), np.load("a.npy"))
    for out in ("b.npy", "b.png", "folder"):
        call("sample", f"run={images.path}", "n=4", f"out={out}")
    np.testing.assert_array_equal(Image.open("folder/000003.png"), np.load("b.npy")[3])
    for option, message in (
        ("out=b.csv", "no format"),
        ("out=folder", "exists already"),
        ("n=0", "n=0"),
        ("label=1", "conditional"),
    ):
        with pytest.raises(SystemExit, match=message):
            call("sample", f"run={images.path}", option)


def test_a_sweep_goes_on_past_a_failed_job_and_shows_it(call):
    options = "-m", "run=s", "generator=conv,mlp", "seed=0,1", "train.steps=3", *QUIET
    with pytest.raises(SystemExit, match="2 of 4 jobs"):
        call("train", *options)
    call("gallery", "run=s")
    failed, sound = csv.DictReader(Path("s/gallery/summary.csv").read_text().splitlines())
    assert (failed["failed"], sound["failed"]) == ("2", "0") and float(sound["w2_std"]) > 0
    assert "failed: A convolutional generator" in Path("s/gallery/index.html").read_text()
    with pytest.raises(SystemExit, match="already holds a sweep"):
        call("train", *options)


def test_a_closed_pipe_is_no_error(fit):
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "wgan.evaluate", f"run={fit().path}", "n=100"]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")
