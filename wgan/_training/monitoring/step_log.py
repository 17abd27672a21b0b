"""The numbers of each step: read from the device in bunches, checked, written and shown."""

import contextlib
import math
import sys
import time
from typing import NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from wgan._runtime import WganError, notify, say
from wgan._training.monitoring.journal import Journal
from wgan._training.monitoring.memory import Watchdog
from wgan.objectives import Statistics

_FLUSH_STEPS = 25
_FLUSH_SECONDS = 1.0
_UNCONVERGED = 0.1  # A marginal error that changes the gradient noticeably.


def diverged(step: float, what: object) -> WganError:
    return WganError(
        f"Training stopped at step {step} on a non-finite loss: {what}. The last good checkpoint "
        "is kept. Start a new run with a lower optimizer.lr."
    )


class _Bunch(NamedTuple):
    """Steps whose tensors come from the device in one copy, behind the work that it has queued."""

    rows: list[Statistics]
    times: list[float]
    numbers: Tensor
    arrival: torch.cuda.Event | None


class StepLog:
    """Gathers the steps' rows, and writes a bunch of them while a GPU works on the next."""

    def __init__(self, journal: Journal, progress: float, device: torch.device) -> None:
        self.journal, self.display, self.watchdog = journal, Display(progress), Watchdog()
        self.pending: list[Statistics] = []
        self.times: list[float] = []
        self.under_way: list[_Bunch] = []
        self.device, self.doubted_solver = device, False

    def add(self, row: Statistics) -> bool:
        """Says whether a bunch is due to be written."""
        self.pending.append(row)
        self.times.append(time.time())
        return len(self.times) >= _FLUSH_STEPS or self.times[-1] - self.times[0] > _FLUSH_SECONDS

    def wait_for_the_device(self) -> None:
        if self.device.type == "cuda":
            self._wait_for(torch.cuda.current_stream().record_event())

    def _wait_for(self, event: torch.cuda.Event) -> None:
        """The host runs ahead of the device, so the time that it waits belongs to the steps."""
        start = time.perf_counter()
        event.synchronize()
        share = (time.perf_counter() - start) / max(1, len(self.pending))
        for row in self.pending:
            row["time/step_seconds"] += share

    def flush(self, progress: float, wait: bool) -> None:
        """Write the steps so far, up to one that is not finite. Only `wait` drains a GPU."""
        found = [v for row in self.pending for v in row.values() if isinstance(v, Tensor)]
        tensors = [value.reshape(()) if value.ndim else value for value in found]
        numbers, arrival = torch.stack(tensors) if tensors else torch.empty(0), None
        if numbers.is_cuda:
            numbers = numbers.to("cpu", non_blocking=True)
            arrival = torch.cuda.current_stream().record_event()
        self.under_way.append(_Bunch(self.pending, self.times, numbers, arrival))
        ready = self.under_way[:-1] if arrival is not None and not wait else self.under_way
        if ready and ready[-1].arrival is not None:
            self._wait_for(ready[-1].arrival)
        self.pending, self.times, self.under_way = [], [], self.under_way[len(ready) :]
        for bunch in (bunch for bunch in ready if bunch.rows):
            read = iter(bunch.numbers.tolist())
            rows: list[dict[str, float]] = [
                {
                    key: next(read) if isinstance(value, Tensor) else value
                    for key, value in row.items()
                }
                for row in bunch.rows
            ]
            sound = [*(math.isfinite(sum(row.values())) for row in rows), False].index(False)
            self.journal.write(rows[:sound], bunch.times[:sound])
            for row in rows:
                if broken := [key for key, value in row.items() if not math.isfinite(value)]:
                    raise diverged(row["step"], f"{broken[0]} is not finite")
                if warning := self.watchdog.observe(row):
                    notify(warning)
                if row.get("solver/residual", 0) > _UNCONVERGED and not self.doubted_solver:
                    self.doubted_solver = True
                    notify(
                        f"Sinkhorn did not converge at step {row['step']}. If solver/residual "
                        "stays high in TensorBoard, raise objective.epsilon or "
                        "train.solver_iterations."
                    )
            self.display.show(rows, progress)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # A full disk has been reported already.
            self.journal.close()
        with contextlib.suppress(OSError):
            self.display.close()


class Display:
    """Progress on the terminal: a bar, or plain lines when the output goes elsewhere."""

    def __init__(self, progress: float) -> None:
        self.started, self.first, self.shown = time.monotonic(), progress, progress
        self.last_line = self.started
        layout = "{percentage:3.0f}%|{bar}| {desc}"
        self.bar = None
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            self.bar = tqdm(total=1.0, initial=progress, bar_format=layout, dynamic_ncols=True)

    def show(self, rows: list[dict[str, float]], progress: float) -> None:
        now, row = time.monotonic(), rows[-1]
        left = (now - self.started) * (1 - progress) / max(progress - self.first, 1e-9)
        speed = len(rows) / sum(row["time/step_seconds"] for row in rows)
        parts = [f"step {row['step']:,}", f"G {row['loss/generator']:.3g}"]
        if "loss/critic" in row:
            parts.append(f"C {row['loss/critic']:.3g}")
        parts += [f"{speed:.3g}/s", f"RAM {row['memory/rss_bytes'] / 1e6:,.0f} MB"]
        if "memory/gpu_allocated_bytes" in row:
            parts.append(f"GPU {row['memory/gpu_allocated_bytes'] / 1e6:,.0f} MB")
        text = "  ".join([*parts, f"{tqdm.format_interval(left)} left"])
        if self.bar is not None:
            self.bar.n = progress
            with contextlib.suppress(OSError):  # The terminal may be gone.
                self.bar.set_description_str(text)
        elif int(10 * progress) > int(10 * self.shown) or now - self.last_line > 60:
            say(f"{progress:4.0%}  {text}")
            self.shown, self.last_line = progress, now

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
