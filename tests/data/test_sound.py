"""Sound as people save it, in and out."""

import struct
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import wgan
from wgan.data import SignalSource

HUM = 0.2 * np.sin(np.arange(4000) / 7) + np.random.default_rng(0).normal(0, 0.02, 4000)
GAPS = "data=signals", "data.window=32", "data.gaps=true"


def save(name, values=HUM, subtype="PCM_16", rate=8000):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, values, rate, subtype)
    return name


def load(path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return SignalSource(path, window=32, **options).load()


def rows(data):
    return data.train.store[:, 0, 0]


@pytest.mark.parametrize(
    ("name", "subtype", "scale", "centre"),
    [
        ("a.wav", "ULAW", 2**15, 0),
        ("a.flac", "PCM_16", 2**15, 0),
        ("a.aiff", "PCM_24", 2**31, 0),
        ("a.wav", "PCM_U8", 2**7, 128),
        ("a.wav", "FLOAT", 1, 0),
    ],
)
def test_each_coding_is_read_in_its_own_numbers(name, subtype, scale, centre):
    data = load(save(name, subtype=subtype))
    np.testing.assert_allclose((rows(data) - centre) / scale, HUM[:-31], atol=0.01)
    assert data.spec.rate == 8000


def test_a_piped_file_and_one_that_is_cut_short_are_read():
    content = Path(save("whole.wav")).read_bytes()
    unknown = struct.pack("<I", 2**32 - 1)
    Path("piped.wav").write_bytes(content[:4] + unknown + content[8:40] + unknown + content[44:])
    assert load("piped.wav").fingerprint == load("whole.wav").fingerprint
    Path(save("folder/cut.wav")).write_bytes(content[:-1001])
    assert len(rows(load("folder"))) == 4000 - 501 - 31


def test_a_file_without_frames_is_named(capsys):
    with pytest.raises(wgan.WganError, match=r"empty\.wav holds no sound"):
        load(save("folder/empty.wav", np.zeros(0)))
    assert load(save("folder/hum.wav")).fingerprint == load("folder").fingerprint
    assert "empty.wav is left out" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{}, {"gaps": True}])
def test_a_clipped_click_is_no_missing_value(options):
    quiet = np.where(np.isin(np.arange(4000), [99, 100]), 1.0, HUM / 100)
    assert rows(load(save("a.wav", quiet), **options)).max() == 32767


@pytest.mark.parametrize("options", [{}, {"gaps": True}, {"past": 8}])
def test_a_test_folder_is_held_out(options):
    save("all/train/a.wav", HUM - 0.5), save("all/test/a.wav", HUM + 0.5)
    data = load("all", **options)
    assert data.train.values().max() < 0 < data.test.values().min()
    assert data.validation.values().max() < 0


@pytest.mark.parametrize("own", ["PCM_16", "PCM_U8", "FLOAT"])
def test_a_given_sound_is_converted_by_its_full_scale(fit, own):
    run = fit(save("own.wav", subtype=own), *GAPS)
    expected = run.sample(1, given=save("short.wav", HUM[:64], own))
    for subtype in ("FLOAT", "PCM_32", "PCM_16"):
        found = run.sample(1, given=save("other.wav", HUM[:64], subtype))
        np.testing.assert_allclose(found, expected, atol=1e-4 if own == "FLOAT" else 1)
    with pytest.raises(wgan.WganError, match="16,000 Hz, and the run's sound has 8,000"):
        run.sample(1, given=save("fast.wav", rate=16_000))


@pytest.mark.parametrize(
    ("values", "peak"),
    [
        ((HUM * 25_000).round(), 25_000 / 2**15),
        ((HUM * 25_000).astype(np.int32), 25_000 / 2**15),
        (pd.DataFrame({"level": (HUM * 25_000).astype(int)}), 25_000 / 2**15),
        (HUM * 25, 25 / 8),
        (HUM, 1),
    ],
    ids=["floats", "int32", "table", "units", "within"],
)
def test_any_signal_is_written_so_that_it_plays(fit, values, peak):
    run = fit(values, "data=signals", "data.window=32", "data.rate=8000")
    run.write_samples("out.wav", 1, size=[2000])
    sound, rate = soundfile.read("out.wav")
    assert rate == 8000 and np.abs(sound).max() <= 1
    assert sound.std() == pytest.approx(peak * HUM.std(), rel=0.5)


def test_folders_of_sounds_are_paired_by_number():
    for number in (1, 2, 10):
        (
            save(f"clean/{number}.wav", HUM + number / 20),
            save(f"noisy/take{number:02}.wav", HUM + number / 20),
        )
    pairs = load("clean", given="noisy").train.values()
    np.testing.assert_array_equal(pairs[..., 0], pairs[..., 1])
