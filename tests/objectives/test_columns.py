"""The terms for vectors, against their definitions."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from wgan import WganError
from wgan.objectives import Batch, Changes, Drift, Loss, Transport
from wgan.objectives._columns import column_distance, whitened_subsets


def energy_distance(x, y):
    x, y = (each + each**3 / 6 for each in (x, y))
    across, own, other = ((p[:, None] - q).abs().sum((0, 1)) for p, q in ((x, y), (x, x), (y, y)))
    count = len(x)
    return (across / count**2 - (own + other) / (2 * count * (count - 1))).mean()


@pytest.mark.parametrize("labels", [[0] * 12, [1, 0, 0] * 4])
@pytest.mark.parametrize(
    "shaped", [torch.clone, torch.round, torch.relu, torch.zeros_like], ids=lambda f: f.__name__
)
def test_the_column_term_is_the_energy_distance_inside_each_class(labels, shaped):
    labels, x, y = torch.tensor(labels), shaped(torch.randn(12, 3)), shaped(torch.randn(12, 3))
    y.requires_grad_()
    members = [labels == label for label in labels.unique()]
    expected = sum(each.float().mean() * energy_distance(x[each], y[each]) for each in members)
    given = labels if len(members) > 1 else None
    found = column_distance(Batch(x, given).cloud(), Batch(y, given).cloud())
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, y)[0] for each in (found, expected)))


def test_subsets_are_white_and_treat_both_sides_alike():
    x = torch.randn(500, 6) @ (torch.eye(6) + 0.5) + 3
    real, fake = whitened_subsets(Batch(x).cloud(), Batch(x[:100]).cloud(), count=5, size=3)
    assert not torch.equal(real.points[0], real.points[1])
    white = torch.eye(3).expand(5, 3, 3)
    torch.testing.assert_close(real.points.mT @ real.points / 500, white, atol=2e-3, rtol=0)
    torch.testing.assert_close(fake.points, real.points[:, :100])


@pytest.mark.parametrize("iterations", [1, 2, 500])
def test_few_iterations_still_move_each_point_whole(iterations):
    x, y = torch.randn(9, 2).double().requires_grad_(), torch.randn(9, 2).double()
    kernel = np.exp(-cdist(x.detach(), y, "sqeuclidean") / 0.7)
    columns = 1 / (kernel / kernel.max(1, keepdims=True)).max(0)  # No far point is left out.
    rows = 1 / (9 * kernel @ columns)
    for _ in range(iterations - 1):
        columns = 1 / (9 * rows @ kernel)
        rows = 1 / (9 * kernel @ columns)
    plan = torch.tensor(rows[:, None] * kernel * columns)
    problem = Transport(Batch(x).cloud(), Batch(y).cloud(), epsilon=0.7, iterations=iterations)
    (gradient,) = torch.autograd.grad(Loss([(1.0, problem)]).solve(), x)
    torch.testing.assert_close(gradient, 2 * (x.detach() / 9 - plan @ y), atol=1e-5, rtol=1e-4)


def test_epsilon_falls_over_the_run():
    def loss(progress, epsilon, annealing):
        objective = Drift(epsilon, independent=False, annealing=annealing)
        objective.progress = progress
        assert objective.critic is None
        return objective.generator_loss(real, fake).solve().item()

    real, fake = Batch(torch.randn(20, 2)), Batch(torch.randn(20, 2))
    annealed = [loss(progress, 0.1, 9) for progress in (0, 0.5, 1)]
    assert annealed == pytest.approx([loss(0, epsilon, 1) for epsilon in (0.9, 0.3, 0.1)])


def test_changes_see_faint_noise_between_impacts_and_which_way_it_must_go():
    def signals(noise):
        impacts = 10 * (torch.rand(400, 1, 64) < 0.005).float()
        return Batch(impacts + noise * torch.randn_like(impacts))

    def slope(noise):
        noise = torch.tensor(noise, requires_grad=True)
        Changes().generator_loss(signals(0.05), signals(noise)).solve().backward()
        return noise.grad

    torch.manual_seed(0)
    assert slope(0.03) < -5 * abs(slope(0.05)) and slope(0.08) > 5 * abs(slope(0.05))


@pytest.mark.parametrize("length", [2, 9])
def test_changes_of_a_constant_signal_give_a_bounded_gradient(length):
    fake = (1e-6 * torch.randn(8, 1, length)).requires_grad_()
    Changes().generator_loss(Batch(torch.ones(8, 1, length)), Batch(fake)).solve().backward()
    assert 0 < fake.grad.abs().max() < 100


def test_changes_are_for_signals(fit):
    with pytest.raises(WganError, match="for data=signals"):
        fit(np.eye(50), "objective.terms.changes._target_=wgan.objectives.Changes")
