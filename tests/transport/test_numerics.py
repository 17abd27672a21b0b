import math
from functools import partial

import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from wgan import transport
from wgan.transport import emd, sinkhorn, sinkhorn_divergence, solve_emd, solve_sinkhorn
from wgan.transport._solvers import entropic

LOSSES = [emd, partial(sinkhorn, epsilon=0.1), partial(sinkhorn_divergence, epsilon=0.1)]
COSTS = ["sqeuclidean", "euclidean", "cityblock", "cosine"]


@st.composite
def problems(draw):
    """Clouds with weights, some of them zero, and often with ties and duplicates."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, m, d = draw(st.integers(1, 25)), draw(st.integers(1, 25)), draw(st.integers(1, 4))
    x, y = rng.normal(size=(n, d)), rng.normal(size=(m, d))
    if draw(st.booleans()):
        x, y = x.round() + 0.5, y.round() + 0.5
    a, b = (np.r_[1, rng.random(k - 1) * (rng.random(k - 1) > 0.2)] for k in (n, m))
    return x, y, a / a.sum(), b / b.sum(), draw(st.sampled_from(COSTS))


def ring(n):
    angle = 2 * math.pi * torch.rand(n)
    return torch.stack([angle.cos(), angle.sin()], 1) + 0.1 * torch.randn(n, 2)


@pytest.fixture(params=["compiled", "torch", "streamed"])
def path(request, monkeypatch):
    """Each way through Sinkhorn's loop; the second is that of a GPU without Triton."""
    if request.param == "torch":
        monkeypatch.setattr(entropic, "_COMPILED_FOR", ())
    if request.param == "streamed":
        monkeypatch.setattr(entropic, "is_roomy_for", lambda size, device: False)


@given(problems())
def test_emd_agrees_with_pot_and_its_potentials_certify_it(problem):
    x, y, a, b, cost = problem
    costs, found = cdist(x, y, cost), solve_emd(*map(torch.tensor, (x, y, a, b)), cost)
    assert found.value.item() == pytest.approx(ot.emd2(a, b, costs), abs=1e-9)
    assert found.value.item() == pytest.approx(a @ found.f.numpy() + b @ found.g.numpy(), abs=1e-9)
    assert ((found.f[:, None] + found.g).numpy() <= costs + 1e-9).all()
    np.testing.assert_allclose(found.plan.sum(0), b, atol=1e-12)


@given(
    st.integers(0, 10**6), st.integers(1, 200), st.sampled_from(["plain", "ties", "wide", "rank1"])
)
def test_assignments_are_optimal(seed, n, kind):
    rng = np.random.default_rng(seed)
    costs = {
        "plain": rng.normal(size=(n, n)),
        "ties": rng.integers(0, 3, (n, n)) * 1.0,
        "wide": np.exp(8 * rng.normal(size=(n, n))),
        "rank1": np.outer(*rng.integers(-5, 5, (2, n))) + 1e9,
    }[kind]
    points = torch.zeros(n, 1).double()
    value = emd(points, points, cost=lambda *_: torch.tensor(costs))
    assert value.item() == pytest.approx(
        costs[linear_sum_assignment(costs)].mean(), rel=1e-12, abs=1e-12
    )


@given(problems(), st.sampled_from([0.3, 1.0, 30.0]))
def test_sinkhorn_agrees_with_pot(problem, epsilon):
    x, y, a, b, cost = problem
    found = solve_sinkhorn(*map(torch.tensor, (x, y, a, b)), cost, epsilon)
    costs, a, b = cdist(x[a > 0], y[b > 0], cost), a[a > 0], b[b > 0]
    plan = ot.sinkhorn(a, b, costs, epsilon, numItermax=50_000, stopThr=1e-9, warn=False)
    value = (plan * costs).sum() + epsilon * xlogy(plan, plan / np.outer(a, b)).sum()
    assert found.converged and found.value.item() == pytest.approx(value, abs=1e-4)


@given(
    problems(), st.sampled_from([1e-2, 1e-3, 1e-5]), st.sampled_from([torch.float32, torch.float64])
)
def test_a_small_epsilon_approaches_emd(problem, epsilon, dtype):
    inputs = [*(torch.tensor(each, dtype=dtype) for each in problem[:4]), problem[4]]
    gap = float(sinkhorn(*inputs, epsilon) - emd(*inputs))
    assert -2e-3 <= gap <= epsilon * math.log(25) + 1e-5


