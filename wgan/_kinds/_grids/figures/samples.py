"""Figures of signals and fields at the size of the training samples."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from wgan._kinds import conditions
from wgan._kinds._grids import statistics
from wgan._kinds._grids.preview import colour_power, shared_range
from wgan._kinds.base import Subject
from wgan._plots import GENERATED, style
from wgan._plots.style import Exhibit
from wgan._runs.sampler import Sampler
from wgan._runtime import randomness
from wgan.data import Array, GridSpec
from wgan.data._grids.samples import channel_names

_CHANNELS, _CURVES, _TILES = 8, 6, 3
Column = tuple[str, str, Array]  # A title, a colour, and samples.


def shown_channels(spec: GridSpec) -> list[tuple[int, str]]:
    names = channel_names(spec)
    return [(i, style.shorten(names[i], 18)) for i in style.spaced([*range(len(names))], _CHANNELS)]


def _table(spec: GridSpec, columns: Sequence[Column], tiles: int) -> Figure:
    """A row for each channel, on one scale. A column has curves, or so many `tiles` of fields."""
    shown, is_signal = shown_channels(spec), len(spec.shape) == 2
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
        height = float(np.clip(0.85 * width * spec.shape[-2] / spec.shape[-1], 0.7, 3)) + 0.25
    figure, all_axes = style.panels(len(shown) * len(columns), len(columns), width, height)
    for row, (channel, name) in enumerate(shown):
        in_row = all_axes[row * len(columns) : (row + 1) * len(columns)]
        drawn = np.concatenate([samples[:_CURVES, channel] for *_, samples in columns])
        low, high = shared_range(drawn)
        scale = PowerNorm(1 if spec.phases else colour_power(drawn), low, high, clip=True)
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


def comparison(spec: GridSpec, real: Array | None, fake: Array) -> Exhibit:
    count, kind = len(shown_channels(spec)), ("curves", "fields", "slices")[len(spec.window) - 1]
    caption = f"Training {kind} and generated ones, drawn at random, in the data's units."
    if spec.channels > 1:
        caption += f" Each row is one of {count} of the {spec.channels} channels."
    if kind != "curves" and not spec.phases:
        caption += " The colour scale is stretched at its low end if most values lie there."
    figure = _table(spec, style.sides(real, fake), _TILES)
    return Exhibit("samples", "Real against generated", caption, figure)


def conditional(sampler: Sampler, spec: GridSpec) -> Iterator[Exhibit]:
    columns = []
    for name in spec.classes[:6]:
        drawn = sampler.draw(_CURVES, randomness.stream(0, "classes"), name)
        columns.append((name, GENERATED, sampler.generate(drawn)))
    if columns:
        caption = "One requested class in each column, with the same noise."
        yield Exhibit("classes", "By class", caption, _table(spec, columns, 1))
    for name, settings, rows in conditions.along_each(sampler, 5, _CURVES):
        columns = [(f"{at:.3g}", GENERATED, row) for at, row in zip(settings, rows, strict=True)]
        figure = _table(spec, columns, 1)
        yield Exhibit(name.replace(" ", "-"), f"Along {name}", conditions.CAPTION, figure)


def frequency_unit(spec: GridSpec) -> tuple[str, float]:
    """Its name, and how many of it make one cycle a step."""
    return ("Hz", spec.rate) if spec.rate else ("cycles a step", 1.0)


def by_channel(spec: GridSpec, xlabel: str) -> tuple[Figure, list[tuple[int, Axes]]]:
    shown = shown_channels(spec)
    width, height = (3.75, 2.8) if len(shown) < 3 else (2.5, 2.0)
    figure, all_axes = style.panels(len(shown), 3, width, height)
    for axes, (_, name) in zip(all_axes, shown, strict=True):
        axes.set(title=name, xlabel=xlabel)
    return figure, [(channel, axes) for (channel, _), axes in zip(shown, all_axes, strict=True)]


def spectra(spec: GridSpec, sides: Sequence[Column]) -> Exhibit:
    unit, factor = frequency_unit(spec)
    figure, panels = by_channel(spec, unit)
    for name, colour, samples in sides:
        frequencies, power = statistics.radial_spectra(samples, spec.periodic)
        for channel, axes in panels:
            axes.plot(
                factor * frequencies,
                power[channel],
                color=colour,
                label=name,
                linestyle=line_style(name),
            )
            axes.set(xscale="log", yscale="log" if power[channel].any() else "linear")
            style.plain_log_labels(axes)
    style.legend(figure, panels[0][1])
    directions = ", over all directions" * (len(spec.shape) > 2)
    caption = f"The mean power at each frequency{directions}. The curves should coincide."
    return Exhibit("spectra", "Spectra", caption, figure)


def autocorrelations(spec: GridSpec, sides: Sequence[Column]) -> Exhibit:
    figure, panels = by_channel(spec, "lag")
    lags = min(48, spec.shape[1] // 2)
    for name, colour, samples in sides:
        levels, changes = (
            statistics.autocorrelations(x, lags) for x in (samples, np.diff(samples))
        )
        for channel, axes in panels:
            axes.plot(levels[channel], color=colour, label=name, linestyle=line_style(name))
            axes.plot(changes[channel], ".", color=colour, markersize=7 if name == "real" else 4)
    style.legend(figure, panels[0][1])
    caption = "Lines are for the levels, and dots for the changes from step to step."
    return Exhibit("autocorrelations", "Autocorrelations", caption, figure)


def values(spec: GridSpec, sides: Sequence[Column]) -> Exhibit:
    figure, panels = by_channel(spec, "value")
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


def line_style(name: str) -> str:
    return "-" if name == "real" else "--"


def panel(axes: Axes, subject: Subject) -> None:
    spec = subject.sampler.spec
    assert isinstance(spec, GridSpec)
    samples = statistics.channels_first(subject.sampler.sample(_CURVES), spec)
    if samples.ndim == 3:
        axes.plot(samples[:, 0].T, color=GENERATED, linewidth=0.8)
    else:
        axes.imshow(samples[0, 0], "cividis", PowerNorm(colour_power(samples[:, 0])))
        axes.set(xticks=[], yticks=[])
