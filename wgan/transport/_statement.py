"""From the arguments of a loss to a batch of problems."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wgan._runtime.device import require_memory
from wgan.transport import _costs, _inputs
from wgan.transport._costs import Cost
from wgan.transport._injection import off_tape
from wgan.transport._problem import MAX_ITERATIONS, Problem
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
        self = cls(cost, _inputs.positive("epsilon", epsilon), *others, **named)
        self.max_iterations = int(_inputs.positive("max_iterations", self.max_iterations))
        if self.tolerance is not None:
            self.tolerance = _inputs.positive("tolerance", self.tolerance)
        if self.rho is not None:
            self.rho = None if self.rho == torch.inf else _inputs.positive("rho", self.rho)
        if self.iterations is not None:
            self.iterations = _inputs.count("iterations", self.iterations)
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
    _inputs.check_clouds(*given[:4])
    _costs.check_cost(cost)
    clouds = given.mapped(lambda part: part.unsqueeze(0)) if given.x.ndim == 2 else given
    if not callable(cost):
        return clouds
    x, y = _inputs.as_floats(clouds.x, clouds.y, movable=False, readable=readable)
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
        off_tape(_inputs.check_values, *clouds[:4], options.rho is None)


def state(clouds: Clouds, options: Options, potentials: bool = False) -> Problem:
    """The checked clouds' problem, whose weights sum to 1. `potentials` wants those of padding."""
    name = options.cost if isinstance(options.cost, str) else ""
    readable = options.iterations is None
    x, y = _inputs.as_floats(clouds.x, clouds.y, name not in ("", "cosine"), readable)
    x, a = _weighted(x, clouds.a, options, potentials)
    y, b = _weighted(y, clouds.b, options, potentials)
    x, y, name = _costs.reduce_cosine(x, y, name, readable)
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
    shares = _inputs.normalised(weights, points)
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
