"""Where each default stops gaining: its score at the validations of one long run. Lower is better.

No test data is used. Pairs, Adult and the heartbeats give their validation score, textures the
judge's figures against training crops, and CIFAR-10 its distance to validation images in DINOv2.

--data and --judge are as for benchmark_textures.py, with ecg5000.npz, ETTh1.csv, adult-train.csv
and cifar10-train.zip in the folder too.
"""

import runpy
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import _paired_tasks
import _texture_sets
import numpy as np
from _image_scores import Judge
from _shared import parser, show

import wgan
from wgan._runs.sampler import Sampler
from wgan._training.monitoring.recorder import Recorder
from wgan.data import ImageSource

Score = Callable[[Sampler], dict[str, float]]
TEXTURES = "gravel", "berea", "rain", "sofc", "bearing", "ecg_long"
STEPS = dict.fromkeys((*TEXTURES, "cifar"), 30_000) | {"forecast": 20_000, "adult": 8000}
STEPS |= dict.fromkeys(("downscale", "hole", "gap", "beats"), 12_000)


def task(name: str) -> tuple[Any, tuple[str, ...], Score]:
    """The data, its options, and any figures beside the validation score."""
    if name == "beats":
        return np.load(options.data / "ecg5000.npz")["signals"][:4000], ("data=signals",), _nothing
    if name == "adult":
        return options.data / "adult-train.csv", ("data=table",), _nothing
    if name == "cifar":
        data = ImageSource(str(path := options.data / "cifar10-train.zip")).load()
        judge = Judge(data.validation.values(), data.train.values(), ["DINOv2"])
        return path, ("data=images",), lambda sampler: judge(sampler.sample(judge.count))
    if name not in TEXTURES:
        return *_paired_tasks.task(name, options.data, tuning=True)[:2], _nothing
    own, judged = (
        _texture_sets.task(name, options.data),
        runpy.run_path(str(options.judge))["judge"],
    )

    def score(sampler: Sampler) -> dict[str, float]:
        sides = sampler.sample(len(own.seen)), own.seen, own.seen
        return judged(*(side.reshape(*own.seen.shape, 1).astype(np.float32) for side in sides))

    return own.values, own.options, score


def _nothing(sampler: Sampler) -> dict[str, float]:
    return {}


def curve(name: str) -> None:
    (data, overrides, score), validate = task(name), Recorder._validate

    def validated(recorder: Recorder) -> float:
        state, found = recorder.state, validate(recorder)
        more = score(state.kind.sampler(state.average))
        show(f"{name}, step {state.step:,}", {"validation": found} | more)
        return found

    shutil.rmtree(run := options.runs / f"budget-{name}", ignore_errors=True)
    plain = f"run={run}", "log.gallery=false", "log.pictures=0", "evaluation.count=10"
    with mock.patch.object(Recorder, "_validate", validated):
        wgan.fit(data, [*overrides, *plain, f"train.steps={options.steps or STEPS[name]}"])


if __name__ == "__main__":
    arguments = parser(__doc__, list(STEPS))
    arguments.add_argument("--data", type=Path, required=True)
    arguments.add_argument("--judge", type=Path)
    arguments.add_argument("--steps", type=int)
    options = arguments.parse_args()
    if set(options.parts) & set(TEXTURES) and not options.judge:
        arguments.error("textures need --judge")
    for part in options.parts:
        curve(part)
