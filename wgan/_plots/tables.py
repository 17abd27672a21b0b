"""Figures for tables."""

import itertools
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from PIL import Image, ImageDraw

from wgan._metrics import tables
from wgan._metrics.evaluation import varying_columns
from wgan._plots import style, thumbnails
from wgan._plots.style import Exhibit
from wgan._plots.thumbnails import GENERATED, REAL
from wgan.data import Data
from wgan.data._base import Array
from wgan.data._table.codec import TableCodec
from wgan.data._table.column import Column

_PER_FIGURE = 18
_MAX_COLUMNS = 108
_MAX_BARS = 10


def _readable(column: Column, values: Array) -> Array:
    return values / (365.2425 * 86400) + 1970 if column.kind == "date" else values


def distribution(axes: Axes, column: Column, real: Array | None, fake: Array) -> None:
    sets = [("generated", GENERATED, fake)]
    sets = sets if real is None else [("real", REAL, real), *sets]
    axes.set_title(style.shorten(column.name, 28))
    if not column.numeric:
        codes = [
            np.nan_to_num(values, nan=len(column.categories)).astype(int) for *_, values in sets
        ]
        shares = [
            np.bincount(each, minlength=len(column.categories) + 1) / len(each) for each in codes
        ]
        order = np.argsort(-shares[0], kind="stable")
        shown = order[np.sum(shares, 0)[order] > 0][:_MAX_BARS]
        for offset, ((name, colour, _), share) in enumerate(zip(sets, shares, strict=True)):
            axes.barh(
                np.arange(len(shown)) + 0.4 * offset - 0.2,
                share[shown],
                0.4,
                color=colour,
                label=name,
            )
        names = [*column.categories, "(missing)"]
        axes.set_yticks(
            range(len(shown)), [style.shorten(names[code], 14) for code in shown], fontsize=7
        )
        axes.set(xlabel="share of rows", ylim=(len(shown) - 0.4, -0.6))
        return
    known = [_readable(column, values[~np.isnan(values)]) for *_, values in sets]
    distinct = np.unique(np.concatenate(known))
    bins = int(np.clip(len(known[0]) ** 0.5, 8, 30))
    edges = np.histogram_bin_edges(distinct, bins)
    if column.kind == "integer" and len(distinct) and np.ptp(distinct) < 200:
        stride = np.ceil((np.ptp(distinct) + 1) / bins)  # Equally many integers in each bar.
        edges = np.arange(distinct[0] - 0.5, distinct[-1] + stride, stride)
    for (name, colour, values), part in zip(sets, known, strict=True):
        heights = np.histogram(part, edges)[0] / len(values)
        axes.stairs(
            heights,
            edges,
            color=colour,
            label=name,
            fill=name == "real",
            linewidth=1.5 * (name != "real"),
        )
    missing = " / ".join(f"{np.isnan(values).mean():.0%}" for *_, values in sets)
    label = "year" if column.kind == "date" else "value"
    axes.set(
        ylabel="share of rows",
        xlabel=label + f" (missing: {missing})" * (column.missing is not None),
    )
    axes.locator_params(nbins=3)
    axes.ticklabel_format(axis="x", useOffset=False)


def columns(codec: TableCodec, real: Array | None, fake: Array) -> Iterator[Exhibit]:
    used = varying_columns(codec)
    for start in range(0, min(len(used), _MAX_COLUMNS), _PER_FIGURE):
        part = used[start : start + _PER_FIGURE]
        figure, all_axes = style.panels(len(part), 3, 2.6, 2.0)
        for axes, index in zip(all_axes, part, strict=True):
            distribution(
                axes, codec.columns[index], None if real is None else real[:, index], fake[:, index]
            )
        style.legend(figure, all_axes[0])
        caption = (
            f"The two should match. Of a category, the {_MAX_BARS} commonest values are shown."
        )
        title = (
            f"Columns {start + 1} to {start + len(part)} of {len(used)}"
            if len(used) > _PER_FIGURE
            else "Columns"
        )
        yield Exhibit(f"columns-{start // _PER_FIGURE + 1}", title, caption, figure)


def pairs(codec: TableCodec, real: Array, fake: Array) -> Iterator[Exhibit]:
    used = varying_columns(codec)[:30]
    shown, real, fake = [codec.columns[index] for index in used], real[:, used], fake[:, used]
    count = min(len(real), len(fake))  # Cramér's V depends on the number of rows.
    real, fake = real[:count], fake[:count]
    matrices = [tables.dependence(shown, values, real) for values in (real, fake)]
    figure, all_axes = style.panels(2, 2, 3.9, 4.0)
    names = [style.shorten(column.name, 16) for column in shown]
    for axes, matrix, title in zip(all_axes, matrices, ("real", "generated"), strict=True):
        image = axes.imshow(matrix, cmap="cividis", vmin=0, vmax=1, aspect="auto")
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
        axes.set_yticks(range(len(names)), names if title == "real" else [], fontsize=7)
        axes.set_title(title)
    figure.colorbar(image, ax=all_axes, label="Cramér's V", shrink=0.7)
    caption = (
        "How strongly each two columns depend on one another, from 0 to 1. The two maps "
        "should match."
    )
    yield Exhibit("dependence", "Pairwise dependence", caption, figure)

    numeric = [index for index, column in enumerate(shown) if column.numeric]
    strongest = sorted(itertools.combinations(numeric, 2), key=lambda pair: -matrices[0][pair])[:6]
    if strongest:
        figure, all_axes = style.panels(len(strongest), 3, 2.6, 2.4)
        for axes, pair in zip(all_axes, strongest, strict=True):
            for values, colour, name in ((real, REAL, "real"), (fake, GENERATED, "generated")):
                x, y = (_readable(shown[index], values[:600, index]) for index in pair)
                axes.scatter(x, y, s=6, c=colour, alpha=0.6, linewidths=0, label=name)
            axes.set(
                xlabel=style.shorten(shown[pair[0]].name), ylabel=style.shorten(shown[pair[1]].name)
            )
            axes.locator_params(nbins=3)
        style.legend(figure, all_axes[0])
        yield Exhibit(
            "pairs", "Pairs of numbers", "The most dependent pairs of numeric columns.", figure
        )


def progress(data: Data, real: Array, snapshots: dict[int, Array]) -> Exhibit:
    frames = [
        Image.fromarray(thumbnails.preview(data, real, values)) for values in snapshots.values()
    ]
    for step, frame in zip(snapshots, frames, strict=True):
        ImageDraw.Draw(frame).text((110, 0), f"step {step:,}", "black")
    caption = "Each column's shares by decile or category; the last bar is for missing values."
    return Exhibit("training", "Training, animated", caption, frames)
