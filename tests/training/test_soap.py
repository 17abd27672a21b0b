import copy

import pytest
import torch
from torch import nn

from wgan._runtime.processes import Processes
from wgan._training.soap import Soap

OPTIONS = {"lr": 0.01, "betas": (0.5, 0.99), "eps": 1e-8, "weight_decay": 0.1}


def soap(parameters, **options):
    return Soap(parameters, Processes(), **OPTIONS | options)


def adam(parameters, **options):
    return torch.optim.AdamW(parameters, **OPTIONS | options)


def descend(start, gradients, make=soap, **options):
    parameter = nn.Parameter(start.clone())
    optimizer = make([parameter], **options)
    for gradient in gradients:
        parameter.grad = torch.empty_like(parameter).copy_(gradient)
        optimizer.step()
    return parameter.detach()


@pytest.mark.parametrize("shape", [(), (7,), (301, 302), (3, 2**18), (1, 400)])
def test_it_is_adam_where_nothing_is_rotated(shape):
    start, *gradients = torch.randn(45, *shape)
    torch.testing.assert_close(descend(start, gradients), descend(start, gradients, adam))


def test_it_is_adam_until_the_first_refresh():
    start, *gradients = torch.randn(40, 6, 3, 2, 2)
    torch.testing.assert_close(descend(start, gradients), descend(start, gradients, adam))


def test_then_it_is_adam_in_the_basis_of_the_gradients_singular_vectors():
    left, right = torch.linalg.qr(torch.randn(2, 4, 4, dtype=torch.float64)).Q
    gradients = torch.diag_embed(torch.logspace(0, 2, 4) * torch.randn(130, 4)).double()
    start, plain = torch.zeros(4, 4).double(), {"betas": (0.0, 0.99), "weight_decay": 0}
    before, after = (
        descend(start, left @ gradients[:steps] @ right, **plain) for steps in (39, 130)
    )
    expected = left @ descend(start, gradients[39:], adam, **plain) @ right
    torch.testing.assert_close(after - before, expected, atol=1e-4, rtol=0)


def test_momentum_does_not_overshoot_at_the_first_refresh():
    start, *gradients = torch.randn(41, 30, 30)
    before, after = (descend(start, gradients[:steps], weight_decay=0) for steps in (39, 40))
    assert (after - before).square().mean().sqrt() == pytest.approx(OPTIONS["lr"], rel=0.01)


def test_a_kernels_memory_format_does_not_matter():
    start, *gradients = torch.randn(50, 8, 2, 2, 2, dtype=torch.float64)
    last = descend(start.contiguous(memory_format=torch.channels_last), gradients)
    torch.testing.assert_close(last, descend(start, gradients))
    assert (last - descend(start, gradients, adam)).abs().mean() > 0.005


def test_a_saved_state_continues_exactly_across_a_refresh():
    parameters = [nn.Parameter(torch.randn(shape)) for shape in ((5, 3, 3, 3), (5,))]
    runs = [(parameters, soap(parameters))]
    for step in range(85):
        if step == 50:
            twins = copy.deepcopy(parameters)
            runs.append((twins, soap(twins)))
            runs[1][1].load_state_dict(copy.deepcopy(runs[0][1].state_dict()))
        gradients = [torch.randn_like(each) for each in parameters]
        for weights, optimizer in runs:
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.grad = gradient
            optimizer.step()
    assert all(map(torch.equal, parameters, twins))
