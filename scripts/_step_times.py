"""The time of each default's step, with its log. Run as a script, it prints them as JSON.

Its arguments are the count of steps to time, and options of `wgan.train`. It uses only what every
release has, so PYTHONPATH may name another checkout.
"""

import contextlib
import io
import json
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
from _defaults import defaults
from _shared import PLAIN, logged

import wgan
from wgan._training.step import Step

_UNTIMED = 6  # Steps that compile and record.


def milliseconds(steps: int, *overrides: str) -> float:
    ticks, original = list[float](), Step.__call__

    def step(self: Step, progress: float) -> object:
        if self.state.step in (_UNTIMED, _UNTIMED + steps):
            if self.device.type == "cuda":
                torch.cuda.synchronize()
            ticks.append(time.perf_counter())
        return original(self, progress)

    with (
        tempfile.TemporaryDirectory() as run,
        mock.patch.object(Step, "__call__", step),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        budget = f"train.steps={_UNTIMED + steps + 1}"
        wgan.fit(None, [f"run={run}", budget, *PLAIN, "evaluation.use=last", *overrides])
        memory = logged(Path(run), "memory/gpu_allocated_bytes")[_UNTIMED:]
    # The log holds some steps' numbers, which take 512 bytes each.
    if memory and memory[-1] > 1.02 * memory[0] + 2**20:
        raise RuntimeError(f"The GPU's memory grows with {overrides}.")
    return 1e3 * (ticks[1] - ticks[0]) / steps


def of_all(steps: int, *overrides: str) -> dict[str, float]:
    with defaults() as cases:
        return {name: milliseconds(steps, *data, *overrides) for name, data in cases.items()}


if __name__ == "__main__":
    print(json.dumps(of_all(int(sys.argv[1]), *sys.argv[2:])))
