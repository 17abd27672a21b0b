"""Figures for images."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageOps

from wgan._kinds import conditions
from wgan._kinds._images.preview import grid
from wgan._kinds.base import Subject
from wgan._metrics.neighbours import Embedding, nearest_in, quick_search
from wgan._plots import style
from wgan._plots.style import Exhibit
from wgan._runs.sampler import Sampler
from wgan._runtime import randomness
from wgan.data import Array, Data
from wgan.models import SketchGenerator, Source

_PER_ROW = 12


def gallery(subject: Subject, embedding: Callable[[Data], Embedding]) -> Iterator[Exhibit]:
    real, fake = subject.real_and_fake(64)
    yield comparison(real, fake)
    if subject.sampler.spec.classes:
        yield by_class(subject.sampler)
    for name, settings, rows in conditions.along_each(subject.sampler, 7, _PER_ROW):
        figure = _rows(rows, [f"{setting:.3g}" for setting in settings])
        yield Exhibit(name.replace(" ", "-"), f"Along {name}", conditions.CAPTION, figure)
    yield interpolations(subject.sampler)
    if subject.snapshots:
        yield from progress(subject.snapshots)
    if subject.data is not None:
        yield neighbours(subject.data, embedding(subject.data), fake[:_PER_ROW])


def show(axes: Axes, images: Array, title: str = "", columns: int | None = None) -> None:
    axes.imshow(grid(images, columns))
    axes.set(title=title, xticks=[], yticks=[], frame_on=False)


def _rows(rows: Sequence[Array], names: Sequence[str]) -> Figure:
    height, width = (side + 2 for side in rows[0].shape[1:3])
    figure, (axes,) = style.panels(1, 1, 7.5, 0.2 + min(12, 0.56 * len(rows) * height / width))
    show(axes, np.concatenate(rows), columns=len(rows[0]))
    middles = (np.arange(len(names)) + 0.5) * height
    axes.set_yticks(middles, [style.shorten(name, 16) for name in names])
    axes.tick_params(length=0)
    return figure


def comparison(real: Array | None, fake: Array) -> Exhibit:
    sides = style.sides(real, fake)
    figure, all_axes = style.panels(len(sides), 2, 3.75, 3.9)
    for axes, (name, _, images) in zip(all_axes, sides, strict=True):
        show(axes, images, name)
    caption = "Training images and generated ones, drawn at random; none was picked by eye."
    return Exhibit("samples", "Real against generated", caption, figure)


def by_class(sampler: Sampler) -> Exhibit:
    classes = sampler.spec.classes[:20]
    rows = [
        sampler.generate(sampler.draw(_PER_ROW, randomness.stream(0, "classes"), name))
        for name in classes
    ]
    caption = "One requested class in each row, and the same noise in each column."
    return Exhibit("classes", "By class", caption, _rows(rows, classes))


def interpolations(sampler: Sampler) -> Exhibit:
    noise, condition, _ = sampler.draw(12, randomness.stream(0, "interpolations"))
    angles, rows = torch.linspace(0, math.pi / 2, _PER_ROW)[:, None], []
    for row, (start, end) in enumerate(noise.chunk(6)):
        path = angles.cos() * start + angles.sin() * end  # Stays standard normal all the way.
        rows.append(sampler.generate(Source(path, condition[[row] * _PER_ROW])))
    caption = "Each row moves between two noise vectors, as run.generate gives it."
    if isinstance(sampler.generator, SketchGenerator):
        caption += " A sudden change is where the noise picks another of the generator's Gaussians."
    return Exhibit("interpolations", "Interpolations", caption, _rows(rows, []))


def progress(snapshots: dict[int, Array]) -> Iterator[Exhibit]:
    steps = style.spaced(list(snapshots), 8)
    names = [f"step {step:,}" for step in steps]
    figure = _rows([snapshots[step][:_PER_ROW] for step in steps], names)
    yield Exhibit("progress", "Samples over training", "The same noise in each column.", figure)
    frames = []
    for step, images in snapshots.items():
        picture = Image.fromarray(grid(images))
        picture = ImageOps.contain(picture, (480, 480), Image.Resampling.NEAREST)
        frames.append(ImageOps.expand(picture, (0, 18, 0, 0), "white"))
        ImageDraw.Draw(frames[-1]).text((2, 2), f"step {step:,}", "black")
    yield Exhibit("training", "Training, animated", "The same noise in each frame.", frames)


def neighbours(data: Data, embed: Embedding, fake: Array) -> Exhibit:
    searched = quick_search(data.train)
    rows = nearest_in(data.train, embed, embed(fake), searched)[1][:, 0].numpy()
    caption = (
        f"Under each sample, the closest in pixels of {searched:,} training "
        "images. Near twins would mean memorising."
    )
    figure = _rows([fake, data.train.values(rows)], ["generated", "nearest real"])
    return Exhibit("neighbours", "Nearest training images", caption, figure)
