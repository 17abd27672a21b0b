"""The training loop, and requests to stop it. Those wait for the end of a step."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator

from wgan._runtime import WganError, first_line
from wgan._runtime.errors import InterruptedRunError
from wgan._runtime.files import ENDING_SIGNALS, handling
from wgan._training.monitoring.recorder import Recorder
from wgan._training.monitoring.step_log import diverged
from wgan._training.step import Step

StopCheck = Callable[[], int]  # Gives the number of a signal that came some other way, or 0.
# Schedulers warn with these, before a time limit or a pre-emption.
_WARNINGS = [number for number in signal.Signals if number.name in ("SIGUSR1", "SIGUSR2")]


def train(step: Step, recorder: Recorder | None, check: StopCheck | None = None) -> float:
    """Train to the end of the budget. The leader has the recorder, and its clock counts.

    The first step may compile, so the budget leaves it out; its seconds are returned.
    """
    state, processes, budget = step.state, step.processes, step.options
    progress, last_tick = budget.progress(state.step, state.seconds), None
    interruptions, first_seconds = Interruptions(check), 0.0
    with interruptions.deferred():
        while progress < 1:
            (stops_early,) = processes.largest(recorder is not None and recorder.stops_early)
            if stops_early:
                break
            start = time.perf_counter()
            try:
                statistics = step(progress)
            except FloatingPointError as error:
                if recorder is not None:
                    recorder.flush()
                raise diverged(state.step + 1, "a transport cost is not finite") from error
            tick = time.perf_counter()
            if last_tick is None:
                first_seconds = tick - start
            elif processes.leads:
                state.seconds += tick - last_tick
            last_tick = tick
            state.seconds, stop = processes.largest(state.seconds, interruptions.pending())
            progress = budget.progress(state.step, state.seconds)
            if recorder is not None:
                row = {"step": state.step, **statistics, "time/step_seconds": tick - start}
                recorder.record(row, progress, last=progress >= 1 or bool(stop))
            if stop and progress < 1 and not interruptions.hand_on(int(stop)):
                raise InterruptedRunError(f"Stopped at step {state.step}, and saved.", int(stop))
    if recorder is not None:
        recorder.conclude()
    return first_seconds


class Interruptions:
    """Remembers the signals that ask a run to stop, until its step is over."""

    def __init__(self, check: StopCheck | None) -> None:
        self._check, self._received = check, list[int]()
        numbers = signal.SIGINT, *ENDING_SIGNALS, *_WARNINGS
        self._handlers = {int(number): signal.getsignal(number) for number in numbers}

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        with handling(self._handlers, self._remember):
            yield

    def _remember(self, number: int, frame: object) -> None:
        self._received.append(number)
        if len(self._received) > 2 and number in (signal.SIGINT, signal.SIGTERM):
            raise KeyboardInterrupt  # The user will not wait for the step.

    def pending(self) -> int:
        """The number of a signal, or 0."""
        return self._received[0] if self._received else self._check() if self._check else 0

    def hand_on(self, number: int) -> bool:
        """Once the run is saved, a scheduler's own handler decides, if there is one.

        That of submitit requeues the job and exits, or returns to let it train on.
        """
        handler = self._handlers[number]
        is_submitits = getattr(handler, "__module__", "").startswith("submitit")
        if not callable(handler) or not (number in _WARNINGS or is_submitits):
            return False
        if self._check is not None and self._check():
            return False
        if number in self._received:
            self._received.remove(number)
            try:
                handler(number, None)
            except Exception as error:
                raise WganError(f"{first_line(error)}. It is saved; add resume=true.") from error
        return True
