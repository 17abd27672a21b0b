"""Figures for signals and fields."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageOps

from wgan._kinds import conditions
from wgan._kinds.base import Subject
from wgan._kinds.grids import statistics
from wgan._kinds.grids.preview import colour_power, shared_range
from wgan._plots import GENERATED, style
from wgan._plots.style import Exhibit
from wgan._runs.sampler import Sampler
from wgan._runtime import randomness
from wgan.data._base import Array
from wgan.data._grids.samples import channel_names
from wgan.data._spec import GridSpec, Spec

_CHANNELS, _CURVES, _TILES = 8, 6, 3
Column = tuple[str, str, Array]  # A title, a colour, and samples.


def gallery(subject: Subject, preview: Callable[[Array, Array], Array]) -> Iterator[Exhibit]:
    sampler, spec = subject.sampler, subject.sampler.spec
    real, fake = subject.real_and_fake(int(np.clip(2**22 // np.prod(spec.shape), 8, 2000)))
    yield comparison(spec, real, fake)
    sides = [
        (*side[:2], statistics.channels_first(side[2], spec)) for side in style.sides(real, fake)
    ]
    yield spectra(spec, sides)
    if len(spec.shape) == 2:
        yield autocorrelations(spec, sides)
    yield values(spec, sides)
    if spec.classes:
        yield by_class(sampler)
    for name, settings, rows in conditions.along_each(sampler, 5, _CURVES):
        columns = [(f"{at:.3g}", GENERATED, row) for at, row in zip(settings, rows, strict=True)]
        yield Exhibit(
            name.replace(" ", "-"), f"Along {name}", conditions.CAPTION, _table(spec, columns, 1)
        )
    if subject.snapshots and real is not None:
        frames = []
        for step, samples in subject.snapshots.items():
            picture = Image.fromarray(preview(real, samples))
            frames.append(ImageOps.expand(picture, (0, 16, 0, 0), "white"))
            ImageDraw.Draw(frames[-1]).text((2, 2), f"step {step:,}", "black")
        caption = "Real samples on the left, and generated ones from the same noise in each frame."
        yield Exhibit("training", "Training, animated", caption, frames)


def _shown(spec: Spec) -> list[tuple[int, str]]:
    names = channel_names(spec)
    return [(i, style.shorten(names[i], 18)) for i in style.spaced([*range(len(names))], _CHANNELS)]


def _table(spec: Spec, columns: Sequence[Column], tiles: int) -> Figure:
    """A row for each channel, on one scale. A column has curves, or so many `tiles` of fields."""
    shown, is_signal = _shown(spec), len(spec.shape) == 2
    columns = [(*column[:2], statistics.channels_first(column[2], spec)) for column in columns]
    if not is_signal:
        columns = [
            (*column[:2], column[2][i:])
            for column in columns
            for i in range(min(tiles, len(column[2])))
        ]
    width = 7.5 / len(columns)
    height = 2.6 if len(shown) == 1 else 1.3
    if not is_signal:
        width = min(width, 2.0)
        height = float(np.clip(0.85 * width * spec.shape[1] / spec.shape[2], 0.7, 3)) + 0.25
    figure, all_axes = style.panels(len(shown) * len(columns), len(columns), width, height)
    for row, (channel, name) in enumerate(shown):
        in_row = all_axes[row * len(columns) : (row + 1) * len(columns)]
        drawn = np.concatenate([samples[:_CURVES, channel] for *_, samples in columns])
        low, high = shared_range(drawn)
        scale = PowerNorm(colour_power(drawn), low, high, clip=True)
        for axes, (title, colour, samples) in zip(in_row, columns, strict=True):
            axes.set_title(style.shorten(title, 14) if row == 0 else "")
            if is_signal:
                curves = samples[: _CURVES if spec.shape[1] <= 512 else 2, channel]
                axes.plot(curves.T, color=colour, linewidth=0.8, alpha=0.8)
                axes.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))
                axes.set_xlabel("step")
                axes.label_outer()
            else:
                image = axes.imshow(samples[0, channel], "cividis", scale)
                axes.set(xticks=[], yticks=[], frame_on=False)
        in_row[0].set_ylabel(name)
        if not is_signal:
            ticks = scale.inverse(np.linspace(0, 1, 3))
            figure.colorbar(image, ax=in_row, aspect=10, pad=0.02, ticks=ticks, format="{x:.3g}")
    return figure


def comparison(spec: Spec, real: Array | None, fake: Array) -> Exhibit:
    count, kind = len(_shown(spec)), "curves" if len(spec.shape) == 2 else "fields"
    caption = f"Training {kind} and generated ones, drawn at random, in the data's units."
    if spec.shape[0] > 1:
        caption += f" Each row is one of {count} of the {spec.shape[0]} channels."
    if kind == "fields":
        caption += " The colour scale is stretched at its low end if most values lie there."
    figure = _table(spec, style.sides(real, fake), _TILES)
    return Exhibit("samples", "Real against generated", caption, figure)


def by_class(sampler: Sampler) -> Exhibit:
    columns = [
        (
            name,
            GENERATED,
            sampler.generate(*sampler.draw(_CURVES, randomness.stream(0, "classes"), name)),
        )
        for name in sampler.spec.classes[:6]
    ]
    caption = "One requested class in each column, with the same noise."
    return Exhibit("classes", "By class", caption, _table(sampler.spec, columns, 1))


def _by_channel(spec: Spec, xlabel: str) -> tuple[Figure, list[tuple[int, Axes]]]:
    shown = _shown(spec)
    width, height = (3.75, 2.8) if len(shown) < 3 else (2.5, 2.0)
    figure, all_axes = style.panels(len(shown), 3, width, height)
    for axes, (_, name) in zip(all_axes, shown, strict=True):
        axes.set(title=name, xlabel=xlabel)
    return figure, [(channel, axes) for (channel, _), axes in zip(shown, all_axes, strict=True)]


def spectra(spec: Spec, sides: Sequence[Column]) -> Exhibit:
    assert isinstance(spec, GridSpec)
    figure, panels = _by_channel(spec, "cycles a step")
    for name, colour, samples in sides:
        frequencies, power = statistics.radial_spectra(samples, spec.periodic)
        for channel, axes in panels:
            axes.plot(frequencies, power[channel], color=colour, label=name, linestyle=_line(name))
            axes.set(xscale="log", yscale="log" if power[channel].any() else "linear")
            style.plain_log_labels(axes)
    style.legend(figure, panels[0][1])
    directions = ", over all directions" * (len(spec.shape) > 2)
    caption = f"The mean power at each frequency{directions}. The curves should coincide."
    return Exhibit("spectra", "Spectra", caption, figure)


def autocorrelations(spec: Spec, sides: Sequence[Column]) -> Exhibit:
    figure, panels = _by_channel(spec, "lag")
    lags = min(48, spec.shape[1] // 2)
    for name, colour, samples in sides:
        levels, changes = (
            statistics.autocorrelations(x, lags) for x in (samples, np.diff(samples))
        )
        for channel, axes in panels:
            axes.plot(levels[channel], color=colour, label=name, linestyle=_line(name))
            axes.plot(changes[channel], ".", color=colour, markersize=7 if name == "real" else 4)
    style.legend(figure, panels[0][1])
    caption = "Lines are for the levels, and dots for the changes from step to step."
    return Exhibit("autocorrelations", "Autocorrelations", caption, figure)


def values(spec: Spec, sides: Sequence[Column]) -> Exhibit:
    figure, panels = _by_channel(spec, "value")
    for channel, axes in panels:
        low, high = shared_range(sides[0][2][:, channel])
        edges = np.linspace(low - (high - low) / 40, high + (high - low) / 40, 43)
        for name, colour, samples in sides:
            shares = np.histogram(samples[:, channel], edges)[0] / samples[:, channel].size
            axes.stairs(shares, edges, color=colour, label=name)
        is_skewed = colour_power(sides[0][2][:, channel]) < 1
        axes.set(yscale="log" if is_skewed else "linear", ylabel="share")
        axes.locator_params(axis="x", nbins=3)
        style.plain_log_labels(axes)
    style.legend(figure, panels[0][1])
    return Exhibit("values", "Values", "Each channel's histogram, over all places.", figure)


def _line(name: str) -> str:
    return "-" if name == "real" else "--"


def panel(axes: Axes, subject: Subject) -> None:
    samples = statistics.channels_first(subject.sampler.sample(_CURVES), subject.sampler.spec)
    if samples.ndim == 3:
        axes.plot(samples[:, 0].T, color=GENERATED, linewidth=0.8)
    else:
        axes.imshow(samples[0, 0], "cividis", PowerNorm(colour_power(samples[:, 0])))
        axes.set(xticks=[], yticks=[])
