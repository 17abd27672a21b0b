"""Vectors as they are measured: skewed, bounded, whole, and saved as tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from scipy.optimize import linear_sum_assignment
from support import blobs

from wgan import WganError
from wgan._kinds import kind_of
from wgan._metrics.neighbours import NeighbourRatio
from wgan._statistics.quantiles import without_extremes
from wgan._training.monitoring.validation import validator_for
from wgan.data import ArraySource, from_points
from wgan.data._points.normal_scores import fit_normal_scores
from wgan.models import Generator, WarpGenerator
from wgan.transport._solvers.assignment import assign_in_groups


def test_awkward_columns_survive(fit):
    rng, count = np.random.default_rng(0), 4000
    columns = [
        rng.lognormal(0, 3, count),
        rng.poisson(3, count),
        rng.random(count) < 0.2,
        rng.normal(size=count).clip(max=1),
        np.r_[rng.normal(size=count - 1), 1e12],
        rng.poisson(300, count),
    ]
    points = np.stack(columns, 1)
    samples = fit(points, "train.steps=30", "train.batch_size=256").sample(count)
    assert (samples >= points.min(0)).all() and (samples <= points.max(0)).all()
    assert (samples[:, [1, 2, 5]] % 1 == 0).all()
    assert (
        max(stats.ks_2samp(*pair).statistic for pair in zip(samples.T, points.T, strict=True))
        < 0.04
    )
    assert (samples[:, 3] == 1).mean() == pytest.approx(0.16, abs=0.03)
    assert (np.abs(samples[:, 4]) > 5).mean() < 0.002


@given(arrays(float, st.tuples(st.integers(4, 80), st.just(2)), elements=st.integers(-999, 999)))
def test_scores_rise_with_the_values_and_decode_to_them(whole):
    points = whole / 7
    codec = fit_normal_scores(points)
    scores, kept = codec.encode(points), without_extremes(points)
    np.testing.assert_allclose(codec(scores, None, None), kept, atol=0.01)
    for values, column in zip(kept.T, scores.numpy().T, strict=True):
        assert (column[:, None] <= column)[values[:, None] < values].all()
    wild = codec(torch.tensor([[-1e9, 1e9]]), None, None)
    assert wild.tolist() == [[kept[:, 0].min(), kept[:, 1].max()]]


@pytest.mark.parametrize("shape", [(60, 5), (40, 100), (300, 70)])
def test_few_rows_are_not_copied(fit, shape):
    points = np.random.default_rng(0).normal(size=shape)
    run = fit(points, "train.steps=100", "train.batch_size=32")
    assert run.evaluate()["metrics"]["train_distance_ratio"]["value"] > 0.7


def test_training_learns_what_one_gaussian_cannot(fit):
    x = np.random.default_rng(0).normal(size=(3000, 2))
    points = np.c_[x[:, 0], x[:, 0] ** 2 + 0.2 * x[:, 1]]
    options = "generator=residual", "train.batch_size=128"
    before, after = (fit(points, *options, f"train.steps={n}").sample(2000) for n in (1, 400))
    errors = [np.median(np.abs(each[:, 1] - each[:, 0] ** 2)) for each in (before, after)]
    assert errors[0] > 0.6 and errors[1] < 0.25


def test_the_flow_teaches_one_pass_what_one_gaussian_cannot(fit):
    x = np.random.default_rng(0).normal(size=(3000, 2))
    points = np.c_[x[:, 0], x[:, 0] ** 2 + 0.2 * x[:, 1]]
    options = "generator.components=1", "generator.width=48", "train.batch_size=256"
    before, after = (fit(points, *options, f"train.steps={n}").sample(2000) for n in (1, 250))
    errors = [np.median(np.abs(each[:, 1] - each[:, 0] ** 2)) for each in (before, after)]
    assert errors[0] > 0.6 and errors[1] < 0.25


def test_transport_pairs_rows_only_within_their_group():
    rng = np.random.default_rng(0)
    (x, y), groups = rng.normal(size=(2, 50, 3)), rng.integers(3, size=50)
    partners = assign_in_groups(x, y, groups, most=50)
    for rows in (np.flatnonzero(groups == group) for group in range(3)):
        costs = np.square(x[rows, None] - y[rows]).sum(2)
        assert list(partners[rows]) == list(rows[linear_sum_assignment(costs)[1]])
    assert sorted(assign_in_groups(x, y, groups, most=7)) == list(range(50))


def test_the_score_finds_outliers_inside_and_outside_the_range(fit):
    rng = np.random.default_rng(0)
    points = np.exp(rng.normal(size=(3000, 1)) + 0.4 * rng.normal(size=(3000, 6)))
    run, (seen, new) = fit(points[:2500]), np.split(points, [2500])
    moved = new + 10 * seen.std() * np.eye(6)[rng.integers(6, size=500)]
    for odd in (rng.permuted(new, axis=0), moved):
        assert (run.score(odd)[:, None] < run.score(new)).mean() > 0.95


def test_copies_of_the_training_rows_validate_worse_than_new_samples():
    class Copier(Generator):
        noise_size = 5

        def __init__(self, blur):
            super().__init__()
            self.blur = torch.nn.Parameter(torch.tensor(blur))

        def forward(self, noise, labels):
            return data.codec.encode(data.train.values(slice(len(noise)))).lerp(noise, self.blur)

    data = from_points(np.random.default_rng(0).normal(size=(1000, 5)))
    samplers = (kind_of(data.spec, data.codec).sampler(Copier(blur)) for blur in (0.05, 1.0))
    copied, new = (validator_for(sampler, data, "neighbours").score() for sampler in samplers)
    assert copied > 2 * new


def test_each_class_gets_its_own_gaussians(fit):
    run = fit(blobs(), "data.label=true")
    assert isinstance(run._trained.sampler.generator, WarpGenerator)
    assert [run.sample(200, label=c).mean() for c in (0, 1)] == pytest.approx([0, 10], abs=0.3)


@pytest.mark.parametrize("normal_scores", ["true", "false"])
def test_a_small_column_counts_beside_a_huge_one(fit, normal_scores):
    points = np.random.default_rng(0).normal(size=(3000, 2)) * [1e7, 1] + [1e8, 50]
    run = fit(points, f"data.normal_scores={normal_scores}")
    np.save("zeros.npy", points[:300] * [1, 0])
    sound, broken = (run.evaluate(against=each)["metrics"] for each in (None, "zeros.npy"))
    assert sound["detection_auc"]["value"] < 0.65 and broken["detection_auc"]["value"] > 0.95
    assert sound["precision"]["value"] > 0.9 and broken["precision"]["value"] < 0.1


def test_the_validation_score_ranks_models_that_differ_little():
    def ring(width):
        return torch.nn.functional.normalize(torch.randn(4000, 2)) + width * torch.randn(4000, 2)

    same, *wider = (NeighbourRatio(ring(0.1))(ring(width)) for width in (0.1, 0.12, 0.15, 0.2))
    assert same == pytest.approx(1, abs=0.01) and [same, *wider] == sorted([same, *wider])


FRAME = pd.DataFrame(blobs(40)[0].round(3), columns=["=a", "b $x^$", "größe"])


@pytest.mark.parametrize(
    "options",
    [
        {"index": False},
        {"index": True},
        {"index": False, "header": False},
        {"index": False, "sep": ";", "decimal": ",", "encoding": "utf-8-sig"},
        {"index": False, "sep": "\t", "lineterminator": "\r\n"},
    ],
)
def test_a_csv_file_gives_its_numbers(options):
    FRAME.to_csv("a.csv", **options)
    data = ArraySource("a.csv").load()
    np.testing.assert_array_equal(data.train.store, FRAME)
    assert data.spec.names == (tuple(FRAME) if options.get("header", True) else ())


def test_names_and_a_label_column_go_through_a_run(fit):
    FRAME.assign(kind=["x", "y"] * 20).to_parquet("a.parquet")
    run = fit("a.parquet", "data=array", "data.label=kind")
    assert list(run.classes) == ["x", "y"] and run.gallery().exists()
    run.write_samples("b.parquet", 30)
    run.write_samples("b.csv", 30)
    written = pd.read_parquet("b.parquet")
    assert list(written) == list(FRAME) and (written.to_numpy() == run.sample(30)).all()
    assert Path("b.csv").read_text("utf-8").startswith("'=a,")
    written.iloc[:, ::-1].to_parquet("c.parquet")
    assert run.evaluate(against="c.parquet")["metrics"] == run.evaluate(against="b.csv")["metrics"]


def test_a_column_named_false_is_no_label():
    FRAME.set_axis([*FRAME.columns[:-1], "False"], axis=1).to_csv("a.csv", index=False)
    source = ArraySource("a.csv")
    assert source.load_like(Path("a.csv"), source.load()).values().shape == FRAME.shape


@pytest.mark.parametrize(
    ("cell", "message"), [("", "'b'.* has no value on line 12"), ("cat", "cat")]
)
def test_a_cell_that_is_no_number_is_named(cell, message):
    Path("a.csv").write_text("a,b\n" + "1.5,2.5\n" * 10 + f"3,{cell}\n")
    with pytest.raises(WganError, match=f"{message}.*data=table"):
        ArraySource("a.csv").load()


@pytest.mark.parametrize("generator", ["warp", "residual"])
def test_the_gallery_draws_a_gradient_only_where_there_is_one(fit, capsys, generator):
    page = fit(blobs(100)[0], f"generator={generator}").gallery().read_text("utf-8")
    assert "no gradient" not in capsys.readouterr().err and "Transport plan" in page
    assert ("arrows" in page) == (generator == "residual")
