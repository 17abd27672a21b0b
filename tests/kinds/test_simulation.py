"""Fields and volumes to simulate in: periodic, with chosen fractions, and measured."""

import re

import numpy as np
import pytest
import tifffile
from support import QUIET, blobs, grains, maps

import wgan
from wgan import WganError
from wgan._kinds._grids import microstructure
from wgan._runs import painting
from wgan._training.monitoring.validation import validator_for

SIZES = {"field": (48, 32), "volume": (32, 16, 24)}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, phases = tmp_path_factory.mktemp("runs"), 10 * grains((60, 60)).astype(np.uint8)
    options = *QUIET, "data=fields", "data.window=16", "train.batch_size=2", "train.steps=2"
    return {
        name: wgan.fit(phases, [*options, f"run={folder / name}", f"data.volume={len(size) > 2}"])
        for name, size in SIZES.items()
    }


@pytest.mark.parametrize("name", SIZES)
def test_a_periodic_sample_is_what_noise_that_repeats_would_give(runs, monkeypatch, name):
    monkeypatch.setattr(painting, "_TILE", (128, 16, 16))
    size = SIZES[name]
    cell = runs[name].sample(1, size=size, periodic=True)[0]
    tiles = painting.Paintings._tiles

    def one_cell_on(self, painter, index):
        noise = painting.Paintings._noise
        with monkeypatch.context() as patch:
            patch.setattr(
                painting.Paintings,
                "_noise",
                lambda *given: noise(*given[:3], np.add(given[3], painter.cell), given[4]),
            )
            yield from tiles(self, painter, index)

    monkeypatch.setattr(painting.Paintings, "_tiles", one_cell_on)
    moved = runs[name].sample(1, size=size, periodic=True)[0]
    axes = tuple(range(len(size)))
    assert (np.roll(cell, -runs[name].generator.cell, axes) == moved).mean() > 0.999
    assert (cell == moved).mean() < 0.9


@pytest.mark.parametrize("name", SIZES)
@pytest.mark.parametrize("wanted", [(0.28, 0.33, 0.39), (0.11, 0.4, 0.49)])
def test_each_sample_has_the_chosen_fractions(runs, name, wanted):
    for sample in runs[name].sample(2, size=SIZES[name], fractions=wanted, periodic=True):
        assert [(sample == value).mean() for value in (0, 10, 20)] == pytest.approx(
            wanted, abs=0.003
        )


def test_the_command_writes_a_periodic_cell(runs, call):
    options = "size=[16,16,16]", "periodic=true", "fractions=[0.28,0.33,0.39]"
    call("sample", f"run={runs['volume'].path}", *options, "out=cell.tif")
    expected = runs["volume"].sample(1, size=[16] * 3, periodic=True, fractions=[0.28, 0.33, 0.39])
    assert np.array_equal(tifffile.imread("cell.tif"), expected[0])


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"fractions": [25, 35, 40]}, r"add up to 100, not to 1. Give fractions=\[0.25,0.35,0.4\]"),
        ({"fractions": [0.9, 0.05, 0.05]}, "no longer holds"),
        ({"fractions": [0.5, 0.5]}, "phases 0, 10, 20"),
        ({"fractions": "most"}, "phases 0, 10, 20"),
        ({"periodic": True, "size": [30, 3]}, r"nearest is size=\[32,8\]"),
    ],
)
def test_a_refusal_names_the_nearest_that_works(runs, asked, message):
    with pytest.raises(WganError, match=message) as refusal:
        runs["field"].sample(1, **asked)
    key, numbers = re.findall(r"(\w+)=\[([\d.,]+)\]", str(refusal.value))[-1]
    nearest = [*map(int if key == "size" else float, numbers.split(","))]
    assert len(runs["field"].sample(1, **asked | {key: nearest})) == 1


def test_other_runs_are_refused(fit):
    with pytest.raises(WganError, match="for fields and volumes"):
        fit(blobs()[0]).sample(1, periodic=True)
    with pytest.raises(WganError, match="data with phases"):
        fit(maps(), "data=fields", "data.aligned=false").sample(1, fractions=[1.0])


def test_the_measures_of_rods_in_a_layer():
    volume = np.zeros((1, 8, 8, 8), int)
    volume[:, :, 4:] = 1
    volume[:, :, 3:5, 2:5] = 2  # A rod along z, across the border.
    volume[0, 3, 0, 0] = 2  # And a speck, which joins nothing.
    found = microstructure.for_a_simulation(volume, "abc", 3)
    assert [found[f"connected/c along {axis}"] for axis in "zyx"] == [48 / 49, 0, 0]
    assert [found[f"connected/b along {axis}"] for axis in "zyx"] == [1, 0, 1]
    assert found["triple_points"] == pytest.approx(2 / 49 / 3)
    assert found["interface"] == pytest.approx((2 + (8 * 11 + 1) + (8 * 4 + 1)) / 3 / (7 * 64))
    assert found["chord/c"] == pytest.approx((24 * 2 + 16 * 3 + 1) / (24 + 16 + 1))
    assert not any(
        "connected" in key for key in microstructure.for_a_simulation(volume[0], "abc", 3)
    )


def test_fractions_of_independent_places_vary_as_chance_has_it():
    phases = np.random.default_rng(0).integers(0, 2, (1, 512, 512))
    spreads = microstructure.fraction_spreads(phases, 2)
    assert spreads == pytest.approx({side: 0.5 / side for side in (8, 16, 32, 64)}, rel=0.15)


@pytest.mark.parametrize("scan", [False, True])
def test_only_a_scan_shows_what_connects_in_real_data(fit, runs, scan):
    run = runs["volume"]
    if scan:
        options = "data.volume=true", "data.window=12", "train.batch_size=2"
        run = fit(grains((34, 34, 34)) * 10, *options)
    metrics = run.evaluate(8)["metrics"]
    assert (metrics["connected/10 along z"]["real"] is not None) == scan
    assert 0.1 < metrics["interface"]["real"] < 0.25 and metrics["triple_points"]["value"] > 0


def test_a_volume_has_the_pictures_pixel_size_along_all_three_axes(fit):
    picture, unit = grains((60, 60)).astype(np.uint8), {"unit": "um"}
    tifffile.imwrite("section.tif", picture, imagej=True, resolution=(20, 20), metadata=unit)
    run = fit("section.tif", "data.window=16", "data.volume=true", "train.batch_size=2")
    run.write_samples("cell.tif", 1, size=[16] * 3, periodic=True)
    with tifffile.TiffFile("cell.tif") as file:
        assert file.pages[0].resolution == pytest.approx((20, 20))
        assert file.imagej_metadata["spacing"] == pytest.approx(0.05)
        assert file.imagej_metadata["unit"] == "um"


def test_chance_does_not_send_a_volume_back_to_half_trained_weights(runs):
    run = wgan.load(runs["volume"].path, data=10 * grains((60, 60)).astype(np.uint8))._trained
    validator = validator_for(run.sampler, run.data, "texture")
    assert not validator.is_clearly_worse(0.41, best=0.35)
    assert validator.is_clearly_worse(0.7, best=0.35)
