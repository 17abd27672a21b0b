"""The single place where a solver's gradients meet autograd."""

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch._C._functorch import is_batchedtensor

P = ParamSpec("P")
T = TypeVar("T")


class ValFunction(torch.autograd.Function):
    """`apply(value, linear, *inputs, *grads)`: a copy of `value` with the given gradients.

    Call it through `set_gradients`, which checks and describes the arguments. Where `value` is a
    vector, it holds one loss for each index of the inputs' first axis.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(value: Tensor, linear: bool, *tensors: Tensor) -> Tensor:
        return value.clone()  # Returning the input itself would forbid `loss *= 2`.

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.linear = inputs[1]
        # Unlike attributes of ctx, saved tensors are freed by backward and checked for writes.
        ctx.save_for_backward(*inputs[2:])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        count = len(saved) // 2
        inputs, grads = saved[:count], saved[count:]
        if torch.is_grad_enabled() and not ctx.linear:
            upstream = upstream + _NoSecondDerivative.apply(*inputs).to(upstream)
        chained: list[Tensor | None] = [None] * count
        for index, (tensor, grad) in enumerate(zip(inputs, grads, strict=True)):
            if ctx.needs_input_grad[2 + index]:
                factor = upstream.reshape(upstream.shape + (1,) * (grad.ndim - upstream.ndim))
                chained[index] = (grad * factor.to(grad.device)).to(tensor)
        return None, None, *chained, *[None] * count


# torch asks for this signature in every call, which takes longer than the call itself.
ValFunction.forward.__signature__ = inspect.signature(ValFunction.forward)  # type: ignore[attr-defined]


class _NoSecondDerivative(torch.autograd.Function):
    """A zero that depends on the inputs, and raises when that dependence is asked for."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Tensor) -> Tensor:
        return inputs[0].new_zeros(())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> None:
        raise RuntimeError(
            "The second derivative of this loss is not supported: its gradients were injected "
            "as constants. Use emd outside torch.vmap, or set_gradients(..., linear=True) if your "
            "value is locally linear in its inputs."
        )


def outside_compiler(function: Callable[P, T]) -> Callable[P, T]:
    """Like `torch.compiler.disable`, without importing the compiler for those who never use it."""
    disabled = functools.cache(lambda: torch.compiler.disable(function))

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        chosen = disabled() if "torch._dynamo" in sys.modules else function
        return chosen(*args, **kwargs)

    return call


@outside_compiler
def set_gradients(
    value: Tensor | float,
    inputs: Tensor | Sequence[Tensor],
    grads: Tensor | Sequence[Tensor | None],
    *,
    linear: bool = False,
) -> Tensor:
    """Return a scalar equal to `value` whose gradient in `inputs[i]` is `grads[i]`.

    Args:
        value: A number, or a tensor of one.
        inputs: A tensor or several. One that needs no gradient is skipped.
        grads: A gradient of each input's shape; None for one that is skipped.
        linear: States that the gradients are locally constant. Else a second derivative raises.
    """
    inputs, grads = pair_up(inputs, grads)
    for index, tensor in enumerate(inputs):
        if not isinstance(tensor, Tensor):
            raise ValueError(f"inputs[{index}] must be a tensor, not {type(tensor).__name__}.")
    if not isinstance(value, Tensor):
        like = next((tensor for tensor in inputs if tensor.is_floating_point()), torch.empty(0))
        value = torch.as_tensor(value, dtype=like.dtype, device=like.device)
    if value.numel() != 1:
        raise ValueError(f"value must be a scalar, but has shape {tuple(value.shape)}.")
    if not value.is_floating_point():
        value = value.to(torch.get_default_dtype())
    return inject(value.detach().reshape(()), inputs, grads, linear)


def inject(value: Tensor, inputs: Sequence[Tensor], grads: Sequence[Any], linear: bool) -> Tensor:
    used_inputs, used_grads = [], []
    for index, (tensor, grad) in enumerate(zip(inputs, grads, strict=True)):
        # Inside torch.vmap, `requires_grad` is false also for a tensor that needs a gradient.
        if not (tensor.requires_grad or (grad is not None and is_batchedtensor(tensor))):
            continue
        if grad is None:
            raise ValueError(f"grads[{index}] is None, but inputs[{index}] requires a gradient.")
        used_inputs.append(tensor)
        used_grads.append(grad.detach() if isinstance(grad, Tensor) else torch.as_tensor(grad))
    return ValFunction.apply(value, linear, *used_inputs, *used_grads)


def pair_up(inputs: Any, grads: Any) -> tuple[list[Any], list[Any]]:
    """Both arguments as lists of one length, with matching shapes."""
    inputs = [inputs] if hasattr(inputs, "shape") else list(inputs)
    grads = [grads] if hasattr(grads, "shape") else list(grads)
    if len(inputs) != len(grads):
        raise ValueError(f"Got {len(grads)} grads for {len(inputs)} inputs; pass one for each.")
    for index, (tensor, grad) in enumerate(zip(inputs, grads, strict=True)):
        wanted, given = (tuple(getattr(part, "shape", ())) for part in (tensor, grad))
        if grad is not None and wanted != given:
            raise ValueError(
                f"grads[{index}] has shape {given}, but inputs[{index}] has shape {wanted}."
            )
    return inputs, grads


class _OffTape(torch.autograd.Function):
    @staticmethod
    def forward(function: Callable[..., Any], *arguments: Any) -> Any:
        result = function(*arguments)
        return lambda: result  # Opaque to autograd.

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        pass


def off_tape(function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` without gradients, on tensors that have storage also in `torch.func.grad`."""
    with torch.no_grad():
        if torch._C._are_functorch_transforms_active():
            return _OffTape.apply(function, *arguments)()
        return function(*arguments)
