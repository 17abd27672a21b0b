"""Figures of samples that are larger than those of training, beside the original."""

import itertools
from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm

from wgan._kinds._grids import microstructure
from wgan._kinds._grids.figures.samples import (
    by_channel,
    frequency_unit,
    line_style,
    shown_channels,
)
from wgan._kinds._grids.preview import colour_power, shared_range
from wgan._kinds.base import Subject
from wgan._plots import style
from wgan._plots.style import Exhibit
from wgan._runs.painting import Paintings
from wgan.data import Array, GridSpec
from wgan.data._files.recordings.recording import timelines
from wgan.data._grids import rhythm
from wgan.data._grids.crops import Crops
from wgan.data._grids.phases import PhaseCodec

_WINDOWS = 8  # Along each axis of a large sample.
_LONGEST_SIDE, _VOLUME_SIDE, _LONGEST_SIGNAL, _SEGMENT = 512, 96, 2**17, 16_384
_CHANNELS = 3


def _painted(subject: Subject, size: tuple[int, ...]) -> Array:
    return Paintings(subject.sampler, 1, 0, None, None, size).whole()


def large_field(subject: Subject, spec: GridSpec) -> Exhibit:
    """For a volume, its middle slice across each axis."""
    side = _VOLUME_SIDE if spec.is_volume else min(_LONGEST_SIDE, _WINDOWS * min(spec.window))
    made = _painted(subject, (side,) * len(spec.window))
    made = made.reshape(*made.shape[1 : 1 + len(spec.window)], spec.channels)
    planes = {"generated": made}
    if spec.is_volume:
        planes = {f"generated, across axis {axis}": made.take(side // 2, axis) for axis in range(3)}
    store = subject.data.train.store if subject.data else None
    if isinstance(store, Crops):
        planes = {"real": store.excerpt(side), **planes}
    shown, width = shown_channels(spec)[:_CHANNELS], min(4.0, 7.8 / len(planes))
    figure, all_axes = style.panels(len(shown) * len(planes), len(planes), width, width + 0.2)
    for row, (channel, name) in enumerate(shown):
        in_row = all_axes[row * len(planes) : (row + 1) * len(planes)]
        drawn = made[..., channel].astype(float)
        scale = PowerNorm(colour_power(drawn), *shared_range(drawn), clip=True)
        for axes, (title, plane) in zip(in_row, planes.items(), strict=True):
            axes.imshow(plane[..., channel].astype(float), "cividis", scale)
            axes.set(xlim=(-0.5, side - 0.5), ylim=(side - 0.5, -0.5), xticks=[], yticks=[])
            axes.set(frame_on=False, title="" if row else title)
        in_row[0].set_ylabel(name if spec.channels > 1 else "")
    size, window = ("×".join(map(str, sides)) for sides in (made.shape[:-1], spec.window))
    caption = f"{'Slices through one volume' if spec.is_volume else 'One sample'} of {size}"
    caption += ", beside a corner of the data on the same scale" * ("real" in planes)
    return Exhibit(
        "large", "A large sample", f"{caption}. Training saw {window} at a time.", figure
    )


def long_signal(subject: Subject, spec: GridSpec) -> list[Exhibit]:
    """With its envelope spectrum."""
    (window,), data = spec.window, subject.data
    real = None if data is None else timelines(data.train, _LONGEST_SIGNAL)
    length = max(_WINDOWS * window, min(_LONGEST_SIGNAL, 256 * window))
    made = _painted(subject, (length,)).reshape(1, length, -1).astype(float)
    sides, shown = style.sides(real, list(made)), shown_channels(spec)[:_CHANNELS]
    figure, all_axes = style.panels(len(shown) * len(sides), 1, 7.5, 1.5)
    pairs = itertools.product(shown, sides)
    for axes, ((channel, name), (title, colour, signals)) in zip(all_axes, pairs, strict=True):
        drawn = [_first_stretch(signals[0], _WINDOWS * window)[:, channel] for *_, signals in sides]
        own = _first_stretch(signals[0], _WINDOWS * window)[:, channel]
        axes.plot(np.arange(len(own)) / (spec.rate or 1), own, color=colour, linewidth=0.5)
        axes.update_datalim([(0, bound(np.concatenate(drawn))) for bound in (np.min, np.max)])
        axes.set_title(f"{title}, {name}" if spec.channels > 1 else title, loc="left")
        axes.set(xlim=(0, _WINDOWS * window / (spec.rate or 1)))
    all_axes[-1].set_xlabel("seconds" if spec.rate else "step")
    caption = f"{_WINDOWS * window:,} steps in one piece. Training saw {window:,} at a time."
    return [Exhibit("large", "A long sample", caption, figure), _envelopes(spec, sides)]


def _first_stretch(signal: Array, rows: int) -> Array:
    return signal[: min(rows, int(np.append(np.isnan(signal[:, 0]), True).argmax()))]


def _envelopes(spec: GridSpec, sides: list[tuple[str, str, list[Array]]]) -> Exhibit:
    unit, factor = frequency_unit(spec)
    figure, panels = by_channel(spec, unit)
    segment = min(_SEGMENT, 32 * spec.window[0], *(len(signals[0]) for *_, signals in sides))
    for name, colour, signals in sides:
        frequencies, power = rhythm.mean_spectrum([*map(rhythm.envelope, signals)], segment)
        slow = (frequencies > 0) & (frequencies <= 6 / spec.window[0])
        for channel, axes in panels:
            line = factor * frequencies[slow], power[slow, channel]
            axes.plot(*line, color=colour, label=name, linestyle=line_style(name), linewidth=1)
            axes.set(yscale="log" if line[1].any() else "linear", ylabel="power")
            style.plain_log_labels(axes)
    style.legend(figure, panels[0][1])
    caption = "The spectrum of the signal's strength. Impacts that repeat show as a peak."
    return Exhibit("envelopes", "Envelope spectra", caption, figure)


def phases(codec: PhaseCodec, real: Array | None, fake: Array) -> Exhibit:
    names = [style.shorten(name, 11) for name in codec.phase_names()]
    pairs = [f"{first}–{second}" for first, second in itertools.combinations(names, 2)]
    figure, (shares, apart, touching) = style.panels(3, 3, 2.6, 2.7)
    sides = style.sides(real, fake)
    for place, (name, colour, values) in enumerate(sides):
        found = microstructure.phases_of(values, codec)
        for axes, summary in (
            (shares, microstructure.fractions),
            (touching, microstructure.contacts),
        ):
            heights = summary(found, len(names))
            left = np.arange(len(heights)) + 0.4 * place - 0.2 * (len(sides) - 1)
            axes.bar(left, heights, 0.4, color=colour, label=name)
        curves = microstructure.two_point(found, len(names))
        apart.plot(curves.T, color=colour, linestyle=line_style(name))
    for name, curve in zip(names, curves, strict=True):
        apart.annotate(f" {name}", (len(curve) - 1, curve[-1]), va="center")
    for axes, title, labels in ((shares, "fractions", names), (touching, "contacts", pairs)):
        crowded = len("".join(labels)) > 24
        axes.set_xticks(
            range(len(labels)), labels if len(labels) <= 15 else [], rotation=90 * crowded
        )
        axes.set_title(title)
    touching.set_visible(len(pairs) > 1)
    apart.set(title="two-point correlations", xlabel="distance")
    style.legend(figure, shares)
    caption = (
        "Each phase's share of the places, and the chance that two places at a distance both have "
        "it." + " Contacts are each pair's share of the borders." * (len(pairs) > 1)
    )
    return Exhibit("phases", "Phases", caption, figure)


def simulation(metrics: dict[str, dict[str, Any]]) -> Exhibit:
    """From the figures of an evaluation."""
    titles = {
        "interface": "borders per place",
        "chord": "mean chord",
        "connected": "connected share",
    }
    titles["fraction_spread"] = "spread of fractions, by side"
    figure, all_axes = style.panels(4, 2, 3.9, 2.4)
    for axes, (group, title) in zip(all_axes, titles.items(), strict=True):
        prefixes = ("interface", "triple_points") if group == "interface" else group
        shown = {name: entry for name, entry in metrics.items() if name.startswith(prefixes)}
        for place, (name, colour, key) in enumerate(style.sides("real", "value")):
            heights = [np.nan if entry[key] is None else entry[key] for entry in shown.values()]
            axes.bar(
                np.arange(len(shown)) + 0.4 * place - 0.2, heights, 0.4, color=colour, label=name
            )
        labels = [
            name.rpartition("/")[2].replace(" along ", ", ").replace("_", " ") for name in shown
        ]
        axes.set_xticks(range(len(labels)), labels, rotation=90 * (len("".join(labels)) > 40))
        axes.set_title(title)
    style.legend(figure, all_axes[0])
    caption = (
        "Measured in one large sample, and in the data where that can show it. A phase is "
        "connected where it joins two opposite faces. The last table has the numbers."
    )
    return Exhibit("simulation", "What a simulation depends on", caption, figure)
