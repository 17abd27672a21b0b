"""Paired data after two minutes, beside one step and the same network trained by squared error.

downscale  rain, from four times coarser; beside bicubic interpolation, with no value below 0
forecast   ETTh1, 24 hours from 48; beside ridge regression with resampled residuals
hole       rain with a hole of 12×12; beside biharmonic interpolation, within the known range
gap        an ECG with a gap of 64; beside linear interpolation
peaks      made-up fields with two peaks, against their known shares

Every baseline is an ensemble: each interpolation gets training residuals from like places.
--data is a folder with rain.npz, ecg_long.npz and ETTh1.csv.
"""

import shutil
from pathlib import Path

import numpy as np
import xarray
from _paired_tasks import NAMES, Task, task, upper_share
from _shared import meta, parser, show

import wgan
from wgan.data import Array
from wgan.objectives import Batch, Loss, Objective

MEMBERS = 32
WITHOUT_THE_CRITIC = [
    f"objective.terms.{key}=0" for key in ("hidden.weight", "score.weight", "score.critic_weight")
]
WITHOUT_OCTAVES = ["objective.terms.octaves.weight=0", "objective.terms.energy.repulsion=1"]
SETTINGS = {
    "default": [],
    "one-step": ["train.steps=1"],
    "no-critic": [],
    "energy-alone": [],
    "squared-error": [
        "objective.terms.energy.weight=0",
        "objective.terms.squares._target_=__main__.SquaredError",
    ],
}


class SquaredError(Objective):
    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss((fake.samples - real.samples).square().mean())


def figures(members: Array, own: Task) -> dict[str, float]:
    """The CRPS is that of these very members, without a correction for their number."""
    count = len(members)
    misses = np.sort([((member - own.truth) / own.units)[own.scored] for member in members], 0)
    apart = np.tensordot(2 * np.arange(count) + 1 - count, misses, 1) / count**2
    found = {"CRPS": np.abs(misses).mean() - apart.mean()}
    if count > 1:
        variance = misses.var(0, ddof=1).mean() * (count + 1) / count
        low, high = np.quantile(misses, [0.1, 0.9], 0, method="weibull")  # These hold 80% in law.
        found["spread over error"] = (variance / np.square(misses.mean(0)).mean()) ** 0.5
        found["80% band"] = ((low <= 0) & (high >= 0)).mean()
    return found


def octaves(fields: Array) -> Array:
    """The power in each. A window keeps the fields' edges out of the finest."""
    window, cycles = np.hanning(34)[1:-1], np.fft.fftfreq(32, 1 / 32)
    centred = fields - fields.mean((1, 2), keepdims=True)
    power = (np.abs(np.fft.fft2(centred * np.outer(window, window))) ** 2).mean(0)
    octave = np.digitize(np.hypot(cycles[:, None], cycles), [1, 2, 4, 8, 16])
    return np.bincount(octave.ravel(), power.ravel())[1:]


def through_netcdf(own: Task, folder: Path, settings: list[str]) -> tuple[wgan.Run, Array]:
    """Downscaling as a scientist does it, from files to a file."""
    files = [
        folder.with_name(f"{folder.name}-{part}.nc") for part in ("fine", "coarse", "new", "out")
    ]
    folder.parent.mkdir(parents=True, exist_ok=True)
    for file, values in zip(files, (*own.data, own.inputs), strict=False):
        places = (np.arange(values.shape[1]) + 0.5) * 32 / values.shape[1]
        grid = {"time": np.arange(len(values)), "y": places, "x": places}
        xarray.DataArray(values, grid, name="rain", attrs={"units": "mm/h"}).to_netcdf(file)
    run = wgan.fit(files[0], [*settings, f"data.given={files[1]}"])
    run.write_samples(files[3], MEMBERS, given=files[2], overwrite=True)
    return run, xarray.load_dataarray(files[3]).values


def particulars(name: str, run: wgan.Run, members: Array, own: Task) -> dict[str, float]:
    if name == "downscale":
        powers = octaves(members.reshape(-1, 32, 32)) / octaves(own.truth)
        tail = np.quantile(members, 0.999) / np.quantile(own.truth, 0.999)
        found = {f"power from {2**octave} cycles": power for octave, power in enumerate(powers)}
        dry = {"dry": (members == 0).mean(), "truly dry": (own.truth == 0).mean()}
        return found | {"99.9th percentile": tail} | dry
    if name != "peaks":
        return {}
    inputs = own.inputs[np.argsort(upper_share(own.inputs))[10::20]]
    offsets = run.sample(1000, given=inputs) - inputs.repeat(4, 1).repeat(4, 2)
    upper, lower = (np.abs(offsets - sign).mean((2, 3)) < 0.3 for sign in (1, -1))
    errors = upper.mean(0) - upper_share(inputs), lower.mean(0) - 1 + upper_share(inputs)
    return {"worst share": np.abs(errors).max(), "in a peak": (upper | lower).mean()}


def measure(name: str) -> None:
    own = task(name, options.data, tuning=bool(options.overrides))
    baseline = figures(own.baseline, own)
    show(f"{name}, baseline", baseline)
    for setting in options.settings:
        folder = options.runs / f"{name}-{setting}-{options.seed}"
        shutil.rmtree(folder, ignore_errors=True)
        fixed = f"run={folder}", f"seed={options.seed}", "log.gallery=false"
        settings = [*own.options, *fixed, *SETTINGS[setting], *options.overrides]
        if setting not in ("default", "one-step") and "data.given=true" in own.options:
            settings += WITHOUT_THE_CRITIC + ([] if setting == "no-critic" else WITHOUT_OCTAVES)
        if name == "downscale":
            run, members = through_netcdf(own, folder, settings)
        else:
            run = wgan.fit(own.data, settings)
            members = run.sample(MEMBERS, given=own.inputs)
        found = figures(members, own)
        found["over the baseline"] = found["CRPS"] / baseline["CRPS"]
        found |= {"steps": meta(folder)["steps"], "sampled step": run.step}
        show(
            f"{name}, {setting}, seed {options.seed}", found | particulars(name, run, members, own)
        )


if __name__ == "__main__":
    arguments = parser(__doc__, list(NAMES))
    arguments.add_argument("--data", type=Path, required=True)
    arguments.add_argument("--settings", nargs="+", choices=list(SETTINGS), default=list(SETTINGS))
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--overrides", nargs="+", default=[], help="for tuning")
    options = arguments.parse_args()
    for name in options.parts:
        measure(name)
