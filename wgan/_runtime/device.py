"""Choosing a device, and asking whether something fits on it."""

import os
import re
from typing import Any

import torch
from torch import Tensor

from wgan._runtime.errors import WganError
from wgan._runtime.machine import available_memory

CPU = torch.device("cpu")


def choose_device(name: str, shared: bool = False) -> torch.device:
    """`shared` says that this process is one of several that train together."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise WganError(f"device={name} is not a device. Use auto, cpu, cuda, cuda:N or mps.")
    neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", "1")) > 1
    if shared and (name == "mps" or (":" in name and neighbours)):
        raise WganError(
            f"device={name} cannot serve several processes. Use device=cuda, which gives each its "
            "own GPU (CUDA_VISIBLE_DEVICES says which), or device=cpu."
        )
    gpus = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name == "auto":  # Never MPS: no step is known to work there.
        name = "cuda" if gpus else "cpu"
    if name == "mps" and not torch.backends.mps.is_available():
        raise WganError("device=mps is not available on this machine. Use device=cpu or auto.")
    if not name.startswith("cuda"):
        return torch.device(name)
    index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    if index >= gpus:
        raise WganError(
            f"device={name} is not available: it needs GPU {index}, and torch sees {gpus} CUDA "
            "devices. Use device=cpu, or a build of torch with CUDA and one process for each GPU."
        )
    return torch.device("cuda", index)


def float64_device(device: torch.device) -> torch.device:
    """Where to work in float64 on tensors of `device`; MPS has no such type."""
    return CPU if device.type == "mps" else device


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Without waiting for the work that the device has queued, which takes pinned memory."""
    pinned = tensor.pin_memory() if device.type == "cuda" and tensor.is_cpu else tensor
    return pinned.to(device, non_blocking=device.type != "mps")


def rounds_products(device: torch.device) -> bool:
    """Whether the caller has let torch multiply float32 matrices there with fewer digits."""
    backend: Any = {"cpu": torch.backends.mkldnn, "cuda": torch.backends.cuda}.get(device.type)
    return backend is not None and backend.matmul.fp32_precision in ("tf32", "bf16")


def free_memory(device: torch.device) -> int:
    if device.type != "cuda":
        return available_memory()
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def require_memory(size: float, device: torch.device, what: str, remedy: str) -> None:
    """Refuse `size` bytes that would exhaust the device, before any of them is taken."""
    if size < 2**28:
        return
    free = free_memory(device)
    if size > 0.8 * free:
        raise WganError(
            f"{what} needs at least {size / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB is "
            f"free. {remedy}"
        )
