"""Each objective against its published formula, computed independently with POT."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import ot
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import xlogy
from support import grains
from torch import nn
from torch.nn.functional import normalize

from wgan import WganError, objectives
from wgan._config import build
from wgan._kinds._grids import microstructure
from wgan._runtime.processes import Processes
from wgan.data import GridSpec, Spec
from wgan.models import Verdict
from wgan.objectives import Batch, GradientPenalty, Loss, Transport, _transport
from wgan.transport import emd, sinkhorn_divergence


@pytest.fixture(autouse=True)
def _converged(monkeypatch):
    monkeypatch.setattr(_transport, "TOLERANCE", 1e-9)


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
    assert objectives.Emd().generator_loss(real, fake).solve().item() == pytest.approx(
        np.average(parts, weights=[8, 4])
    )


def test_sinkhorn_is_the_divergence_with_epsilon_relative_to_the_data():
    real, fake = batch(), batch()
    x, y = real.samples, fake.samples
    epsilon = 0.3 * cdist(x.detach(), x.detach(), "sqeuclidean").mean()
    expected = cost(x, y, epsilon) - (cost(x, x, epsilon) + cost(y, y, epsilon)) / 2
    for scale in (1, 1000):
        loss = objectives.Sinkhorn(0.3).generator_loss(Batch(scale * x), Batch(scale * y))
        assert loss.solve().item() == pytest.approx(scale**2 * expected, rel=1e-5)


@pytest.mark.parametrize(("labels", "weight"), [(None, 1), (torch.arange(12) % 2, 3)])
def test_the_score_weighs_more_only_with_classes(labels, weight):
    real, fake = batch(labels=labels), batch(labels=labels)
    objective = objectives.ScoreGap(class_gain=3)
    objective.prepare(Spec("points", (3,), classes=() if labels is None else ("a", "b")))
    gaps = fake.score - real.score[:, None]
    expected = [-weight * gaps.mean(), weight * (gaps + gaps.square() / 2).mean()]
    torch.testing.assert_close(
        [each.solve() for each in objective.both_losses(real, fake)], expected
    )


def test_ot_gan():
    real, fake = batch(), batch()
    (x, x2), (y, y2) = real.features.chunk(2), fake.features.chunk(2)
    terms = [(1, x, y), (1, x, y2), (1, x2, y), (1, x2, y2), (-2, x, x2), (-2, y, y2)]
    expected = sum(weight * cost(p, q, 0.2, "cosine", primal=True) for weight, p, q in terms)
    loss, critic_loss = objectives.OtGan(0.2).both_losses(real, fake)
    assert (
        loss.solve().item() == pytest.approx(expected, rel=1e-5)
        and critic_loss.solve() == -loss.solve()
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
        -g.sum() for g in torch.autograd.grad(loss.solve(), (real.score, fake.score))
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
    assert loss.solve() == fake.score.mean() - real.score.mean() and loss.penalty.weight == 10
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
    assert penalty._chunk_sum(Summing(), Batch(penalty.points), slice(2)).item() == pytest.approx(
        2 * 10 * (6 - 1) ** 2
    )


def test_a_critic_with_batch_norm_is_refused_a_penalty(fit):
    with pytest.raises(WganError, match="BatchNorm"):
        fit(None, "objective=wgan_gp", "critic._target_=faulty.CoupledCritic")


def test_drift_does_not_shrink_a_right_generator_and_emd_does():
    def shrinkage(objective):
        real, fake = Batch(torch.randn(32, 6)), Batch(torch.randn(32, 6).requires_grad_())
        (grad,) = torch.autograd.grad(objective.generator_loss(real, fake).solve(), fake.samples)
        return (grad * fake.samples).sum().item()

    assert np.mean([shrinkage(objectives.Emd()) for _ in range(100)]) / 12 > 0.25
    assert abs(np.mean([shrinkage(objectives.Drift(0)) for _ in range(100)])) < 0.05


@pytest.mark.parametrize("options", [{}, {"leave_one_out": True}, {"labels": torch.arange(6) % 2}])
@pytest.mark.parametrize("epsilon", [0, 0.7])
def test_minibatch_gradients(epsilon, options):
    options = dict(options)
    labels = options.pop("labels", None)

    def loss(x, y):
        clouds = Batch(x, labels).cloud(), Batch(y, labels).cloud()
        return Loss([(1.0, Transport(*clouds, epsilon=epsilon, **options))]).solve()

    inputs = [torch.randn(6, 8).double().requires_grad_() for _ in "xy"]
    assert torch.autograd.gradcheck(loss, inputs)


def test_the_weights_of_an_overfull_mode_are_pushed_down():
    x, y = torch.tensor([[0.0], [0], [0], [9]]), torch.tensor([[0.0], [0], [9], [9]])
    weights = torch.ones(4, requires_grad=True)
    loss = objectives.Emd().generator_loss(Batch(y), Batch(x, weights=weights)).solve()
    (grad,) = torch.autograd.grad(loss, weights)
    assert loss == emd(x, y) and (grad[:3] > 0).all() and grad.sum().abs() < 1e-5


def reference(x, y, epsilon=0.0, leave_one_out=False, power=2):
    """W(x, y) from POT's plan, with the gradient that the envelope theorem gives."""
    costs = ((x[:, None] - y).square().sum(2) + 1e-30) ** (power / 2)
    allowed = costs.detach().numpy() + 1e4 * leave_one_out * np.eye(len(x))
    if not epsilon:
        return (torch.tensor(ot.emd([], [], allowed)) * costs).sum()
    plan = ot.sinkhorn([], [], allowed, epsilon, numItermax=20_000, warn=False)
    return (torch.tensor(plan) * costs).sum() + epsilon * xlogy(plan, plan * plan.size).sum()


