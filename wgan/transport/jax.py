"""`set_gradients` and the three losses for JAX. Needs the `jax` extra.

The solves run on the host through a callback, in the same solvers as the torch losses. Under
`jit`, an error in the values (a NaN, no convergence) arrives wrapped in JAX's runtime error.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch

from wgan import transport
from wgan.transport._costs import check_cost
from wgan.transport._injection import pair_up
from wgan.transport._inputs import check_clouds, check_positive

try:
    import jax
    import jax.numpy as jnp
except ImportError as error:
    raise ImportError("wgan.transport.jax needs JAX: install the `jax` extra.") from error

__all__ = ["emd", "set_gradients", "sinkhorn", "sinkhorn_divergence"]
Array: TypeAlias = jax.Array
Cost = str | Callable[[Array, Array], Array]


@jax.custom_jvp
def _inject(value: Array, inputs: list[Array], grads: list[Array]) -> Array:
    return value


@_inject.defjvp
def _inject_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    value, inputs, grads = primals
    slope = sum(jnp.sum(grad * tangent) for grad, tangent in zip(grads, tangents[1], strict=True))
    # Through `_inject` again, so that an outer derivative of the value is right too.
    return _inject(*primals), (slope * _first_order_only(inputs)).astype(value.dtype)


@jax.custom_jvp
def _first_order_only(inputs: list[Array]) -> Array:
    return jnp.ones((), jnp.float32)


@_first_order_only.defjvp
def _refuse(primals: Any, tangents: Any) -> tuple[Array, Array]:
    raise NotImplementedError("The second derivative of injected gradients is not supported.")


def set_gradients(value: Any, inputs: Any, grads: Any) -> Array:
    """Return a scalar equal to `value` whose gradient in `inputs[i]` is `grads[i]`."""
    inputs, grads = pair_up(inputs, grads)
    if jnp.size(value) != 1:
        raise ValueError(f"value must be a scalar, but has shape {jnp.shape(value)}.")
    used = [index for index, each in enumerate(inputs) if jnp.issubdtype(each.dtype, jnp.floating)]
    for index in used:
        if grads[index] is None:
            raise ValueError(f"grads[{index}] is None, but inputs[{index}] is differentiable.")
    constants = jax.lax.stop_gradient([jnp.asarray(grads[index]) for index in used])
    scalar = jax.lax.stop_gradient(jnp.reshape(jnp.asarray(value) * 1.0, ()))
    return _inject(scalar, [jnp.asarray(inputs[index]) for index in used], constants)


def _on_host(loss: Callable[..., torch.Tensor], **arrays: Array | None) -> Array:
    given = {name: array for name, array in arrays.items() if array is not None}
    dtype = jnp.result_type(jnp.float32, *given.values())
    inputs = [array.astype(dtype) for array in given.values()]

    names = list(given)  # The callback is cached, so it must not close over tracers.

    def solve(*values: Any) -> list[Any]:
        leaves = [torch.tensor(np.asarray(each), requires_grad=True) for each in values]
        with torch.enable_grad():
            value = loss(**dict(zip(names, leaves, strict=True)))
        return [each.detach().numpy() for each in (value, *torch.autograd.grad(value, leaves))]

    constants = jax.lax.stop_gradient(inputs)
    if any(isinstance(each, jax.core.Tracer) for each in constants):
        shapes = [jax.ShapeDtypeStruct(shape, dtype) for shape in ((), *map(jnp.shape, inputs))]
        value, *grads = jax.pure_callback(solve, shapes, *constants, vmap_method="sequential")
    else:
        value, *grads = solve(*constants)  # Directly, so that errors keep their type.
    return set_gradients(value, inputs, grads)


def _call(loss: Callable[..., torch.Tensor], x: Any, y: Any, a: Any, b: Any, cost: Cost) -> Array:
    x, y, a, b = (None if each is None else jnp.asarray(each) for each in (x, y, a, b))
    shapes: Any = [None if v is None else torch.empty(v.shape, device="meta") for v in (x, y, a, b)]
    check_clouds(*shapes)
    if not callable(cost):
        check_cost(cost)
        return _on_host(functools.partial(loss, cost=cost), x=x, y=y, a=a, b=b)

    def on_matrix(costs: torch.Tensor, **weights: torch.Tensor) -> torch.Tensor:
        n, m = costs.shape
        return loss(costs.new_zeros(n, 1), costs.new_zeros(m, 1), cost=lambda *_: costs, **weights)

    costs = cost(x, y)
    if jnp.shape(costs) != (len(x), len(y)):
        raise ValueError(f"cost(x, y) must return an array of shape {(len(x), len(y))}.")
    return _on_host(on_matrix, costs=costs, a=a, b=b)


def emd(x: Any, y: Any, a: Any = None, b: Any = None, cost: Cost = "sqeuclidean") -> Array:
    """`wgan.transport.emd` of the arrays `x`, `y`, `a` and `b`, with this `cost`."""
    return _call(transport.emd, x, y, a, b, cost)


def sinkhorn(
    x: Any,
    y: Any,
    a: Any = None,
    b: Any = None,
    cost: Cost = "sqeuclidean",
    epsilon: float = 0.05,
    **options: Any,
) -> Array:
    """`wgan.transport.sinkhorn` of `x`, `y`, `a`, `b`; static `cost`, `epsilon` and `options`."""
    check_positive("epsilon", epsilon)
    loss = functools.partial(transport.sinkhorn, epsilon=epsilon, **options)
    return _call(loss, x, y, a, b, cost)


def sinkhorn_divergence(
    x: Any,
    y: Any,
    a: Any = None,
    b: Any = None,
    cost: Cost = "sqeuclidean",
    epsilon: float = 0.05,
    **options: Any,
) -> Array:
    """The divergence for `x`, `y`, `a`, `b`, `cost`, `epsilon` and `options`, as in `sinkhorn`."""
    check_positive("epsilon", epsilon)
    if callable(cost):
        term: Callable[..., Array] = functools.partial(
            sinkhorn, cost=cost, epsilon=epsilon, **options
        )
        return term(x, y, a, b) - (term(x, x, a, a) + term(y, y, b, b)) / 2
    loss = functools.partial(transport.sinkhorn_divergence, epsilon=epsilon, **options)
    return _call(loss, x, y, a, b, cost)
