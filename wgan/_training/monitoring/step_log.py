"""The numbers of each step: read from the device in bunches, checked, written and shown."""

import contextlib
import math
import time

from torch import Tensor, stack

from wgan._runtime.errors import WganError, notify
from wgan._training.monitoring.display import Display
from wgan._training.monitoring.journal import Journal
from wgan._training.monitoring.memory import Watchdog
from wgan._training.step import Statistics

_FLUSH_STEPS = 25  # Reading a loss waits for the device.
_FLUSH_SECONDS = 1.0
_UNCONVERGED = 0.1  # A marginal error that changes the gradient noticeably.


def diverged(step: float, what: object) -> WganError:
    return WganError(
        f"Training stopped at step {step} on a non-finite loss: {what}. The last good checkpoint "
        "is kept. Start a new run with a lower optimizer.lr."
    )


class StepLog:
    def __init__(self, journal: Journal, progress: float) -> None:
        self.journal, self.display, self.watchdog = journal, Display(progress), Watchdog()
        self.pending: list[Statistics] = []
        self.times: list[float] = []
        self.doubted_solver = False

    def add(self, row: Statistics) -> None:
        self.pending.append(row)
        self.times.append(time.time())

    @property
    def is_due(self) -> bool:
        return len(self.pending) >= _FLUSH_STEPS or self.times[-1] - self.times[0] > _FLUSH_SECONDS

    def flush(self, progress: float) -> None:
        """Write the pending steps, up to one that is not finite."""
        rows, times = to_floats(self.pending), self.times
        self.pending, self.times = [], []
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


def to_floats(rows: list[Statistics]) -> list[dict[str, float]]:
    """Read all tensors from the device at once."""
    tensors = [
        number.reshape(()) for row in rows for number in row.values() if isinstance(number, Tensor)
    ]
    numbers = iter(stack(tensors).tolist() if tensors else [])
    return [
        {k: next(numbers) if isinstance(v, Tensor) else v for k, v in row.items()} for row in rows
    ]
