"""What reads a run's training file reads the CSV file of its samples."""

import numpy as np
import pandas as pd
import pytest

import wgan

RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RNG.normal(0, 3, (300, 2)).round(2), columns=["a", "b"])
MARKS = [(";", ","), (";", "."), (",", ","), ("\t", "."), ("|", ",")]


@pytest.mark.parametrize(("sep", "decimal"), MARKS)
@pytest.mark.parametrize("kind", ["data=array", "data=table", "data=signals data.window=8"])
def test_numbers_have_the_inputs_marks(fit, kind, sep, decimal):
    NUMBERS.to_csv("real.csv", index=False, sep=sep, decimal=decimal)
    run = wgan.load(fit("real.csv", *kind.split(), "train.steps=1").path)
    run.write_samples("made.csv", 20)
    written = pd.read_csv("made.csv", sep=sep, decimal=decimal)[["a", "b"]]
    np.testing.assert_allclose(written, np.reshape(run.sample(20), (-1, 2)), 1e-6)


def test_columns_between_spaces_get_commas(fit):
    NUMBERS.to_csv("real.dat", index=False, sep=" ", decimal=",")
    run = fit("real.dat", "data=array", "train.steps=1")
    run.write_samples("made.csv", 20)
    np.testing.assert_allclose(pd.read_csv("made.csv"), run.sample(20), 1e-6)


def test_a_decimal_mark_that_only_an_option_tells_is_kept(fit):
    (1 + NUMBERS.abs() / 10).to_csv("real.csv", sep=";", decimal=",", float_format="%.3f")
    run = fit("real.csv", "data=table", "data.decimal=comma", "train.steps=1")
    run.write_samples("made.csv", 20)
    np.testing.assert_allclose(pd.read_csv("made.csv", sep=";", decimal=",").a, run.sample(20).a)


def test_each_column_of_dates_keeps_its_order(fit):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 900, 300), "D")
    layouts = {"german": "%d.%m.%Y", "american": "%m/%d/%Y", "iso": "%Y-%m-%d"}
    table = {name: RNG.permutation(days.strftime(layout)) for name, layout in layouts.items()}
    pd.DataFrame(table).to_csv("real.csv", index=False)
    run = wgan.load(fit("real.csv", "data=table", "train.steps=1").path)
    run.write_samples("made.csv", 20)
    written, made = pd.read_csv("made.csv"), run.sample(20)
    for name, layout in layouts.items():
        assert written[name].tolist() == made[name].dt.strftime(layout).tolist()
