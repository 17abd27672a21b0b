"""NetCDF files and DataArrays, in and out."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from support import QUIET

import wgan
from wgan import WganError
from wgan.data import FieldSource
from wgan.data._files import netcdf

xr = pytest.importorskip("xarray", reason="needs the netcdf extra")


def rain(frames=40, height=16, width=24):
    noise = np.random.default_rng(0).normal(size=(frames, height, width))
    places = {
        "time": pd.date_range("2024-01-01", periods=frames, freq="h"),
        "lat": ("lat", 60 - 0.1 * np.arange(height), {"units": "degrees_north"}),
        "lon": 0.2 * np.arange(width),
    }
    values = (5 + 9 * gaussian_filter(noise, (0, 2, 2))).astype(np.float32)
    return xr.DataArray(values, places, name="rain", attrs={"units": "mm/h", "history": "by Bob"})


def coarser(fine):
    return fine.coarsen(lat=4, lon=4).mean().assign_attrs(fine.attrs)


FINE = rain()
COARSE = coarser(FINE)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rain")
    FINE.to_dataset().assign(snow=FINE * 0).to_netcdf(folder / "fine.nc")
    # Turned and mirrored, as another program may have saved it.
    COARSE.to_dataset().assign(wind=COARSE).sortby("lat").transpose().to_netcdf(
        folder / "coarse.nc"
    )
    options = f"data.given={folder / 'coarse.nc'}", "data.key=rain", "data.aligned=false"
    return wgan.fit(folder / "fine.nc", [*QUIET, *options, "train.steps=2", f"run={folder}/run"])


def test_from_a_file_to_a_file_with_its_coordinates_and_units(run, call):
    COARSE[:3].to_netcdf("new.nc")
    call("sample", f"run={run.path}", "given=new.nc", "n=2", "out=members.nc")
    members = xr.open_dataarray("members.nc")
    assert members.dims == ("member", "time", "lat", "lon") and members.name == "rain"
    assert members.attrs == {"units": "mm/h"} and members.lat.units == "degrees_north"
    xr.testing.assert_allclose(
        members.coords.to_dataset().drop_vars("member"), FINE[:3].coords.to_dataset()
    )
    np.testing.assert_allclose(coarser(members[1]), COARSE[:3], rtol=1e-5)
    np.testing.assert_array_equal(members, run.sample(2, given=COARSE[:3].values))
    assert "crps" in wgan.load(run.path).evaluate()["metrics"]


def test_a_data_array_is_matched_by_name_and_comes_back_as_one(run):
    expected = run.sample(2, given=COARSE[:3])
    xr.testing.assert_identical(run.sample(2, given=COARSE[:3].sortby("lat").transpose()), expected)
    one = run.sample(2, given=COARSE[0].assign_coords(height=COARSE.lat * 2 + COARSE.lon))
    assert one.dims == ("member", "lat", "lon") and one.time == FINE.time[0]
    np.testing.assert_allclose(one.height, FINE.lat * 2 + FINE.lon)


def test_a_dataset_is_read_as_its_file_is(run):
    both = COARSE[:2].to_dataset().assign(wind=COARSE[:2] * 0)
    xr.testing.assert_identical(run.sample(1, given=both), run.sample(1, given=COARSE[:2]))


def test_coordinates_that_are_no_places_are_repeated(run):
    zones, heights = ("lat", [*"abcd"]), ("lon", [np.nan, 1, 2, 3, 4, 5])
    members = run.sample(1, given=COARSE[0].assign_coords(zone=zones, height=heights))
    assert "".join(members.zone.values) == "aaaabbbbccccdddd"
    np.testing.assert_allclose(members.height[6:], 1.125 + np.arange(18) / 4)


def test_the_grid_is_found_by_its_usual_names():
    levels = FINE.expand_dims(level=[500, 850], axis=-1)
    assert netcdf.read(levels, None, None).values.shape == (80, 16, 24)


def test_an_array_is_written_without_coordinates(run):
    run.write_samples("members.nc", 2, given=COARSE[:3].values)
    assert xr.open_dataarray("members.nc").shape == (2, 3, 16, 24)


def test_inputs_at_the_corners_of_their_blocks_and_crops(fit):
    fine = rain(2, 64, 64)
    run = fit((fine, fine[:, ::4, ::4]), "data.given=true", "data.window=16")
    members = run.sample(1, given=fine[:, 8::4, ::4])
    np.testing.assert_allclose(members.lat, fine.lat[8:])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (COARSE.assign_attrs(units="m"), "is in m, and this run learned mm/h"),
        (COARSE.rename(lat="y"), "needs lat and lon"),
        (FINE, "steps of 0.1 along lat, and this run learned steps of 0.4"),
    ],
)
def test_another_input_is_refused(run, given, message):
    with pytest.raises(WganError, match=message):
        run.sample(1, given=given)


@pytest.mark.parametrize(
    ("fine", "coarse", "message"),
    [
        (FINE[:, :15], COARSE, r"do not nest along lat.*coarsen\(lat=3\)"),
        (FINE, COARSE.assign_coords(lon=COARSE.lon + 0.8), "do not nest along lon"),
        (FINE[1:], COARSE[:-1], "differ in their time"),
    ],
)
def test_pairs_that_do_not_fit_are_refused(fit, fine, coarse, message):
    with pytest.raises(WganError, match=message):
        fit((fine, coarse), "data.given=true")


@pytest.mark.parametrize("key", [[], ["data.key=hail"]])
def test_several_variables_need_a_key(fit, key):
    FINE.to_dataset().assign(snow=FINE).to_netcdf("both.nc")
    with pytest.raises(WganError, match=r"holds rain, snow.*data\.key=rain"):
        fit("both.nc", *key)


@pytest.mark.parametrize("window", [None, 16])
def test_a_large_file_is_never_in_memory_whole(monkeypatch, window):
    fine = rain(300, 128, 128)
    fine.to_netcdf("fine.nc")
    coarser(fine).to_netcdf("coarse.nc")
    for name, limit in ("_HELD_BYTES", 2**20), ("_PIECE_VALUES", 2**16):
        monkeypatch.setattr(netcdf, name, limit)
    monkeypatch.setattr("wgan.data._grids.crops._TRAINING_CROPS", 1000)
    source = FieldSource("fine.nc", given="coarse.nc", window=window)
    tracemalloc.start()
    pairs = source._pairs(Path("fine.nc"), None)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < fine.nbytes / 2 and np.isin(pairs.splits[0].values(slice(2))[..., 0], fine).all()


@pytest.mark.parametrize("in_training", [False, True])
def test_what_an_input_lacks_its_members_lack_and_nothing_else(fit, run, in_training):
    if in_training:
        fine = FINE.where((FINE.lon > 0.7) | (FINE.time.dt.hour % 2 == 0))
        run = fit((fine, coarser(fine)), "data.given=true", "data.aligned=false")
    holed = COARSE[:2].where(COARSE.lon > 1)
    members = run.sample(2, given=holed)
    assert (members.isnull() == (FINE.lon < 0.7)).all()
    np.testing.assert_allclose(coarser(members[0]), holed, rtol=1e-5)
    if not in_training:  # Beside the hole, members are those of an input that goes on level.
        level = run.sample(2, given=holed.fillna(COARSE[:2, :, 1].drop_vars("lon")))
        np.testing.assert_array_equal(members[..., 4:], level[..., 4:])
