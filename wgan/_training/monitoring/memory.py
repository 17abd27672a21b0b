"""Memory readings that never wait for the device, and a watchdog for steady growth."""

import itertools
import statistics

import psutil
import torch

PEAK = "memory/gpu_peak_bytes"
_WATCHED = {"memory/rss_bytes": "Process memory", "memory/gpu_allocated_bytes": "GPU memory"}


class MemoryMeter:
    """Reads the memory of the process, and of its device."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.process = device, psutil.Process()

    def read(self, least_peak: float = 0) -> dict[str, float]:
        """The peak is that since the last reading, or the one that a replayed graph is known for.

        What a device cannot give is left out.
        """
        readings: dict[str, float] = {"memory/rss_bytes": self.process.memory_info().rss}
        if self.device.type == "cuda":
            counters = torch.cuda.memory_stats_as_nested_dict(self.device)
            if "allocated_bytes" in counters:
                allocated = counters["allocated_bytes"]["all"]
                readings["memory/gpu_allocated_bytes"] = allocated["current"]
                readings["memory/gpu_reserved_bytes"] = counters["reserved_bytes"]["all"]["current"]
                readings[PEAK] = max(allocated["peak"], int(least_peak))
            torch.cuda.reset_peak_memory_stats(self.device)
        elif self.device.type == "mps":
            readings["memory/gpu_allocated_bytes"] = torch.mps.current_allocated_memory()
            readings["memory/gpu_reserved_bytes"] = torch.mps.driver_allocated_memory()
        return readings


class Watchdog:
    """Warns once when memory's floor rises window after window. Spikes and one-off jumps pass."""

    WINDOW = 50
    WINDOWS = 8
    SMALLEST_RATE = 20_000  # Bytes a step.

    def __init__(self) -> None:
        self.floors: dict[str, list[float]] = {key: [] for key in _WATCHED}
        self.steps, self.warned = 0, False

    def observe(self, readings: dict[str, float]) -> str | None:
        if self.warned:
            return None
        starts = self.steps % self.WINDOW == 0
        self.steps += 1
        for key in _WATCHED.keys() & readings.keys():
            floors = self.floors[key]
            if starts:
                floors[:] = [*floors[1 - self.WINDOWS :], readings[key]]
            floors[-1] = min(floors[-1], readings[key])
            if self.steps % self.WINDOW or len(floors) < self.WINDOWS:
                continue
            rates = [(later - early) / self.WINDOW for early, later in itertools.pairwise(floors)]
            if min(rates) > self.SMALLEST_RATE:
                self.warned = True
                return (
                    f"{_WATCHED[key]} grows steadily, by {statistics.median(rates) / 1e6:.3g} MB a "
                    "step. Look for tensors that your objective, network or data source keeps."
                )
        return None
