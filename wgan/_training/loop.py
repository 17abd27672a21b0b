"""The training loop."""

import time

from wgan._runtime.errors import InterruptedRunError
from wgan._training.interruption import Interruptions, StopCheck
from wgan._training.monitoring.recorder import Recorder
from wgan._training.monitoring.step_log import diverged
from wgan._training.step import Step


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
