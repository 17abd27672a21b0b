"""Nothing is fitted to a handful of samples, and weights that copy are not handed out."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support import blobs, impacts, people, pictures, rows, walks

import wgan
from wgan._kinds.copying import CopyWatch
from wgan._runs.sampler import Sampler
from wgan._training.monitoring.validation import _ByDistance


def beats(count=300):
    rng, steps = np.random.default_rng(0), np.linspace(0, 6, 60)
    return np.sin(steps) * 3 + rng.normal(size=(count, 60)).cumsum(1) / 3


def nearest(samples, sample):
    return np.linalg.norm((samples - sample).reshape(len(samples), -1), axis=1).min()


@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (beats(), "signals"),
        (beats().reshape(-1, 6, 10), "fields"),
        (beats(), "array"),
        (pictures(), "images"),
    ],
    ids=["signals", "fields", "array", "images"],
)
def test_a_class_of_a_handful_is_refused(fit, values, kind, size):
    labels = np.where(np.arange(len(values)) < size, "rare", "usual")
    with pytest.raises(wgan.WganError, match=rf"rare \({size}\)\. Merge"):
        fit((values, labels), f"data={kind}", "data.label=true")


@pytest.mark.parametrize("kind", ["signals", "array"])
def test_a_small_class_gives_no_blends_of_its_samples(fit, kind):
    values = beats()
    run = fit((values, np.arange(300) < 9), f"data={kind}", "data.label=true")
    samples = run.sample(300, label="True").reshape(300, -1)
    fresh = beats(600)[300:]
    assert min(nearest(samples, one) / nearest(fresh, one) for one in values[:9]) > 0.5


@pytest.mark.parametrize("kind", ["signals", "array"])
@pytest.mark.parametrize("far", [1.4, 50])
def test_a_lone_condition_does_not_give_its_sample_away(fit, kind, far):
    values, conditions = beats(), np.random.default_rng(1).random(300)
    row = int(fit(values, f"data={kind}")._trained.data.train.indices[0])
    values[row] += 4 * np.cos(np.arange(60))
    conditions[row] = far
    run = fit((values, conditions), f"data={kind}", "data.condition=true")
    samples = run.sample(200, condition=[far]).reshape(200, -1)
    assert nearest(samples, values[row]) > 0.8 * nearest(np.delete(values, row, 0), values[row])
    again = wgan.load(run.path, data=(values, conditions))._trained.data
    assert row not in again.train.indices and len(again.train) == len(run._trained.data.train)


def texture(side, seed=0):
    return gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), 1.5)


@pytest.mark.parametrize("options", [[], ["data.volume=true", "train.batch_size=2"]])
def test_copies_are_found_in_patches_at_any_offset_and_brightness(fit, options):
    picture = texture(64)
    run = fit(picture, "data=fields", "data.window=32", "train.steps=1", *options)._trained
    finder = CopyWatch(run.kind, run.data, run.sampler).finder
    pieces = run.data.train.values(slice(32))
    shifted = 0.8 * np.roll(pieces, (5, 3), (-2, -1)) + 0.02 * texture(32, 9)
    fresh = np.resize([texture(32, seed) for seed in range(1, 50)], pieces.shape)
    blurred = gaussian_filter(fresh, 2, axes=(-2, -1))
    found = [finder.shows_copying(*finder(samples)) for samples in (shifted, fresh, blurred)]
    assert found == [True, False, False]


def test_a_rhythm_that_repeats_is_no_copy(fit):
    def hum(seed):
        return np.sin(np.arange(6000) / 5) + np.random.default_rng(seed).normal(0, 0.05, 6000)

    run = fit(hum(0), "data=signals", "data.window=128", "train.steps=1")._trained
    finder = CopyWatch(run.kind, run.data, run.sampler).finder
    assert not finder.shows_copying(*finder(hum(1)[:5120].reshape(-1, 128, 1)))


@pytest.mark.parametrize(
    ("copies", "use", "step"),
    [
        ([0, 0, 1, 1], "auto", 2),
        ([0, 0, 1, 1], "best", 2),
        ([1, 0, 1, 1], "auto", 2),
        ([0, 1, 1, 0], "auto", 4),
        ([1] * 4, "auto", 4),
    ],
)
def test_validation_never_prefers_weights_that_copy(fit, monkeypatch, capsys, copies, use, step):
    scores, flags = iter([4.0, 3.0, 2.0, 1.0]), iter(map(bool, copies))
    monkeypatch.setattr(_ByDistance, "score", lambda self: next(scores))
    monkeypatch.setattr(CopyWatch, "copies", lambda self: next(flags))
    run = fit(blobs()[0], "train.steps=4", "evaluation.count=100", f"evaluation.use={use}")
    assert run.step == wgan.load(run.path).step == step
    assert [row["copying/found"] for row in rows(run.path)] == copies
    assert ("The model copies its training data" in capsys.readouterr().out) == all(copies)
    if copies[-1]:  # The data is not at hand, so this is from the log.
        with pytest.raises(wgan.WganError, match="copy the training data"):
            wgan.load(run.path, checkpoint="last").export("model", "run")


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (blobs()[0], []),
        (people(), []),
        (pictures(200), []),
        (walks(300), ["data=signals"]),
        (impacts(6000), ["data=signals", "data.window=64"]),
    ],
    ids=["vectors", "table", "images", "aligned", "sound"],
)
def test_a_model_that_copies_is_not_handed_over_unasked(fit, monkeypatch, data, options):
    run = fit(data, *options)
    assert run.export("sound", "run")
    training = run._trained.data.train.values(slice(500))
    rng = np.random.default_rng(0)
    monkeypatch.setattr(
        Sampler,
        "generate",
        lambda _, source: training[rng.integers(len(training), size=len(source.noise))],
    )
    for out, format in (("model", "run"), ("model.onnx", None)):
        with pytest.raises(wgan.WganError, match="allow_copies=true"):
            run.export(out, format)
    assert run.export("model", "run", allow_copies=True)
    assert run.evaluate(network=None)["copies"]
    with pytest.raises(wgan.WganError, match="allow_copies=true"):  # Without the data at hand.
        wgan.load(run.path).export("again", "run")
