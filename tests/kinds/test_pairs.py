"""Paired data, as people use it: downscaling, forecasts and holes."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from support import QUIET, command, every_byte, grains, holds, weights

import wgan
from wgan import WganError

FIELDS, SMALL = ["data=fields", "data.given=true"], ["generator.width=8", "train.batch_size=8"]
FORECAST = ["data=signals", "data.window=6", "data.past=12"]


def smooth(count=120, shape=(16, 16), seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, *shape))
    return 5 * gaussian_filter(noise, (0, *[1.5] * len(shape)))


def rain(count=120, shape=(16, 16), seed=0):
    return (0.12 * (8 * smooth(count, shape, seed)).round().clip(0)).round(2).astype(np.float32)


def means(fields, factor=4):
    *rest, height, width = fields.shape
    return fields.reshape(*rest, height // factor, factor, width // factor, factor).mean((-3, -1))


def log(rows=600):
    hours, rng = np.arange(rows), np.random.default_rng(0)
    return pd.DataFrame(
        {
            "when": pd.date_range("2031-05-01", periods=rows, freq="h"),
            "load": np.sin(hours * np.pi / 6) + 0.1 * rng.normal(size=rows),
            "stock": 0.05 * hours + 0.05 * rng.normal(size=rows),
        }
    )


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    log().to_csv(folder / "log.csv", index=False)
    jobs = {
        "given": ((rain(), means(rain())), [*FIELDS, *SMALL, "train.steps=60", "log.pictures=2"]),
        "past": (folder / "log.csv", [*FORECAST, "train.steps=200"]),
        "gaps": (
            smooth(),
            ["data=fields", "data.gaps=true", "data.aligned=false", *SMALL, "train.steps=40"],
        ),
    }
    return {
        name: wgan.fit(data, [*QUIET, *options, "evaluation.count=2", f"run={folder / name}"])
        for name, (data, options) in jobs.items()
    }


def test_every_member_keeps_the_block_means_and_the_dry_places(runs):
    truth = rain(10, (24, 36), seed=1)
    members = runs["given"].sample(5, given=means(truth))
    assert members.shape == (5, *truth.shape) and members.dtype == np.float32
    np.testing.assert_allclose(means(members), [means(truth)] * 5, atol=1e-6)
    assert members.min() == 0 and 0.3 < (members == 0).mean() < 0.6
    assert members.std(0).mean() > 0.02
    storm = 100 * means(truth) + 0.001  # Beyond the training range, and off its steps.
    np.testing.assert_allclose(means(runs["given"].sample(1, given=storm))[0], storm, rtol=1e-5)
    np.testing.assert_array_equal(runs["given"].sample(2, given=means(truth)), members[:2])


def test_another_quantity_guides_the_outcome_and_is_not_kept(fit):
    inputs = np.stack([smooth(), smooth(seed=1)], -1)[:, ::2, ::2] * [1e4, 1e-3]
    noise = 0.1 * np.random.default_rng(0).normal(size=(120, 16, 16))
    outcomes = 280 + 1e3 * inputs[..., 1].repeat(2, 1).repeat(2, 2) + noise
    run = fit((outcomes, inputs), *FIELDS, *SMALL)
    assert np.abs(run.sample(1, given=inputs)[0] - outcomes).mean() < 0.4 * outcomes.std()
    assert (
        run.evaluate()["protocol"]["baseline"]
        == "linear regression at each place with resampled residuals"
    )


@pytest.mark.parametrize("job", ["given", "past", "gaps"])
def test_the_evaluation_stands_beside_a_baseline_and_the_gallery_shows_it(runs, job):
    report = runs[job].evaluate()
    crps = report["metrics"]["crps"]
    assert 0.3 < crps["value"] / crps["baseline"] < 1.6
    assert 0.1 < report["metrics"]["spread_over_error"]["value"] < 2
    assert sum(report["rank_histogram"]["value"]) == pytest.approx(1)
    page = runs[job].gallery().read_text()
    assert all(
        part in page for part in ("ensembles.png", "ranks.png", report["protocol"]["baseline"])
    )


def test_a_forecast_leaves_the_training_range_and_goes_on_from_itself(runs):
    later = log(1300)
    past, truth = (part[["load", "stock"]].to_numpy() for part in (later[-30:-18], later[-18:]))
    members = runs["past"].sample(20, given=past[None], size=[18])
    assert members.shape == (20, 1, 18, 2) and members[..., 1].min() > 2 * log()["stock"].max()
    assert np.abs(members.mean(0)[0] - truth).mean() < 0.2
    np.testing.assert_array_equal(members[:, :, :6], runs["past"].sample(20, given=past[None]))


def test_the_end_of_a_recording_does_not_reach_training(fit):
    changed = log()
    changed.loc[540:, ["load", "stock"]] *= -50
    first, second = (fit(table, *FORECAST, "evaluation.use=last") for table in (log(), changed))
    assert torch.equal(weights(first.path), weights(second.path))
    np.testing.assert_array_equal(*(run.sample(2, given=log()) for run in (first, second)))


def test_the_times_go_on_from_a_files_last_row(runs):
    log()[:100][::-1].to_csv("recent.csv", index=False)
    done = command(
        "wgan.sample", f"run={runs['past'].path}", "given=recent.csv", "n=2", "out=a.csv"
    )
    assert done.returncode == 0, done.stderr
    written = pd.read_csv("a.csv", parse_dates=["when"])
    assert list(written["when"]) == list(log()["when"][100:106]) * 2
    np.testing.assert_allclose(
        written[["load", "stock"]], runs["past"].sample(2, given=log()[:100]).reshape(-1, 2)
    )


def test_columns_that_the_run_does_not_know_are_passed_over(runs):
    annotated = log().assign(remarks="checked", empty=np.nan, other=np.arange(len(log())) % 7)
    annotated.to_csv("annotated.csv", index=False)
    np.testing.assert_allclose(
        *(runs["past"].sample(2, given=each) for each in ("annotated.csv", log()))
    )
    annotated.assign(when=[f"day {row}" for row in range(len(annotated))]).to_csv(
        "odd.csv", index=False
    )
    with pytest.raises(WganError, match="'when'"):
        runs["past"].sample(2, given="odd.csv")


def test_a_channel_that_trails_another_is_forecast_from_it(fit):
    leader = np.random.default_rng(0).normal(size=2006)
    rows = np.c_[leader[6:], leader[:-6]]
    run = fit(rows[:1900], *FORECAST, "train.steps=300", "train.batch_size=64", "optimizer.lr=0.02")
    members = run.sample(20, given=rows[None, 1950:1962])[:, 0]
    assert np.abs(members[..., 1] - rows[1962:1968, 1]).mean() < 0.4 < members[..., 0].std(0).mean()


def test_each_series_is_forecast_in_its_own_months(fit):
    months = pd.date_range("1990-01-01", periods=200, freq="MS")
    table = pd.concat(log(200).assign(when=months, shop=name) for name in ("=north", "south"))
    fit(table, *FORECAST, "data.series=shop").write_samples("a.csv", 1, given=table[:-1])
    firsts = pd.read_csv("a.csv").groupby("series")["when"].agg(lambda times: list(times)[:2])
    assert firsts.to_dict() == {
        "'=north": ["2006-09-01", "2006-10-01"],
        "south": ["2006-08-01", "2006-09-01"],
    }


def test_known_values_come_back_unchanged_and_without_a_seam(runs):
    truth = smooth(8, (21, 30), seed=1)
    holed = truth.copy()
    holed[:, 5:12, 8:17] = np.nan
    members = runs["gaps"].sample(4, given=holed)
    assert (members == truth)[:, np.isfinite(holed)].all() and np.isfinite(members).all()
    across, usual = np.diff(members[..., 5:12, 7:9]), np.diff(truth)
    assert across.std() < 1.5 * usual.std() and members.std(0)[:, 8, 12].mean() > 0.03
    masked = np.ma.masked_array(np.nan_to_num(holed, nan=1e30), np.isnan(holed))
    np.testing.assert_array_equal(runs["gaps"].sample(4, given=masked), members)


@pytest.mark.parametrize("kind", ["signals", "fields"])
def test_one_sample_with_holes_of_its_own_teaches_their_filling(fit, kind):
    truth = smooth(1, (3000,) if kind == "signals" else (90, 100))[0]
    holed = np.where(np.random.default_rng(1).random(truth.shape) < 0.1, np.nan, truth)
    run = fit(holed, f"data={kind}", "data.window=16", "data.gaps=true", *SMALL)
    filled = run.sample(1, given=holed)[0, 0]
    assert np.abs(filled - truth)[np.isnan(holed)].mean() < 0.6 * truth.std()


def test_holes_in_phases_get_phases(fit):
    picture = grains((80, 80)) * 100
    run = fit(picture, "data=fields", "data.window=16", "data.gaps=true", *SMALL)
    assert set(np.unique(run.sample(2, given=np.where(np.eye(80), np.nan, picture)))) == {
        0,
        100,
        200,
    }


@pytest.mark.parametrize("kind", ["signals", "fields"])
def test_crops_are_cut_at_the_same_place_in_both(fit, kind):
    large = smooth(1, (4000,) if kind == "signals" else (80, 96))[0]
    coarse = large.reshape(-1, 4).mean(1) if kind == "signals" else means(large)
    run = fit((large, coarse), f"data={kind}", "data.given=true", "data.window=16", *SMALL)
    assert (
        run._trained.kind.spec.keeps_means
        and run.sample(2, given=coarse).shape[2:][: large.ndim] == large.shape
    )


def test_folders_of_pictures_give_pictures(fit):
    fine = (
        (128 + 60 * np.stack([smooth(20, seed=seed) for seed in range(3)], 1)).clip(0, 255).round()
    )
    for name, images in (("fine", fine), ("coarse", means(fine, 2).round())):
        Path(name).mkdir()
        for index, image in enumerate(np.moveaxis(images, 1, -1).astype(np.uint8)):
            Image.fromarray(image).save(f"{name}/{index:02d}.png")
    run = fit("fine", "data=images", "data.given=coarse", "train.batch_size=4")
    run.write_samples("out", 2, given="coarse/03.png")
    member = np.moveaxis(np.array(Image.open("out/000000-001.png")), -1, 0)
    assert member.dtype == np.uint8 and (means(member, 2) == means(fine, 2).round()[3]).all()
    with pytest.raises(WganError, match="training data"):
        run.write_samples("coarse/more", 1, given="coarse")


def test_files_are_written_in_memory_that_does_not_grow(runs):
    peaks = []
    for count in (300, 1500):
        np.save("inputs.npy", means(rain(count)))
        tracemalloc.start()
        runs["given"].write_samples("a.npy", 4, given="inputs.npy", overwrite=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1e6 < Path("a.npy").stat().st_size
    runs["given"].write_samples("a.tif", 4, given="inputs.npy")
    np.testing.assert_array_equal(tifffile.imread("a.tif"), np.load("a.npy"))


def test_other_pairs_can_be_scored(runs):
    np.savez("other.npz", fields=rain(seed=2), given=means(rain(seed=2)))
    from_file = runs["given"].evaluate(20, against="other.npz")
    in_memory = runs["given"].evaluate(20, against=rain(seed=2), given=means(rain(seed=2)))
    assert from_file["metrics"] == in_memory["metrics"] and from_file["protocol"]["samples"] == 20


def test_a_run_holds_no_input(runs):
    content = every_byte(runs["given"].path)
    wettest = means(rain())[means(rain()).min((1, 2)).argsort()[-20:]]
    assert not any(holds(content, field.ravel()) for field in wettest)
    assert not list(runs["given"].path.glob("snapshots/*"))
    runs["past"].export("model", format="run")
    assert wgan.load("model").sample(1, given=log()).shape == (1, 1, 6, 2)


@pytest.mark.parametrize("job", ["given", "past", "gaps"])
def test_an_export_draws_the_same_members(runs, job):
    onnxruntime, run = pytest.importorskip("onnxruntime"), runs[job]
    holed = np.where(np.eye(16), np.nan, smooth(2))
    given = {
        "given": means(rain(2))[..., None],
        "gaps": holed[..., None],
        "past": smooth(2, (12, 2)),
    }[job]
    suffix = "pt2" if job == "gaps" else "onnx"  # Its many small steps take long to convert.
    run.export(f"a.{suffix}")
    noise = torch.randn(2, *json.loads(Path(f"a.{suffix}.json").read_text())["noise_shape"])
    inputs = {"noise": noise, "given": torch.tensor(given).float()}
    if suffix == "pt2":
        found = torch.export.load("a.pt2").module()(*inputs.values())
    else:
        (found,) = onnxruntime.InferenceSession("a.onnx").run(
            None, {k: v.numpy() for k, v in inputs.items()}
        )
    assert (
        np.abs(np.asarray(found) - run._trained.sampler(*inputs.values()).numpy()) < 1e-3
    ).mean() > 0.99


def test_chunks_and_a_resume_keep_the_result(fit):
    options = (
        "data=fields",
        "data.gaps=true",
        *SMALL,
        "optimizer=adam",
        "optimizer.eps=1",
        "optimizer.schedule=constant",
    )
    whole = fit(smooth(), *options, "train.steps=4")
    begun = fit(smooth(), *options, "train.steps=2", "train.chunk_size=5")
    wgan.fit(smooth(), [f"run={begun.path}", "resume=true", "train.steps=4"])
    torch.testing.assert_close(weights(begun.path), weights(whole.path), atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((rain(), means(rain())[:50]), FIELDS, "120 samples, but 50 inputs"),
        ((rain(), rain()[:, :5, :4]), FIELDS, "5×4, which does not divide"),
        (rain(), FIELDS, "needs the inputs"),
        (rain(), ["data=fields", "data.given=absent.npy"], "absent.npy does not exist"),
        ((rain()[0], means(rain()[0])), [*FIELDS, "data.window=10"], "Use 8"),
        (rain(), [*FIELDS, "data.gaps=true"], "does not go with data.gaps"),
        (rain(), ["data=fields", "data.gaps=true", "generator=texture"], "cannot read data.gaps"),
        (rain(), ["data=fields", "generator=unet"], "is for runs with data.given"),
        (log(), ["data=signals", "data.past=12"], "needs the rows to forecast"),
        (log(25), FORECAST, "too short for data.past=12"),
    ],
)
def test_pairs_that_cannot_be_learned_are_refused(fit, data, options, message):
    with pytest.raises(WganError, match=message):
        fit(data, *options)


@pytest.mark.parametrize(
    ("job", "request_", "message"),
    [
        ("given", {}, "Add given="),
        ("given", {"given": np.ones((3, 4, 4, 2))}, "have 1 channel"),
        ("given", {"given": np.ones((4, 4)), "size": [9, 9]}, "Leave out size="),
        ("past", {"given": np.ones((3, 11, 2))}, "11 rows, which is too short"),
        ("past", {"given": log().drop(index=595)}, "4 rows, which is too short"),
        ("past", {"given": log().drop(columns="load")}, "no column 'load'"),
        ("gaps", {"given": np.where(np.eye(16), -9999, smooth(1)[0])}, "-9999.* Put NaN"),
    ],
)
def test_inputs_that_do_not_suit_the_run_are_refused(runs, job, request_, message):
    with pytest.raises(WganError, match=message):
        runs[job].sample(2, **request_)


def test_an_export_takes_inputs_of_any_size(runs):
    runs["given"].export("any.pt2", any_size=True)
    cell, program = (
        json.loads(Path("any.pt2.json").read_text())["cell"],
        torch.export.load("any.pt2"),
    )
    noise, given = torch.randn(2, 1, 9 * cell, 2 * cell), torch.rand(2, 9 * cell // 4, cell // 2, 1)
    wanted = runs["given"]._trained.sampler(noise, given).float()
    torch.testing.assert_close(program.module()(noise, given), wanted, atol=1e-3, rtol=0)
    with pytest.raises(WganError, match="one size only"):
        runs["past"].export("past.pt2", any_size=True)


def test_an_input_that_is_missing_everywhere_spoils_no_other(runs):
    given = np.stack([np.ones((4, 4)), np.full((4, 4), np.nan)])
    members = runs["given"].sample(2, given=given)
    assert np.isfinite(members[:, 0]).all()
    assert np.isnan(members[:, 1]).all()
