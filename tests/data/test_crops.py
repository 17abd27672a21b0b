import itertools
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.io import wavfile
from scipy.ndimage import gaussian_filter
from support import grains, impacts, walks

from wgan import WganError
from wgan.data import FieldSource, SignalSource

RNG = np.random.default_rng(0)


def load(values, **options):
    return FieldSource(**{"window": 16} | options)._load(values, None)


def parts(data, count=3000):
    return [part.values(slice(count)) for part in (data.train, data.validation, data.test)]


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(16, 70), st.integers(16, 70)), min_size=1, max_size=3))
def test_crops_are_whole_and_no_two_splits_share_a_place(shapes):
    fields = [
        10_000.0 * index + 100 * np.arange(height)[:, None] + np.arange(width)
        for index, (height, width) in enumerate(shapes)
    ]
    splits = parts(load(fields, window=8), 2000)
    for crops in splits:
        assert (np.diff(crops, axis=1) == 100).all() and (np.diff(crops, axis=2) == 1).all()
    for first, second in itertools.combinations(splits, 2):
        assert not len(np.intersect1d(first, second))


def test_a_scan_is_sliced_across_each_axis_and_held_out_in_cubes():
    scan = np.arange(40.0**3).reshape(40, 40, 40)
    splits = parts(load(scan, window=8, volume=True), 300)
    down, across = (np.diff(splits[0], axis=axis)[:, :, 0, 0] for axis in (2, 3))
    assert (down == np.repeat([40, 1600, 1600], 4)).all()
    assert (across == np.repeat([1, 1, 40], 4)).all()
    assert not len(np.intersect1d(splits[0], np.r_[splits[1], splits[2]]))


def test_a_large_field_is_not_copied():
    field = RNG.integers(0, 200, (8000, 8000), np.uint8)
    tracemalloc.start()
    data = load(field, window=32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.shares_memory(data.train.store.fields[0], field)
    assert peak < 2 * field.nbytes


@pytest.mark.parametrize("mark", ["nan", "mask", "option"])
def test_no_crop_holds_a_missing_value(mark):
    field, holes = RNG.normal(size=(120, 90)), RNG.random((120, 90)) < 0.001
    marked = np.where(holes, np.nan if mark == "nan" else -9999, field)
    given = np.ma.masked_equal(marked, -9999) if mark == "mask" else marked
    data = load(given, missing=[-9999] if mark == "option" else None)
    assert all(np.abs(crops).max() < 10 for crops in parts(data))
    if mark == "option":
        with pytest.raises(WganError, match=r"data.missing=\[-9999\]"):
            load(marked)


def test_files_give_what_their_arrays_do():
    field = (grains((70, 60)) * 100).astype(np.uint8)
    Image.fromarray(field).save("one.png")
    tifffile.imwrite("one.tif", field)
    np.save("one.npy", field)
    Path("two").mkdir()
    Image.fromarray(field).save("two/a.png")
    tifffile.imwrite("two/b.tif", field[:40])
    for name in ("one.png", "one.tif", "one.npy"):
        assert load(Path(name)).fingerprint == load(field).fingerprint
    assert load(Path("two")).fingerprint == load([field, field[:40]]).fingerprint


def test_a_folder_of_slices_is_a_scan():
    scan = grains((36, 36, 36)).astype(np.uint8)
    Path("slices").mkdir()
    for index, plane in enumerate(scan):
        Image.fromarray(plane).save(f"slices/slice{index}.png")
    assert load(Path("slices"), volume=True).fingerprint == load(scan, volume=True).fingerprint


def test_each_crop_has_the_class_of_its_field():
    data = load(([np.zeros((40, 50)), np.ones((60, 40))], ["flat", "high"]), label=True)
    assert data.spec.classes == ("flat", "high")
    np.testing.assert_array_equal(data.train.values()[:, 0, 0], data.train.condition().classes)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((30, 90), {"window": 32}, "window=32 is larger than .* 30×90"),
        ((3, 64, 10), {}, "larger than"),
        ((20, 20), {}, "too small for data.window=16"),
        ((500,), {}, "Reshape it"),
        ((64, 64), {"window": None}, "data.window="),
        ((64, 64), {"window": None, "volume": True}, "data.window=32"),
    ],
)
def test_what_cannot_be_cropped_is_refused(shape, options, message):
    with pytest.raises(WganError, match=message):
        load(RNG.normal(size=shape), **options)


