import numpy as np
import pandas as pd
import pytest
import torch
from support import maps, walks

from wgan._kinds._grids import statistics
from wgan.data import FieldSource, GridSpec
from wgan.models._grids.spectrum import Spectrum

RNG = np.random.default_rng(0)


def autoregressive(count, length, memory):
    values = RNG.normal(size=(count, length + 100))
    for step in range(1, length + 100):
        values[:, step] += memory * values[:, step - 1]
    return values[:, 100:]


def test_the_statistics_of_a_known_process():
    signals = autoregressive(3000, 64, 0.5)[:, None]
    assert statistics.autocorrelations(signals, 3)[0] == pytest.approx(
        0.5 ** np.arange(4), abs=0.02
    )
    assert statistics.change_spreads(signals) == pytest.approx([(2 / 1.5) ** 0.5], rel=0.02)
    frequencies, (power,) = statistics.radial_spectra(signals, (False,))
    due = 1 / (1.25 - np.cos(2 * np.pi * frequencies))
    assert power[1:] == pytest.approx(due[1:], rel=0.1)


@pytest.mark.parametrize("periodic", [(True, True), (False, True), (False, False)])
def test_the_spectrum_colours_noise_like_its_data(periodic):
    white = torch.randn(2, 3000, 2, 6, 7)
    data = (white[0] + white[0].roll(1, 3)) * torch.tensor([1.0, 50])[:, None, None]
    data[:, 1] += 50 * data[:, 0]
    spectrum = Spectrum(GridSpec("fields", (2, 6, 7), periodic=periodic), bands=1)
    torch.testing.assert_close(spectrum.inverse(spectrum.transform(white[0])), white[0])
    spectrum.fit(data)
    made = spectrum.inverse(spectrum.colour(spectrum.transform(white[1])))
    for product in (lambda x: x * x, lambda x: x * x.flip(1), lambda x: x[..., 1:] * x[..., :-1]):
        found, due = (product(each).mean((0, 2, 3)) for each in (made, data))
        torch.testing.assert_close(found, due, rtol=0.15, atol=0)


@pytest.mark.parametrize("length", [30, 700])
def test_each_class_keeps_its_spectrum_and_each_channel_its_scale(fit, length):
    memories = 0.9, -0.5
    values = np.concatenate([autoregressive(300, length, each) for each in memories])
    values = np.stack([values, 5e4 + 1e3 * values[:, ::-1]], 2)
    run = fit(
        (values, np.arange(600) // 300), "data=signals", "data.label=true", "data.aligned=true"
    )
    for label, memory in enumerate(memories):
        samples = run.sample(400, label=label).swapaxes(1, 2)
        assert statistics.autocorrelations(samples, 1)[:, 1] == pytest.approx(
            [memory] * 2, abs=0.06
        )
        due = (2 / (1 + memory)) ** 0.5 * np.array([1, 1e3])
        assert statistics.change_spreads(samples) == pytest.approx(due, rel=0.1)


def test_prices_keep_their_order_their_sign_and_their_cents(fit):
    middle = 20 * np.exp(RNG.normal(0, 0.04, 3000).cumsum())
    half = middle * RNG.exponential(0.01, 3000)
    frame = pd.DataFrame({"=high": middle + half, "low": middle - half}).round(2)
    run = fit(frame, "data.window=12")
    samples = run.sample(500)
    assert samples.shape == (500, 12, 2) and (samples == samples.round(2)).all()
    assert (samples[..., 0] >= samples[..., 1]).all() and samples.min() >= frame["low"].min()
    assert 0.5 < np.mean(samples[..., 0] / samples[..., 1] - 1) / 0.02 < 1.5
    for name, read in (("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)):
        run.write_samples(name, 500)
        written = read(name)
        assert written.columns[2] == ("'=high" if name == "out.csv" else "=high")
        assert written.iloc[13, :2].tolist() == [1, 1]
        np.testing.assert_array_equal(written.iloc[:, 2:], samples.reshape(-1, 2))


@pytest.mark.parametrize("shape", [(9, 14), (9, 14, 1), (9, 14, 2), (9, 14, 3)])
def test_a_folder_of_samples_reads_back(fit, shape):
    run = fit(maps(shape=shape).astype(np.uint16), "data=fields")
    run.write_samples("out", 10)
    samples = run.sample(10)
    assert samples.shape == (10, *shape) and samples.dtype == np.uint16
    np.testing.assert_array_equal(FieldSource("out").load().train.store, samples.squeeze())
    assert run.evaluate(against="out")["protocol"]["samples"] == 10


def test_the_evaluation_sees_shuffled_time(fit):
    run = fit(walks(2000, 20), "data=signals")
    np.save("shuffled.npy", walks(2000, 20)[:, RNG.permutation(20)])
    good, bad = (run.evaluate(against=each)["metrics"] for each in (None, "shuffled.npy"))
    limits = {"change_error": 0.2, "spectrum_error": 0.4, "autocorrelation_error": 0.15}
    for name, limit in (limits | {"detection_auc": 0.7}).items():
        assert good[name]["value"] < limit < bad[name]["value"], name


def test_validation_counts_against_a_model_that_smooths_aligned_data(fit):
    run = fit(walks(), "data=signals", "data.aligned=true", "train.steps=1")
    data, sampler = run._trained.data, run._trained.sampler
    kind, draw = run._trained.kind, sampler.sample
    honest = kind.validation_factor(sampler, data.train)
    sampler.sample = lambda count: 0.8 * draw(count)
    assert 1 <= honest < 1.4 and kind.validation_factor(sampler, data.train) > 2.4
