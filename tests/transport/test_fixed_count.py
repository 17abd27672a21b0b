import numpy as np
import ot
import pytest
import torch

from wgan.transport import sinkhorn, sinkhorn_divergence, solve_sinkhorn

COSTS = ["sqeuclidean", "euclidean", "cityblock", "cosine", lambda x, y: x @ y.T]


@pytest.mark.parametrize("rho", [None, 1.0])
@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("loss", [sinkhorn, sinkhorn_divergence])
def test_nothing_is_read_so_meta_tensors_do(loss, cost, rho):
    shapes = (2, 7, 3), (2, 5, 3), (2, 7), (2, 5)
    x, y, a, b = (torch.empty(shape, device="meta") for shape in shapes)
    leaves = [each.requires_grad_() for each in (x, y, a)]
    values = loss(x, y, a, b, cost, iterations=2, rho=rho)
    gradients = torch.autograd.grad(values.sum(), leaves)
    assert values.shape == (2,) and [each.shape for each in gradients] == list(shapes[:3])


def test_a_cloud_that_is_streamed_reads_nothing_either(monkeypatch):
    monkeypatch.setattr("wgan._runtime.device.total_memory", lambda: 2**30)
    x = torch.empty(17_000, 3, device="meta", requires_grad=True)
    assert torch.autograd.grad(sinkhorn(x, x.detach(), iterations=1), x)[0].shape == x.shape


@pytest.mark.parametrize("epsilon", [1.0, 1e-3])
def test_the_count_is_that_of_pots_iterations(epsilon):
    x, y = torch.randn(20, 2).double(), torch.randn(15, 2).double()
    costs = torch.cdist(x, y).square().numpy()
    # POT starts from scalings of 1 on the plain kernel, which for uniform weights is the same.
    plan = ot.sinkhorn(ot.unif(20), ot.unif(15), costs, epsilon, "sinkhorn_log", 3, 0, warn=False)
    found = solve_sinkhorn(x, y, epsilon=epsilon, iterations=3)
    np.testing.assert_allclose(found.plan, plan, atol=1e-10)


@pytest.mark.parametrize("rho", [None, 1.0])
def test_many_iterations_reach_the_converged_loss(rho):
    inputs = [torch.randn(20, 2), torch.randn(15, 2), torch.rand(20).softmax(0)]
    inputs = [each.double().requires_grad_() for each in inputs]
    values = [sinkhorn_divergence(*inputs, epsilon=1.0, rho=rho, iterations=n) for n in (300, None)]
    results = [(value, torch.autograd.grad(value, inputs)) for value in values]
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-5)


def test_equal_clouds_have_no_divergence_after_any_count():
    x = torch.randn(20, 2).double().requires_grad_()
    y = x.detach().clone().requires_grad_()
    value = sinkhorn_divergence(x, y, epsilon=0.5, iterations=2)
    assert value < 1e-12 and torch.cat(torch.autograd.grad(value, (x, y))).abs().max() < 1e-12


@pytest.mark.parametrize(
    "options", [{"iterations": 0}, {"iterations": 2.5}, {"iterations": 3, "tolerance": 0.1}]
)
def test_bad_counts(options):
    with pytest.raises(ValueError, match="iterations"):
        sinkhorn(torch.randn(3, 2), torch.randn(3, 2), **options)
