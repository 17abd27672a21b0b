"""Memory that the processes of one Linux machine share, which is much faster than a socket."""

import mmap
import os
import uuid
from typing import NamedTuple

import torch
from torch import Tensor


class Region(NamedTuple):
    """Anonymous, so it needs no room in /dev/shm, and a killed process leaves nothing behind."""

    name: str
    process: int
    descriptor: int

    @staticmethod
    def create(count: int) -> "Region | None":
        """Room for `count` floats. Its maker closes it once all have attached."""
        name = f"wgan-{uuid.uuid4().hex}"
        try:
            descriptor = os.memfd_create(name)
        except (AttributeError, OSError):
            return None
        try:
            os.posix_fallocate(descriptor, 0, 4 * count)
        except OSError:
            os.close(descriptor)
            return None
        return Region(name, os.getpid(), descriptor)

    def attach(self) -> Tensor | None:
        path = f"/proc/{self.process}/fd/{self.descriptor}"
        try:
            if self.name not in os.readlink(path):  # On another machine, it is someone else's file.
                return None
            with open(path, "r+b") as file:
                return torch.frombuffer(mmap.mmap(file.fileno(), 0), dtype=torch.float32)
        except OSError:
            return None

    def close(self) -> None:
        os.close(self.descriptor)
