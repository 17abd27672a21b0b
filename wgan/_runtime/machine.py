"""What the machine, or the container, allows this process."""

import contextlib
import ctypes
import os
import sys
from pathlib import Path

import psutil

_GROUPS, _MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For control groups of version 2 and 1: the files of the limit and the use, and a prefix of counts.
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # The options of glibc's `mallopt`.


def keep_freed_memory() -> None:
    """glibc would hand each step's tensors back to the system, and fault them in again."""
    if sys.platform == "linux" and not any(name.startswith("MALLOC_") for name in os.environ):
        with contextlib.suppress(AttributeError):  # Other C libraries lack it.
            mallopt = ctypes.CDLL(None).mallopt
            for size in (2**25, 2**28):  # An older glibc refuses the second.
                mallopt(_MMAP_THRESHOLD, size)
            mallopt(_TRIM_THRESHOLD, 2**30)


def usable_cores() -> int:
    """Within the process's affinity, and a container's quota."""
    import joblib

    return int(joblib.cpu_count())


def threads_for(default: int, neighbours: int = 1) -> int:
    """A process's share of the cores, unless the user has chosen."""
    if "OMP_NUM_THREADS" in os.environ or "MKL_NUM_THREADS" in os.environ:
        return default
    return max(1, min(default, usable_cores() // neighbours))


def total_memory() -> int:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_limits())])


def available_memory() -> int:
    rooms = (max(0, limit - used) for limit, used in _memory_limits())
    return min([psutil.virtual_memory().available, *rooms])


def _memory_limits() -> list[tuple[int, int]]:
    """Of this process's control groups and those above them: the limit, and the bytes in use."""
    found = []
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller not in _MEMORY_FILES:
            continue
        limit, use, prefix = _MEMORY_FILES[controller]
        own = Path(name.lstrip("/"))
        for group in (_GROUPS / controller / part for part in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError):  # No such group here, or no limit.
                counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                # The kernel gives up its cache of files, also of those that were read twice.
                cache = (counts.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                used = int((group / use).read_text()) - sum(map(int, cache))
                found.append((int((group / limit).read_text()), used))
    return found
