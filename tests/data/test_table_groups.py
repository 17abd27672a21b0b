"""A column of many texts, each in many rows, keeps its groups and loses its labels."""

import numpy as np
import pandas as pd
import pytest
from faker import Faker
from support import drawn, every_byte, holds

import wgan


def towns(labels):
    rng = np.random.default_rng(0)
    town = rng.permutation(np.arange(40 * len(labels)) % len(labels))
    return pd.DataFrame(
        {"town": np.array(labels)[town], "rent": 100 * town + rng.normal(0, 5, len(town)).round(1)}
    )


def made_up(what):
    faker = Faker()
    faker.seed_instance(0)
    return [getattr(faker.unique, what)() for _ in range(46)]


@pytest.mark.parametrize(
    "labels",
    [made_up("city"), made_up("email"), [f"qz{n}x" for n in range(46)]],
    ids=lambda x: x[0],
)
def test_groups_stay_categories_under_new_labels(labels):
    table = towns(labels)
    data, samples = drawn(table)
    assert samples.town.nunique() == 46 and not samples.town.isin(labels).any()
    codes = pd.Series(data.train.store[:, 0])
    assert codes.groupby(table.town).nunique().eq(1).all() and codes.nunique() == 46


def test_a_run_holds_no_label_and_scores_other_files_by_its_training_data(fit):
    table = towns(labels := made_up("city"))
    table.to_csv("towns.csv", index=False)
    table[::-2].to_csv("other.csv", index=False)
    run = wgan.load(fit("towns.csv").path)
    metrics = run.evaluate(against="other.csv")["metrics"]
    assert metrics["column/town"]["real"] < 0.15 and metrics["pair_error"]["real"] < 0.05
    run.gallery()
    content = every_byte(run.path)
    assert not any(holds(content, label) for label in labels)
    with pytest.raises(wgan.WganError, match="only its training data can tell the groups"):
        wgan.load(run.path, data_path="gone.csv").evaluate(against="other.csv")
