"""Each objective against its published formula, computed independently with POT."""

import numpy as np
import ot
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import xlogy
from torch import nn

from wgan import WganError, objectives
from wgan._training.step import penalty_sum
from wgan.models import Verdict
from wgan.objectives import Batch, GradientPenalty
from wgan.transport import _minibatch, emd


@pytest.fixture(autouse=True)
def _converged(monkeypatch):
    monkeypatch.setattr(_minibatch, "TOLERANCE", 1e-9)


def batch(n=12, **fields):
    def draw(*shape):
        return torch.randn(n, *shape).double().requires_grad_()

    return Batch(
        **{"samples": draw(3), "score": draw(), "features": draw(4), "hidden": (draw(5),)} | fields
    )


def cost(x, y, epsilon=0.0, metric="sqeuclidean", primal=False):
    costs = cdist(x.detach(), y.detach(), metric)
    if not epsilon:
        return ot.emd2([], [], costs)
    plan = ot.sinkhorn([], [], costs, epsilon, numItermax=20_000, warn=False)
    return (plan * costs).sum() + (not primal) * epsilon * xlogy(plan, plan * plan.size).sum()


def test_emd_transports_inside_each_class():
    labels = torch.tensor([0] * 8 + [1] * 4)
    real, fake = batch(labels=labels), batch(labels=labels)
    parts = [cost(real.samples[labels == c], fake.samples[labels == c]) for c in (0, 1)]
    assert objectives.Emd().generator_loss(real, fake).value.item() == pytest.approx(
        np.average(parts, weights=[8, 4])
    )


def test_sinkhorn_is_the_divergence_with_epsilon_relative_to_the_data():
    real, fake = batch(), batch()
    x, y = real.samples, fake.samples
    epsilon = 0.3 * cdist(x.detach(), x.detach(), "sqeuclidean").mean()
    expected = cost(x, y, epsilon) - (cost(x, x, epsilon) + cost(y, y, epsilon)) / 2
    for scale in (1, 1000):
        loss = objectives.Sinkhorn(0.3).generator_loss(Batch(scale * x), Batch(scale * y))
        assert loss.value.item() == pytest.approx(scale**2 * expected, rel=1e-5)


def test_ot_gan():
    real, fake = batch(), batch()
    (x, x2), (y, y2) = real.features.chunk(2), fake.features.chunk(2)
    terms = [(1, x, y), (1, x, y2), (1, x2, y), (1, x2, y2), (-2, x, x2), (-2, y, y2)]
    expected = sum(weight * cost(p, q, 0.2, "cosine", primal=True) for weight, p, q in terms)
    loss, critic_loss = objectives.OtGan(0.2).both_losses(real, fake)
    assert (
        loss.value.item() == pytest.approx(expected, rel=1e-5) and critic_loss.value == -loss.value
    )
    phases = [objectives.OtGan(critic_every=3).phases(step) for step in range(3)]
    assert phases == [["both"], ["generator"], ["generator"]]


def test_wgan_qc_regresses_on_potentials_that_attain_the_transport_cost():
    real, fake = (
        batch(score=torch.zeros(12).double().requires_grad_()),
        batch(score=torch.zeros(12).double().requires_grad_()),
    )
    loss = objectives.WganQc().critic_loss(real, fake)
    # At zero scores, the gradient is minus the targets over the batch size.
    real_mean, fake_mean = (
        -g.sum() for g in torch.autograd.grad(loss.value, (real.score, fake.score))
    )
    assert (real_mean - fake_mean).item() == pytest.approx(cost(real.samples, fake.samples) / 6)
    assert (3 * loss.penalty.norms).square().mean().item() == pytest.approx(
        cost(real.samples, fake.samples)
    )


def test_wgan_gp_and_clipping():
    real, fake = batch(), batch()
    loss = objectives.WganGp(centring=0).critic_loss(
        Batch(real.samples.float(), score=real.score), Batch(fake.samples.float(), score=fake.score)
    )
    assert loss.value == fake.score.mean() - real.score.mean() and loss.penalty.weight == 10
    mix = ((loss.penalty.points - real.samples) / (fake.samples - real.samples)).detach()
    assert mix.min() >= 0 and mix.max() <= 1 and mix.std(1).max() < 1e-3
    layer = nn.Linear(9, 9).requires_grad_(False)
    objectives.WganClip().constrain(layer)
    assert layer.weight.abs().max() == pytest.approx(0.01)


def test_the_penalty_takes_the_norm_over_the_whole_sample():
    class Summing(nn.Module):
        def forward(self, samples, labels):
            return Verdict(samples.sum((1, 2, 3)), samples)

    penalty = GradientPenalty(torch.randn(2, 4, 3, 3), torch.ones(2), 10)
    assert penalty_sum(Summing(), penalty, slice(2), None).item() == pytest.approx(
        2 * 10 * (6 - 1) ** 2
    )


def test_a_critic_with_batch_norm_is_refused_a_penalty(fit):
    with pytest.raises(WganError, match="BatchNorm"):
        fit(None, "objective=wgan_gp", "critic._target_=faulty.CoupledCritic")


def test_drift_does_not_shrink_a_right_generator_and_emd_does():
    def shrinkage(objective):
        real, fake = Batch(torch.randn(32, 6)), Batch(torch.randn(32, 6).requires_grad_())
        (grad,) = torch.autograd.grad(objective.generator_loss(real, fake).value, fake.samples)
        return (grad * fake.samples).sum().item()

    assert np.mean([shrinkage(objectives.Emd()) for _ in range(100)]) / 12 > 0.25
    assert abs(np.mean([shrinkage(objectives.Drift(0)) for _ in range(100)])) < 0.05


@pytest.mark.parametrize("options", [{}, {"leave_one_out": True}, {"labels": torch.arange(6) % 2}])
@pytest.mark.parametrize("epsilon", [0, 0.7])
def test_minibatch_gradients(epsilon, options):
    def loss(x, y):
        return _minibatch.transport(
            _minibatch.Cloud(x), _minibatch.Cloud(y), epsilon=epsilon, **options
        ).loss

    assert torch.autograd.gradcheck(
        loss, [torch.randn(6, 8).double().requires_grad_() for _ in "xy"]
    )


def test_the_weights_of_an_overfull_mode_are_pushed_down():
    x, y = torch.tensor([[0.0], [0], [0], [9]]), torch.tensor([[0.0], [0], [9], [9]])
    weights = torch.ones(4, requires_grad=True)
    loss = _minibatch.transport(_minibatch.Cloud(x, weights), _minibatch.Cloud(y)).loss
    (grad,) = torch.autograd.grad(loss, weights)
    assert loss == emd(x, y) and (grad[:3] > 0).all() and grad.sum().abs() < 1e-5
