"""Figures for a map."""

from collections.abc import Iterator

import numpy as np

from wgan._kinds._points.figures import View
from wgan._kinds._points.figures import columns as single_columns
from wgan._kinds._points.preview import column_names
from wgan._plots import REAL, SOURCE, style
from wgan._plots.style import Exhibit
from wgan._runs.sampler import Sampler
from wgan.data import Array

_ARROWS = 50


def gallery(
    sampler: Sampler, source: Array, target: Array, linear: Array, moved: Array
) -> Iterator[Exhibit]:
    view = View(sampler, np.concatenate([source[:1000], target[:1000]]))
    figure, (axes,) = style.panels(1, 1, 5.5, 5.2)
    for name, colour, rows in ("source", SOURCE, source), ("target", REAL, target):
        view.scatter(axes, rows, real=True, size=8).set(color=colour, label=name)
    starts, ends = (view.project(rows[:_ARROWS]) for rows in (source, moved))
    arrows = *starts.T, *(ends - starts).T
    axes.quiver(*arrows, angles="xy", scale_units="xy", scale=1, width=0.003, zorder=3)
    view.frame(axes)
    style.legend(figure, axes)
    caption = "Each arrow leads from a row of the source to where the map puts it."
    yield Exhibit("moves", "Where rows go", caption, figure)

    figure, all_axes = style.panels(3, 3, 2.9, 3.5)
    maps = {"no map": source, "the linear map": linear, "this run": moved}
    for axes, (title, rows) in zip(all_axes, maps.items(), strict=True):
        view.scatter(axes, target, real=True, size=3).set(label="target")
        view.scatter(axes, rows, real=False, size=3).set(label="source, moved")
        view.frame(axes, title)
    style.legend(figure, all_axes[0])
    caption = "Under a good map, the two colours mix everywhere."
    yield Exhibit("samples", "Beside no map and the linear one", caption, figure)
    yield single_columns(column_names(sampler.spec), target, moved, source)
