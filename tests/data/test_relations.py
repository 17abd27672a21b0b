"""Linear relations between columns: found, and kept together with each column's range."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import drawn

from wgan.data._points.normal_scores import fit_normal_scores
from wgan.data._points.relations import fit_relations


def shuffled_samples(points):
    """What the codec makes of a model that knows nothing of how columns go together."""
    codec = fit_normal_scores(points)
    scores = codec.encode(points).numpy()
    mixed = np.random.default_rng(0).permuted(scores, axis=0)
    return codec(codec.encode(points).new_tensor(mixed), None, None).numpy()


@given(st.integers(0, 99), st.integers(2, 30), st.sampled_from([0.2, 1, 5]), st.sampled_from("fd"))
def test_shares_sum_to_one_and_stay_in_range(seed, count, evenness, dtype):
    shares = np.random.default_rng(seed).dirichlet([evenness] * count, 400).astype(dtype)
    samples = shuffled_samples(shares)
    assert np.abs(samples.sum(1) - 1).max() < 2e-6
    assert (samples >= shares.min(0)).all() and (samples <= shares.max(0)).all()


def test_counts_keep_their_total_and_stay_whole():
    counts = np.random.default_rng(0).multinomial(12, [0.05, 0.15, 0.3, 0.5], 2000).astype(float)
    samples = shuffled_samples(counts)
    assert (samples.sum(1) == 12).all() and (samples % 1 == 0).all() and samples.min() == 0


def test_several_identities_hold_among_columns_of_any_scale():
    rng = np.random.default_rng(0)
    free = rng.lognormal(size=(1000, 5)) * [1e-4, 1, 1e6, 3, 1] + [0, 1e3, 0, 0, 0]
    weights = rng.normal(size=(5, 2)) / free.std(0)[:, None]
    samples = shuffled_samples(np.c_[free, free @ weights + 7, np.ones(1000)])
    np.testing.assert_allclose(samples[:, 5:7], samples[:, :5] @ weights + 7, atol=1e-5)


@pytest.mark.parametrize("shape", [(1000, 20), (40, 100), (12, 11)])
def test_chance_makes_no_relation(shape):
    assert fit_relations(np.random.default_rng(0).normal(size=shape)) is None


def test_one_huge_row_makes_no_relation():
    assert (
        fit_relations(np.r_[np.random.default_rng(0).normal(size=(500, 2)), [[1e4, 1e4]]]) is None
    )


def test_near_copies_stay_near_among_many_columns_with_two_peaks(fit):
    rng = np.random.default_rng(0)
    first = rng.choice([-1, 1], (2000, 100)) + 0.2 * rng.normal(size=(2000, 100))
    samples = fit(np.c_[first, first + 0.03 * rng.normal(size=first.shape)]).sample(1000)
    assert (
        np.corrcoef(samples.T).diagonal(100).min() > 0.99 and (np.abs(samples) < 0.3).mean() < 0.04
    )


@pytest.mark.parametrize(("count", "decimals"), [(4, 2), (30, None)])
def test_a_tables_shares_keep_their_sum_and_their_ranges(count, decimals):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([30] * count, 1500)
    shares = shares if decimals is None else rng.multinomial(10_000, shares) / 100
    table = pd.DataFrame(shares).add_prefix("part")
    samples = drawn(table.assign(site=rng.choice(["a", "b"], 1500)))[1][table.columns]
    assert np.abs(samples.sum(axis=1) - shares[0].sum()).max() < 1e-6
    assert (samples.min() >= table.min()).all() and (samples.max() <= table.max()).all()
    assert decimals is None or np.abs(samples - samples.round(decimals)).max(axis=None) < 1e-9
