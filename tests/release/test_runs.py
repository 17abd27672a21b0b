"""Run folders that earlier releases wrote, and what those got from them. Never write them anew."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from PIL import Image
from support import ROOT, pictures, rows

import wgan
from wgan._config import build
from wgan._kinds import _table
from wgan._runs.legacy.configs import migrated
from wgan.data._points.assembly import PointCodec

FOLDERS = sorted(path for path in ROOT.glob("tests/fixtures/format-*/*") if path.is_dir())


@pytest.fixture(params=FOLDERS, ids=lambda path: path.name)
def expected(request):
    shutil.copytree(request.param, "run")
    return json.loads(request.param.with_suffix(".json").read_text("utf-8"))


def assert_samples(samples, expected):
    if isinstance(samples, pd.DataFrame):
        assert json.loads(samples.to_json(orient="values", date_format="iso")) == expected
    else:
        np.testing.assert_allclose(samples, expected, atol=1 if samples.dtype == np.uint8 else 1e-4)


def test_it_samples_the_same_values(expected):
    run = wgan.load("run")
    assert run.step == expected["step"]
    given = np.array(expected["given"]) if "given" in expected else None
    assert_samples(run.sample(4, seed=1, given=given), expected["samples"])
    if "size" in expected:
        assert_samples(run.sample(1, seed=1, size=expected["size"]), expected["at_size"])
    if "last_class" in expected:
        assert_samples(run.sample(4, seed=1, label=run.classes[-1]), expected["last_class"])
    if "condition" in expected:
        steered = run.sample(4, seed=1, condition=expected["condition"])
        assert_samples(steered, expected["at_condition"])


@pytest.mark.parametrize("name", ["points", "images"])
def test_the_default_seed_samples_the_same_values(name):
    folder = ROOT / "tests/fixtures/format-1" / name
    assert_samples(wgan.load(folder).sample(8), np.load(folder.with_suffix(".npy")))


def test_it_evaluates_alike(expected, monkeypatch):
    version = json.loads(Path("run/meta.json").read_text("utf-8"))["format_version"]
    if version == 1:
        # That release measured vectors in their raw units, where one column could hide the others.
        monkeypatch.setattr(PointCodec, "comparable", lambda _, rows: torch.tensor(rows).float())
    # Before format 5, a table's classifier saw no differences or ratios.
    if version < 5:
        monkeypatch.setattr(_table, "relation_features", lambda *_: lambda values: values[:, :0])
    run = wgan.load("run")
    metrics = {key: entry["value"] for key, entry in run.evaluate(network=None)["metrics"].items()}
    assert all(map(math.isfinite, metrics.values()))
    # Copies are now told from narrow samples, and a recording's folds are in time.
    redefined = {"train_distance_ratio", "near_copies"}
    if run._trained.data.test.overlap:
        redefined |= {"detection_auc", "condition_auc"}
    kept = expected["metrics"].keys()
    if version < 6:
        kept = (kept & metrics.keys()) - redefined
    assert kept & {"sliced_w2", "crps"}
    released = {key: expected["metrics"][key] for key in kept}
    assert {key: metrics[key] for key in kept} == pytest.approx(released, rel=0.02, abs=0.02)


@pytest.mark.parametrize("name", ["1/images", "1/table", "2/ring", "5/steered", "6/forecast"])
def test_its_gallery_has_a_verdict_and_its_losses(name):
    shutil.copytree(ROOT / f"tests/fixtures/format-{name}", "run")
    page = wgan.load("run").gallery()
    assert "Did it work?" in page.read_text("utf-8") and page.with_name("loss.png").exists()


def test_it_resumes_with_the_same_losses(expected):
    steps = expected["step"] + 2
    wgan.fit(None, ["run=run", "resume=true", "device=cpu", f"train.steps={steps}"])
    assert [row["step"] for row in rows("run")] == list(range(1, steps + 1))
    losses = [row["loss/generator"] for row in rows("run")[-2:]]
    assert losses == pytest.approx(expected["next_losses"], rel=1e-3)


def test_an_old_run_keeps_its_brightness_and_its_classes():
    for index, image in enumerate(pictures(channels=1)[..., 0]):
        folder = Path("photos", ["train", "test"][index % 2], "abc"[index % 3])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.astype(np.uint16) * 16).save(folder / f"{index}.png")
    config = yaml.safe_load((ROOT / "tests/fixtures/format-1/images/config.yaml").read_text())
    config["data"] |= {"path": "photos", "label": True}
    data = build.source(migrated(config, 1), Path(), trust=False).load()
    assert data.spec.classes == ("test", "train") and data.train.store.max() == 16


@pytest.mark.parametrize("guess", ["cp1251", "utf-8", None])
def test_a_run_reads_its_own_text_whatever_is_guessed_today(monkeypatch, guess):
    shutil.copytree(ROOT / "tests/fixtures/format-4/visits", "run")
    monkeypatch.setattr("chardet.detect", lambda *_, **__: {"encoding": guess})
    assert len(wgan.load("run")._trained.data.train) == 48
    Path("run/input.csv").write_bytes(b"a,b\n" + b"1,2\n3,5\n" * 9)
    with pytest.raises(wgan.WganError):
        wgan.load("run").evaluate()