@pytest.mark.parametrize(
    "palette", [[0, 128, 255], [[255, 0, 0], [0, 255, 0], [0, 0, 255]], [-1.5, 7.0, 0.25]]
)
def test_phases_come_back_exactly_and_have_no_order(palette):
    field = np.array(palette)[RNG.integers(0, 3, (60, 60))]
    data = load(field)
    crops = data.train.values(slice(50))
    coded = data.codec.encode(crops)
    assert data.spec.shape == (3, 16, 16) and ((coded > 0).sum(1) == 1).all()
    np.testing.assert_array_equal(data.codec(coded, None, None), crops)


def test_a_channel_of_states_is_phases_beside_one_of_amounts():
    rows = np.c_[RNG.normal(size=3000), RNG.choice([0, 10, 50], 100).repeat(30)]
    data = SignalSource(window=128)._load(rows, None)
    windows = data.train.values(slice(20))
    assert (data.spec.phases, data.spec.channels, data.spec.shape[0]) == (3, 2, 4)
    decoded = data.codec(data.codec.encode(windows), None, None)
    np.testing.assert_allclose(decoded, windows, atol=1e-5)


def test_the_data_decides_whether_positions_matter():
    def is_stationary(values, source=FieldSource, **options):
        return source(**options)._load(values, None).spec.stationary

    noise = RNG.normal(size=(300, 40, 40))
    smooth = gaussian_filter(noise, (0, 2, 2))[:, 8:-8, 8:-8]
    assert is_stationary(smooth) and is_stationary(noise)
    assert not is_stationary(smooth, aligned=True)
    assert not is_stationary(smooth + np.linspace(0, 0.3, 24))
    assert not is_stationary(smooth * np.linspace(0.5, 1.5, 24))
    assert not is_stationary(gaussian_filter(noise, (0, 2, 2), mode="wrap"))
    assert is_stationary(impacts(), SignalSource, window=64)
    assert not is_stationary(walks(1, 5000)[0], SignalSource, window=64)


def test_a_steady_rhythm_is_found_and_noise_has_none():
    def rhythms(values):
        return SignalSource(window=128)._load(values, None).spec.rhythms

    assert rhythms(impacts(period=90.5)) == pytest.approx([1 / 90.5], rel=0.002)
    assert rhythms(RNG.normal(size=30_000)) == ()


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint8, np.float32])
def test_a_wav_file_is_its_numbers_and_its_rate(dtype):
    stereo = np.c_[impacts(), impacts()[::-1]]
    values = (100 + 8 * stereo).astype(dtype)
    wavfile.write("sound.WAV", 8000, values)
    data = SignalSource("sound.WAV", window=64).load()
    assert data.fingerprint == SignalSource(window=64)._load(values, None).fingerprint
    assert (data.spec.rate, data.codec.dtype) == (8000, np.dtype(dtype).name)


def test_sound_files_are_kept_apart_and_must_be_alike():
    for level, name in enumerate(["sounds/a/one.wav", "sounds/b/two.wav"]):
        Path(name).parent.mkdir(parents=True)
        wavfile.write(name, 8000, (100 * level + impacts(3000 + level)).astype(np.float32))
    data = SignalSource("sounds", window=64, label=True).load()
    is_high = data.train.values() > 50
    assert (data.train.condition().classes.numpy() == is_high[:, :, 0].T).all()
    with pytest.raises(WganError, match=r"data\.window=512"):
        SignalSource("sounds/a/one.wav").load()
    wavfile.write("sounds/b/three.wav", 4000, impacts().astype(np.float32))
    with pytest.raises(WganError, match="has a rate of 4,000 Hz"):
        SignalSource("sounds", window=64).load()
    Path("text.wav").write_text("no sound")
    with pytest.raises(WganError, match="a sound file"):
        SignalSource("text.wav", window=64).load()
