"""A cost of infinity forbids a pair."""

from functools import partial

import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from wgan.transport import emd, sinkhorn, sinkhorn_divergence, solve_emd, solve_sinkhorn

INF = torch.inf


def on(solver, costs, a=None, b=None, **options):
    x, y = (costs.new_zeros(side, 1) for side in costs.shape)
    return solver(x, y, a, b, lambda *_: costs, **options)


@given(st.integers(0, 10**6), st.integers(1, 8), st.integers(1, 8), st.booleans())
def test_emd_is_the_linear_program_without_those_pairs(seed, n, m, is_assignment):
    rng, m = np.random.default_rng(seed), n if is_assignment else m
    costs, forbidden = rng.normal(size=(n, m)), rng.random((n, m)) < 0.3
    a, b = (ot.unif(k) if is_assignment else rng.dirichlet(np.ones(k)) for k in (n, m))
    marginals = np.r_[np.kron(np.eye(n), np.ones(m)), np.kron(np.ones(n), np.eye(m))]
    bounds = [(0, 0 if each else None) for each in forbidden.ravel()]
    truth = linprog(costs.ravel(), A_eq=marginals, b_eq=np.r_[a, b], bounds=bounds)
    inputs = [torch.tensor(each) for each in (np.where(forbidden, np.inf, costs), a, b)]
    if not truth.success:
        with pytest.raises(ValueError, match="No plan avoids"):
            on(emd, *inputs)
        return
    value = on(emd, inputs[0].requires_grad_(), *inputs[1:])
    assert value.item() == pytest.approx(truth.fun, abs=1e-9)
    np.testing.assert_allclose(torch.autograd.grad(value, inputs[0])[0].ravel(), truth.x, atol=1e-9)


def test_no_detour_is_too_long():
    """Each row would rather move on by one, which only the last may not."""
    costs = torch.full((40, 40), INF).fill_diagonal_(1.0)
    costs.diagonal(1).zero_()
    assert on(emd, costs) == 1 and torch.equal(on(solve_emd, costs).plan, torch.eye(40) / 40)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("loss", [emd, partial(sinkhorn_divergence, epsilon=0.3)])
def test_groups_that_are_kept_apart_give_the_mean_of_their_losses(loss, dtype):
    def within_groups(x, y):
        costs = (x[:, None] - y).square().sum(2)
        return costs.masked_fill(
            (torch.arange(len(x))[:, None] + torch.arange(len(y))) % 2 > 0, INF
        )

    x, y = torch.randn(14, 2, dtype=dtype, requires_grad=True), torch.randn(18, 2, dtype=dtype)
    values = loss(x, y, cost=within_groups), (loss(x[::2], y[::2]) + loss(x[1::2], y[1::2])) / 2
    results = [(value, *torch.autograd.grad(value, x)) for value in values]
    torch.testing.assert_close(*results, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("options", [{"epsilon": 0.1}, {"epsilon": 1e-3}, {"iterations": 300}])
def test_sinkhorn_has_pots_plan(options):
    costs = torch.rand(20, 15).masked_fill(torch.rand(20, 15) < 0.3, INF)
    epsilon = options.get("epsilon", 0.05)
    plan = ot.sinkhorn([], [], costs.double().numpy(), epsilon, "sinkhorn_log", 20_000, 1e-7)
    np.testing.assert_allclose(on(solve_sinkhorn, costs, **options).plan, plan, atol=1e-4)


@pytest.mark.parametrize("solver", [emd, solve_emd, sinkhorn, solve_sinkhorn])
@pytest.mark.parametrize("costs", [[[1, 2], [INF, INF]], [[1, INF, INF], [1, INF, INF], [1, 2, 3]]])
def test_a_problem_without_a_plan_is_refused(solver, costs):
    with pytest.raises(ValueError, match="No plan avoids"):
        on(solver, torch.tensor(costs))


@pytest.mark.parametrize("loss", [emd, sinkhorn])
def test_padding_may_go_nowhere(loss):
    costs = torch.rand(4, 5)
    padded = torch.nn.functional.pad(costs, (0, 1, 0, 1), value=INF)
    a, b = torch.tensor([0.25] * 4 + [0]), torch.tensor([0.2] * 5 + [0])
    assert on(loss, padded, a, b).item() == pytest.approx(on(loss, costs).item(), abs=1e-4)


@pytest.mark.parametrize("rho", [1.0, 1e3])
def test_unbalanced_transport_leaves_a_point_that_may_go_nowhere(rho):
    costs = torch.rand(4, 5)
    costs[0] = INF
    plan = on(solve_sinkhorn, costs, epsilon=0.1, rho=rho).plan
    rest = on(solve_sinkhorn, costs[1:], torch.full((3,), 0.25), epsilon=0.1, rho=rho).plan
    assert plan[0].sum() < 1e-20
    torch.testing.assert_close(plan[1:], rest, atol=1e-3, rtol=1e-2)
