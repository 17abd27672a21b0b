"""A run knows how its recording was written, reads others so, and continues their calendar."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wgan
from wgan.data import SignalSource

FORECAST = "data=signals", "data.window=3", "data.past=4", "train.steps=1"
HOURS = pd.date_range("2024-01-01", periods=600, freq="h")


def log(times):
    values = np.random.default_rng(0).normal(20, 3, (len(times), 2)).round(3)
    return pd.DataFrame({"Date": times, "Temp °C": values[:, 0], "Wind": values[:, 1]})


def next_times(run, given):
    run.write_samples("out.csv", 1, given=given, overwrite=True)
    return pd.read_csv("out.csv", dtype=str)["Date"].tolist()


def months(day):
    return pd.date_range("2000-01-01", "2024-08-01", freq="MS") + pd.Timedelta(days=day - 1)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (pd.bdate_range(end="2024-08-29", periods=400).delete(-9), ["08-30", "09-02", "09-03"]),
        (months(15), ["09-15", "10-15", "11-15"]),
        (months(1).delete(-8), ["09-01", "10-01", "11-01"]),
        (
            pd.date_range(end="2024-08-31", periods=300, freq="ME").delete(-8),
            ["09-30", "10-31", "11-30"],
        ),
        (pd.date_range(end="2024-07-31", periods=300, freq="BME"), ["08-30", "09-30", "10-31"]),
        (
            pd.date_range(end="2024-01-01", periods=300, freq="QS").delete(-8),
            ["04-01", "07-01", "10-01"],
        ),
        (pd.date_range(end="2024-08-01", periods=300, freq="28D"), ["08-29", "09-26", "10-24"]),
        (pd.date_range(end="2024-08-30", periods=300), ["08-31", "09-01", "09-02"]),
    ],
)
def test_a_forecast_has_the_calendars_next_dates(fit, times, expected):
    run, due = fit(log(times), *FORECAST, "data.max_gap=5"), [f"2024-{day}" for day in expected]
    assert next_times(run, log(times)) == next_times(run, log(times)[-4:]) == due


def test_a_forecast_stays_in_its_zone(fit):
    times = pd.date_range(end="2024-03-31 00:00", periods=600, freq="h", tz="Europe/Amsterdam")
    run, due = fit(log(times), *FORECAST), ["01:00:00+01:00", "03:00:00+02:00", "04:00:00+02:00"]
    log(times).to_csv("given.csv", index=False)
    for given in (log(times), "given.csv"):
        assert next_times(run, given) == [f"2024-03-31 {time}" for time in due]
    assert next_times(fit("given.csv", *FORECAST), "given.csv")[0] == f"2024-03-31 {due[0]}"
    days = pd.date_range(end="2024-03-30", periods=300, tz="Europe/Amsterdam")
    assert next_times(fit(log(days), *FORECAST), log(days))[1] == "2024-04-01 00:00:00+02:00"


def test_months_as_six_digits_are_months(fit):
    table = log(pd.date_range("1950-01-01", "1999-12-01", freq="MS").strftime("%Y%m").astype(int))
    table.to_csv("months.csv", index=False)
    assert not any(
        "span a gap" in note for note in SignalSource("months.csv", window=12).load().notes
    )
    run = fit("months.csv", *FORECAST)
    assert (
        next_times(run, "months.csv")
        == next_times(run, table[-4:])
        == ["200001", "200002", "200003"]
    )
    with pytest.raises(wgan.WganError, match="year with its week"):
        fit(log([100 * (2000 + week // 52) + week % 52 + 1 for week in range(600)]), *FORECAST)


@pytest.mark.parametrize("times", [HOURS, pd.bdate_range(end="2024-01-25", periods=600)])
def test_serial_dates_are_not_taken_either_way_unasked(fit, times):
    table = log(((times - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)).round(8))
    with pytest.raises(wgan.WganError, match=r"data\.serial_dates=true"):
        fit(table, *FORECAST)
    run = fit(table, *FORECAST, "data.serial_dates=true", "data.max_gap=5")
    assert pd.Timestamp(next_times(run, table)[0]) == times[-1] + times.freq
    dated = fit(log(times), *FORECAST, "data.max_gap=5")
    assert next_times(dated, table) == next_times(run, table)
    assert fit(table, *FORECAST, "data.serial_dates=false").step == 1
    assert fit(log(np.arange(600) + 45_000).rename(columns={"Date": "step"}), *FORECAST).step == 1


@pytest.mark.parametrize(("step", "words"), [("D", "every day"), ("10min", "every 10 minutes")])
def test_rows_at_another_step_are_refused(fit, step, words):
    run = fit(log(HOURS), *FORECAST)
    with pytest.raises(wgan.WganError, match=f"{words}, and this run learned from one every hour"):
        run.sample(1, given=log(pd.date_range("2024-01-01", periods=50, freq=step)))


def test_a_short_file_from_the_same_logger_is_read_as_the_long_one(fit):
    style = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y %H:%M", "encoding": "cp1252"}
    log(HOURS).to_csv("long.csv", index=False, **style)
    short = log(HOURS)[24:28].assign(Wind=[1.234, 2.345, 3.456, 4.567], **{"Temp °C": 20.125})
    short.rename(columns=str.upper).to_csv("short.csv", index=False, **style)
    run = wgan.load(fit("long.csv", *FORECAST).path)
    np.testing.assert_array_equal(
        run.sample(2, given="short.csv"), run.sample(2, given=short.values[:, 1:].astype(float))
    )
    run.write_samples("out.csv", 1, given="short.csv")
    assert re.fullmatch(
        r"0;0;0;02/01/2024 04:00:00;\d+,\d+;\d+,\d+", Path("out.csv").read_text().split("\n")[1]
    )


def test_a_parquet_file_has_the_forecast_and_its_times(fit):
    run = fit(log(HOURS), *FORECAST)
    run.write_samples("out.parquet", 2, given=log(HOURS))
    written = pd.read_parquet("out.parquet")
    assert list(written["Date"]) == 2 * list(HOURS[-3:] + pd.Timedelta(hours=3))
    expected = run.sample(2, given=log(HOURS)).reshape(-1, 2)
    np.testing.assert_array_equal(written[["Temp °C", "Wind"]], expected)


def test_advice_on_a_given_file_names_no_option_of_training(fit):
    log(HOURS)[24:28].to_csv("short.csv", index=False, date_format="%d/%m/%Y %H:%M")
    with pytest.raises(wgan.WganError, match=r"day or month first\. Save it as") as raised:
        fit(log(HOURS), *FORECAST).sample(1, given="short.csv")
    assert "data." not in str(raised.value)


def test_rows_that_are_given_newest_first_come_back_so(fit):
    run = fit(log(HOURS), "data=signals", "data.window=8", "data.gaps=true")
    given = log(HOURS)[:20].copy()
    given.loc[5, "Wind"] = np.nan
    np.testing.assert_array_equal(
        run.sample(2, given=given[::-1]), run.sample(2, given=given)[:, :, ::-1]
    )
    run.write_samples("out.csv", 1, given=given[::-1])
    written = pd.read_csv("out.csv", parse_dates=["Date"])
    assert (
        written[["Date", "Temp °C"]].values.tolist()
        == given[::-1][["Date", "Temp °C"]].values.tolist()
    )


def test_the_columns_of_given_inputs_are_found_by_name(fit):
    inputs = log(HOURS)
    outcomes = pd.DataFrame({"Date": HOURS, "Load": inputs["Wind"] * 2})
    run = fit((outcomes, inputs), "data=signals", "data.window=8", "data.given=true")
    swapped = inputs[["Wind", "Date", "Temp °C"]][:8]
    np.testing.assert_array_equal(run.sample(2, given=swapped), run.sample(2, given=inputs[:8]))


def test_rows_that_a_given_file_lacks_count_as_missing(fit):
    run = fit(log(HOURS), "data=signals", "data.window=8", "data.gaps=true")
    given, present = log(HOURS)[:20].copy(), np.r_[:6, 10:20]
    given.loc[5:9, "Wind"] = given.loc[6:9, "Temp °C"] = np.nan
    whole = run.sample(2, given=given)
    np.testing.assert_array_equal(run.sample(2, given=given.loc[present]), whole[:, :, present])
