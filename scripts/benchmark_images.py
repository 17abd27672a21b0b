"""Compare settings on images at equal time, scored on test images.

fashion      the default, the plain networks and wgan_gp: five minutes, three seeds
ablation     the default on Fashion-MNIST after one step, and without each of its parts
conditional  how often a classifier agrees with the requested label, after five minutes
flow         flow matching beside the default, for five minutes; its design is chosen first
objectives   every objective on Fashion-MNIST for two minutes, with a picture

These need --data, a folder with NAME-train.zip and NAME-test.zip for clothes and cifar10:

clothes      photographs at 64 pixels for ten minutes; after one step, and without transport
cifar10      the same at 32 pixels, and the wgan_gp that `rivals` chooses
rivals       CIFAR-10 from nothing: critic=conv, the plain networks and wgan_gp
few          100 photographs of clothes for ten minutes: is any sample a copy?
picture      clothes at 128 pixels with classes, for --minutes; it draws each class in a column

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
from PIL import Image
from torch import Tensor
from torch.nn import functional

import wgan
from wgan._kinds._images import figures as images
from wgan._kinds._images.preview import grid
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
    "from nothing": "critic=conv",
    "no drift": "objective.terms.maps.weight=0 objective.terms.colours.weight=0",
    "plain": f"generator=conv {rates('adam', 0.002, 0.002)} {UNREGULARISED}",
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


def photographs_task(runs: Path, folder: Path, name: str, size: int) -> Task:
    source = ImageSource(str((folder / f"{name}-train.zip").resolve()), size=size)
    data = source.load()
    test = source.load_like(folder / f"{name}-test.zip", data).values(slice(2000))
    overrides = ["data=images", f"data.path={source.path}", f"data.size={size}", "train.minutes=10"]
    return Task(runs / name, overrides, data, test, ["ResNet-50"])


def fashion_task(runs: Path) -> Task:
    test, spaces = fashion().test.values(slice(5000)), ["DINOv2", "ResNet-50", "classifier"]
    overrides = ["data=fashion_mnist", "train.minutes=5"]
    return Task(runs / "fashion", overrides, fashion(), test, spaces)


def compare(task: Task, ours: str, seeds: int) -> None:
    distances = {name: task.scores(name, validation=True)["DINOv2"] for name in RIVALS}
    show("on validation images", distances)
    for setting in (ours, "plain", min(distances, key=distances.__getitem__)):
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


def objectives(task: Task, path: Path) -> None:
    quicker = replace(task, test=task.test[:2000], spaces=["DINOv2", "classifier"])
    for setting in OBJECTIVES:
        show(setting, quicker.scores(setting))
    show("subtracted, as real images score it", quicker.on_test.floor)
    draw({name: task.run(name) for name in OBJECTIVES}, path)


def with_controls(task: Task, *rivals: str) -> None:
    for setting in ("default", "one step", "no drift", *rivals):
        show(setting, task.scores(setting))
    show("subtracted, as real images score it", task.on_test.floor)


def nearest_shifted(images: Array, training: Array) -> Tensor:
    """Each one's least root mean square difference to a training image, moved or mirrored."""
    margin = images.shape[1] // 8
    known, queries = (torch.tensor(side).permute(0, 3, 1, 2).float() for side in (training, images))
    known, middles = torch.cat([known, known.flip(3)]), queries[..., margin:-margin, margin:-margin]
    energies = functional.conv2d(known.square(), torch.ones_like(middles[:1]))
    squares = (energies - 2 * functional.conv2d(known, middles)).amin((0, 2, 3))
    return ((squares + middles.square().sum((1, 2, 3))).clamp(min=0) / middles[0].numel()).sqrt()


def few(task: Task) -> None:
    task.folder.mkdir(parents=True, exist_ok=True)
    np.save(file := task.folder / "hundred.npy", task.data.train.values(slice(100)))
    options = "data=images", f"data.path={file}", "log.gallery=false"
    run = wgan.load(train(task.folder / "hundred", *options))
    training = run._trained.data.train.values()
    copies = np.roll(training[:20], (3, 5), (1, 2))[:, :, ::-1].copy()
    sets = {"samples": run.sample(500), "test images": task.test[:500], "planted copies": copies}
    print(f"Samples come from step {run.step} of {meta(run.path)['steps']}.")
    for name, values in sets.items():
        gaps = nearest_shifted(values, training)
        show(name, {"least": gaps.min(), "1%": gaps.quantile(0.01), "median": gaps.median()})


def picture(task: Task, minutes: float) -> None:
    options = *task.overrides, "data.label=true", f"train.minutes={minutes}", "log.gallery=false"
    run = wgan.load(train(task.folder / "picture", *options))
    rows = np.stack([run.sample(3, seed, name) for seed, name in enumerate(run.classes)], 1)
    Image.fromarray(grid(np.concatenate(rows), len(run.classes))).save(task.folder / "classes.jpg")
    print(f"Drew {task.folder / 'classes.jpg'} after {run.step} steps: {', '.join(run.classes)}")


def main() -> None:
    def photographs(name: str, size: int) -> Task:
        if options.data is None:
            arguments.error("this part needs --data FOLDER")
        return photographs_task(options.runs, options.data, name, size)

    def drawings() -> Task:
        return fashion_task(options.runs)

    def ablation() -> None:
        task = drawings()
        for setting in ("default", *ABLATIONS):
            show(setting, task.scores(setting))

    def conditional() -> None:
        for setting, seed in ("conditional", 0), ("conditional", 1), ("no class gain", 0):
            agreement(drawings().run(setting, seed))

    def rivals() -> None:
        task = replace(photographs("cifar10", 32), spaces=["DINOv2", "ResNet-50"])
        compare(replace(task, folder=options.runs / "rivals"), "from nothing", seeds=1)

    parts: dict[str, Callable[[], None]] = {
        "fashion": lambda: compare(drawings(), "default", seeds=3),
        "ablation": ablation,
        "conditional": conditional,
        "flow": lambda: against_flow(drawings()),
        "objectives": lambda: objectives(drawings(), options.runs / "objectives.png"),
        "clothes": lambda: with_controls(photographs("clothes", 64)),
        "cifar10": lambda: with_controls(photographs("cifar10", 32), "wgan_gp, SOAP"),
        "rivals": rivals,
        "few": lambda: few(photographs("clothes", 64)),
        "picture": lambda: picture(photographs("clothes", 128), options.minutes),
    }
    arguments = parser(__doc__, list(parts))
    arguments.add_argument("--data", type=Path)
    arguments.add_argument("--minutes", type=float, default=120)
    options = arguments.parse_args()
    for part in options.parts:
        print(f"== {part}", flush=True)
        parts[part]()


if __name__ == "__main__":
    main()
