from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import blobs

import wgan
from wgan import WganError
from wgan.data import Condition
from wgan.objectives import Batch, Transport

RNG = np.random.default_rng(0)
ON = "data.condition=true"


def two_peaks(count=4000):
    """At ±(1 + c), the upper one with a share of c. No condition lies between 0.45 and 0.6."""
    conditions = RNG.uniform(0.1, 0.9, count)
    conditions = conditions[np.abs(conditions - 0.525) > 0.075]
    signs = np.where(RNG.random(len(conditions)) < conditions, 1, -1)
    return RNG.normal(signs * (1 + conditions), 0.15), 1000 * conditions


def test_the_law_is_right_at_a_condition_that_was_never_seen(fit):
    samples = fit(two_peaks(), ON).sample(5000, condition=[520])[:, 0]
    upper, lower = samples[samples > 0], samples[samples < 0]
    found = [upper.mean(), lower.mean(), len(upper) / 5000]
    assert found == pytest.approx([1.52, -1.52, 0.52], rel=0.15)
    # So few points give the widths less closely than the benchmark's.
    assert [upper.std(), lower.std()] == pytest.approx([0.15, 0.15], rel=0.3)


@pytest.mark.parametrize("cost", ["sqeuclidean", "euclidean", "cityblock"])
def test_moving_a_condition_by_its_spread_costs_the_scale(cost):
    x, y = (
        Batch(torch.zeros(3, 2), Condition(None, torch.full((3, 4), at)).labels).cloud()
        for at in (0.0, 1.0)
    )
    assert float(Transport(x, y, cost, scale=7.0).solve().value) == pytest.approx(7)


@pytest.mark.parametrize("objective", ["critic_drift", "drift", "emd", "sinkhorn"])
def test_transport_teaches_a_plain_network_the_condition(fit, objective):
    conditions = RNG.uniform(-1, 1, 1000)
    data = np.c_[RNG.normal(2 * conditions, 0.3), RNG.normal(size=1000)], conditions
    options = f"objective={objective}", "generator=mlp", "train.batch_size=64", "train.steps=300"
    run = fit(data, ON, *options)
    for condition in (-0.6, 0.6):
        samples = run.sample(500, condition=condition)[:, 0]
        assert abs(samples.mean() - 2 * condition) < 0.35 and samples.std() < 0.6
        assert samples.std() > 0.08 or objective == "emd"  # Its bias shrinks the samples.


@pytest.fixture
def run(fit):
    """The first condition is the first column, and decides the class."""
    points, labels = blobs()
    conditions = np.c_[points[:, 0], RNG.uniform(5, 6, len(points))]
    return fit((points, labels, conditions), ON, "data.label=true")


def test_what_is_not_given_is_drawn_as_the_data_has_it(run):
    assert run.sample(500, condition=[10, 5.5]).mean(0) == pytest.approx([10] * 3, abs=0.6)
    assert run.sample(500, label=0).mean(0) == pytest.approx([0] * 3, abs=0.3)
    assert (run.sample(2000)[:, 1] > 5).mean() == pytest.approx(blobs()[1].mean(), abs=0.05)
    assert run.evaluate()["metrics"]["condition_auc"]["value"] < 0.8


def test_each_sample_gets_its_own_row(run, call, capsys):
    rows = np.c_[RNG.choice([0.0, 10], 9000), np.full(9000, 5.5)]  # More than one block.
    expected = run.sample(9000, condition=rows)
    assert np.abs(expected[:, 0] - rows[:, 0]).max() < 3
    np.save("my rows (1).npy", rows)
    pd.DataFrame(rows, columns=["a", "b"]).to_csv("named.csv", index=False)
    np.savetxt("bare.csv", rows, "%g", ",")
    for name in ("my rows (1).npy", "named.csv", "bare.csv"):
        call("sample", f"run={run.path}", f"condition={name}", "out=x.npy", "overwrite=true")
        np.testing.assert_array_equal(np.load("x.npy"), expected)
    assert "outside" not in capsys.readouterr().err
    call("sample", f"run={run.path}", "condition=[0,7]", "n=3", "out=x.npy", "overwrite=true")
    assert "condition 7 lies outside the training range" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ([1, 2, 3], "width of 3.*have 2"),
        (1, "width of 1"),
        (np.ones((4, 2)), "4 rows.*n=5"),
        ([1, np.nan], "missing"),
        (["a", "b"], "numbers"),
        ("absent.npy", "does not exist"),
    ],
)
def test_a_bad_request_is_named(run, condition, message):
    with pytest.raises(WganError, match=message):
        run.sample(5, condition=condition)


def test_columns_of_a_table_may_be_the_condition(fit):
    points, conditions = two_peaks(600)
    pd.DataFrame({"heat": conditions, "x": points}).to_csv("t.csv", index=False)
    run = fit("t.csv", "data=array", "data.condition=[heat]")
    assert np.abs(run.sample(200, condition=800)).mean() == pytest.approx(1.8, abs=0.1)
    assert "Along condition 0" in run.gallery().read_text()
    Path("t.csv").write_text(Path("t.csv").read_text().replace("\n1", "\n2", 1))
    with pytest.raises(WganError, match="data"):
        wgan.load(run.path).evaluate()


def test_bad_training_conditions_are_named(fit):
    points = blobs()[0]
    attempts = {
        r"shape \(399, 1\)": lambda: fit((points, points[1:, 0]), ON),
        "row 0 has a missing": lambda: fit((points, points * np.nan), ON),
        r"Pass \(samples, conditions\)": lambda: fit(points, ON),
        "generator=warp": lambda: fit((points, points), ON, "generator=mixture"),
        "trained with data.condition": lambda: fit(points).sample(2, condition=[1]),
    }
    for message, attempt in attempts.items():
        with pytest.raises(WganError, match=message):
            attempt()


def test_a_table_of_conditions_is_read_by_its_names(fit):
    table = pd.DataFrame(np.random.default_rng(0).random((300, 3)), columns=["y", "speed", "load"])
    run = fit(table, "data=array", "data.condition=[speed,load]")
    table[["load", "speed"]][:5].rename(columns=str.title).to_csv("asked.csv", index=False)
    expected = run.sample(5, condition=table.values[:5, 1:])
    for asked in ("asked.csv", table[["load", "y", "speed"]][:5]):
        np.testing.assert_allclose(run.sample(5, condition=asked), expected)
