"""Signals and fields that look alike everywhere, learned from random weights.

quality  each of --sets with each of --settings, judged against its test region
phases   the fractions, contacts and two-point correlations of sofc, painted at 1024×1024
volume   ten volumes of 128³ from one slice of berea, beside the scan's own
cells    periodic volumes of 128³ from sofc and electrode: seams, borders and chosen fractions

--data is a folder with gravel, berea, rain, bearing, ecg_long, sofc and electrode as npz files.
--judge names a file with a function judge(samples, test, train) that returns figures.
"""

import runpy
import sys
from pathlib import Path

import numpy as np
from _grid_rivals import Design, flow_matching
from _shared import cost_of, meta, parser, show, train
from _texture_sets import JUDGED, Task, task
from numpy.lib.stride_tricks import sliding_window_view

import wgan
from wgan._kinds._grids import microstructure
from wgan.data import Array

SETS = "gravel", "berea", "rain", "bearing", "ecg_long", "sofc"
SETTINGS = {
    "default": [],
    "one-step": ["train.steps=1"],
    "no-transport": ["objective.terms.hidden.weight=0", "objective.terms.marginals.weight=0"],
    "wgan_gp": ["objective=wgan_gp"],
    "twenty-minutes": ["train.minutes=20", "evaluation.use=last"],
    "long": ["train.steps=30000", "evaluation.use=last"],
    "ten-times": ["train.steps=80000"],
}


def trained(name: str, values: Array, setting: str, *overrides: str) -> wgan.Run:
    folder = options.runs / f"{name}-{setting}-{options.seed}"
    if not (file := options.runs / f"{name}.npy").exists():
        options.runs.mkdir(parents=True, exist_ok=True)
        np.save(file, values)
    fixed = f"data.path={file}", f"seed={options.seed}", "log.gallery=false"
    if options.steps:
        fixed += (f"train.steps={options.steps}",)
    if setting == "no-transport" and "data=signals" in overrides:
        overrides += ("objective.terms.changes.weight=0",)
    return wgan.load(train(folder, *overrides, *fixed, *SETTINGS[setting]))


def default_run(name: str) -> tuple[Task, wgan.Run]:
    own = task(name, options.data)
    return own, trained(name, own.values, "default", *own.options)


def judged(samples: Array, own: Task) -> dict[str, float]:
    judge = runpy.run_path(str(options.judge))["judge"]
    sides = samples, own.test, own.seen
    return judge(*(side.reshape(*own.test.shape, 1).astype(np.float32) for side in sides))


def quality() -> None:
    for name in options.sets:
        own = task(name, options.data)
        for setting in options.settings:
            if setting == "real":
                samples, facts = own.seen, {}
            elif setting == "flow":
                data = trained(name, own.values, "one-step", *own.options)._trained.data
                sample, steps = flow_matching(data, 60 * own.minutes, options.seed, Design())
                samples, facts = sample(JUDGED, 32), {"steps": steps}
            else:
                run = trained(name, own.values, setting, *own.options)
                samples = run.sample(JUDGED)
                facts = {"steps": meta(run.path)["steps"], "sampled step": run.step}
            show(f"{name}, {setting}, seed {options.seed}", judged(samples, own) | facts)


def two_point(phases: Array, phase: int, axis: int) -> Array:
    lines = np.moveaxis(phases == phase, axis, 0)
    return np.array([(lines[: len(lines) - lag] & lines[lag:]).mean() for lag in range(33)])


def phases() -> None:
    own, run = default_run("sofc")
    sides = own.values, run.sample(1, size=(1024, 1024))[0]
    summaries = {
        "fractions": lambda field: microstructure.fractions(field, 3),
        "contacts": lambda field: microstructure.contacts(field[None].astype(int), 3),
        "two-point": lambda field: [two_point(field, k, axis) for k in range(3) for axis in (0, 1)],
    }
    errors = {name: np.abs(np.subtract(*map(of, sides))).max() for name, of in summaries.items()}
    show(f"sofc, largest errors, seed {options.seed}", errors)


def volume() -> None:
    section = task("berea", options.data).values[0]
    overrides = "data=fields", "data.window=32", "data.volume=true"
    run = trained("section", section, "default", *overrides)
    due = (two_point(section, 1, 0) + two_point(section, 1, 1)) / 2
    with np.load(options.data / "berea.npz") as file:
        cubes = sliding_window_view(file["volume"], (128,) * 3)[::128, ::128, ::128]
    print(f"The slice's porosity is {section.mean():.3f}.")
    made = [run.sample(1, size=(128,) * 3, seed=seed)[0] for seed in range(10)]
    for name, volumes in ("generated", made), ("the scan", cubes.reshape(-1, 128, 128, 128)):
        errors = [max(np.abs(two_point(v, 1, k) - due).max() for k in range(3)) for v in volumes]
        for figure, values in ("porosity", np.mean(volumes, (1, 2, 3))), ("two-point", errors):
            summary = {"mean": np.mean(values), "least": min(values), "most": max(values)}
            show(f"{figure}, {name}, seed {options.seed}", summary)
        joined = [microstructure.connected_shares(v == 1) for v in volumes]
        show(f"connected share of the pores, {name}", {"mean": np.mean(joined)})


def cells() -> None:
    for name in ("sofc", "electrode"):
        with np.load(options.data / f"{name}.npz") as file:
            picture = file["field"]
        overrides = "data=fields", "data.window=32", "data.volume=true"
        run = trained(f"{name}-volume", picture, options.volumes, *overrides)
        (cell,) = run.sample(1, size=(128,) * 3, periodic=True)
        seams = np.mean([cell.take(0, axis) != cell.take(-1, axis) for axis in range(3)])
        figures = {
            "steps": run.step,
            "seams over interface": seams / microstructure.interface(cell[None]),
        }
        for measure in (microstructure.interface, microstructure.triple_points):
            figures[f"{measure.__name__} over real"] = measure(cell[None]) / measure(picture[None])
        values, counts = np.unique(picture, return_counts=True)
        misses = []
        for turn in range(3):
            wanted = counts / picture.size + np.roll([0.1, -0.1, 0], turn)
            (cell,) = run.sample(1, size=(128,) * 3, periodic=True, fractions=wanted)
            misses.append(np.abs([(cell == value).mean() for value in values] - wanted).max())
        show(f"{name}, seed {options.seed}", figures | {"worst fraction": max(misses)})
        show("  evaluate", cost_of([sys.executable, "-m", "wgan.evaluate", f"run={run.path}"]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, phases, volume, cells)}
    arguments = parser(__doc__, list(parts))
    arguments.add_argument("--data", type=Path, required=True)
    arguments.add_argument("--judge", type=Path)
    arguments.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    usual = ["real", "flow", *SETTINGS]
    arguments.add_argument("--settings", nargs="+", choices=usual, default=usual[:-3])
    arguments.add_argument("--volumes", choices=SETTINGS, default="default", help="for cells")
    arguments.add_argument("--steps", type=int, help="in place of the minutes, on a busy machine")
    arguments.add_argument("--seed", type=int, default=0)
    options = arguments.parse_args()
    if "quality" in options.parts and not options.judge:
        arguments.error("quality needs --judge")
    for name in options.parts:
        parts[name]()
