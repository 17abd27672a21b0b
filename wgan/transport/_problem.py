"""What goes into a solver, and what comes out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from torch import Tensor

MAX_ITERATIONS = 5000


class ConvergenceError(RuntimeError):
    """A solver stopped short of its tolerance, so no loss is returned."""


class ConvergenceWarning(RuntimeWarning):
    """A solver stopped short of its tolerance; the solution has `converged=False`."""


class Problem(NamedTuple):
    """B transport problems of one shape, in one floating-point type."""

    x: Tensor  # (B, n, d)
    y: Tensor  # (B, m, d)
    a: Tensor  # (B, n), and each row sums to 1
    b: Tensor  # (B, m)
    cost: str | Tensor  # A name other than cosine, or the (B, n, m) costs themselves.
    epsilon: float | Tensor | None = None  # A number or (B,); None asks for the exact plan.
    tolerance: float | None = None
    max_iterations: int = MAX_ITERATIONS
    barriers: Tensor | None = None  # (B, n, m): how many prohibitive costs to add to each pair.
    symmetric: int = 0  # So many of the last problems are of a cloud against itself.
    primal: bool = False  # The value is ⟨P, C⟩, without the entropy.
    dense: bool = False  # Scale the whole matrix, as barriers, `primal` and a (B,) ε need.
    iterations: int | None = None  # Exactly so many, and nothing is read from the device.
    may_stop: bool = False  # A GPU's kernel may accelerate those, and stop at the tolerance.
    from_zero: bool = False  # Those of a `dense` problem start from g = 0.
    rho: float | None = None  # The price of each marginal's KL divergence; None is infinite.
    backend: str = "auto"


class Coupling(Protocol):
    """B plans, in the form that their solver left them."""

    def dense(self) -> Tensor: ...


class Differentiable(Coupling, Protocol):
    def gradients(self, problem: Problem) -> tuple[Sequence[Tensor], Sequence[Tensor | None]]:
        """Tensors through which the value depends on the points, and its gradient in each."""


@dataclass(frozen=True)
class Solution:
    """A solved transport problem, detached from autograd. Of a batch, the numbers are the worst.

    Args:
        value: The optimum; without `rho`, ⟨a, f⟩ + ⟨b, g⟩.
        f: The dual potentials of x.
        g: The dual potentials of y.
        iterations: Sinkhorn's iterations, or an exact solver's bids and row scans.
        residual: The L1 error of the plan's marginals.
        converged: Whether that is within the tolerance.
        coupling: The solver's private form of `plan`.
    """

    value: Tensor
    f: Tensor
    g: Tensor
    iterations: int
    residual: float
    converged: bool
    coupling: Coupling = field(repr=False)

    @property
    def plan(self) -> Tensor:
        """The (n, m) or (B, n, m) plan, built on each access."""
        return self.coupling.dense().detach().to(self.f).reshape(*self.f.shape, -1)


def unbatched(solution: Solution) -> Solution:
    """The solution of a batch of one problem, without the batch's axis."""
    return replace(solution, value=solution.value[0], f=solution.f[0], g=solution.g[0])


class NonFiniteError(ValueError, FloatingPointError):
    """Bad input to a loss; in training, a sign that the networks have diverged."""


def check_finite(name: str, tensor: Tensor) -> None:
    # The sum is the fast test; it can overflow, so a failure is confirmed.
    if not math.isfinite(tensor.sum().item()) and not tensor.isfinite().all():
        raise NonFiniteError(f"{name} contains NaN or infinity; transport needs finite numbers.")


def normalised(weights: Tensor | None, points: Tensor) -> Tensor:
    """Weights that sum to 1 in the type of `points`. Their gradient comes out centred."""
    if weights is None:
        return points.new_full(points.shape[:-1], 1 / points.shape[-2])
    weights = weights.to(points.dtype)
    return weights / weights.sum(-1, keepdim=True)
