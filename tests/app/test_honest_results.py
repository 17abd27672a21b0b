"""A run does what was asked, and its figures mean what they say."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.ndimage import gaussian_filter
from support import blobs, maps, people, pictures, rows

import wgan
from wgan._metrics.texture import patch_distance
from wgan._runs.sampler import Samples
from wgan._training.monitoring.validation import _ByDistance, validator_for
from wgan.data._base import shuffled

RNG = np.random.default_rng(0)


def test_init_matches_a_tables_categories_by_name(fit):
    def pets(names, shares):
        kinds = RNG.choice(names, 1000, p=shares)
        return pd.DataFrame({"kind": kinds, "kg": RNG.normal(np.where(kinds == "cat", 4, 6), 1)})

    earlier = fit(pets(["cat", "dog"], [0.95, 0.05]), "train.steps=30")
    run = fit(pets(["ant", "cat"], [0.05, 0.95]), f"init={earlier.path}", "train.steps=1")
    assert (run.sample(2000).kind == "cat").mean() == pytest.approx(0.95, abs=0.03)
    assert torch.allclose(run.generator.free[1], earlier.generator.free[0], atol=1e-3)


@pytest.mark.parametrize("classes", [["ant", "cat"], ["ant", "bee", "cat"]])
def test_init_matches_classes_by_name(fit, classes):
    options = "data.label=true", "generator=conv"
    earlier = fit((pictures(), ["cat", "dog"] * 24), *options)
    labels = classes * (48 // len(classes))
    run = fit((pictures(), labels), *options, f"init={earlier.path}", "optimizer.lr=1e-9")
    old, new = (source.sample(8, label="cat").astype(int) for source in (earlier, run))
    assert np.abs(new - old).max() <= 1 < np.abs(new - earlier.sample(8, label="dog")).max()


def test_init_fits_a_mixture_again(fit):
    along = RNG.normal(size=(2000, 1)) + 0.1 * RNG.normal(size=(2000, 2))
    earlier = fit(along, "generator=mixture")
    run = fit(along * [1, -1], "generator=mixture", f"init={earlier.path}")
    assert np.corrcoef(run.sample(1000).T)[0, 1] < -0.9


@pytest.mark.parametrize("objective", ["emd", "wgan_gp"])
@pytest.mark.parametrize("data", [blobs()[0], people()], ids=["array", "table"])
def test_a_named_objective_stands_alone(fit, data, objective):
    (row, *_) = rows(fit(data, f"objective={objective}").path)
    terms = {key for key in row if key.startswith("loss/")} - {"loss/generator", "loss/critic"}
    assert terms == {f"loss/{objective}"} and row[f"loss/{objective}"] == row["loss/generator"]


@pytest.mark.parametrize(("option", "applies"), [("condition", False), ("label", True)])
def test_class_gain_is_for_classes(fit, option, applies):
    data = pictures(), np.arange(48) % 2
    runs = [fit(data, f"data.{option}=true", f"objective.class_gain={gain}") for gain in (1, 5)]
    first, second = (rows(run.path)[0]["loss/critic"] for run in runs)
    assert (first != second) == applies


@pytest.mark.parametrize(
    ("scores", "step"),
    [([1, 2, 3, 4], 1), ([4, 1, 2, 1.2], 2), ([4, 2, 1, 1.00001], 4), ([4, 3, 2, 1], 4)],
)
def test_weights_that_validate_clearly_worse_are_not_sampled(fit, monkeypatch, scores, step):
    monkeypatch.setattr(_ByDistance, "score", lambda self, left=iter(scores): next(left))  # noqa: B008
    run = fit(blobs()[0], "train.steps=4", "evaluation.count=100")
    assert run.step == wgan.load(run.path).step == step
    assert wgan.load(run.path, checkpoint="last").step == 4


def test_a_texture_is_not_set_back_for_outgrowing_an_untypical_held_out_region(fit):
    def fields(blur):
        noise = rng.normal(size=(200, 16, 16, 1))
        values = gaussian_filter(noise, (0, blur, blur, 0), mode="wrap")
        return (values / values.std()).astype(np.float32)

    rng = np.random.default_rng(0)
    trained = fit(fields(1.5), "data=fields", "data.aligned=false", "train.steps=1")._trained
    data = replace(trained.data, validation=shuffled(fields(1.2)))
    validator = validator_for(trained.sampler, data, "texture")
    halfway, learned, spoiled = (
        validator.distance(data.codec.encode(fields(blur))) for blur in (1.3, 1.5, 2)
    )
    assert learned < halfway / 2 and validator.is_clearly_worse(spoiled, best=learned)
    assert not validator.is_clearly_worse(0.012, best=0.01)  # A fifth more, but within chance.


def test_a_run_that_training_spoils_samples_its_first_step(fit):
    options = "optimizer.lr=0.5", "optimizer.warmup=500", "train.steps=50", "evaluation.count=2"
    assert fit(blobs()[0], *options, "objective=wgan_clip").step == 1


def test_real_windows_of_a_slow_recording_pass_for_real(fit):
    aucs = []
    for seed in range(3):
        recording = np.random.default_rng(seed).normal(size=8000).cumsum()
        report = fit(recording, "data.window=8").evaluate()
        aucs.append(report["metrics"]["detection_auc"]["real"])
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.12)


def test_against_needs_no_training_data_and_keeps_the_conditions(fit):
    values, conditions = blobs()[0], blobs()[0][:, :1]
    np.savez("train.npz", x=values, conditions=conditions)
    np.savez("other.npz", x=values, conditions=conditions[::-1])
    run = fit("train.npz", "data.condition=true")
    with_data = run.evaluate(against="other.npz")["metrics"]
    Path("train.npz").unlink()
    without = wgan.load(run.path).evaluate(against="other.npz")["metrics"]
    for metrics in (with_data, without):
        assert metrics["condition_auc"]["value"] > 0.7 > metrics["detection_auc"]["value"]
    assert without["w2"]["real"] is None and "near_copies" in with_data.keys() - without.keys()


@pytest.mark.parametrize("copies", [False, True])
def test_narrow_and_copied_are_told_apart(fit, monkeypatch, copies):
    run = fit(RNG.normal(size=(3000, 8)))
    training = run._trained.data.train.values()
    made = training + 0.01 if copies else 0.5 * RNG.normal(size=training.shape)
    monkeypatch.setattr(Samples, "pieces", lambda self: [made[: self.count]])
    metrics = {name: entry["value"] for name, entry in run.evaluate()["metrics"].items()}
    assert metrics["train_distance_ratio"] == pytest.approx(0 if copies else 1, abs=0.12)
    assert metrics["spread_ratio"] == pytest.approx(1 if copies else 0.5, abs=0.1)


def test_no_figure_of_fields_favours_blurred_ones(fit, monkeypatch):
    real = gaussian_filter(RNG.normal(size=(700, 16, 16)), (0, 0.8, 0.8))
    run, blurred = fit(real[:500], "data=fields"), gaussian_filter(real[500:], (0, 1, 1))
    monkeypatch.setattr(Samples, "pieces", lambda self: [blurred[: self.count]])
    metrics = run.evaluate()["metrics"]
    assert not metrics.keys() & {"precision", "recall", "density", "coverage", "w2"}
    for name in ("patch_distance", "sliced_w2", "spectrum_error", "detection_auc"):
        assert metrics[name]["value"] > metrics[name]["real"]


def test_patches_see_structure_that_the_values_alone_lack():
    first, second = torch.tensor(
        gaussian_filter(RNG.normal(size=(2, 99, 1, 16, 16)), (0, 0, 0, 2, 2))
    )
    shuffled = second.flatten(2)[..., torch.randperm(256)].view_as(second)
    assert patch_distance(first, shuffled) > 5 * patch_distance(first, second)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (blobs()[0], []),
        (blobs()[0], ["data.normal_scores=false"]),
        (maps() - 280, ["data=fields"]),
        (pd.DataFrame(blobs()[0]), []),
    ],
    ids=["ranks", "standardised", "fields", "table"],
)
def test_a_score_falls_with_the_distance_from_the_data(fit, data, options):
    run = fit(data, "objective=wgan_gp", *options)
    moved = np.repeat(np.asarray(data)[:1], 3, 0)
    moved.reshape(3, -1)[:, 0] = 50, 200, 1e6
    scores = run.score(pd.DataFrame(moved) if isinstance(data, pd.DataFrame) else moved)
    assert run.score(data[:1])[0] > scores[0] > scores[1] > scores[2]


def test_the_rings_picture_shows_the_score_that_was_trained(fit):
    assert "The critic&#x27;s score." in fit().gallery().read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["train.steps=150", "train.batch_size=128"], "Yes. Training closed"),
        (["optimizer.lr=1e-12"], "Training closed 0% of the gap"),
        (
            ["data=moons", "optimizer.lr=0.1", "optimizer.warmup=0", "evaluation.use=last"],
            "Training made the samples worse",
        ),
    ],
)
def test_the_gallery_opens_with_a_verdict(fit, options, words):
    run = fit(None, "evaluation.count=2", *options)
    first_section = run.gallery().read_text().split("<h2>")[1]
    assert words in first_section and "<th>at the start</th><th>trained</th>" in first_section
    assert ("<p>No." in first_section) != words.startswith("Yes")
    first, *_, last = (row for row in rows(run.path) if "validation/score" in row)
    assert last["validation/start"] == first["validation/score"]
    assert last["validation/real"] == pytest.approx(1, abs=0.05)
    assert sorted(path.name for path in (run.path / "levels").iterdir()) == ["real", "start"]
