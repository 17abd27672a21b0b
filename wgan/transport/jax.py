"""`set_gradients` and the three losses for JAX. Needs the `jax` extra.

The solves run on the host through a callback, in the same solvers as the torch losses. Under
`jit`, an error in the values (a NaN, no convergence) arrives wrapped in JAX's runtime error.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch

from wgan.transport import _values
from wgan.transport._costs import check_cost
from wgan.transport._injection import pair_up
from wgan.transport._inputs import Clouds, Options, check_clouds
from wgan.transport._transforms import values_and_gradients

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
    change = jnp.zeros_like(value)
    for grad, tangent in zip(grads, tangents[1], strict=True):
        change += jnp.sum(grad * tangent, tuple(range(value.ndim, grad.ndim)))
    # Through `_inject` again, so that an outer derivative of the value is right too.
    return _inject(*primals), (change * _first_order_only(inputs)).astype(value.dtype)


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
    used = [
        index for index, array in enumerate(inputs) if jnp.issubdtype(array.dtype, jnp.floating)
    ]
    for index in used:
        if grads[index] is None:
            raise ValueError(f"grads[{index}] is None, but inputs[{index}] is differentiable.")
    constants = jax.lax.stop_gradient([jnp.asarray(grads[index]) for index in used])
    scalar = jax.lax.stop_gradient(jnp.reshape(jnp.asarray(value) * 1.0, ()))
    return _inject(scalar, [jnp.asarray(inputs[index]) for index in used], constants)


def _on_host(values: _values.Values, options: Options, arrays: Clouds) -> Array:
    """The loss of these JAX arrays. Integers stay as they are, since float32 may not hold them."""
    given = {name: array for name, array in arrays._asdict().items() if array is not None}
    floats = [name for name, array in given.items() if jnp.issubdtype(array.dtype, jnp.floating)]
    dtype = jnp.result_type(jnp.float32, *given.values())
    given |= {name: given[name].astype(dtype) for name in floats}
    inputs = [given[name] for name in floats]

    names = list(given)  # The callback is cached, so it must not close over tracers.

    def solve(*arguments: Any) -> list[Any]:
        tensors = [torch.tensor(np.asarray(argument)) for argument in arguments]
        clouds = Clouds(**dict(zip(names, tensors, strict=True)))
        loss = functools.partial(_values.evaluate, values, options=options)
        return [result.numpy().astype(dtype) for result in values_and_gradients(loss, clouds)]

    constants = jax.lax.stop_gradient(list(given.values()))
    if any(isinstance(constant, jax.core.Tracer) for constant in constants):
        shapes = [arrays.x.shape[:-2], *map(jnp.shape, inputs)]
        results = [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]
        value, *grads = jax.pure_callback(solve, results, *constants, vmap_method="broadcast_all")
    else:
        value, *grads = map(jnp.asarray, solve(*constants))  # Directly, so errors keep their type.
    return _inject(value, inputs, grads)


def _call(values: _values.Values, options: Options, *given: Any) -> Array:
    arrays: list[Any] = [None if array is None else jnp.asarray(array) for array in given]
    x, y, a, b = arrays
    shapes: Any = [None if v is None else torch.empty(v.shape, device="meta") for v in arrays]
    check_clouds(*shapes)
    check_cost(options.cost)
    matrices = []
    if callable(options.cost):
        pairs = [(x, y), (x, x), (y, y)] if values is _values.divergence else [(x, y)]
        matrices = [_called(options.cost, *pair) for pair in pairs]
        # Only the costs count now, and their type.
        x, y = (jnp.zeros((*cloud.shape[:-1], 1), matrices[0].dtype) for cloud in (x, y))
    return _on_host(values, options, Clouds(x, y, a, b, *matrices))


def _called(cost: Callable[..., Any], x: Any, y: Any) -> Any:
    costs = (jax.vmap(cost) if x.ndim == 3 else cost)(x, y)
    if jnp.shape(costs) != (*x.shape[:-1], y.shape[-2]):
        raise ValueError(f"cost(x, y) must return an array of shape {(x.shape[-2], y.shape[-2])}.")
    return costs * 1.0


def emd(x: Any, y: Any, a: Any = None, b: Any = None, cost: Cost = "sqeuclidean") -> Array:
    """`wgan.transport.emd` of the arrays `x`, `y`, `a` and `b`, with this `cost`."""
    return _call(_values.exact, Options(cost), x, y, a, b)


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
    return _call(_values.entropic, Options.entropic(cost, epsilon, **options), x, y, a, b)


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
    return _call(_values.divergence, Options.entropic(cost, epsilon, **options), x, y, a, b)
