from functools import partial

import numpy as np
import pytest
import torch

from wgan import transport

jax = pytest.importorskip("jax", reason="needs the jax extra")
from wgan.transport import jax as ours  # noqa: E402


@pytest.mark.parametrize("cost", ["sqeuclidean", "cosine", lambda x, y: (x @ y.T) ** 2])
@pytest.mark.parametrize("name", ["emd", "sinkhorn", "sinkhorn_divergence"])
def test_one_compiled_function_is_right_for_any_input(name, cost):
    options = {"cost": cost} | ({} if name == "emd" else {"epsilon": 0.5})
    loss = partial(getattr(ours, name), **options)
    compiled = jax.jit(jax.value_and_grad(lambda *inputs: -2 * loss(*inputs), (0, 1, 2)))
    for _ in range(2):
        inputs = [torch.randn(6, 2), torch.randn(5, 2), torch.rand(6).softmax(0)]
        with jax.checking_leaks():
            value, grads = compiled(*(each.numpy() for each in inputs))
        expected = -2 * getattr(transport, name)(*(e.requires_grad_() for e in inputs), **options)
        for got, wanted in zip(
            (value, *grads), (expected, *torch.autograd.grad(expected, inputs)), strict=True
        ):
            np.testing.assert_allclose(got, wanted.detach(), atol=2e-3)


def test_set_gradients_obeys_the_chain_rule_and_refuses_second_order():
    def cube(x):
        return ours.set_gradients(x**3, [x], [3 * x**2])

    assert jax.jit(jax.grad(lambda x: cube(x) ** 2))(jax.numpy.array(2.0)) == 192
    with pytest.raises(NotImplementedError, match="second derivative"):
        jax.grad(jax.grad(cube))(jax.numpy.array(2.0))


def test_bad_input():
    with pytest.raises(ValueError, match="x contains NaN"):
        ours.emd(np.full((2, 2), np.nan), np.ones((2, 2)))
    with pytest.raises(ValueError, match="dimensions"):
        jax.jit(ours.emd)(np.ones((2, 3)), np.ones((2, 2)))
