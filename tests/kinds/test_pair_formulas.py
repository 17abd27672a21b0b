"""The scores and gradients of paired data, against their formulas."""

import numpy as np
import pytest
import torch

from wgan._metrics.ensembles import Skill
from wgan.data import PairSpec
from wgan.models._pairs.base import bounded
from wgan.objectives import Batch, EnergyScore, Octaves


def test_an_honest_ensemble_scores_as_theory_says():
    rng, found = np.random.default_rng(0), {}
    truth = rng.normal(size=(20_000, 1))
    for width in (1, 0.5):
        skill = Skill(1)
        skill.add(width * rng.normal(size=(8, 20_000, 1)), truth, np.ones(truth.shape, bool))
        found[width] = skill.figures(["a"], np.ones(1))
    due = {"crps": np.pi**-0.5, "spread_over_error": 1, "coverage_80": 0.8}
    assert {key: found[1][key] for key in due} == pytest.approx(due, abs=0.01)
    assert found[0.5]["crps"] > 0.6 and found[0.5]["coverage_80"] < 0.6


@pytest.mark.parametrize("repulsion", [1, 1.5])
def test_the_energy_score_and_its_gradient_are_those_of_the_formula(repulsion):
    def length(gap):
        patches = gap.unflatten(2, (-1, 4)).square().mean((1, 3)).sqrt().mean()
        return (gap.abs().mean() + patches + gap.square().mean((1, 2)).sqrt().mean()) / 3

    real, fake = torch.randn(3, 8, 12).repeat(2, 1, 1), torch.randn(6, 8, 12, requires_grad=True)
    term = EnergyScore(patches=[1, 4, 100], repulsion=repulsion)
    term.prepare(PairSpec("signals", (8, 12), outputs=2, weights=(1.0, 1.0)))
    found = term.generator_loss(Batch(real), Batch(fake)).solve()
    x, (y, other) = real[:3, :2], fake[:, :2].chunk(2)
    expected = (length(y - x) + length(other - x) - repulsion * length(y - other)) / 2
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(value, fake)[0] for value in (found, expected))
    )
    assert "ValFunction" in found.grad_fn.name()


@pytest.mark.parametrize("window", [(40,), (16, 21)])
def test_octaves_compare_amplitudes_and_not_places(window):
    term = Octaves()
    term.prepare(PairSpec("fields", (4, *window), outputs=1, weights=(1.0,)))
    real = torch.randn(8, 4, *window)

    def loss(fake):
        return float(term.generator_loss(Batch(real), Batch(fake)).solve())

    assert loss(3 - real.flip(0)) < 1e-9
    # With k times each amplitude, the loss is (k − 1)² / (k + 1) times their sum.
    assert loss(3 * real) == pytest.approx(3 * loss(2 * real), rel=1e-4)
    assert loss(real + (-1) ** torch.arange(window[-1])) > 0.01


def test_the_gradient_passes_a_bound_and_fades_beyond_it():
    values = torch.tensor([0.5, -0.1, -5.0], requires_grad=True)
    kept = bounded(values, torch.tensor(0.0), torch.tensor(1.0))
    kept.sum().backward()
    assert kept.tolist() == [0.5, 0, 0]
    assert values.grad[0] == 1 and values.grad[1] > 0.5 and values.grad[2] < 1e-6
