from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import walks

from wgan import WganError
from wgan.data import SignalSource
from wgan.data._files.recordings.recording import split_by_time

ROWS = 400
NOISE = np.random.default_rng(0).normal(size=ROWS).round(3)
HOURS = pd.Series(pd.date_range("2021-03-10", periods=ROWS, freq="h"))


def recording(**times):
    """`place` gives away each row's number, unevenly enough not to be taken for a time."""
    return pd.DataFrame({**times, "place": (np.arange(ROWS) + NOISE / 20).round(4), "b": NOISE})


def load(frame, name="log.csv", window=8, **options):
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(
        name, index=False, na_rep="NaN"
    )
    return SignalSource(name, window=window, **options).load()


def rows_in(*splits):
    return np.concatenate([each.values()[:, :, 0] for each in splits]).round().astype(int)


TIMES = {
    "stamps": {"when": HOURS},
    "zoned": {"when": HOURS.dt.tz_localize("UTC").dt.tz_convert("America/New_York")},
    "day first": {"when": HOURS.dt.strftime("%d.%m.%Y %H:%M")},
    "date and clock": {"d": HOURS.dt.strftime("%Y-%m-%d"), "c": HOURS.dt.strftime("%H:%M:%S")},
    "clock": {"c": HOURS.dt.strftime("%H:%M")},
    "twelve-hour clock": {"c": HOURS.dt.strftime("%I:%M %p")},
    "unnamed": {"": HOURS},
    "counter": {"k": np.arange(ROWS) * 0.25},
    "jittered": {"Time (s)": np.arange(ROWS) + NOISE / 20},
}


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("name", TIMES)
def test_times_are_left_out_and_no_window_bridges_a_gap(name, newest_first):
    frame = recording(**TIMES[name]).drop(range(150, 153))
    frame.loc[250, "b"] = np.nan
    data = load(frame[::-1] if newest_first else frame)
    seen = rows_in(data.train, data.validation, data.test)
    assert data.spec.names == ("place", "b") and data.spec.shape == (2, 8)
    assert (np.diff(seen) == 1).all() and 250 not in seen and {149, 153, 249, 251} <= {*seen.flat}


def test_parquet_and_numpy_give_the_same_windows():
    expected = load(recording(when=HOURS)).train.values()
    np.testing.assert_array_equal(load(recording(t=HOURS), "log.parquet").train.values(), expected)
    np.save("log.npy", recording().to_numpy())
    np.testing.assert_array_equal(SignalSource("log.npy", window=8).load().train.values(), expected)


def test_weekends_are_gaps_until_they_are_allowed():
    frame = recording(day=pd.bdate_range("2021-03-01", periods=ROWS))
    with pytest.raises(WganError, match=r"without a gap, 5 rows.*data\.max_gap"):
        load(frame)
    assert len(load(frame, max_gap=3).train) > 300


def test_windows_stay_inside_one_recording_and_one_class():
    np.save("several.npy", recording().to_numpy().reshape(4, 100, 2))
    seen = rows_in(SignalSource("several.npy", window=8).load().train)
    assert (seen[:, 0] // 100 == seen[:, -1] // 100).all()
    frame = recording(state=np.array(["idle", "busy"])[np.arange(ROWS) // 50 % 2])
    data = load(frame, label="state", condition=["b"])
    seen, condition = rows_in(data.train), data.train.condition()
    assert (seen // 50 % 2 == 1 - condition.classes.numpy()[:, None]).all()
    assert np.corrcoef(condition.vectors[:, 0], NOISE[seen].mean(1))[0, 1] == pytest.approx(1)


@given(
    st.integers(2, 40), st.integers(8, 400), st.sampled_from([None, 0.0, 0.3]), st.integers(0, 9)
)
def test_no_two_splits_share_a_row(window, windows, holdout, seed):
    starts = np.flatnonzero(np.random.default_rng(seed).random(window * windows) < 0.9)
    parts = split_by_time(starts, window, holdout, "x")
    covered = [set((part[:, None] + np.arange(window)).flat) for part in parts]
    assert sum(map(len, covered)) == len(set().union(*covered))
    assert len(parts[0]) >= 0.4 * len(starts)


def test_a_table_may_hold_a_series_in_each_row():
    values = walks()[:, :, 0].round(4)
    np.save("set.npy", values)
    pd.DataFrame(values).add_prefix("t").to_csv("named.csv", index=False)
    np.savetxt("bare.csv", values, "%.4f", ",")
    for name in ("named.csv", "bare.csv"):
        np.testing.assert_array_equal(SignalSource(name).load().train.store, values)


def ragged_text():
    Path("x.csv").write_text("t0,t1,t2\n" + "1.5,2,3\n" * 9 + "4,5,\n")
    return SignalSource("x.csv").load()


def array(values, **options):
    np.save("x.npy", values)
    return SignalSource("x.npy", **options).load()


BAD = {
    "ragged": [
        ragged_text,
        lambda: array(np.array([np.ones(3), np.ones(4)], object)),
        lambda: array(np.where(np.eye(9, 20), np.nan, 1)),
    ],
    "longer than the 400 rows": [lambda: load(recording(), window=401)],
    "too short for data.window=200": [lambda: load(recording(), window=200)],
    "data.window=": [lambda: load(recording(), window=None), lambda: array(NOISE)],
    r"data.drop=\[site\]": [lambda: load(recording(site="north"))],
    "not in order": [lambda: load(recording(when=HOURS).sample(frac=1, random_state=0))],
    "65,536": [lambda: array(np.zeros((8, 65_537), np.int8))],
    "real numbers": [lambda: array(np.ones((9, 9), complex))],
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named(message):
    for attempt in BAD[message]:
        with pytest.raises(WganError, match=message):
            attempt()
