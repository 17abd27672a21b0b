"""Compare settings on images at equal time, scored on test images.

fashion      the default, the plain networks and wgan_gp: five minutes, three seeds
cifar        the same on CIFAR-10, for ten minutes and one seed (needs --cifar)
long         the default on CIFAR-10 for ten and for thirty minutes (needs --cifar)
ablation     the default on Fashion-MNIST after one step, and without each of its parts
conditional  how often a classifier agrees with the requested label, after five minutes
flow         flow matching beside the default, for five minutes; its design is chosen first
objectives   every objective on Fashion-MNIST for two minutes, with a picture

Runs and their scores are kept under --runs, so that parts share them.
"""

import functools
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from _grid_rivals import Design, flow_matching
from _image_scores import Judge, classifier, fashion, through
from _shared import ROOT, meta, parser, show, train
from torch import Tensor

import wgan
from wgan._kinds._images import figures as images
from wgan._plots import style
from wgan.data import Array, Data, ImageSource

OBJECTIVES = sorted(path.stem for path in (ROOT / "configs/objective").iterdir())


def rates(name: str, generator: float, critic: float) -> str:
    return f"optimizer.name={name} optimizer.lr={generator} optimizer.critic_lr={critic}"


RIVALS = {
    "wgan_gp, Adam": f"objective=wgan_gp generator=conv {rates('adam', 0.003, 0.003)}",
    "wgan_gp, SOAP": f"objective=wgan_gp generator=conv {rates('soap', 0.002, 0.004)}",
    "wgan_gp, Muon": f"objective=wgan_gp generator=conv {rates('muon', 0.001, 0.003)}",
}
FLOWS = (
    Design((32, 64), blocks=1, places_in_a_batch=32 * 784, rate=0.002),
    Design((32, 64), blocks=2, places_in_a_batch=16 * 784, rate=0.001),
    Design((32, 64), blocks=2, places_in_a_batch=32 * 784, rate=0.003),
    Design((48, 96), blocks=1, places_in_a_batch=16 * 784, rate=0.002),
)
UNREGULARISED = "train.chroma_noise=0 train.augment=[] optimizer.weight_decay=0"
NO_TRANSPORT = "objective.terms.features.weight=0 objective.terms.hidden.weight=0"
ABLATIONS = {
    "one step": "train.steps=1",
    "no transport": NO_TRANSPORT,
    "no score": "objective.terms.score.weight=0",
    "no critic": (
        f"{NO_TRANSPORT} objective.terms.score.weight=0 "
        "objective.terms.samples._target_=wgan.objectives.Drift"
    ),
    "no sketch": "generator=conv generator.hidden=128 generator.depth=4",
}
SETTINGS = {
    "default": "",
    "released": f"generator=conv {rates('adam', 0.002, 0.002)} {UNREGULARISED}",
    "thirty minutes": "train.minutes=30",
    "conditional": "data.label=true",
    "no class gain": "data.label=true objective.class_gain=1",
    **RIVALS,
    **ABLATIONS,
    # Their rates were tuned with the plain generator.
    **{name: f"objective={name} generator=conv train.minutes=2" for name in OBJECTIVES},
    "critic_drift": "train.minutes=2",
}


@dataclass(eq=False)
class Task:
    folder: Path
    overrides: list[str]
    data: Data
    test: Array
    spaces: list[str]

    def run(self, setting: str, seed: int = 0) -> Path:
        overrides = [*self.overrides, *SETTINGS[setting].split(), f"seed={seed}"]
        name = "-".join([*setting.replace(",", "").split(), str(seed)])
        return train(self.folder / name, *overrides, "log.gallery=false")

    @functools.cached_property
    def on_test(self) -> Judge:
        return Judge(self.test, self.data.train.values(slice(len(self.test))), self.spaces)

    @functools.cached_property
    def on_validation(self) -> Judge:
        held_out = self.data.validation.values(slice(1000))
        return Judge(held_out, self.data.train.values(slice(len(held_out))), ["DINOv2"])

    def scores(self, setting: str, seed: int = 0, validation: bool = False) -> dict[str, float]:
        run = self.run(setting, seed)
        file = run.with_suffix(".validation.json" if validation else ".test.json")
        if not file.exists():
            judge = self.on_validation if validation else self.on_test
            figures = judge(wgan.load(run).sample(judge.count))
            file.write_text(json.dumps({"steps": meta(run)["steps"], **figures}))
        return json.loads(file.read_text())


def fashion_task(runs: Path) -> Task:
    test, spaces = fashion().test.values(slice(5000)), ["DINOv2", "ResNet-50", "classifier"]
    overrides = ["data=fashion_mnist", "train.minutes=5"]
    return Task(runs / "fashion", overrides, fashion(), test, spaces)


