from functools import partial

import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import kl_div

from wgan.transport import check_gradients, sinkhorn, sinkhorn_divergence, solve_sinkhorn
from wgan.transport._solvers import entropic

COSTS = ["sqeuclidean", "euclidean", "cityblock", "cosine"]


def problem(n=6, m=5, dtype=torch.float64):
    tensors = torch.randn(n, 2), torch.randn(m, 2), torch.rand(n) + 0.1, (torch.rand(m) + 0.1) / m
    return [each.to(dtype).requires_grad_() for each in tensors]


@pytest.mark.filterwarnings("ignore:If reg_type")
@given(
    st.integers(0, 10**6),
    st.sampled_from(COSTS),
    st.sampled_from([0.2, 1.0, 10.0]),
    st.sampled_from([0.05, 1.0, 20.0]),
)
def test_value_plan_and_potentials_agree_with_pot(seed, cost, epsilon, rho):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, 20, 2)
    x, y, a, b = rng.normal(size=(n, 2)), rng.normal(size=(m, 2)), rng.random(n), rng.random(m) / m
    costs, both = cdist(x, y, cost), np.outer(a, b)
    plan = ot.sinkhorn_unbalanced(a, b, costs, epsilon, rho, numItermax=10**5, stopThr=1e-13)
    marginals = kl_div(plan.sum(1), a).sum() + kl_div(plan.sum(0), b).sum()
    value = (plan * costs).sum() + epsilon * kl_div(plan, both).sum() + rho * marginals
    inputs = [*map(torch.tensor, (x, y, a, b)), cost, epsilon]
    found = solve_sinkhorn(*inputs, rho=rho)
    assert sinkhorn(*inputs, rho=rho).item() == found.value.item() == pytest.approx(value, rel=1e-8)
    np.testing.assert_allclose(found.plan, plan, atol=1e-7)
    exponents = (found.f[:, None] + found.g).numpy() - costs
    np.testing.assert_allclose(both * np.exp(exponents / epsilon), plan, atol=1e-7)


@pytest.mark.parametrize("cost", [*COSTS, lambda x, y: (x @ y.T).sin()])
@pytest.mark.parametrize("loss", [sinkhorn, sinkhorn_divergence])
def test_gradients_in_points_and_weights(loss, cost):
    loss = partial(loss, cost=cost, epsilon=0.5, rho=1.5)
    assert torch.autograd.gradcheck(loss, problem(), fast_mode=True)
    assert check_gradients(loss, problem()).problems == ()


def test_the_divergence_is_its_definition_and_zero_for_equal_clouds():
    (x, y, a, b), options = problem(), {"epsilon": 0.7, "rho": 2.0}
    own = sinkhorn(x, x, a, a, **options) + sinkhorn(y, y, b, b, **options)
    expected = sinkhorn(x, y, a, b, **options) - own / 2 + 0.35 * (a.sum() - b.sum()) ** 2
    torch.testing.assert_close(sinkhorn_divergence(x, y, a, b, **options), expected)
    assert sinkhorn_divergence(x, x, a, a, **options) < 1e-10 < expected


@pytest.mark.parametrize("rho", [1e5, 1e9, torch.inf])
def test_a_large_rho_is_the_balanced_loss(rho):
    x, y, _, _ = problem(200, 150, torch.float32)
    values = [sinkhorn_divergence(x, y + 1, epsilon=0.2, rho=each) for each in (rho, None)]
    gradients = [torch.autograd.grad(value, x)[0] for value in values]
    assert values[0].item() == pytest.approx(values[1].item(), rel=1e-3)
    assert (gradients[0] - gradients[1]).norm() < 3e-3 * gradients[1].norm()


def test_an_outlier_costs_its_weight_and_is_not_pulled():
    x, y, a, b = problem()
    far = torch.cat([x.detach(), torch.full((1, 2), 1e3)]).requires_grad_()
    with_it = sinkhorn(far, y, torch.cat([a, a.new_ones(1)]), b, epsilon=0.5, rho=2.0)
    added = with_it - sinkhorn(x, y, a, b, epsilon=0.5, rho=2.0)
    assert added.item() == pytest.approx(2.0 + 0.5 * b.sum().item())
    assert torch.autograd.grad(with_it, far)[0][-1].abs().max() < 1e-12


def test_the_gradient_in_a_zero_weight_is_the_price_of_adding_some():
    x, y, a, b = problem()
    a = (a.detach() * (torch.arange(6) > 0)).requires_grad_()
    loss = partial(sinkhorn_divergence, x, y, b=b, epsilon=0.5, rho=1.0)
    measured = (loss(a=a + 1e-8 * (torch.arange(6) == 0)) - loss(a=a)) / 1e-8
    assert torch.autograd.grad(loss(a=a), a)[0][0].item() == pytest.approx(measured.item(), 1e-2)


@pytest.mark.parametrize("epsilon", [0.3, 0.01])
@pytest.mark.parametrize("streamed", [False, True])
def test_float32_and_streaming_agree_with_float64(streamed, epsilon, monkeypatch):
    inputs = problem(60, 45, torch.float32)

    def results(dtype):
        value = sinkhorn_divergence(*(each.to(dtype) for each in inputs), epsilon=epsilon, rho=1.0)
        return value, *torch.autograd.grad(value, inputs)

    expected = results(torch.float64)
    if streamed:
        monkeypatch.setattr(entropic, "is_roomy_for", lambda size, device: False)
    for got, wanted in zip(results(torch.float32), expected, strict=True):
        assert (got - wanted).norm() <= 3e-3 * wanted.norm()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"rho": 0}, "rho must be"), ({"rho": -1.0}, "rho"), ({"a": torch.zeros(3)}, "a sums to 0")],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        sinkhorn(torch.randn(3, 2), torch.randn(3, 2), **{"rho": 1.0} | change)
