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
        if points.ndim != 2 or points.numel() == 0:
            raise ValueError(
                f"{name} must be a non-empty (points, dimensions) tensor, but has shape "
                f"{tuple(points.shape)}. Flatten each sample with {name}.reshape(len({name}), -1)."
            )
        if weights is None:
            continue
        if not isinstance(weights, Tensor) or weights.shape != points.shape[:1]:
            raise ValueError(
                f"{weights_name} must be a tensor of shape ({len(points)},): "
                f"one weight for each point of {name}."
            )
    if x.shape[1] != y.shape[1]:
        raise ValueError(f"x has {x.shape[1]} dimensions and y has {y.shape[1]}; they must agree.")
    for name, tensor in (("y", y), ("a", a), ("b", b)):
        if tensor is not None and tensor.device != x.device:
            raise ValueError(f"x is on {x.device} and {name} on {tensor.device}; move one of them.")


def check_values(x: Tensor, y: Tensor, a: Tensor | None, b: Tensor | None) -> None:
    for name, tensor in (("x", x), ("y", y), ("a", a), ("b", b)):
        if tensor is not None:
            check_finite(name, tensor)
    for name, weights in (("a", a), ("b", b)):
        if weights is None:
            continue
        if weights.min() < 0:
            raise ValueError(f"{name} has a negative weight; weights must be at least 0.")
        total = float(weights.sum(dtype=working_dtype(weights)))
        if abs(total - 1) > (1e-2 if weights.element_size() == 2 else 1e-3):
            raise ValueError(f"{name} sums to {total:g}, not 1; pass {name} / {name}.sum().")


def check_finite(name: str, tensor: Tensor) -> None:
    # The sum is the fast test; it can overflow, so a failure is confirmed.
    if not math.isfinite(tensor.sum().item()) and not tensor.isfinite().all():
        raise NonFiniteError(f"{name} contains NaN or infinity; transport needs finite numbers.")


def check_positive(name: str, number: float | Tensor) -> None:
    constant = isinstance(number, Tensor) and number.numel() == 1 and not number.requires_grad
    if not (constant or isinstance(number, numbers.Real)) or not 0 < number < math.inf:
        raise ValueError(f"{name} must be a positive, finite number, not {number!r}.")


def working_dtype(*tensors: Tensor) -> torch.dtype:
    """float64 if any tensor has it, else float32: half precision cannot carry a solve."""
    double = any(tensor.dtype == torch.float64 for tensor in tensors)
    return torch.float64 if double else torch.float32


def normalised(weights: Tensor | None, points: Tensor) -> Tensor:
    """Weights that sum to 1 in the type of `points`. Their gradient comes out centred."""
    if weights is None:
        return points.new_full(points.shape[:-1], 1 / points.shape[-2])
    weights = weights.to(points.dtype).expand(points.shape[:-1])
    return weights / weights.sum(-1, keepdim=True)
