"""Missing is missing, in every kind of data and however it is marked."""

import numpy as np
import pandas as pd
import pytest
import tifffile

import wgan
from wgan import WganError

RNG = np.random.default_rng(0)
SHAPES = {"array": (300, 2), "signals": (300, 6), "fields": (300, 4, 5), "table": (300, 2)}


def temperatures(kind, fill):
    values = RNG.normal(15, 3, SHAPES.get(kind, (600, 2))).round(1)
    values.reshape(len(values), -1)[20:260:40, 1] = fill
    return values


def options(kind):
    return ["data.window=5"] if kind == "recording" else [f"data={kind}"]


def assert_plausible(samples):
    assert np.nanmin(samples) > 0 and np.nanmax(samples) < 30


@pytest.mark.parametrize("kind", [*SHAPES, "recording"])
@pytest.mark.parametrize("fill", [-9999, -999.9, 9.96921e36])
def test_a_fill_value_is_refused_until_it_is_named(fit, kind, fill):
    values = temperatures(kind, fill)
    data = pd.DataFrame(values) if kind == "table" else values
    with pytest.raises(WganError, match=r"add data\.missing=\[") as refusal:
        fit(data, *options(kind))
    option = str(refusal.value).split("add ")[1].split(";")[0]
    assert option == f"data.missing=[{fill:g}]"
    assert_plausible(np.asarray(fit(data, *options(kind), option).sample(500)))


def test_a_table_keeps_its_share_of_gaps_and_real_extremes_can_be_declared(fit):
    frame = pd.DataFrame(temperatures("table", -9999), columns=["a", "b"])
    assert fit(frame, "data.missing=[-9999]").sample(5000).b.isna().mean() == pytest.approx(
        0.02, abs=0.012
    )
    assert fit(frame, "data.missing=[]").sample(5000).b.min() == -9999


@pytest.mark.parametrize("kind", ["array", "signals", "fields", "recording"])
def test_masked_is_missing(fit, kind):
    masked = np.ma.masked_greater(temperatures(kind, 9.97e36), 1e30)
    samples = fit(masked, *options(kind)).sample(200)
    assert_plausible(samples)
    assert np.isfinite(samples).all()


def test_a_mask_that_all_fields_share_comes_back(fit):
    land = np.zeros((12, 9), bool)
    land[:4, :3] = True
    sea = np.ma.array(RNG.normal(15, 3, (60, 12, 9)), mask=np.broadcast_to(land, (60, 12, 9)))
    run = fit(sea, "data=fields", "log.gallery=true", "log.pictures=1", "evaluation.count=1")
    samples = run.sample(20)
    assert (np.isnan(samples) == land).all() and np.isfinite(run.score(samples)).all()
    assert_plausible(samples)
    assert all(np.isfinite(entry["value"]) for entry in run.evaluate()["metrics"].values())


def test_holes_in_every_field_are_filled_from_their_neighbours(fit, capsys):
    values = RNG.normal(15, 3, (40, 10, 10))
    values[RNG.random(values.shape) < 0.05] = -9999
    assert_plausible(fit(values, "data=fields", "data.missing=[-9999]").sample(50))
    assert "Neighbours fill" in capsys.readouterr().out


def test_a_tiff_files_own_mark_is_missing(fit, tmp_path):
    (tmp_path / "tiles").mkdir()
    for index, field in enumerate(temperatures("fields", -3.4028235e38)[:70].astype("f4")):
        tag = 42113, "s", 0, "-3.4028234663852886e+38"
        tifffile.imwrite(f"tiles/{index}.tif", field, photometric="minisblack", extratags=[tag])
    assert_plausible(fit("tiles", "data=fields").sample(50))


@pytest.mark.parametrize("fill", [-99, -99.9, 99.9])
def test_a_fill_value_that_is_not_very_far_is_refused_too(fit, fill):
    rng = np.random.default_rng(0)
    temperatures = np.where(rng.random(3000) < 0.02, fill, rng.normal(10, 8, 3000).round(1))
    with pytest.raises(wgan.WganError, match=rf"data\.missing=\[{fill}\]"):
        fit(temperatures, "data=signals", "data.window=8")


def test_a_fill_value_is_no_third_phase_and_a_long_tail_holds_none(fit):
    rng = np.random.default_rng(0)
    phases = np.where(rng.random((64, 64)) < 0.02, -9999, rng.integers(0, 2, (64, 64)))
    with pytest.raises(wgan.WganError, match=r"data\.missing=\[-9999\]"):
        fit(phases, "data=fields", "data.window=8")
    gains = np.r_[np.zeros(900), rng.integers(100, 41_000, 88), [99_999] * 12]
    assert fit(np.c_[gains, rng.normal(size=1000)]).sample(2000).max() > 41_000
