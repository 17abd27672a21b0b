"""Checks on the arguments of a loss. Each raises ValueError and names the argument."""

import math
import numbers

import torch
from torch import Tensor


class NonFiniteError(ValueError, FloatingPointError):
    """Bad input to a loss; in training, a sign that the networks have diverged."""


def check_clouds(x: Tensor, y: Tensor, a: Tensor | None, b: Tensor | None) -> None:
    """Check types, shapes and devices; `check_values` looks at the numbers."""
    for name, points, weights_name, weights in (("x", x, "a", a), ("y", y, "b", b)):
        if not isinstance(points, Tensor) or points.is_complex():
            raise ValueError(f"{name} must be a real torch tensor, not {type(points).__name__}.")
        if points.ndim not in (2, 3) or points.numel() == 0:
            raise ValueError(
                f"{name} must be a non-empty (points, dimensions) or (batch, points, dimensions) "
                f"tensor, but has shape {tuple(points.shape)}. For one cloud, flatten each sample "
                f"with {name}.reshape(len({name}), -1); for a batch of clouds, {name}.flatten(2)."
            )
        if weights is None:
            continue
        if not isinstance(weights, Tensor) or weights.shape != points.shape[:-1]:
            raise ValueError(
                f"{weights_name} must be a tensor of shape {tuple(points.shape[:-1])}: "
                f"one weight for each point of {name}."
            )
    if x.shape[:-2] != y.shape[:-2]:
        raise ValueError(
            f"x has shape {tuple(x.shape)} and y {tuple(y.shape)}, but batches must hold equally "
            "many clouds. To use one cloud for a whole batch, pass it as cloud.expand(B, -1, -1)."
        )
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(
            f"x has {x.shape[-1]} dimensions and y has {y.shape[-1]}; they must agree."
        )
    for name, tensor in (("y", y), ("a", a), ("b", b)):
        if tensor is not None and tensor.device != x.device:
            raise ValueError(f"x is on {x.device} and {name} on {tensor.device}; move one of them.")


def check_values(x: Tensor, y: Tensor, a: Tensor | None, b: Tensor | None, balanced: bool) -> None:
    """Of batches of clouds."""
    for name, tensor in (("x", x), ("y", y), ("a", a), ("b", b)):
        if tensor is not None:
            check_finite(name, tensor)
    for name, weights in (("a", a), ("b", b)):
        if weights is None:
            continue
        if weights.min() < 0:
            raise ValueError(f"{name} has a negative weight; weights must be at least 0.")
        slack = 1e-2 if weights.element_size() == 2 else 1e-3
        for index, total in enumerate(weights.sum(1, dtype=working_dtype(weights)).tolist()):
            which = f"{name}[{index}]" if len(weights) > 1 else name
            if total == 0:
                raise ValueError(f"{which} sums to 0; each cloud needs a point with some weight.")
            if balanced and abs(total - 1) > slack:
                raise ValueError(
                    f"{which} sums to {total:g}, not 1; pass {name} / {name}.sum(-1, keepdim=True)."
                )


def check_finite(name: str, tensor: Tensor) -> None:
    # The sum is the fast test; it can overflow, so a failure is confirmed.
    if not math.isfinite(tensor.sum().item()) and not tensor.isfinite().all():
        raise NonFiniteError(f"{name} contains NaN or infinity; transport needs finite numbers.")


def positive(name: str, number: float | Tensor) -> float:
    constant = isinstance(number, Tensor) and number.numel() == 1 and not number.requires_grad
    if not (constant or isinstance(number, numbers.Real)) or not 0 < number < math.inf:
        raise ValueError(f"{name} must be a positive, finite number, not {number!r}.")
    return float(number)


def count(name: str, number: int) -> int:
    if not isinstance(number, numbers.Integral) or isinstance(number, bool) or number < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {number!r}.")
    return int(number)


def as_floats(x: Tensor, y: Tensor, movable: bool, readable: bool) -> tuple[Tensor, Tensor]:
    """Both clouds in a type that holds their numbers. `movable` allows one shift of both."""
    long = [
        cloud for cloud in (x, y) if not cloud.is_floating_point() and cloud.element_size() >= 4
    ]
    if not long:
        dtype = working_dtype(x, y)
        return x.to(dtype), y.to(dtype)
    largest = max(float(integers.float().abs().max()) for integers in long) if readable else None
    if largest is not None and largest < 2**24:
        dtype = working_dtype(x, y)
        return x.to(dtype), y.to(dtype)
    if movable and len(long) == 2:
        return _from_origin(x, x[:, :1]), _from_origin(y, x[:, :1])
    if largest is not None and largest > 2**53:
        raise ValueError(
            "x or y has integers that float64 cannot hold. Subtract a common offset from both."
        )
    return x.double(), y.double()


def _from_origin(points: Tensor, origin: Tensor) -> Tensor:
    rounded = points.double() - origin.double()
    exact = (points.long() - origin.long()).double()
    return torch.where(rounded.abs() < 2**62, exact, rounded)  # Beyond it, int64 may wrap.


def working_dtype(*tensors: Tensor) -> torch.dtype:
    """float64 if any tensor has it, else float32: half precision cannot carry a solve."""
    double = any(tensor.dtype == torch.float64 for tensor in tensors)
    return torch.float64 if double else torch.float32


def normalised(weights: Tensor | None, points: Tensor) -> Tensor:
    """Weights that sum to 1 in the type of `points`. Their gradient comes out centred."""
    if weights is None:
        return points.new_full(points.shape[:-1], 1 / points.shape[-2])
    weights = weights.to(points.dtype)
    return weights / weights.sum(-1, keepdim=True)
