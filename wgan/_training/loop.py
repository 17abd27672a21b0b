"""The training loop."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

from wgan._errors import InterruptedRunError, WganError
from wgan._training import journal
from wgan._training.memory import MemoryMeter
from wgan._training.recorder import Recorder
from wgan._training.step import Statistics, Stepper

_FLUSH_STEPS = 25  # Reading a loss waits for the device, so losses are read in bunches.
_FLUSH_SECONDS = 1.0


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that a step is never cut in half. A third one ends at once."""
    received: list[int] = []

    def remember(number: int, frame: object) -> None:
        received.append(number)
        if len(received) > 2:
            raise KeyboardInterrupt

    numbers = (
        [signal.SIGINT, signal.SIGTERM]
        if threading.current_thread() is threading.main_thread()
        else []
    )
    previous = [signal.signal(number, remember) for number in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)


def train(stepper: Stepper, recorder: Recorder | None) -> None:
    """Train to the end of the budget. Only the leading process has a recorder."""
    state, team, settings = stepper.state, stepper.team, stepper.state.settings
    meter = MemoryMeter(stepper.device)
    progress = settings.train.progress(state.step, state.seconds)
    pending: list[Statistics] = []
    times: list[float] = []
    last_tick, saved_step = None, state.step
    (done,) = team.largest(progress >= 1 or (recorder is not None and recorder.out_of_patience))

    def flush(failure: str | None = None) -> None:
        rows = journal.to_floats(pending)
        bad = journal.first_non_finite(rows)
        if recorder is not None:
            recorder.log(rows[: bad[0]] if bad else rows, times)
        if bad or failure:
            step, what = (
                (rows[bad[0]]["step"], f"{bad[1]} is not finite")
                if bad
                else (state.step + 1, failure)
            )
            raise WganError(
                f"Training stopped at step {step} on a non-finite loss: {what}. The checkpoint of "
                f"step {saved_step} is kept. Start a new run with a lower optimizer.lr."
            )
        pending.clear()
        times.clear()

    with _deferred_signals() as signals:
        while not done:
            start = time.perf_counter()
            try:
                row = {"step": state.step + 1, **stepper(progress)}
            except FloatingPointError as error:
                flush(str(error))
            tick = time.perf_counter()
            # The first step is free: it compiles the solvers.
            seconds = state.seconds + (tick - last_tick if last_tick and team.leads else 0)
            last_tick = tick
            state.seconds, stop = team.largest(seconds, signals[0] if signals else 0)
            progress = settings.train.progress(state.step, state.seconds)
            row |= {"time/step_seconds": tick - start, **meter.read()}
            pending.append(row)
            times.append(time.time())
            if recorder is not None:
                row |= recorder.inspect(progress)
            done = progress >= 1 or bool(stop)
            if settings.evaluation.patience is not None:
                (done,) = team.largest(done or (recorder is not None and recorder.out_of_patience))
            saving = done or state.step % settings.checkpoint.every == 0
            if saving or len(pending) >= _FLUSH_STEPS or times[-1] - times[0] > _FLUSH_SECONDS:
                flush(None if not saving or state.is_finite() else "the weights are not finite")
            if saving and recorder is not None:
                recorder.checkpoint()
            saved_step = state.step if saving else saved_step
            if stop and progress < 1:
                raise InterruptedRunError(f"Stopped at step {state.step}, and saved.", int(stop))
    if recorder is not None:
        recorder.conclude()
