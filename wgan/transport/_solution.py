"""What every solver returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor


class ConvergenceError(RuntimeError):
    """A solver stopped short of its tolerance, so no loss is returned."""


class ConvergenceWarning(RuntimeWarning):
    """A solver stopped short of its tolerance; the solution has `converged=False`."""


@dataclass(frozen=True)
class Solution:
    """A solved transport problem, detached from autograd.

    `f` and `g` are the dual potentials, with value = ⟨a, f⟩ + ⟨b, g⟩. `residual` is the L1 error
    of the plan's marginals.
    """

    value: Tensor
    f: Tensor
    g: Tensor
    iterations: int
    residual: float
    converged: bool
    _build_plan: Callable[[], Tensor] = field(repr=False)

    @property
    def plan(self) -> Tensor:
        """The n×m plan, built on each access."""
        return self._build_plan()
