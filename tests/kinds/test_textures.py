import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from PIL import Image
from scipy.io import wavfile
from scipy.ndimage import gaussian_filter
from support import QUIET, grains, impacts, maps, rows, weights

import wgan
from wgan import WganError
from wgan._kinds._grids import microstructure
from wgan._metrics.texture import texture_distance
from wgan._runs import painting

RNG = np.random.default_rng(0)
RAIN = np.maximum(gaussian_filter(RNG.normal(size=(90, 80)), 1.5), 0).astype(np.float32)
CASES = {
    "signal": (impacts(), ["data=signals", "data.window=64", "data.rate=8000"], (1000,)),
    "field": (np.dstack([RAIN, RAIN.T[:80].repeat(2, 0)[:90, :80] + 5]), [], (70, 45)),
    "phases": (grains((80, 80)).astype(np.uint8), [], (45, 70)),
    "volume": (grains((60, 60)).astype(np.uint8), ["data.volume=true"], (20, 35, 17)),
}


def options_of(case):
    crops = [] if case == "signal" else ["data=fields", "data.window=16"]
    return [*QUIET, *crops, *CASES[case][1], "train.batch_size=2", "train.steps=4"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("textures")
    return {
        case: wgan.fit(values, [*options_of(case), f"run={folder / case}"])
        for case, (values, *_) in CASES.items()
    }


def assert_alike(first, second):
    """Rounding may tip a rare place over a step."""
    assert first.shape == second.shape and np.isclose(first, second, atol=1e-3).mean() > 0.998


@pytest.mark.parametrize("case", CASES)
def test_tiles_give_what_one_pass_would(runs, case, monkeypatch):
    run, size = runs[case], CASES[case][2]
    whole = run.sample(2, size=size)
    assert whole.shape[: 1 + len(size)] == (2, *size) and whole.dtype == CASES[case][0].dtype
    assert (whole[0] != whole[1]).mean() > 0.2
    corner = [side // 2 for side in size]
    assert_alike(run.sample(1, size=corner), whole[(slice(1), *map(slice, corner))])
    monkeypatch.setattr(painting, "_TILE", (128, 16, 16))
    assert_alike(run.sample(2, size=size), whole)


def test_without_a_size_samples_have_the_windows(runs):
    shapes = {case: run.sample(3).shape[1:] for case, run in runs.items()}
    assert shapes == {
        "signal": (64, 1),
        "field": (16, 16, 2),
        "phases": (16, 16),
        "volume": (16, 16, 16),
    }


def test_the_first_samples_have_the_datas_shares_and_any_phase_touches_any(fit):
    def first_sample(field):
        run = fit(field, "data=fields", "data.window=16", "train.steps=1", "optimizer.lr=1e-9")
        return run.sample(1, size=(500, 500))

    phases = np.random.default_rng(0).choice(3, (100, 100), p=[0.6, 0.3, 0.1])
    made = first_sample(phases)
    assert microstructure.fractions(made, 3) == pytest.approx([0.6, 0.3, 0.1], abs=0.04)
    assert microstructure.contacts(made, 3).min() > 0.02
    assert (first_sample(np.maximum(phases - RNG.random((100, 100)), 0)) == 0).mean() == (
        pytest.approx(0.6, abs=0.06)
    )


def test_the_summaries_of_known_stripes():
    stripes = np.tile(np.repeat([0, 1, 0, 2], 2), (1, 8, 100))
    assert microstructure.fractions(stripes, 3) == pytest.approx([0.5, 0.25, 0.25])
    assert microstructure.contacts(stripes, 3) == pytest.approx([0.5, 0.5, 0], abs=0.01)
    along, across = np.array([0.5, 0.25, 0, 0.25, 0.5]), 0.5
    assert microstructure.two_point(stripes, 3)[0] == pytest.approx((along + across) / 2, abs=0.01)


def test_the_texture_distance_sees_what_a_spectrum_does_not():
    edges = torch.tensor(grains((400, 24, 24), 2)).float()[:, None] * 2 - 1
    turned = torch.fft.rfft2(torch.randn(200, 1, 24, 24)).sgn() * torch.fft.rfft2(edges[:200]).abs()
    same, gaussian = edges[200:], torch.fft.irfft2(turned)
    assert texture_distance(edges[:200], gaussian) > 3 * texture_distance(edges[:200], same)


def test_transport_learns_grains_from_random_weights(fit):
    options = "data=fields", "data.window=16", "train.batch_size=8", "evaluation.count=1"
    run = fit(grains((200, 200)), *options, "train.steps=150")
    first, last = (row["validation/score"] for row in rows(run.path) if "validation/score" in row)
    assert last < first / 2
    sides = grains((200, 200))[None], run.sample(1, size=(400, 400))
    real, made = (microstructure.two_point(side, 3)[:, :8] for side in sides)
    assert made == pytest.approx(real, abs=0.08)


def test_a_long_signal_keeps_its_rhythm(fit):
    options = "data=signals", "data.window=128", "train.batch_size=8", "train.steps=120"
    signal = fit(impacts(period=90.5), *options).sample(1, size=[100_000])[0, :, 0]
    power = np.abs(np.fft.rfft(signal**2 - np.mean(signal**2))) ** 2
    beat = round(100_000 / 90.5)
    assert power[beat - 3 : beat + 4].max() > 100 * np.median(power[: 3 * beat])


@pytest.mark.parametrize("case", ["field", "phases", "volume"])
def test_files_hold_the_sample(runs, case, call, monkeypatch):
    monkeypatch.setattr(painting, "_TILE", (128, 32, 16))
    run, size = runs[case], CASES[case][2]
    expected = run.sample(2, size=size)
    call("sample", f"run={run.path}", f"size={list(size)}", "out=one.tif")
    np.testing.assert_array_equal(tifffile.imread("one.tif"), expected[0])
    for name in ("two.npy", "two.tif", "two"):
        run.write_samples(name, 2, size=size)
    for found in (np.load("two.npy")[1], tifffile.imread("two.tif")[1]):
        np.testing.assert_array_equal(found, expected[1])
    np.testing.assert_array_equal(tifffile.imread("two/000001.tif"), expected[1])
    if case == "phases":
        run.write_samples("one.png", 1, size=size)
        np.testing.assert_array_equal(Image.open("one.png"), expected[0])


def test_sound_is_written_with_its_rate(runs, monkeypatch):
    monkeypatch.setattr(painting, "_TILE", (128, 32, 16))
    run, expected = runs["signal"], runs["signal"].sample(2, size=[300])[..., 0]
    run.write_samples("one.wav", 1, size=[300])
    run.write_samples("two", 2, size=[300])
    for name, signal in (("one.wav", expected[0]), ("two/000001.wav", expected[1])):
        rate, values = wavfile.read(name)
        assert rate == 8000 and values == pytest.approx(signal / 16)  # Its peaks reach 9.
    run.write_samples("two.csv", 2, size=[300])
    assert pd.read_csv("two.csv").iloc[555].tolist() == pytest.approx([1, 255, expected[1, 255]])
    with pytest.raises(WganError, match="n=1"):
        run.write_samples("two.wav", 2)


def test_sizes_that_cannot_be_made_are_refused(runs, fit):
    wrong = {(10,): r"size=\[height,width\]", (0, 5): "whole", (2.5, 5): "whole"}
    for size, message in (wrong | {(70_000, 5): "limit of 65,536"}).items():
        with pytest.raises(WganError, match=message):
            runs["field"].sample(1, size=size)
    with pytest.raises(WganError, match="GB"):
        runs["field"].write_samples("huge.npy", 10**6, size=(60_000, 60_000))
    with pytest.raises(WganError, match=r"data\.aligned=false"):
        fit(maps(), "data=fields").sample(1, size=(20, 20))
    with pytest.raises(WganError, match="for signals and fields"):
        fit().sample(1, size=[5])
    assert not Path("huge.npy").exists()


def test_an_onnx_file_takes_any_size(runs):
    onnxruntime = pytest.importorskip("onnxruntime")
    run, axes = runs["signal"], 1
    run.export("any.onnx", any_size=True)
    facts = json.loads(Path("any.onnx.json").read_text())
    session = onnxruntime.InferenceSession("any.onnx")
    for cells in ([1], [5]):
        noise = torch.randn(2, *(count + facts["margin"] for count in cells), facts["noise_size"])
        angles = torch.rand(2, facts["rhythms"])
        inputs = {"noise": noise.numpy()} | ({"angles": angles.numpy()} if facts["rhythms"] else {})
        (found,) = session.run(None, inputs)
        assert found.shape[1 : 1 + axes] == tuple(facts["cell"] * count for count in cells)
        expected = run._trained.kind.codec(run.generator._paint(noise, angles, None), None, None)
        assert_alike(found, expected.numpy())


def test_a_plain_export_and_a_handed_over_run_sample_alike(runs):
    run = runs["volume"]
    noise = torch.randn(2, run.generator.noise_size)
    run.export("plain.pt2")
    assert_alike(torch.export.load("plain.pt2").module()(noise).numpy(), run.generate(noise))
    run.export("model", format="run")
    np.testing.assert_array_equal(*(r.sample(1, size=[9] * 3) for r in (run, wgan.load("model"))))


@pytest.mark.parametrize("case", ["signal", "volume"])
def test_a_resumed_run_and_one_in_chunks_end_alike(runs, case):
    values, options = CASES[case][0], [*options_of(case), "optimizer.schedule=constant"]
    whole = wgan.fit(values, [*options, "run=whole"])
    wgan.fit(values, [*options, "run=halves", "train.steps=2"])
    halves = wgan.fit(values, ["run=halves", "resume=true", "train.steps=4"])
    assert torch.equal(weights(halves.path), weights(whole.path))
    chunked = wgan.fit(values, [*options, "run=chunks", "train.chunk_size=1", "train.steps=1"])
    for key in ("loss/generator", "gradient_norm/generator", "gradient_norm/critic"):
        assert rows(chunked.path)[0][key] == pytest.approx(rows(whole.path)[0][key], rel=1e-3)


@pytest.mark.parametrize(
    ("case", "pictures"),
    [("signal", {"large", "envelopes"}), ("volume", {"large", "phases", "spectra"})],
)
def test_the_gallery_speaks_the_fields_language(runs, case, pictures):
    page = runs[case].gallery()
    assert pictures <= {path.stem for path in page.parent.glob("*.png")}
    assert "texture_auc" in page.read_text()


def test_samples_are_scored_and_compared_with_another_file(runs):
    run = runs["volume"]
    assert np.isfinite(run.score(run.sample(3))).all()
    np.save("other.npy", grains((48, 48, 48)))
    assert "two_point_error" in run.evaluate(against="other.npy")["metrics"]


def test_each_class_is_painted_as_its_own(fit):
    fields = [RAIN, RAIN.T + 3]
    options = "data=fields", "data.window=8", "data.label=true", "train.steps=60"
    run = fit((fields, ["low", "high"]), *options)
    low, high = (run.sample(1, label=name, size=(40, 40)).mean() for name in ("low", "high"))
    assert low < 1 < 2 < high


def test_the_data_chooses_the_recipe_and_the_user_may_overrule_it(fit):
    def chosen(values, *options):
        config = fit(values, "data=fields", "train.batch_size=auto", *options)._trained.config
        return config["choices"]["generator"], config["train"]["batch_size"]

    noise = RNG.normal(size=(100, 16, 16))
    assert chosen(noise) == ("texture", 32)
    assert chosen(noise + np.arange(16)) == ("grid", 32)
    assert chosen(noise, "data.aligned=true") == chosen(noise, "generator=grid") == ("grid", 32)


def test_a_state_and_an_amount_are_painted_together(fit):
    states = RNG.choice([0, 10, 50], 200).repeat(20)
    run = fit(np.c_[RNG.normal(size=4000) + states / 50, states], "data.window=128")
    sample = run.sample(1, size=[5000])[0]
    assert set(sample[:, 1]) == {0, 10, 50} and len(set(sample[:, 0])) > 1000


def test_the_critic_sees_no_perfectly_flat_patch_and_all_else_as_it_is(fit):
    rain = RNG.normal(size=(120, 120)).clip(min=0).astype(np.float32)
    weather = np.stack([rain, RNG.normal(size=rain.shape)], -1)[None]
    run = fit(weather, "data=fields", "data.window=16", "train.steps=1")
    fields = torch.randn(50, 2, 16, 16)
    fields[..., 8:] = -1
    seen = run._trained.kind.augmentation([], 0)(fields, torch.tensor(RNG.random((50, 8))))
    assert torch.equal(seen[..., :8], fields[..., :8]) and torch.equal(seen[:, 1], fields[:, 1])
    assert seen[:, 0, :, 9:].mean().item() == pytest.approx(-1, abs=0.01)
    assert seen[:, 0, :, 9:].std(0).min() > 0.05


@pytest.mark.parametrize(("options", "views"), [([], 64), (["data.window=16"], 1)])
def test_the_critic_sees_whole_fields_at_several_offsets(fit, options, views):
    fields = RNG.normal(size=(40, 40, 40)).astype(np.float32)
    run = fit(fields, "data=fields", "data.aligned=false", "train.steps=1", *options)
    field = torch.randn(1, *run._trained.data.spec.shape)
    draws = torch.tensor(RNG.random((900, 8)))
    seen = run._trained.kind.augmentation([], 0)(field.expand(900, -1, -1, -1), draws)
    corners = field[0].unfold(1, 12, 1).unfold(2, 12, 1).reshape(-1, 12, 12)
    assert len(seen.unique(dim=0)) == views
    assert all((corners == view[0, :12, :12]).all((1, 2)).any() for view in seen[:20])
