"""A loss under `torch.vmap` or JAX: its values and all their gradients come from one plain call."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from wgan.transport._injection import ValFunction
from wgan.transport._inputs import Clouds

Loss = Callable[[Clouds], Tensor]


def under_vmap() -> bool:
    stack = torch._C._functorch.get_interpreter_stack() or []
    return any(part.key() == torch._C._functorch.TransformType.Vmap for part in stack)


def values_and_gradients(loss: Loss, clouds: Clouds) -> list[Tensor]:
    """The values, and their gradients in each floating-point tensor, for any leading axes."""
    leading = clouds.x.shape[:-2]

    def leaf(tensor: Tensor) -> Tensor:
        flat = tensor.detach().reshape(math.prod(leading), *tensor.shape[len(leading) :])
        return flat.requires_grad_(flat.is_floating_point())

    leaves = clouds.mapped(leaf)
    varied = [leaf for leaf in leaves if leaf is not None and leaf.requires_grad]
    with torch.enable_grad():
        values = loss(leaves)
        gradients = (
            torch.autograd.grad(values.sum(), varied, materialize_grads=True) if varied else ()
        )
    return [result.detach().reshape(leading + result.shape[1:]) for result in (values, *gradients)]


def vmapped(loss: Loss, clouds: Clouds) -> Tensor:
    """Inside vmap no tensor tells whether it needs a gradient, so each gets one."""
    values, *gradients = _Gathered.apply(loss, *clouds.mapped(Tensor.detach))
    varied = [cloud for cloud in clouds if cloud is not None and cloud.is_floating_point()]
    return ValFunction.apply(values, False, *varied, *gradients)


class _Gathered(torch.autograd.Function):
    """Makes each axis of vmap a leading one, so that the solver sees one batch."""

    @staticmethod
    def forward(loss: Loss, *tensors: Any) -> tuple[Tensor, ...]:
        return tuple(values_and_gradients(loss, Clouds(*tensors)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.mark_non_differentiable(*output)

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], loss: Loss, *tensors: Any) -> tuple[Any, int]:
        def in_front(tensor: Tensor | None, axis: int | None) -> Tensor | None:
            if tensor is None:
                return None
            if axis is None:
                return tensor.expand(info.batch_size, *tensor.shape)
            return tensor.movedim(axis, 0)

        return _Gathered.apply(loss, *map(in_front, tensors, axes[1:])), 0
