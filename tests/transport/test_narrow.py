"""The one compiled call for clouds of few dimensions, against the general way."""

import pytest
import torch

from wgan.transport import sinkhorn, solve_sinkhorn
from wgan.transport._solvers import entropic, narrow_cpu


@pytest.fixture
def two_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


def is_narrow(solution):
    return isinstance(solution.coupling, narrow_cpu._Plans)


@pytest.mark.parametrize(
    ("count", "n", "m", "d", "shift"),
    [(1, 37, 21, 1, 0), (13, 30, 41, 8, 0), (2, 501, 450, 3, 0), (1, 60, 50, 2, 1.5)],
    ids=["small", "threads take whole problems", "threads share one", "scalings are absorbed"],
)
def test_both_give_the_same(monkeypatch, two_threads, count, n, m, d, shift):
    torch.manual_seed(0)
    x, y = torch.rand(count, n, d) + 100, torch.rand(count, m, d) + 100
    y[:, ::2] += shift
    a, b = torch.randn(count, n).softmax(1), torch.randn(count, m).softmax(1)
    given, epsilon = [each.requires_grad_() for each in (x, y, a, b)], 0.01 * d

    def results(narrow):
        found = solve_sinkhorn(*given, epsilon=epsilon, tolerance=1e-5)
        assert is_narrow(found) == narrow
        loss = sinkhorn(*given, epsilon=epsilon, tolerance=1e-5).sum()
        sums = found.f[:, :, None] + found.g[:, None]
        return found.value, sums, found.plan, *torch.autograd.grad(loss, given)

    fast = results(True)
    monkeypatch.setattr(entropic, "_MOST_NARROW_DIMENSIONS", 0)
    for ours, theirs in zip(fast, results(False), strict=True):
        assert (ours - theirs).norm() < 1e-3 * theirs.norm()


@pytest.mark.parametrize("epsilon", [1e-4, 100.0])
def test_what_needs_more_digits_goes_the_general_way(epsilon):
    found = solve_sinkhorn(torch.rand(20, 2), torch.rand(20, 2), epsilon=epsilon)
    assert found.converged and not is_narrow(found)