def reference_divergence(real, fake, epsilon, leave_one_out):
    x, y = normalize(real.features), normalize(fake.features)
    own = reference(x, x, epsilon, leave_one_out) + reference(y, y, epsilon, leave_one_out)
    return reference(y, x, epsilon) - own / 2


def assert_same_loss(loss, expected, leaves):
    pair = [
        [value, *torch.autograd.grad(value, leaves, retain_graph=True, materialize_grads=True)]
        for value in (loss.solve(), expected)
    ]
    torch.testing.assert_close(*pair, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("objective", "epsilon", "leave_one_out"),
    [(objectives.CriticEmd(), 0, True), (objectives.CriticSinkhorn(0.4), 0.4, False)],
)
def test_the_learned_costs_are_divergences_on_the_sphere(objective, epsilon, leave_one_out):
    real, fake = batch(), batch()
    expected = reference_divergence(real, fake, epsilon, leave_one_out)
    for loss, sign in zip(objective.both_losses(real, fake), (1, -1), strict=True):
        assert_same_loss(loss, sign * expected, [real.features, fake.features])


@pytest.mark.parametrize("independent", [False, True])
def test_a_weighted_sum_of_the_default_terms(independent):
    real, fake = (batch(hidden=(batch().features, batch().samples)) for _ in range(2))

    def drift(x, y, epsilon, power):
        x = x.detach()
        scale = torch.cdist(x, x).square().mean().item() ** (power / 2)
        w = functools.partial(reference, epsilon=epsilon * scale, power=power)
        if not independent:
            return (w(y, x) - w(y, y.detach(), leave_one_out=True)) / scale
        (x1, x2), (y1, y2) = x.chunk(2), y.chunk(2)
        return (w(y1, x1) + w(y2, x2) - w(y1, y2.detach()) - w(y2, y1.detach())) / (2 * scale)

    game = reference_divergence(real, fake, 0.4, leave_one_out=True)
    if independent:
        (x1, x2), (y1, y2) = normalize(real.features).chunk(2), normalize(fake.features).chunk(2)
        w = functools.partial(reference, epsilon=0.4)
        game = (w(y1, x1) + w(y2, x2) - w(x1, x2) - w(y1, y2)) / 2
    hidden = sum(drift(x, y, 0.4, 2) for x, y in zip(real.hidden, fake.hidden, strict=True)) / 2
    leads = fake.score[:, None] - real.score
    for_generator = 2 * game - 3 * leads.mean() + 5 * hidden
    for_generator = for_generator + 7 * drift(real.samples, fake.samples, 0.6, 1)
    for_critic = -game + 3 * (leads + leads.square() / 2).mean()
    terms = {
        "features": {"_target_": "FeatureDivergence", "weight": 2, "critic_weight": 1},
        "score": {"_target_": "ScoreGap", "weight": 3},
        "hidden": {"_target_": "HiddenDrift", "weight": 5},
        "samples": {"_target_": "Drift", "weight": 7, "cost": "euclidean", "epsilon": 0.6},
        "unused": {"_target_": "Emd", "weight": 0},
    }
    for term in terms.values():
        term["_target_"] = f"wgan.objectives.{term['_target_']}"
    section = {"epsilon": 0.4, "independent": independent, "terms": terms}
    config = {"objective": section, "choices": {"objective": "mine"}}
    parts = build.objective(config, trust=False).parts("both", {}, real, fake)
    generator_loss, critic_loss = (
        Loss([(part.weight, part.loss.solve()) for part in parts if part.network == network])
        for network in ("generator", "critic")
    )
    outputs = [each for side in (real, fake) for each in (side.features, side.score, *side.hidden)]
    assert_same_loss(generator_loss, for_generator, [*outputs, fake.samples])
    assert_same_loss(critic_loss, for_critic, outputs)


