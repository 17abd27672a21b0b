"""All randomness is a pure function of the seed, a purpose and a position.

So a checkpoint stores no generator state, and pictures or evaluation never disturb training.
"""

import contextlib
import os
import zlib
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor


def stream(seed: int, purpose: str, *position: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(purpose.encode()), *position, seed])


def normal(rng: np.random.Generator, *shape: int) -> Tensor:
    """Picked on the CPU, so that a seed gives the same samples on every device."""
    return torch.from_numpy(rng.standard_normal(shape, dtype=np.float32))


def seed_torch(seed: int, device: torch.device) -> None:
    """Seed the global generators, which layers such as dropout draw from."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextlib.contextmanager
def seeded(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Seed torch inside the block, and give the caller's state back after it."""
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type="mps" if device.type == "mps" else "cuda"):
        seed_torch(int(rng.integers(2**62)), device)
        yield


@contextlib.contextmanager
def reproducible(device: torch.device, deterministic: bool) -> Iterator[None]:
    """Choose deterministic or the fastest kernels. The caller's choice and random state return."""
    cudnn, memory = torch.backends.cudnn, cast(Any, torch.utils.deterministic)
    flags = cudnn.deterministic, cudnn.benchmark, memory.fill_uninitialized_memory
    mode = torch.get_deterministic_debug_mode()
    cudnn.deterministic, cudnn.benchmark = deterministic, not deterministic
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        # A user's own layer may have no such kernel, and then it warns.
        torch.set_deterministic_debug_mode(mode or "warn")
        memory.fill_uninitialized_memory = False
    try:
        with seeded(stream(0, "training"), device):
            yield
    finally:
        cudnn.deterministic, cudnn.benchmark, memory.fill_uninitialized_memory = flags
        torch.set_deterministic_debug_mode(mode)
