import numpy as np
import ot
import pandas as pd
import pytest
import torch
from prdc import compute_prdc
from scipy import linalg, stats
from sklearn.metrics.pairwise import polynomial_kernel
from support import blobs

from wgan._kinds._points import mode_metrics
from wgan._kinds._table import metrics as tables
from wgan._metrics import distances, neighbours
from wgan._runs.sampler import Samples
from wgan.data import Toy
from wgan.data._files.tables.column import Column

NUMBER, LETTER = Column("n", "continuous"), Column("c", "category", list("abc"))


def test_a_shift_has_closed_forms():
    x = torch.randn(2500, 4).double()
    assert distances.wasserstein(x, x + 1) == pytest.approx(2)
    assert distances.sliced_wasserstein(x, x + 1, 4000) == pytest.approx(1, rel=0.03)
    assert distances.frechet(x, x + 1) == pytest.approx(4)


@pytest.mark.parametrize("block", [60, 30, 10])
def test_few_and_many_blocks_give_the_exact_distance(block):
    x, y = torch.randn(65, 3) + 100, torch.randn(70, 3) + 100
    pairs = (each[:60].double().split(block) for each in (x, y))
    squares = [ot.solve_sample(*pair).value for pair in zip(*pairs, strict=True)]
    assert distances.wasserstein(x, y, block) == pytest.approx(np.mean(squares) ** 0.5, rel=1e-5)


def test_frechet_and_kernel_distances_against_scipy_and_sklearn():
    x, y = torch.randn(200, 5).double(), torch.randn(150, 5).double() @ torch.randn(5, 5).double()
    first, second = np.cov(x.T), np.cov(y.T)
    expected = (x.mean(0) - y.mean(0)).square().sum() + np.trace(
        first + second - 2 * linalg.sqrtm(first @ second)
    )
    assert distances.frechet(x, y) == pytest.approx(float(expected))
    own = sum(polynomial_kernel(each)[~np.eye(len(each), dtype=bool)].mean() for each in (x, y))
    assert distances.kernel_distance(x, y) == pytest.approx(
        own - 2 * polynomial_kernel(x, y).mean()
    )


def test_precision_recall_density_and_coverage_against_prdc():
    real, fake = torch.randn(2500, 3).double(), 0.7 * torch.randn(2000, 3).double() + 0.8
    assert neighbours.fidelity_and_variety(real, fake) == pytest.approx(
        compute_prdc(real.numpy(), fake.numpy(), 5)
    )


def test_real_mixtures_score_as_theory_says_and_a_lost_mode_shows():
    data = Toy("gaussians8").load()
    real = data.train.values()
    ideal = {"modes_found": 8, "smallest_mode": 0.98, "within_3_sigma": 0.989, "spread": 1}
    assert mode_metrics(real, *data.modes) == pytest.approx(ideal, abs=0.012)
    assert mode_metrics(real[real[:, 0] < 1.8], *data.modes)["modes_found"] == 7


def test_a_copying_generator_is_exposed(fit, monkeypatch):
    run = fit(blobs(2000)[0])
    honest = run.evaluate()["metrics"]
    train = run._trained.data.train
    monkeypatch.setattr(Samples, "pieces", lambda self: [train.values(slice(-self.count, None))])
    copying = run.evaluate()["metrics"]
    assert honest["near_copies"]["value"] < 0.05 and honest["train_distance_ratio"]["value"] > 0.8
    assert copying["near_copies"]["value"] == 1 and copying["train_distance_ratio"]["value"] == 0
    assert all(entry["real"] is not None for entry in honest.values())


def test_table_metrics_against_scipy():
    rng = np.random.default_rng(0)
    x, y, letters = rng.normal(size=900), rng.normal(0.3, size=700), rng.integers(0, 3, (900, 2))
    assert tables.column_error(NUMBER, x, y) == pytest.approx(stats.ks_2samp(x, y).statistic)
    assert tables.column_error(LETTER, np.array([0, 0, 1, np.nan]), np.array([0.0, 2])) == 0.5
    letters[:400, 1] = letters[:400, 0]
    expected = stats.contingency.association(pd.crosstab(*letters.T).to_numpy())
    assert tables.dependence([LETTER] * 2, 1.0 * letters, 1.0 * letters)[0, 1] == pytest.approx(
        expected
    )


def test_classifiers_notice_a_broken_dependence():
    rng = np.random.default_rng(0)
    real, good = (np.c_[x, x > 0] for x in rng.normal(size=(2, 1000)))
    broken, columns = np.c_[good[:, 0], good[::-1, 1]], [NUMBER, LETTER]
    assert [tables.detection_auc(columns, real, f) for f in (good, broken)] == pytest.approx(
        [0.5, 0.75], abs=0.05
    )
    useful = [tables.usefulness(columns, 1, real, f)["target_auc"] for f in (good, broken)]
    assert useful[0] > 0.99 and useful[1] < 0.7


def test_the_trees_learn_from_a_few_dozen_rows():
    columns = [Column("size", "continuous"), Column("kind", "category", ["a", "b", "c"])]
    kinds = np.arange(33) % 3
    rows = np.c_[10.0 * kinds, kinds]
    assert tables.usefulness(columns, 1, rows, rows) == {"target_accuracy": 1.0}
    assert tables.detection_auc(columns, rows[:15], rows[:15] + np.array([100, 0])) == 1
