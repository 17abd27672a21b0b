"""What a step asks of the host beside its update, which a GPU cannot take over. Use one core.

steps  for each default: the batch's draw, the clock, the average, the log and the checkpoints
ring   the bare command's loop: its time on logs, pictures and validation, beside that on steps
costs  the time for an entry of Sinkhorn's cost matrix, at 4,000, 4,097 and 6,000 points
"""

import contextlib
import io
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from _defaults import defaults
from _shared import logged, meta, parser, show

import wgan
from wgan._training import batches, loop
from wgan._training.state import State
from wgan._training.step import Step
from wgan.transport import sinkhorn

_STEPS = 2000


def quietly(run: Path, *overrides: str) -> Path:
    shutil.rmtree(run, ignore_errors=True)
    with contextlib.redirect_stdout(io.StringIO()):
        wgan.fit(None, [f"run={run}", "device=cpu", "log.gallery=false", *overrides])
    return run


def timed(function: Callable[..., Any], clock: Callable[[], float], times: list[float]) -> Any:
    def call(*arguments: Any) -> Any:
        start = clock()
        result = function(*arguments)
        times.append(clock() - start)
        return result

    return call


def steps(runs: Path) -> None:
    """Each phase's update is made once, and from then on gives the same numbers, as if replayed.

    As on a GPU, the update draws the noise and encodes the batch.
    """
    update = Step._update

    def once(step: Step, phase: str, drawn: Any) -> Any:
        if phase not in made:
            made[phase] = timed(update, time.perf_counter, updates)(step, phase, drawn)
        return made[phase]

    with defaults() as cases:
        for name, options in cases.items():
            made, updates, loops = dict[str, Any](), list[float](), list[float]()
            whole = timed(loop.train, time.perf_counter, loops)
            average = timed(State.finish_step, time.perf_counter, averages := list[float]())
            with (
                mock.patch.object(Step, "_update", once),
                mock.patch.object(loop, "train", whole),
                mock.patch.object(State, "finish_step", average),
                mock.patch.object(batches, "_draws_its_own_noise", lambda device: True),
            ):
                plain = f"train.steps={_STEPS}", "log.pictures=0", "evaluation.count=0"
                quietly(runs / "host", *options, *plain, "evaluation.use=last")
            seconds = {"ms a step": loops[0] - sum(updates), "of those, averaging": sum(averages)}
            show(name, {key: 1e3 * total / _STEPS for key, total in seconds.items()})


def ring(runs: Path) -> None:
    """By the clock, and by the processor's time, which also counts the thread for pictures."""
    in_steps, in_loop = list[float](), list[float]()
    with (
        mock.patch.object(Step, "__call__", timed(Step.__call__, time.thread_time, in_steps)),
        mock.patch.object(loop, "train", timed(loop.train, time.process_time, in_loop)),
    ):
        run = quietly(runs / "ring")
    stepping = sum(logged(run, "time/step_seconds")[1:])
    figures = {
        "seconds in steps": stepping,
        "% more by the clock": 100 * (meta(run)["seconds"] / stepping - 1),
        "% more by the processor": 100 * (in_loop[0] - sum(in_steps)) / sum(in_steps[1:]),
    }
    show("ring", figures)


def costs(runs: Path) -> None:
    """Value and gradient. The sizes take turns, and the fastest turn counts."""
    for width, share in ((2, 0.05), (2, 0.01), (64, 0.05), (64, 0.01)):
        best = dict.fromkeys((4000, 4097, 6000), float("inf"))
        for n in 5 * list(best):
            x, y = torch.randn(2, n, width, generator=torch.Generator().manual_seed(0))
            start = time.perf_counter()
            sinkhorn(x.requires_grad_(), y, epsilon=share * 2 * width).backward()
            best[n] = min(best[n], (time.perf_counter() - start) / n**2)
        figures = {f"{n:,} over 4,000": best[n] / best[4000] for n in (4097, 6000)}
        show(f"{width} dimensions, ε at {share:.0%}", {"ns at 4,000": 1e9 * best[4000]} | figures)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (steps, ring, costs)}
    options = parser(__doc__, list(parts)).parse_args()
    for name in options.parts:
        parts[name](options.runs)
