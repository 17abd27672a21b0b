"""The public losses and solutions."""

import functools
import warnings
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor

from wgan.transport import _values
from wgan.transport._costs import Cost
from wgan.transport._injection import outside_compiler
from wgan.transport._inputs import Clouds, Options, check, gather, state
from wgan.transport._masses import Masses
from wgan.transport._problem import MAX_ITERATIONS, ConvergenceWarning, Solution, unbatched
from wgan.transport._solve import solve
from wgan.transport._transforms import under_vmap, vmapped

P = ParamSpec("P")
T = TypeVar("T")
_CLOUD_ARGUMENTS = """

    Args:
        x: (n, d) points; or a batch of (B, n, d), which gives B values.
        y: (m, d) points, or (B, m, d).
        a: The weights of x, (n,) or (B, n), which sum to 1 in each cloud; uniform by default.
            A weight of 0 leaves a point out.
        b: The weights of y, (m,) or (B, m).
        cost: "sqeuclidean", "euclidean", "cityblock", "cosine", or a function that returns the
            (n, m) costs of one pair of clouds, with infinity for pairs that are forbidden."""
_SINKHORN_ARGUMENTS = f"""{_CLOUD_ARGUMENTS}
        epsilon: The weight of the entropy, in the units of the cost.
        tolerance: The L1 error of the plan's marginals to reach; 1e-4, or 1e-9 in float64.
        max_iterations: After these a loss raises ConvergenceError, and `solve_sinkhorn` warns.
        rho: Lets the plan's marginals differ from the weights, at this price for the KL
            divergence of each. The weights then need not sum to 1.
        iterations: A fixed count. Nothing is read from the device, so no value is checked.
        backend: "auto" takes the Triton kernels on a GPU wherever they serve, and "torch" never
            does. "triton" is "auto", but raises on a machine that cannot run them."""


def _entry_point(arguments: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Keep autocast and the compiler out of a solve, and document the arguments."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            x = args[0] if args else kwargs.get("x")
            device = x.device.type if isinstance(x, Tensor) else "cpu"
            if device == "meta" or not torch.is_autocast_enabled(device):
                return function(*args, **kwargs)
            with torch.autocast(device, enabled=False):
                return function(*args, **kwargs)

        call.__doc__ = f"{function.__doc__}{arguments}"
        return outside_compiler(call)

    return decorate


@_entry_point(_CLOUD_ARGUMENTS)
def emd(
    x: Tensor,
    y: Tensor,
    a: Tensor | None = None,
    b: Tensor | None = None,
    cost: Cost = "sqeuclidean",
) -> Tensor:
    """The exact transport cost min ⟨P, C⟩, twice differentiable in points, weights and cost."""
    return _loss(_values.exact, Clouds(x, y, a, b), Options(cost))


@_entry_point(_CLOUD_ARGUMENTS)
def solve_emd(
    x: Tensor,
    y: Tensor,
    a: Tensor | None = None,
    b: Tensor | None = None,
    cost: Cost = "sqeuclidean",
) -> Solution:
    """The full solution behind `emd`."""
    return _solution(Clouds(x, y, a, b), Options(cost))


@_entry_point(_SINKHORN_ARGUMENTS)
def sinkhorn(
    x: Tensor,
    y: Tensor,
    a: Tensor | None = None,
    b: Tensor | None = None,
    cost: Cost = "sqeuclidean",
    epsilon: float = 0.05,
    *,
    tolerance: float | None = None,
    max_iterations: int = MAX_ITERATIONS,
    rho: float | None = None,
    iterations: int | None = None,
    backend: str = "auto",
) -> Tensor:
    """The entropic cost min ⟨P, C⟩ + ε KL(P | a⊗b), with `rho` + ρ KL(P1 | a) + ρ KL(Pᵀ1 | b)."""
    options = Options.entropic(cost, epsilon, tolerance, max_iterations, rho, iterations, backend)
    return _loss(_values.entropic, Clouds(x, y, a, b), options)


@_entry_point(_SINKHORN_ARGUMENTS)
def sinkhorn_divergence(
    x: Tensor,
    y: Tensor,
    a: Tensor | None = None,
    b: Tensor | None = None,
    cost: Cost = "sqeuclidean",
    epsilon: float = 0.05,
    *,
    tolerance: float | None = None,
    max_iterations: int = MAX_ITERATIONS,
    rho: float | None = None,
    iterations: int | None = None,
    backend: str = "auto",
) -> Tensor:
    """OT(x, y) − ½ OT(x, x) − ½ OT(y, y), where OT is `sinkhorn`; zero for equal clouds.

    With `rho` it adds ε/2 (Σa − Σb)², which keeps it from falling below zero."""
    options = Options.entropic(cost, epsilon, tolerance, max_iterations, rho, iterations, backend)
    return _loss(_values.divergence, Clouds(x, y, a, b), options)


@_entry_point(_SINKHORN_ARGUMENTS)
def solve_sinkhorn(
    x: Tensor,
    y: Tensor,
    a: Tensor | None = None,
    b: Tensor | None = None,
    cost: Cost = "sqeuclidean",
    epsilon: float = 0.05,
    *,
    tolerance: float | None = None,
    max_iterations: int = MAX_ITERATIONS,
    rho: float | None = None,
    iterations: int | None = None,
    backend: str = "auto",
) -> Solution:
    """The full solution behind `sinkhorn`."""
    options = Options.entropic(cost, epsilon, tolerance, max_iterations, rho, iterations, backend)
    return _solution(Clouds(x, y, a, b), options)


def _loss(values: _values.Values, given: Clouds, options: Options) -> Tensor:
    mapped = under_vmap()
    readable = options.iterations is None and not mapped
    clouds = gather(given, options.cost, within=values is _values.divergence, readable=readable)
    if mapped:
        result = vmapped(lambda batch: _values.evaluate(values, batch, options), clouds)
    else:
        result = _values.evaluate(values, clouds, options)
    return result.squeeze(0) if given.x.ndim == 2 else result


def _solution(given: Clouds, options: Options) -> Solution:
    if under_vmap():
        raise ValueError("torch.vmap cannot return a Solution. Pass (B, n, d) batches instead.")
    with torch.no_grad():
        clouds = gather(given, options.cost, within=False, readable=options.iterations is None)
        check(clouds, options)
        problem = state(clouds, options, potentials=True)
        (solution,) = solve(problem)
        _values.check_forbidden(problem, solution)
        if options.rho is not None:
            solution = Masses(clouds.a, clouds.b, problem).solution(solution)
    if options.iterations is None and not solution.converged:
        warnings.warn(_values.not_converged(problem, solution), ConvergenceWarning, stacklevel=5)
    return unbatched(solution) if given.x.ndim == 2 else solution
