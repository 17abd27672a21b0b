"""Differentiable optimal transport losses whose gradients are injected, not unrolled.

The names below are public; the modules of this package, `jax` apart, are private.
"""

from wgan.transport._check import GradientReport, check_gradients
from wgan.transport._injection import ValFunction, set_gradients
from wgan.transport._losses import emd, sinkhorn, sinkhorn_divergence, solve_emd, solve_sinkhorn
from wgan.transport._problem import ConvergenceError, ConvergenceWarning, Solution

__all__ = [
    "ConvergenceError",
    "ConvergenceWarning",
    "GradientReport",
    "Solution",
    "ValFunction",
    "check_gradients",
    "emd",
    "set_gradients",
    "sinkhorn",
    "sinkhorn_divergence",
    "solve_emd",
    "solve_sinkhorn",
]
