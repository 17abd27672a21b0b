"""Figures for tables."""

import csv
import io
import itertools
from collections.abc import Iterator

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from PIL import Image, ImageDraw

from wgan._kinds._table import metrics
from wgan._kinds._table.preview import column_bars
from wgan._kinds.base import Subject
from wgan._plots import GENERATED, REAL, style
from wgan._plots.page import Listing, Part
from wgan._plots.style import Exhibit
from wgan.data import Array
from wgan.data._files.tables.column import DAY, Column
from wgan.data._table.codec import TableCodec
from wgan.data._table.frames import to_csv

_PER_FIGURE = 18
_MAX_COLUMNS = 108
_MAX_BARS = 10
_CLOCK_STEPS = (1, 5, 30, 60, 300, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, DAY)


def gallery(codec: TableCodec, subject: Subject) -> Iterator[Part]:
    real, fake = subject.real_and_fake(4000)
    yield from columns(codec, real, fake)
    header, *rows = csv.reader(io.StringIO(to_csv(codec.columns, fake[:10])))
    yield Listing("Generated rows", "Ten rows that the model made.", header, rows)
    if real is not None:
        yield from pairs(codec, real, fake)
        if subject.snapshots:
            yield progress(codec, real[:1000], subject.snapshots)


def _label_ticks(axis: Axis, column: Column) -> None:
    if column.kind in ("time", "duration"):
        low, high = axis.get_view_interval()
        step = next(
            (clock_step for clock_step in _CLOCK_STEPS if 3 * clock_step >= high - low), None
        )
        axis.set_major_locator(ticker.MultipleLocator(step or DAY * ((high - low) // (2 * DAY))))
        axis.set_major_formatter(lambda at, _: _clock(round(at), seconds=high - low <= 90))
        return
    if column.kind != "date":
        axis.set_major_formatter(ticker.ScalarFormatter(useOffset=False))
        return
    low, high = axis.get_view_interval()
    unit = "Y" if high - low > 2000 * DAY else "D" if high - low > 5 * DAY else "m"
    axis.set_major_locator(ticker.FixedLocator([low + (high - low) * at for at in (0.2, 0.75)]))
    axis.set_major_formatter(
        lambda at, _: np.datetime_as_string(np.datetime64(int(at), "s"), unit).replace("T", "\n")  # type: ignore[call-overload]
    )


def _clock(at: int, seconds: bool) -> str:
    text = f"{'−' if at < 0 else ''}{abs(at) // 3600}:{abs(at) // 60 % 60:02}"
    return f"{text}:{abs(at) % 60:02}" if seconds else text


def distribution(
    axes: Axes, codec: TableCodec, index: int, real: Array | None, fake: Array
) -> None:
    column = codec.columns[index]
    sides = [(name, colour, rows[:, index]) for name, colour, rows in style.sides(real, fake)]
    axes.set_title(style.shorten(column.name, 28))
    if column.numeric:
        _histogram(axes, column, sides)
    else:
        _bars(axes, [*column.categories, "(missing)"], sides)


def _bars(axes: Axes, names: list[str], sides: list[tuple[str, str, Array]]) -> None:
    codes = [np.nan_to_num(values, nan=len(names) - 1).astype(int) for *_, values in sides]
    shares = [np.bincount(code, minlength=len(names)) / len(code) for code in codes]
    order = np.argsort(-shares[0], kind="stable")
    shown = order[np.sum(shares, 0)[order] > 0][:_MAX_BARS]
    places = np.arange(len(shown))
    for offset, ((name, colour, _), share) in enumerate(zip(sides, shares, strict=True)):
        axes.barh(places + 0.4 * offset - 0.2, share[shown], 0.4, color=colour, label=name)
    axes.set_yticks(places, style.shorten_apart([names[code] for code in shown], 14), fontsize=7)
    axes.set(xlabel="share of rows", ylim=(len(shown) - 0.4, -0.6))


def _histogram(axes: Axes, column: Column, sides: list[tuple[str, str, Array]]) -> None:
    known = [values[~np.isnan(values)] for *_, values in sides]
    distinct = np.unique(np.concatenate(known))
    bins = int(np.clip(len(known[0]) ** 0.5, 8, 30))
    edges = np.histogram_bin_edges(distinct, bins)
    if column.kind == "integer" and len(distinct) and np.ptp(distinct) < 200:
        stride = np.ceil((np.ptp(distinct) + 1) / bins)  # Equally many integers in each bar.
        edges = np.arange(distinct[0] - 0.5, distinct[-1] + stride, stride)
    for (name, colour, values), part in zip(sides, known, strict=True):
        heights = np.histogram(part, edges)[0] / len(values)
        width = 0 if name == "real" else 1.5
        axes.stairs(heights, edges, color=colour, label=name, fill=name == "real", linewidth=width)
    label: str = column.kind if column.kind in ("date", "time", "duration") else "value"
    if column.missing is not None:
        label += f" (missing: {' / '.join(f'{np.isnan(v).mean():.0%}' for *_, v in sides)})"
    axes.set(xlabel=label, ylabel="share of rows")
    axes.locator_params(nbins=3)
    _label_ticks(axes.xaxis, column)


def columns(codec: TableCodec, real: Array | None, fake: Array) -> Iterator[Exhibit]:
    used = codec.varying
    for start in range(0, min(len(used), _MAX_COLUMNS), _PER_FIGURE):
        part = used[start : start + _PER_FIGURE]
        figure, all_axes = style.panels(len(part), 3, 2.6, 2.0)
        for axes, index in zip(all_axes, part, strict=True):
            distribution(axes, codec, index, real, fake)
        style.legend(figure, all_axes[0])
        caption = (
            "How often each value occurs, in real and in generated rows; the two should match. "
            f"A category shows its {_MAX_BARS} commonest values."
        )
        title = "Columns"
        if len(used) > _PER_FIGURE:
            title += f" {start + 1} to {start + len(part)} of {len(used)}"
        yield Exhibit(f"columns-{start // _PER_FIGURE + 1}", title, caption, figure)


def pairs(codec: TableCodec, real: Array, fake: Array) -> Iterator[Exhibit]:
    used = codec.varying[:30]
    shown, real, fake = [codec.columns[index] for index in used], real[:, used], fake[:, used]
    count = min(len(real), len(fake))  # Cramér's V depends on the number of rows.
    real, fake = real[:count], fake[:count]
    matrices = [metrics.dependence(shown, values, real) for values in (real, fake)]
    figure, all_axes = style.panels(2, 2, 3.9, 4.0)
    names = style.shorten_apart([column.name for column in shown], 16)
    for axes, matrix, title in zip(all_axes, matrices, ("real", "generated"), strict=True):
        image = axes.imshow(matrix, cmap="cividis", vmin=0, vmax=1, aspect="auto")
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
        axes.set_yticks(range(len(names)), names if title == "real" else [], fontsize=7)
        axes.set_title(title)
    figure.colorbar(image, ax=all_axes, label="Cramér's V", shrink=0.7)
    caption = "How strongly two columns depend on each other, from 0 to 1. The maps should match."
    yield Exhibit("dependence", "Pairwise dependence", caption, figure)

    numeric = [index for index, column in enumerate(shown) if column.numeric]
    strongest = sorted(itertools.combinations(numeric, 2), key=lambda pair: -matrices[0][pair])[:6]
    if strongest:
        figure, all_axes = style.panels(len(strongest), 3, 2.6, 2.4)
        for axes, pair in zip(all_axes, strongest, strict=True):
            # Rings around dots, so that neither hides the other where they coincide.
            (x, y), (made_x, made_y) = real[:400, pair].T, fake[:400, pair].T
            axes.scatter(x, y, s=5, c=REAL, linewidths=0, zorder=3, label="real")
            axes.scatter(
                made_x, made_y, 18, "none", edgecolors=GENERATED, linewidths=0.7, label="generated"
            )
            xlabel, ylabel = (style.shorten(shown[index].name) for index in pair)
            axes.set(xlabel=xlabel, ylabel=ylabel)
            axes.locator_params(nbins=3)
            for axis, index in zip((axes.xaxis, axes.yaxis), pair, strict=True):
                _label_ticks(axis, shown[index])
        style.legend(figure, all_axes[0])
        caption = "The most dependent pairs of numeric columns."
        yield Exhibit("pairs", "Pairs of numbers", caption, figure)


def progress(codec: TableCodec, real: Array, snapshots: dict[int, Array]) -> Exhibit:
    frames = [Image.fromarray(column_bars(codec, real, values)) for values in snapshots.values()]
    for step, frame in zip(snapshots, frames, strict=True):
        ImageDraw.Draw(frame).text((110, 0), f"step {step:,}", "black")
    caption = "Each column's shares by decile or category; the last bar is for missing values."
    return Exhibit("training", "Training, animated", caption, frames)
