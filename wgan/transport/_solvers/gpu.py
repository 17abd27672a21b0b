"""Which problems the Triton kernels take. This module needs no Triton."""

import functools
import os

import torch

from wgan.transport._problem import Problem

MOST_PROBLEMS = 2**16 - 1  # In a launch, where they lie along the grid's second axis.
_LONGEST_ROW = 2**14  # A program of the dense kernel holds a whole row in its registers.
_MOST_ENTRIES = 2**30  # Of one problem, since its offsets have 32 bits.


@functools.cache
def has_kernels(device: torch.device) -> bool:
    """They are for NVIDIA's GPUs from Turing on, and for Triton's interpreter."""
    interpreted = os.environ.get("TRITON_INTERPRET") == "1" and device.type == "cpu"
    if not interpreted and (device.type != "cuda" or torch.version.hip):
        return False
    try:
        from wgan.transport._solvers import dense_gpu

        if interpreted:
            return True
        if torch.cuda.get_device_capability(device) < (7, 5):
            return False
        dense_gpu.try_out(device)
    except Exception:  # No Triton, no C compiler for its launcher, or no code for this card.
        return False
    return True


def takes_dense(problem: Problem) -> bool:
    """Whether `dense_gpu` can iterate on its cost matrix."""
    n, m = problem.a.shape[1], problem.b.shape[1]
    fits = m <= _LONGEST_ROW and n * m <= _MOST_ENTRIES and len(problem.a) <= MOST_PROBLEMS
    is_wanted = problem.backend != "torch" and problem.rho is None
    return fits and is_wanted and has_kernels(problem.x.device)


def takes_streamed(problem: Problem) -> bool:
    """Whether `streamed_gpu` can give its soft minima."""
    return (
        problem.backend != "torch"
        and not problem.dense
        and has_kernels(problem.x.device)
        and isinstance(problem.cost, str)
        and problem.cost == "sqeuclidean"
        and problem.x.dtype == torch.float32
        and problem.x.shape[2] <= _widest_points(problem.x.device)
    )


def _widest_points(device: torch.device) -> int:
    """The streamed kernel holds them in its registers. On Turing it has no tensor cores to help."""
    return 16 if device.type == "cuda" and torch.cuda.get_device_capability(device)[0] < 8 else 64
