"""Choosing a device."""

import os
import re

import torch

from wgan._errors import WganError


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise WganError(f"device={name} is not a device. Use auto, cpu, cuda, cuda:N or mps.")
    gpus = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name == "auto":
        name = "cuda" if gpus else "mps" if torch.backends.mps.is_available() else "cpu"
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
