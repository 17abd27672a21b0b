"""A recording's times and series are found from their values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from wgan import WganError
from wgan.data import SignalSource

HOURS = pd.date_range("2023-05-01", periods=400, freq="h").delete(range(200, 210))
ROWS = np.arange(390)
VALUE = ROWS + np.random.default_rng(0).uniform(0, 0.5, 390).round(3)


def load(table, **options):
    given = Path(table) if isinstance(table, str) else table
    return SignalSource(**{"window": 5} | options)._load(given, None)


def windows(data):
    return np.concatenate([split.values() for split in (data.train, data.validation, data.test)])


def assert_forward_with_one_gap(data):
    rows = windows(data)[..., data.spec.names.index("v")].astype(int)
    assert (np.diff(rows) == 1).all() and not ((rows[:, 0] < 200) & (rows[:, -1] >= 200)).any()
    assert "4 of 386 windows span a gap" in "".join(data.notes)


@pytest.mark.parametrize("name", [None, "when"])
@pytest.mark.parametrize("order", [1, -1])
def test_an_index_of_times(name, order):
    assert_forward_with_one_gap(load(pd.DataFrame({"v": VALUE}, HOURS.rename(name))[::order]))


def test_a_table_keeps_a_named_index(fit):
    frame = pd.DataFrame({"v": VALUE}, HOURS.rename("when"))
    assert fit(frame).sample(50).when.between(HOURS[0], HOURS[-1]).all()


@pytest.mark.parametrize(
    "times",
    [
        {"stamp": HOURS.strftime("%Y%m%d%H%M")},
        {"stamp": HOURS.strftime("%Y%m%d%H")},
        {"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": HOURS.hour},
        {"Tag": HOURS.day, "Monat": HOURS.month, "Jahr": HOURS.year, "Stunde": HOURS.hour},
        {"No": ROWS + 1, "年": HOURS.year, "日": HOURS.dayofyear, "时": HOURS.hour},
        {"date": HOURS.date, "hr": HOURS.hour},
    ],
    ids=lambda times: ",".join(times),
)
def test_times_as_loggers_write_them(times):
    pd.DataFrame(times | {"v": VALUE}).to_csv("t.csv", index=False)
    data = load("t.csv")
    assert data.spec.names == ("v",)
    assert_forward_with_one_gap(data)


def test_rising_columns_beside_a_timestamp_are_channels():
    rising = {"odometer": 50.0 * ROWS, "runtime_hours": ROWS, "updates_total": ROWS**2}
    data = load(pd.DataFrame({"at": HOURS, **rising, "v": VALUE}))
    assert data.spec.names == (*rising, "v")


def test_the_time_can_be_named_or_denied():
    frame = pd.DataFrame({"v": np.sin(VALUE), "depth": 2.0 * ROWS})
    assert load(frame).spec.names == load(frame, time="depth").spec.names == ("v",)
    assert load(frame, time=False).spec.names == ("v", "depth")


def long_table(length=30, count=12):
    ids, steps = np.divmod(np.arange(count * length), length)
    return pd.DataFrame({"id": ids, "step": steps, "v": 1000 * ids + steps + VALUE[steps] % 1})


@pytest.mark.parametrize(
    "frame",
    [
        long_table(),
        long_table(6, 60).rename(columns={"step": "k"}),
        long_table().sort_values(["step", "id"]),
        long_table().assign(id=lambda rows: "P" + rows.id.astype(str)),
        long_table().assign(step=lambda rows: HOURS[rows.step]),
    ],
    ids=["by series", "short", "by time", "named", "dated"],
)
def test_the_series_of_a_long_table_are_kept_apart(frame):
    with pytest.raises(WganError, match=r"data\.series=id"):
        load(frame)
    data = load(frame, series="id")
    assert data.spec.names == ("v",) and (np.diff(windows(data)[..., 0].astype(int)) == 1).all()
    assert load(frame, series="id", window=None).spec.shape == (1, (frame.id == frame.id[0]).sum())


@pytest.mark.parametrize("window", [[], ["data.window=30"]])
def test_the_products_own_samples_are_read_back(fit, window):
    run = fit(long_table(count=50), "data.series=id", *window)
    run.write_samples("own.csv", 40)
    assert run.evaluate(40, against="own.csv")["metrics"]["sliced_w2"]["value"] < 0.5
    with pytest.raises(WganError, match=r"data\.series=sample"):
        load("own.csv")
    again = load("own.csv", series="sample", window=None)
    np.testing.assert_allclose(again.train.store, run.sample(40))


def test_channels_first_are_named():
    with pytest.raises(WganError, match=r"4 rows of 14,648 channels.*\(recordings, rows, 1\)"):
        load(np.zeros((4, 14_648)), window=4096)
    with pytest.raises(WganError, match="Put the channels last"):
        load(np.zeros((50, 3, 200)), window=None)
