"""The numbers of each step: read from the device in bunches, checked, written and shown."""

import contextlib
import math
import time

import torch
from torch import Tensor

from wgan._runtime.errors import WganError, notify
from wgan._training.monitoring.display import Display
from wgan._training.monitoring.journal import Journal
from wgan._training.monitoring.memory import Watchdog
from wgan._training.step import Statistics

_FLUSH_STEPS = 25
_FLUSH_SECONDS = 1.0
_UNCONVERGED = 0.1  # A marginal error that changes the gradient noticeably.


def diverged(step: float, what: object) -> WganError:
    return WganError(
        f"Training stopped at step {step} on a non-finite loss: {what}. The last good checkpoint "
        "is kept. Start a new run with a lower optimizer.lr."
    )


class Reading:
    """Rows whose tensors come from the device in one copy, behind the work that it has queued."""

    def __init__(self, rows: list[Statistics]) -> None:
        self._rows, self.arrival = rows, None
        found = (value for row in rows for value in row.values() if isinstance(value, Tensor))
        tensors = [value.reshape(()) if value.ndim else value for value in found]
        self._numbers = torch.stack(tensors) if tensors else torch.empty(0)
        if self._numbers.is_cuda:
            self._numbers = self._numbers.to("cpu", non_blocking=True)
            self.arrival = torch.cuda.current_stream().record_event()

    def rows(self) -> list[dict[str, float]]:
        if self.arrival is not None:
            self.arrival.synchronize()
        numbers = iter(self._numbers.tolist())
        return [
            {
                key: next(numbers) if isinstance(value, Tensor) else value
                for key, value in row.items()
            }
            for row in self._rows
        ]


class StepLog:
    """On a GPU a bunch is written while the next one runs, so the device never waits for that."""

    def __init__(self, journal: Journal, progress: float, device: torch.device) -> None:
        self.journal, self.display, self.watchdog = journal, Display(progress), Watchdog()
        self.pending: list[Statistics] = []
        self.times: list[float] = []
        self.under_way: list[tuple[Reading, list[float]]] = []
        self.device, self.doubted_solver = device, False

    def add(self, row: Statistics) -> None:
        self.pending.append(row)
        self.times.append(time.time())

    def wait_for_the_device(self) -> None:
        if self.device.type == "cuda":
            self._wait_for(torch.cuda.current_stream().record_event())

    def _wait_for(self, event: torch.cuda.Event | None) -> None:
        """The host runs ahead of the device, so the time that it waits belongs to the steps."""
        if event is not None:
            start = time.perf_counter()
            event.synchronize()
            share = (time.perf_counter() - start) / max(1, len(self.pending))
            for row in self.pending:
                row["time/step_seconds"] += share

    @property
    def is_due(self) -> bool:
        return len(self.pending) >= _FLUSH_STEPS or self.times[-1] - self.times[0] > _FLUSH_SECONDS

    def flush(self, progress: float, wait: bool) -> None:
        """Write the steps so far, up to one that is not finite. Only `wait` drains a GPU."""
        reading = Reading(self.pending)
        self.under_way.append((reading, self.times))
        kept = int(reading.arrival is not None and not wait)
        ready = self.under_way[: len(self.under_way) - kept]
        if ready:
            self._wait_for(ready[-1][0].arrival)
        self.pending, self.times, self.under_way = [], [], self.under_way[len(ready) :]
        for reading, times in ready:
            self._write(reading.rows(), times, progress)

    def _write(self, rows: list[dict[str, float]], times: list[float], progress: float) -> None:
        for row, wall_time in zip(rows, times, strict=True):
            if broken := [key for key, value in row.items() if not math.isfinite(value)]:
                raise diverged(row["step"], f"{broken[0]} is not finite")
            self.journal.write(row, wall_time)
            self._warn(row)
        self.journal.flush()
        if rows:
            self.display.show(rows, progress)

    def _warn(self, row: dict[str, float]) -> None:
        if warning := self.watchdog.observe(row):
            notify(warning)
        if row.get("solver/residual", 0) > _UNCONVERGED and not self.doubted_solver:
            self.doubted_solver = True
            notify(
                f"Sinkhorn did not converge at step {row['step']}. If solver/residual stays "
                "high in TensorBoard, raise objective.epsilon or train.solver_iterations."
            )

    def close(self) -> None:
        with contextlib.suppress(OSError):  # A full disk has been reported already.
            self.journal.close()
        with contextlib.suppress(OSError):
            self.display.close()
