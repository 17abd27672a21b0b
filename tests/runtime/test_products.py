import pytest
import torch

from wgan._runtime.products import product
from wgan.transport import sinkhorn

with_mkl = pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="needs torch with MKL")


def goes_through_onednn(*sizes):
    x, y = (torch.randn(size, 256, requires_grad=True) for size in sizes)
    with torch.profiler.profile() as profile:
        sinkhorn(x, y, epsilon=50.0).backward()
    return any("mkldnn" in event.name for event in profile.events())


@pytest.mark.parametrize("shape", [(1, 512, 4, 256), (3, 96, 500, 96), (2, 128, 256, 131)])
@pytest.mark.parametrize("turned", [False, True])
def test_it_has_all_the_digits_of_float32(shape, turned):
    count, rows, inner, columns = shape
    left, right = torch.randn(count, rows, inner), torch.randn(count, inner, columns)
    if turned:
        left, right = left.mT.contiguous().mT, right.mT.contiguous().mT
    exact = left.double() @ right.double()
    assert (product(left, right) - exact).abs().max() < 2e-6 * exact.abs().max()


@with_mkl
def test_onednn_takes_only_clouds_of_round_sizes():
    assert goes_through_onednn(256, 288)
    assert not goes_through_onednn(256, 257) and not goes_through_onednn(257, 256)


def test_a_gradient_passes_through():
    left = torch.ones(1, 256, 100, requires_grad=True)
    product(left, torch.ones(1, 100, 256)).sum().backward()
    assert (left.grad == 256).all()
