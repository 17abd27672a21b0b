"""The gallery says "Yes" only of usable samples, and a "No" names its cause."""

import csv

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support import QUIET, blobs, default_case, pictures, walks

from wgan._app import evaluation
from wgan._app.verdict import verdict
from wgan._kinds._images import figures
from wgan._kinds._pairs.cases import baseline_for
from wgan._metrics.ensembles import Skill
from wgan._runs.sampler import Sampler
from wgan._runtime import randomness
from wgan.data import PairSpec

PAIRS = "data=fields", "data.given=true"


def said(run):
    trained = run._trained
    report = evaluation.quick(trained, start=trained.at_the_start())
    return str(verdict(report, trained.kind))


def smooth(count, seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, 8, 8))
    return gaussian_filter(noise, (0, 1, 1))


@pytest.mark.parametrize("name", ["ring", "texture", "sound"])
def test_a_few_steps_from_random_weights_are_no_success(fit, name):
    data, options = default_case(name)
    text = said(fit(data, *options, "train.steps=8"))
    assert text.startswith("No.") and "unlike real data" in text


def test_a_fitted_start_that_is_good_is_called_so(fit):
    text = said(fit(blobs(3000)[0]))
    assert text.startswith("Yes. The fitted start was already good")


@pytest.mark.parametrize("count", [12, 100])
def test_a_few_signals_are_too_little_to_tell(fit, count):
    assert said(fit(walks(count), "data=signals", "train.steps=1")).startswith("Too little data")


@pytest.mark.parametrize("data", [blobs(1000)[0], pictures(400)], ids=["vectors", "images"])
@pytest.mark.parametrize(
    ("part", "count", "cause"),
    [("validation", 4, "lack variety"), ("train", 300, "copy the training")],
)
def test_repeats_and_copies_are_named(fit, monkeypatch, data, part, count, cause):
    run, rng = fit(data), np.random.default_rng(0)
    values = getattr(run._trained.data, part).values(slice(count))
    monkeypatch.setattr(
        Sampler, "generate", lambda _, source: rng.choice(values, len(source.noise))
    )
    assert said(run).startswith(f"No. The samples {cause}")


def test_pairs_after_one_step_do_not_beat_the_baseline(fit):
    fine = smooth(300)
    text = said(fit((fine, fine.reshape(-1, 2, 4, 2, 4).mean((2, 4))), *PAIRS, "train.steps=1"))
    assert text.startswith("No.") and "do not beat the baseline" in text and "inputs matter" in text


def test_unrelated_inputs_are_named(fit):
    text = said(fit((smooth(300), smooth(300, 1)), *PAIRS, "train.steps=30"))
    assert text.startswith("No.") and "tell the model next to nothing" in text


@pytest.mark.parametrize("job", ["given", "gaps"])
def test_on_pure_noise_a_baseline_scores_as_the_true_law_does(job):
    rng = np.random.default_rng(0)
    outcomes, inputs = rng.normal(size=(2, 2, 400, 8, 8, 1))
    if job == "gaps":
        inputs = np.where(inputs > 0.5, np.nan, outcomes)
    spec = PairSpec("fields", (4, 8, 8), job=job, factors=(1, 1))
    members = baseline_for(spec, inputs[0], outcomes[0]).members(inputs[1], 32)
    skill = Skill(1)
    skill.add(members, outcomes[1], np.isnan(inputs[1]) | (job == "given"))
    found = skill.figures(["x"], np.ones(1))
    assert found["crps"] == pytest.approx(np.pi**-0.5, rel=0.04)
    assert found["spread_over_error"] == pytest.approx(1, abs=0.05)


def test_the_interpolations_are_what_generate_gives(fit, monkeypatch):
    run = fit(pictures(2000, channels=1))
    monkeypatch.setattr(figures, "_rows", lambda rows, names: rows)
    rows = figures.interpolations(run._trained.sampler).content
    noise = run._trained.sampler.draw(12, randomness.stream(0, "interpolations")).noise
    ends = np.concatenate([row[[0, -1]] for row in rows])
    np.testing.assert_allclose(ends, run.generate(noise), atol=1)


def test_a_sweeps_summary_names_all_that_differs(call):
    np.save("images.npy", pictures())
    small = "train.steps=1", "train.batch_size=8", *QUIET
    call(
        "train",
        "-m",
        "data=images",
        "data.path=images.npy",
        "objective=critic_drift,wgan_gp",
        "run=s",
        *small,
    )
    call("gallery", "run=s")
    with open("s/gallery/summary.csv") as file:
        first, second = (row["also_differs"] for row in csv.DictReader(file))
    assert "optimizer.name=muon" in first and "optimizer.name=soap" in second
    assert "generator" not in first


def test_a_volumes_evaluation_is_bounded_and_shows_its_progress(fit, monkeypatch, capsys):
    monkeypatch.setattr("wgan._runtime.progress._SILENT_SECONDS", 0)
    data, options = default_case("volume")
    run = fit(np.tile(data, (4, 4)), *options, "data.window=32", "train.steps=1")
    assert len(run._trained.data.test) > 128 and run.evaluate()["protocol"]["samples"] == 85
    shown = capsys.readouterr().err
    assert "Drawing samples" in shown and "Scoring" in shown
