"""Compare objectives on images at equal time, scored on test images.

fashion      the default against wgan_gp, tuned with SOAP and with Adam, five minutes each
conditional  how often a classifier agrees with the requested label, after five minutes
cifar        the default against the tuned wgan_gp, ten minutes each (needs --cifar)
objectives   every objective on Fashion-MNIST for --minutes, with a picture
"""

import functools
from collections.abc import Callable
from pathlib import Path

import torch
from _shared import meta, parser, show, train
from torch import Tensor, nn

import wgan
from wgan._kinds.images import figures as images
from wgan._metrics.distances import frechet
from wgan._metrics.neighbours import fidelity_and_variety
from wgan._plots import style
from wgan.data import Data, FashionMnist, ImageSource
from wgan.data._base import Array
from wgan.models._pretrained import FrozenFeatures

RIVALS = ("critic_drift", "wgan_gp")
TUNED_ADAM = "optimizer.name=adam", "optimizer.lr=0.003", "optimizer.critic_lr=0.003"
OBJECTIVES = sorted(
    path.stem for path in (Path(__file__).parents[1] / "configs/objective").iterdir()
)
Space = Callable[[Tensor], Tensor]


@functools.cache
def fashion() -> Data:
    return FashionMnist(label=True).load()


@functools.cache
def classifier() -> nn.Sequential:
    """A small network trained for two epochs on the real training images."""
    torch.manual_seed(0)
    data, layers = fashion(), []
    for inputs, outputs in ((1, 16), (16, 48)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
    model = nn.Sequential(
        *layers, nn.Flatten(), nn.Linear(48 * 49, 128), nn.ReLU(), nn.Linear(128, 10)
    )
    batches = [slice(start, start + 100) for start in range(0, len(data.train), 100)] * 2
    optimiser = torch.optim.Adam(model.to(memory_format=torch.channels_last).parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, len(batches))
    for rows in batches:
        optimiser.zero_grad()
        logits = model(data.codec.encode(data.train.values(rows)))
        nn.functional.cross_entropy(logits, data.train.condition(rows).labels).backward()
        optimiser.step()
        schedule.step()
    return model


@torch.no_grad()
def through(space: Space, values: Array) -> Tensor:
    pixels = torch.tensor(values).permute(0, 3, 1, 2) / 127.5 - 1
    return torch.cat([space(block) for block in pixels.split(125)])


def compare(runs: dict[str, Path], test: Array, real: Array, spaces: dict[str, Space]) -> None:
    reference = {name: through(space, test) for name, space in spaces.items()}
    for name, run in {**runs, "real data": None}.items():
        samples = real if run is None else wgan.load(run).sample(len(test))
        figures = {} if run is None else {"steps": meta(run)["steps"]}
        for key, space in spaces.items():
            features = through(space, samples)
            figures[f"Fréchet {key}"] = frechet(reference[key], features)
            figures[f"recall {key}"] = fidelity_and_variety(reference[key], features)["recall"]
        show(name, figures)


def pretrained(side: int) -> dict[str, Space]:
    names = {"DINOv2": "facebook/dinov2-small", "ResNet-50": "microsoft/resnet-50"}
    return {key: FrozenFeatures(name, side) for key, name in names.items()}


def agreement(run: Path) -> None:
    def predicted(values: Array) -> Tensor:
        return through(classifier(), values).argmax(1)

    loaded, test = wgan.load(run), fashion().test
    hits = [predicted(loaded.sample(1000, seed=label, label=label)) == label for label in range(10)]
    accuracy = (predicted(test.values()) == test.condition().labels).float().mean()
    show("agreement", {"generated": float(torch.cat(hits).float().mean()), "real": float(accuracy)})


def draw(runs: dict[str, Path], path: Path) -> None:
    with style.applied():
        figure, all_axes = style.panels(len(runs), 5, 1.7, 1.9)
        for axes, (name, run) in zip(all_axes, runs.items(), strict=True):
            images.show(axes, wgan.load(run).sample(25), name)
        figure.savefig(path)
    print(f"Drew {path}")


def main() -> None:
    arguments = parser(__doc__, ["fashion", "conditional", "cifar", "objectives"])
    arguments.add_argument("--cifar", type=Path, nargs=2, metavar=("TRAIN", "TEST"))
    arguments.add_argument("--minutes", type=float, default=0.5)
    options = arguments.parse_args()

    def trained(part: str, names: list[str] | tuple[str, ...], *overrides: str) -> dict[str, Path]:
        folders = {name: options.runs / part / name for name in names}
        return {
            n: train(f, f"objective={n}", "log.gallery=false", *overrides)
            for n, f in folders.items()
        }

    for part in options.parts:
        print(f"== {part}", flush=True)
        if part == "cifar":
            if not options.cifar:
                arguments.error("cifar needs --cifar TRAIN TEST")
            source, held_out = options.cifar
            runs = trained(
                part, RIVALS, "data=images", f"data.path={source.resolve()}", "train.minutes=10"
            )
            data = ImageSource(str(source)).load()
            test = ImageSource().load_like(held_out, data).values(slice(2000))
            compare(runs, test, data.train.values(slice(len(test))), pretrained(32))
        elif part == "conditional":
            agreement(trained(part, RIVALS[:1], "data=fashion_mnist", "data.label=true")[RIVALS[0]])
        elif part == "fashion":
            task, rows = ("data=fashion_mnist", "train.minutes=5"), slice(5000)
            runs = trained(part, RIVALS, *task)
            runs["wgan_gp, Adam"] = trained("adam", ["wgan_gp"], *task, *TUNED_ADAM)["wgan_gp"]
            spaces = pretrained(28) | {"classifier": classifier()[:-1]}
            compare(runs, fashion().test.values(rows), fashion().train.values(rows), spaces)
        else:
            runs = trained(
                part, OBJECTIVES, "data=fashion_mnist", f"train.minutes={options.minutes}"
            )
            spaces, rows = {"DINOv2": FrozenFeatures("facebook/dinov2-small", 28)}, slice(1000)
            compare(runs, fashion().test.values(rows), fashion().train.values(rows), spaces)
            draw(runs, options.runs / "objectives.png")


if __name__ == "__main__":
    main()