@given(problems())
def test_a_shift_costs_its_square(problem):
    x, a = torch.tensor(problem[0]), torch.tensor(problem[2])
    for loss in (emd, partial(sinkhorn_divergence, epsilon=0.5)):
        assert loss(x, x + 3, a, a).item() == pytest.approx(9 * x.shape[1], rel=1e-7)


@pytest.mark.parametrize("cost", COSTS)
def test_every_loop_gives_the_same_value_and_gradients(cost, request, path, monkeypatch):
    a = torch.rand(60).index_fill(0, torch.tensor([3]), 0)
    inputs = [torch.randn(60, 3), torch.randn(45, 3) + 1, a / a.sum(), torch.full((45,), 1 / 45)]

    def solve(dtype):
        leaves = [each.to(dtype).clone().requires_grad_() for each in inputs]
        value = sinkhorn_divergence(*leaves, cost, 0.3)
        return [each.float() for each in (value, *torch.autograd.grad(value, leaves))]

    ours = solve(torch.float32)
    monkeypatch.undo()
    for got, expected in zip(ours, solve(torch.float64), strict=True):
        assert (got - expected).norm() <= 3e-3 * expected.norm()


def test_a_blob_inside_the_ring_at_small_epsilon(path):
    x, y = 0.1 * torch.randn(500, 2), ring(500)
    costs = torch.cdist(x, y).square()
    found = solve_sinkhorn(x, y, epsilon=0.01 * costs.mean().item())
    assert found.converged and (found.plan * costs).sum().item() == pytest.approx(0.78, abs=0.03)
    assert (found.plan.sum(0) - 1 / 500).abs().sum() < 2e-4


def test_an_outlier_forces_absorption(path):
    x, y = torch.randn(80, 2), torch.cat([torch.randn(79, 2), torch.full((1, 2), 25.0)])
    uniform = np.full(80, 1 / 80)
    plan = ot.sinkhorn(uniform, uniform, cdist(x, y, "sqeuclidean"), 1.0, "sinkhorn_log", 5000)
    assert np.abs(solve_sinkhorn(x, y, epsilon=1.0).plan.numpy() - plan).sum() < 2e-3


@pytest.mark.parametrize("far", [1e4, 1e6, 1e8, 1e10, 1e15])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_shared_outlier_does_not_blur_the_exact_plan(far, weighted):
    x, y = torch.randn(2, 100, 2).double()
    x[0] = y[0] = far
    share = 0.505 if weighted else 0.01
    weights = torch.tensor([share] + [(1 - share) / 99] * 99).double() if weighted else None
    expected = (1 - share) * emd(x[1:], y[1:]).item()
    assert emd(x, y, weights, weights).item() == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
def test_far_clouds_keep_their_digits(loss):
    x, y = ring(100) + 1e4, 0.5 * ring(100) + 1e4
    assert loss(x, y).item() == pytest.approx(loss(x - 1e4, y - 1e4).item(), rel=1e-4)
    x, y = (torch.cat([each, each - 2e4]) for each in (x, y))
    assert loss(x, y).item() == pytest.approx(loss(x.double(), y.double()).item(), rel=1e-3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": torch.tensor([[0.0, math.nan]] * 3)}, "x contains NaN"),
        ({"y": torch.full((3, 2), math.inf)}, "y contains NaN"),
        ({"x": torch.ones(0, 2)}, "x must be a non-empty"),
        ({"x": np.ones((3, 2))}, "x must be a real torch tensor"),
        ({"y": torch.ones(3, 5)}, "dimensions"),
        ({"a": torch.ones(3)}, "a sums to 3"),
        ({"a": torch.ones(2) / 2}, "one weight for each"),
        ({"b": torch.tensor([1.0, 1, -1])}, "negative"),
        ({"cost": "l2"}, "cost must be"),
        ({"cost": lambda x, y: x}, "shape"),
        ({"cost": lambda x, y: x @ y.T / 0}, "contains NaN"),
        ({"cost": "cosine", "x": torch.zeros(3, 2)}, "zero vector"),
        ({"x": 1e30 * torch.eye(3, 2)}, "overflow|infinity"),
    ],
)
def test_bad_input_is_named(loss, change, message):
    with pytest.raises(ValueError, match=message):
        loss(**{"x": torch.randn(3, 2), "y": torch.randn(3, 2)} | change)


@pytest.mark.parametrize("epsilon", [0, -1, math.nan, math.inf])
def test_bad_epsilon(epsilon):
    with pytest.raises(ValueError, match="epsilon"):
        sinkhorn(ring(3), ring(3), epsilon=epsilon)


