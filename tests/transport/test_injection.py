import gc
import subprocess
import sys
import weakref
from functools import partial

import pytest
import torch

from wgan.transport import (
    ValFunction,
    check_gradients,
    emd,
    set_gradients,
    sinkhorn,
    sinkhorn_divergence,
)

LOSSES = [emd, partial(sinkhorn, epsilon=0.5), partial(sinkhorn_divergence, epsilon=0.5)]
COSTS = ["sqeuclidean", "euclidean", "cityblock", "cosine", lambda x, y: (x @ y.T).sin()]


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype).requires_grad_()


def weighted_problem():
    a, b = ((torch.rand(n).double() + 0.5) for n in (5, 4))
    return leaf(5, 3), leaf(4, 3), (a / a.sum()).requires_grad_(), (b / b.sum()).requires_grad_()


def squares(x):
    return set_gradients(x.detach().square().sum(), [x], [2 * x.detach()])


@pytest.mark.parametrize(
    "outer", [lambda v: 3 * v, lambda v: -v, lambda v: v + v.sin(), lambda v: v.mul_(2).add_(1)]
)
def test_chain_rule(outer):
    x = leaf(4, 2)
    torch.testing.assert_close(
        *(torch.autograd.grad(outer(v), x) for v in (squares(x), x.square().sum()))
    )


def test_several_inputs_each_in_its_own_type():
    x, y, constant = leaf(3, dtype=torch.float16), leaf(2, 2), torch.ones(5)
    loss = set_gradients(torch.tensor(7.0), [x, constant, y], [torch.ones(3), None, torch.eye(2)])
    assert loss.item() == 7 and loss.grad_fn.name() == f"{ValFunction.__name__}Backward"
    loss.backward()
    torch.testing.assert_close(x.grad, torch.ones(3).half())
    torch.testing.assert_close(y.grad, torch.eye(2).double())


@pytest.mark.parametrize(
    ("value", "grads", "message"),
    [
        (1.0, [], "0 grads for 1 inputs"),
        (1.0, [torch.ones(1)], r"grads\[0\] has shape \(1,\)"),
        (1.0, [None], r"grads\[0\] is None"),
        (torch.ones(2), [torch.ones(3)], "scalar"),
    ],
)
def test_bad_arguments_are_named(value, grads, message):
    with pytest.raises(ValueError, match=message):
        set_gradients(value, [leaf(3)], grads)


def written_view(x):
    base = x.clone()
    base[:, 0] *= 3
    return base[1:].mul_(2)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, ::2],
        lambda x: x.transpose(0, 2),
        lambda x: x.contiguous(memory_format=torch.channels_last),
        lambda x: x[:1].expand(3, -1, -1, -1),
        written_view,
    ],
)
def test_views(view):
    x = leaf(2, 3, 4, 5)
    pair = squares(view(x)), view(x).square().sum()
    torch.testing.assert_close(*(torch.autograd.grad(value, x) for value in pair))


def test_hooks_fire_and_a_second_backward_needs_a_retained_graph():
    x, seen = leaf(3), []
    x.register_hook(seen.append)
    loss = squares(x)
    loss.backward(retain_graph=True)
    loss.backward()
    torch.testing.assert_close(seen, [2 * x] * 2)
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_a_changed_saved_tensor_is_caught():
    grad = torch.ones(3)
    loss = set_gradients(1.0, [leaf(3)], [grad])
    grad.zero_()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.parametrize("backward", [True, False])
def test_buffers_are_freed_without_the_collector(backward):
    gc.disable()
    try:
        grad = torch.ones(30, 30)
        storage, loss = (
            weakref.ref(grad.untyped_storage()),
            set_gradients(1.0, [leaf(30, 30)], [grad]),
        )
        del grad
        assert storage() is not None
        if backward:
            loss.backward()
        else:
            del loss
        assert storage() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_are_right_and_nothing_outlives_backward(loss, cost):
    inputs = weighted_problem()
    assert torch.autograd.gradcheck(partial(loss, cost=cost), inputs)
    assert check_gradients(partial(loss, cost=cost), inputs).problems == ()


def test_the_checker_catches_a_class_made_per_call():
    def leaking(x):
        grad = 2 * x.detach()

        class PerCall(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x.square().sum()

            @staticmethod
            def backward(ctx, upstream):
                return upstream * grad

        return PerCall.apply(x)

    report = check_gradients(leaking, leaf(50, 2))
    assert not report and report.leaked_bytes == 800 and report.errors[0] < 1e-6


def test_the_checker_catches_a_wrong_gradient_and_touches_no_grad():
    x, scale = leaf(5), leaf(1)
    report = check_gradients(lambda x: scale * set_gradients(x.square().sum(), [x], [x]), [x])
    assert report.errors[0] == pytest.approx(0.5) and "inputs[0]" in report.problems[0]
    assert x.grad is None and scale.grad is None


@pytest.mark.parametrize("cost", COSTS)
def test_second_derivatives_of_emd(cost):
    assert torch.autograd.gradgradcheck(partial(emd, cost=cost), weighted_problem())
    assert torch.autograd.gradgradcheck(partial(emd, cost=cost), (leaf(4, 2), leaf(4, 2)))


@pytest.mark.parametrize("loss", LOSSES[1:])
def test_second_derivatives_of_sinkhorn_are_refused(loss):
    x = leaf(5, 2)
    (grad,) = torch.autograd.grad(loss(x, leaf(4, 2)), x, create_graph=True)
    with pytest.raises(RuntimeError, match="second derivative"):
        torch.autograd.grad(grad.square().sum() + x.sum(), x)


def test_a_learned_cost_gets_its_gradient():
    x, y = leaf(5, 3), leaf(4, 3)
    for loss in LOSSES:
        assert torch.autograd.gradcheck(
            lambda m, loss=loss: loss(x, y, cost=lambda p, q: p @ m @ q.T), leaf(3, 3)
        )


@pytest.mark.parametrize("loss", LOSSES)
def test_func_grad_autocast_and_compile(loss):
    x, y, a, b = (each.detach().float().requires_grad_() for each in weighted_problem())
    expected = torch.autograd.grad(loss(x, y, a, b), (x, a))
    torch.testing.assert_close(torch.func.grad(loss, (0, 2))(x, y, a, b), expected)
    with torch.autocast("cpu"):
        value = loss(x, y, a, b)
    torch.testing.assert_close(torch.autograd.grad(value, (x, a)), expected)
    compiled = torch.compile(lambda x, a: loss(x * 1, y, a, b) * 1, backend="aot_eager")
    torch.testing.assert_close(torch.autograd.grad(compiled(x, a), (x, a)), expected)


def test_the_import_is_light():
    heavy = "{'hydra', 'matplotlib', 'tensorboard', 'numba', 'jax', 'ot'}"
    code = f"import sys, wgan.transport; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
