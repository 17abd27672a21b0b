"""From the arguments of a loss to a batch of problems. A check raises ValueError."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wgan._runtime.device import require_memory
from wgan.transport._costs import Cost, check_cost, reduce_cosine
from wgan.transport._injection import off_tape
from wgan.transport._problem import MAX_ITERATIONS, Problem, check_finite, normalised
from wgan.transport._solvers.gpu import has_kernels

_BACKENDS = ("auto", "torch", "triton")


@dataclass
class Options:
    """The arguments that are not tensors. An `epsilon` of None asks for the exact plan."""

    cost: Cost
    epsilon: float | None = None
    tolerance: float | None = None
    max_iterations: int = MAX_ITERATIONS
    rho: float | None = None
    iterations: int | None = None
    backend: str = "auto"

    @classmethod
    def entropic(cls, cost: Cost, epsilon: float, *others: Any, **named: Any) -> "Options":
        """Checked, and as plain numbers."""
        self = cls(cost, positive("epsilon", epsilon), *others, **named)
        self.max_iterations = int(positive("max_iterations", self.max_iterations))
        if self.tolerance is not None:
            self.tolerance = positive("tolerance", self.tolerance)
        if self.rho is not None:
            self.rho = None if self.rho == torch.inf else positive("rho", self.rho)
        if self.iterations is not None:
            self.iterations = count("iterations", self.iterations)
            if self.tolerance is not None or self.max_iterations != MAX_ITERATIONS:
                raise ValueError(
                    "iterations is a fixed count: leave out tolerance and max_iterations."
                )
        if self.backend not in _BACKENDS:
            raise ValueError(f"backend must be one of {_BACKENDS}, not {self.backend!r}.")
        return self


class Clouds(NamedTuple):
    """The arguments that are tensors, with a batch axis. The last three are a cost function's."""

    x: Tensor
    y: Tensor
    a: Tensor | None = None
    b: Tensor | None = None
    between: Tensor | None = None
    within_x: Tensor | None = None
    within_y: Tensor | None = None

    def mapped(self, change: Callable[[Tensor], Tensor]) -> "Clouds":
        changed: list[Any] = [None if part is None else change(part) for part in self]
        return Clouds(*changed)


def gather(given: Clouds, cost: Cost, within: bool, readable: bool) -> Clouds:
    """Check the shapes, add the batch axis, and call a cost function, `within` each cloud too."""
    check_clouds(*given[:4])
    check_cost(cost)
    clouds = given.mapped(lambda part: part.unsqueeze(0)) if given.x.ndim == 2 else given
    if not callable(cost):
        return clouds
    x, y = as_floats(clouds.x, clouds.y, movable=False, readable=readable)
    pairs = [(x, y), (x, x), (y, y)] if within else [(x, y)]
    matrices = [_called(cost, *pair) for pair in pairs]
    return Clouds(x.detach(), y.detach(), clouds.a, clouds.b, *matrices)


def _called(cost: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
    """One pair of clouds at a time, so that a function means the same with and without a batch."""
    count, n, m = len(x), x.shape[1], y.shape[1]
    remedy = "Use sinkhorn with a built-in cost, which streams in blocks, or fewer points."
    require_memory(32 * count * n * m, x.device, f"A {n:,}×{m:,} cost", remedy)
    matrices = [cost(*pair) for pair in zip(x, y, strict=True)]
    if not all(isinstance(matrix, Tensor) and matrix.shape == (n, m) for matrix in matrices):
        raise ValueError(f"cost(x, y) must return a tensor of shape {(n, m)}.")
    return (matrices[0][None] if count == 1 else torch.stack(matrices)).to(x.dtype)


def check(clouds: Clouds, options: Options) -> None:
    if options.backend == "triton" and not has_kernels(clouds.x.device):
        raise ValueError(
            'backend="triton" needs CUDA tensors on an NVIDIA GPU from Turing on, Triton, and a C '
            f"compiler; x is on {clouds.x.device}. Leave backend out, and torch stands in for them."
        )
    if options.iterations is None:
        off_tape(check_values, *clouds[:4], options.rho is None)


def state(clouds: Clouds, options: Options, potentials: bool = False) -> Problem:
    """The checked clouds' problem, whose weights sum to 1. `potentials` wants those of padding."""
    name = options.cost if isinstance(options.cost, str) else ""
    readable = options.iterations is None
    x, y = as_floats(clouds.x, clouds.y, name not in ("", "cosine"), readable)
    x, a = _weighted(x, clouds.a, options, potentials)
    y, b = _weighted(y, clouds.b, options, potentials)
    x, y, name = reduce_cosine(x, y, name, readable)
    return Problem(
        x,
        y,
        a,
        b,
        name if clouds.between is None else clouds.between,
        options.epsilon,
        options.tolerance,
        options.max_iterations,
        iterations=options.iterations,
        rho=options.rho,
        backend=options.backend,
    )


def _weighted(
    points: Tensor, weights: Tensor | None, options: Options, potentials: bool
) -> tuple[Tensor, Tensor]:
    """Points without weight are padding, and go onto the heaviest, where they slow no solver."""
    shares = normalised(weights, points)
    if weights is None or callable(options.cost) or (options.iterations is None and shares.all()):
        return points, shares
    padding, heaviest = shares == 0, shares.argmax(1, keepdim=True)
    if potentials or shares.requires_grad:  # Here it matters where a weightless point is.
        if options.cost != "cosine":
            return points, shares
        padding = padding & (points == 0).all(2)
    elif options.epsilon is not None and options.iterations is None:
        # Copies that share its weight are the same measure, and spare the symmetric solver zeros.
        copies = padding.scatter(1, heaviest, True)
        shares = torch.where(copies, shares.gather(1, heaviest) / copies.sum(1, True), shares)
    host = points.take_along_dim(heaviest.unsqueeze(2), 1)
    return torch.where(padding.unsqueeze(2), host, points), shares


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