@pytest.mark.parametrize("epsilon", [0, 0.3])
def test_stacked_problems_are_solved_as_if_alone(epsilon):
    labels, ones = torch.arange(12) % 2, torch.ones(12).double().requires_grad_()
    sides = [batch(), batch(weights=ones), batch(labels=labels), batch(labels=labels, weights=ones)]
    problems = [
        Transport(x.cloud(), y.cloud(), epsilon=epsilon, scale=scale, leave_one_out=scale == 2)
        for scale, (x, y) in enumerate(itertools.combinations(sides, 2), 1)
    ]
    terms = list(enumerate(problems, 1))
    alone = sum(Loss([term]).solve() for term in terms)
    assert_same_loss(Loss(terms), alone, [ones, *(side.samples for side in sides)])


@pytest.mark.parametrize("epsilon", [0, 0.3])
@pytest.mark.parametrize("estimate", [objectives.drift, objectives.drift_within_batch])
def test_a_batch_of_problems_gives_the_mean_of_its_problems(estimate, epsilon):
    labels = torch.cat([torch.arange(12)[:, None] % 2, torch.randn(12, 1)], 1).double()
    real, fake = batch(labels=labels), batch(labels=labels)
    x, y = torch.randn(2, 5, 12, 3).double().unbind()
    y.requires_grad_()

    def loss(x, y):
        clouds = replace(real.cloud(), points=x), replace(fake.cloud(), points=y)
        return Loss(estimate(*clouds, "sqeuclidean", epsilon))

    assert len(loss(x, y).terms) == 1
    assert_same_loss(
        loss(x, y), sum(loss(*pair).solve() for pair in zip(x, y, strict=True)) / 5, [y]
    )


def test_clouds_of_different_widths_share_one_solve(monkeypatch):
    solves, solve = [], _transport.solve
    monkeypatch.setattr(_transport, "solve", lambda *group: solves.append(group) or solve(*group))
    clouds = [
        Batch(torch.randn(12, width).double().requires_grad_()).cloud() for width in (3, 3, 70, 70)
    ]
    terms = [
        (1.0, Transport(*clouds[:2], epsilon=1.0)),
        (2.0, Transport(*clouds[2:], epsilon=20.0)),
    ]
    Loss(terms).solve()
    assert [[problem.x.shape[2] for problem in group] for group in solves] == [[3, 70]]
    alone = sum(Loss([term]).solve() for term in terms)
    assert_same_loss(Loss(terms), alone, [cloud.points for cloud in clouds])


def test_an_estimator_takes_clouds_of_different_sizes():
    real, fake = batch(12), batch(7)
    expected = sinkhorn_divergence(fake.samples, real.samples, epsilon=0.5)
    loss = Loss(objectives.divergence(real.cloud(), fake.cloud(), "sqeuclidean", 0.5))
    assert_same_loss(loss, expected, [fake.samples])


def test_borders_counts_as_the_evaluation_does_and_pulls_towards_the_real_shares():
    smooth, rough = (
        torch.nn.functional.one_hot(torch.tensor(phases)).movedim(-1, 1) * 2.0 - 1
        for phases in (grains((60, 60))[None], np.random.default_rng(0).integers(0, 3, (1, 60, 60)))
    )
    term = objectives.Borders()
    term.prepare(GridSpec("fields", (3, 60, 60), phases=3))
    made = (0.2 * smooth).requires_grad_()
    optimizer, phases = torch.optim.Adam([made], 0.02), rough.argmax(1).numpy()
    for _ in range(40):
        optimizer.zero_grad()
        loss = term.generator_loss(Batch(rough, plain=rough), Batch(made, plain=made))
        objectives.solve_together([loss], Processes())[0][0].backward()
        optimizer.step()
    wanted = microstructure.interface(phases), microstructure.triple_points(phases)
    assert term.real.tolist() == pytest.approx(wanted, abs=0.003)
    before, after = (microstructure.interface(x.argmax(1).numpy()) for x in (smooth, made))
    assert after > 1.3 * before