def cifar_task(runs: Path, source: Path, held_out: Path) -> Task:
    data = ImageSource(str(source)).load()
    test = ImageSource().load_like(held_out, data).values(slice(2000))
    overrides = ["data=images", f"data.path={source.resolve()}", "train.minutes=10"]
    return Task(runs / "cifar", overrides, data, test, ["DINOv2", "ResNet-50"])


def compare(task: Task, seeds: int) -> None:
    distances = {name: task.scores(name, validation=True)["DINOv2"] for name in RIVALS}
    show("on validation images", distances)
    for setting in ("default", "released", min(distances, key=distances.__getitem__)):
        rows = [task.scores(setting, seed) for seed in range(seeds)]
        for seed, row in enumerate(rows):
            show(f"{setting}, seed {seed}", row)
        show(f"{setting}, mean", {key: np.mean([row[key] for row in rows]) for key in rows[0]})
    show("one step", task.scores("one step"))
    show("subtracted, as real images score it", task.on_test.floor)


def agreement(run: Path) -> None:
    def predicted(values: Array) -> Tensor:
        return through(classifier(), values).argmax(1)

    loaded, test = wgan.load(run), fashion().test
    hits = [predicted(loaded.sample(1000, seed=label, label=label)) == label for label in range(10)]
    accuracy = (predicted(test.values()) == test.condition().labels).float().mean()
    show(run.name, {"generated": float(torch.cat(hits).float().mean()), "real": float(accuracy)})


def draw(runs: dict[str, Path], path: Path) -> None:
    with style.applied():
        figure, all_axes = style.panels(len(runs), 5, 1.7, 1.9)
        for axes, (name, run) in zip(all_axes, runs.items(), strict=True):
            images.show(axes, wgan.load(run).sample(25), name)
        figure.savefig(path)
    print(f"Drew {path}")


def against_flow(task: Task) -> None:
    def timed(name: str, sample: Callable[[int], Array]) -> None:
        start = time.perf_counter()
        samples = sample(quicker.on_test.count)
        show(name, {"seconds to sample": time.perf_counter() - start} | quicker.on_test(samples))

    trials = {
        design: task.on_validation(flow_matching(task.data, 45, 0, design)[0](1000, 8))["DINOv2"]
        for design in FLOWS
    }
    show("45 s, on validation images", {str(tuple(design)): v for design, v in trials.items()})
    quicker = replace(task, test=task.test[:2000], spaces=["DINOv2"])
    show("subtracted, as real images score it", quicker.on_test.floor)
    sample, steps = flow_matching(task.data, 300, 0, min(trials, key=trials.__getitem__))
    for passes in (1, 8, 50):
        timed(
            f"flow matching, {steps} steps, {passes} passes",
            functools.partial(sample, passes=passes),
        )
    run = wgan.load(task.run("default"))
    timed(f"default, {run.step} steps", run.sample)


def objectives(task: Task, picture: Path) -> None:
    quicker = replace(task, test=task.test[:2000], spaces=["DINOv2", "classifier"])
    for setting in OBJECTIVES:
        show(setting, quicker.scores(setting))
    show("subtracted, as real images score it", quicker.on_test.floor)
    draw({name: task.run(name) for name in OBJECTIVES}, picture)


def main() -> None:
    parts = ["fashion", "cifar", "long", "ablation", "conditional", "flow", "objectives"]
    arguments = parser(__doc__, parts)
    arguments.add_argument("--cifar", type=Path, nargs=2, metavar=("TRAIN", "TEST"))
    options = arguments.parse_args()
    if {"cifar", "long"} & set(options.parts) and not options.cifar:
        arguments.error("cifar and long need --cifar TRAIN TEST")
    clothes = fashion_task(options.runs)
    photographs = options.cifar and cifar_task(options.runs, *options.cifar)
    for part in options.parts:
        print(f"== {part}", flush=True)
        if part == "fashion":
            compare(clothes, seeds=3)
        elif part == "cifar":
            compare(photographs, seeds=1)
        elif part == "long":
            for setting in ("default", "thirty minutes"):
                show(setting, photographs.scores(setting))
        elif part == "ablation":
            for setting in ("default", *ABLATIONS):
                show(setting, clothes.scores(setting))
        elif part == "conditional":
            for setting, seed in ("conditional", 0), ("conditional", 1), ("no class gain", 0):
                agreement(clothes.run(setting, seed))
        elif part == "flow":
            against_flow(clothes)
        else:
            objectives(clothes, options.runs / "objectives.png")


if __name__ == "__main__":
    main()