def test_a_large_weighted_problem_is_solved_to_the_end():
    x, y = torch.randn(2049, 64), torch.randn(2048, 64)
    all_but_one = torch.tensor([0] + [1 / 2048] * 2048)
    assert emd(x, y, all_but_one).item() == pytest.approx(emd(x[1:], y).item(), rel=1e-6)


@pytest.mark.parametrize("loss", LOSSES[:2])
def test_negative_costs(loss):
    x, y = ring(9), ring(7)
    lowered = loss(x, y, cost=lambda x, y: torch.cdist(x, y) - 50)
    assert lowered.item() == pytest.approx(loss(x, y, cost="euclidean").item() - 50, abs=1e-3)


@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("loss", [emd, LOSSES[2]])
def test_a_cloud_against_itself(loss, cost):
    x = ring(30).requires_grad_()
    value = loss(x, x.detach(), cost=cost)
    assert 0 <= value < 1e-6 and torch.autograd.grad(value, x)[0].abs().max() < 1e-3


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("loss", LOSSES)
def test_half_precision(loss, dtype):
    x, y = ring(20).to(dtype).requires_grad_(), ring(20).to(dtype)
    value = loss(x, y)
    assert value == loss(x.float(), y.float()) and torch.autograd.grad(value, x)[0].dtype == dtype


def test_an_unreachable_tolerance_is_raised_to_the_types():
    found = solve_sinkhorn(ring(200), ring(200), epsilon=0.1, tolerance=1e-9)
    assert found.converged and found.iterations < 100


def test_no_convergence_is_reported(path):
    arguments = {"x": ring(50), "y": ring(50), "epsilon": 0.01, "max_iterations": 2}
    with pytest.raises(transport.ConvergenceError, match="epsilon"):
        sinkhorn_divergence(**arguments)
    with pytest.warns(transport.ConvergenceWarning):
        assert not solve_sinkhorn(**arguments).converged


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("cost", COSTS[:2])
def test_global_state_is_untouched(loss, cost):
    threads = torch.get_num_threads()
    with torch.no_grad():
        assert not loss(ring(9).requires_grad_(), ring(9), cost=cost).requires_grad
        assert not torch.is_grad_enabled()
    assert torch.get_num_threads() == threads


def test_threads_give_the_same_solution():
    x, y, threads = ring(501), ring(450), torch.get_num_threads()
    try:
        values = [
            torch.set_num_threads(n) or sinkhorn_divergence(x, y + 1, epsilon=0.1) for n in (1, 2)
        ]
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(*values)


def test_a_huge_exact_problem_is_refused():
    x = torch.zeros(1_000_000, 1)
    with pytest.raises(ValueError, match="sinkhorn"):
        emd(x, x)


def test_a_matrix_that_fits_is_formed_once(monkeypatch):
    monkeypatch.setattr(entropic.SoftminKernel, "__init__", None)
    x, y = torch.randn(2, 4200, 9)
    assert solve_sinkhorn(x, y, epsilon=9.0).converged


def test_streaming_never_holds_a_matrix_that_is_large_for_the_machine(monkeypatch):
    monkeypatch.setattr("wgan._runtime.device.total_memory", lambda: 2**29)
    x, y = torch.randn(4200, 2).requires_grad_(), torch.randn(4200, 2)
    with torch.profiler.profile(profile_memory=True) as profile:
        sinkhorn(x, y, epsilon=2.0).backward()
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 4200**2


def test_the_divergence_is_flat_where_it_is_zero_also_in_a_far_points_weight(path):
    a = torch.tensor([1.0, 0.0], requires_grad=True)
    value = sinkhorn_divergence(torch.tensor([[0.0], [9.0]]), torch.zeros(1, 1), a, epsilon=1.0)
    assert torch.autograd.grad(value, a)[0].abs().max() < 1e-3


@pytest.mark.parametrize("others", [60, 90])
def test_the_divergence_prices_light_and_weightless_points_in_float32(others):
    """In many dimensions a cloud's plan with itself is nearly diagonal, and hides their errors."""
    x, y = torch.randn(60, 50) / 7, torch.randn(others, 50) / 7
    a, b = (torch.rand(len(side)) ** 3 * (torch.rand(len(side)) > 0.2) for side in (x, y))
    prices = []
    for dtype in (torch.float32, torch.float64):
        weights = [(side / side.sum()).to(dtype).requires_grad_() for side in (a, b)]
        value = sinkhorn_divergence(x.to(dtype), y.to(dtype), *weights, epsilon=0.1)
        prices.append(torch.cat(torch.autograd.grad(value, weights)))
    assert (prices[0] - prices[1]).norm() < 2e-3 * prices[1].norm()
