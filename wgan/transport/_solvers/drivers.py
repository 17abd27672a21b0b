"""Sinkhorn's two drivers: one iterates until the plans converge, and the other counts.

They work in units of ε, and leave the passes over the costs to a `Kernel`.
"""

import math
import sys
from typing import NamedTuple

from torch import Tensor

DIRECT_SPREAD = 2000  # Up to this spread of the costs, a cold start is the fastest.
STALLED_AFTER = 300  # Iterations.


class Iterate(NamedTuple):
    """Where the iteration on B problems stands."""

    f: Tensor  # (B, n)
    g: Tensor  # (B, m)
    iterations: int
    residual: float  # The worst L1 error of a plan's marginals; NaN if it was not read.
    settled: bool = True  # False if the scalings left the range in which a kernel can be trusted.


class Kernel:
    """Makes Sinkhorn's iterations on a batch of problems. A `start` of None is a cold one."""

    steps_at_once = sys.maxsize  # Plain iterations, after which it must start anew.
    may_restart = False  # Whether a stalled `accelerate` can be helped, and called again.

    def accelerate(
        self, start: Iterate | None, scale: float, tolerance: float, budget: int
    ) -> Iterate:
        """At most `budget` accelerated iterations, for `scale` times ε and in units of that."""
        raise NotImplementedError

    def unstall(self, found: Iterate, scale: float, tolerance: float) -> Iterate:
        """A better start for `accelerate`, and the iterations that it took."""
        raise NotImplementedError

    def alternate(self, start: Iterate | None, steps: int, ends_on_rows: bool) -> Iterate:
        """So many plain iterations. Nothing is read from the device."""
        raise NotImplementedError


def converge(kernel: Kernel, tolerance: float, budget: int, spread: float) -> Iterate:
    """Costs that `spread` widely are solved for larger multiples of ε first."""
    stages = math.ceil(math.log(spread / 100, 4)) if spread > DIRECT_SPREAD else 0
    found, used = None, 0
    for stage in range(stages, -1, -1):
        scale, goal = 4.0**stage, max(tolerance, 1e-2) if stage else tolerance
        stage_start = used
        while True:
            allowed = min(budget - used, STALLED_AFTER) if kernel.may_restart else budget - used
            found = kernel.accelerate(found, scale, goal, max(1, allowed))
            used += found.iterations
            has_arrived = found.settled and found.residual <= goal
            if has_arrived or used >= budget or not kernel.may_restart:
                break
            if used - stage_start >= STALLED_AFTER:
                found = kernel.unstall(found, scale, goal / 2)
                used += found.iterations
        if stage and used >= budget:
            return Iterate(scale * found.f, scale * found.g, used, found.residual, settled=False)
        if stage:
            found = found._replace(f=4 * found.f, g=4 * found.g)
    assert found is not None
    return found._replace(iterations=used)


def count(kernel: Kernel, iterations: int, start: Iterate | None = None) -> Iterate:
    """Scale the rows so many times, and the columns in between."""
    found = start
    for done in range(0, iterations, kernel.steps_at_once):
        steps = min(kernel.steps_at_once, iterations - done)
        found = kernel.alternate(found, steps, ends_on_rows=done + steps == iterations)
    assert found is not None
    return found._replace(iterations=iterations)
