"""Choosing a device, and asking whether something fits on it."""

import contextlib
import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from wgan._runtime.errors import WganError, for_shell, notify
from wgan._runtime.machine import available_memory, total_memory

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
    gpus, obstacle = (0, None) if name in ("cpu", "mps") else _usable_gpus()
    if obstacle and name != "auto":
        raise WganError(f"device={name} is not available. {obstacle}")
    if obstacle:
        notify(f"The CPU is used, and not the GPU. {obstacle}")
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


def gpu_memory(name: str) -> int:
    """The bytes of the GPU that `device=name` stands for; 0 if that is none."""
    if not re.fullmatch(r"auto|cuda(:\d+)?", name) or not (count := _usable_gpus()[0]):
        return 0
    return int(torch.cuda.get_device_properties(min(int(name[5:] or 0), count - 1)).total_memory)


def _usable_gpus() -> tuple[int, str | None]:
    """Their count; and where the machine has one that torch cannot use, the cause and remedy."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return torch.cuda.device_count(), None
    complaints = [str(warning.message) for warning in caught]
    try:
        torch.cuda.init()  # torch warns only once in a process, but this fails every time.
    except (RuntimeError, AssertionError) as error:
        complaints.append(str(error))
    if old := re.search(r"too old \(found version (\d+)", " ".join(complaints)):
        return 0, _about_an_old_driver(int(old[1]))
    if not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):
        return 0, f"torch {torch.__version__} is built without CUDA. Install a CUDA build of it."
    return 0, None


def _about_an_old_driver(version: int) -> str:
    """The driver's `version` is that of its CUDA, such as 12040 for 12.4."""
    major, minor = version // 1000, version % 1000 // 10
    cause = (
        f"The NVIDIA driver supports CUDA {major}.{minor}, which is too old for torch "
        f"{torch.__version__}. Update the driver"
    )
    if major < 12:
        return f"{cause}: no torch from 2.10 on runs with it."
    if sys.platform != "linux":
        return f"{cause}, or install a build of torch for CUDA {major}."
    # PyPI's later releases are built for CUDA 13.
    python = for_shell(sys.executable)
    return f"{cause}, or install a torch for CUDA 12: {python} -m pip install torch==2.10.0"


@contextlib.contextmanager
def unrounded_convolutions(device: torch.device) -> Iterator[None]:
    """On a recent GPU, float32 convolutions would keep 10 bits. The caller's choice comes back."""
    if device.type != "cuda":
        yield
        return
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    # `cudnn.flags` and `torch.export` raise unless these three agree.
    cudnn.allow_tf32 = False
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.allow_tf32 = before[0] == "tf32"
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before


def float64_device(device: torch.device) -> torch.device:
    """Where to work in float64 on tensors of `device`; MPS has no such type."""
    return CPU if device.type == "mps" else device


def pinned(tensor: Tensor, device: torch.device) -> Tensor:
    """In the memory from which `device` can copy it while the host goes on."""
    return tensor.pin_memory() if device.type == "cuda" and tensor.is_cpu else tensor


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Without waiting for the work that the device has queued."""
    return pinned(tensor, device).to(device, non_blocking=device.type != "mps")


def rounds_products(device: torch.device) -> bool:
    """Whether the caller has let torch multiply float32 matrices there with fewer digits."""
    backend: Any = {"cpu": torch.backends.mkldnn, "cuda": torch.backends.cuda}.get(device.type)
    return backend is not None and backend.matmul.fp32_precision in ("tf32", "bf16")


def free_memory(device: torch.device) -> int:
    if device.type != "cuda":
        return available_memory()
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def is_roomy_for(size: int, device: torch.device) -> bool:
    """Whether `size` bytes may be taken for speed's sake, and leave room for the caller's work."""
    if size <= 2**27:
        return True
    is_gpu = device.type == "cuda"
    total = torch.cuda.get_device_properties(device).total_memory if is_gpu else total_memory()
    # The total comes first, so that the answer seldom depends on what else is running.
    return size <= total / 4 and size <= free_memory(device) / 2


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
