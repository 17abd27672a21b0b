"""One style for every figure. Figures are made without pyplot, so no display is needed."""

import contextlib
import math
import os
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL.Image import Image

from wgan._plots import GENERATED, REAL, SOURCE

PALETTE = (REAL, GENERATED, SOURCE, "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
_SETTINGS: Any = {
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in PALETTE]})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "savefig.dpi": 150,
    "pdf.fonttype": 42,
    "image.interpolation": "nearest",
    "text.parse_math": False,  # Column names may hold dollar signs.
    "text.usetex": False,
}


class Exhibit(NamedTuple):
    """A figure, or the frames of an animation, and how to read it."""

    name: str
    title: str
    caption: str
    content: Figure | list[Image]


@contextlib.contextmanager
def applied() -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(
    count: int, columns: int, width: float = 3.6, height: float = 2.7
) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    # The plain constrained layout can cut off the titles of panels with a fixed aspect.
    figure = Figure((columns * width, rows * height), layout="compressed")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def legend(figure: Figure, axes: Axes) -> None:
    """One legend above the whole figure, where it hides no data."""
    handles, labels = axes.get_legend_handles_labels()
    if labels:
        figure.legend(handles, labels, loc="outside upper center", ncols=3, markerscale=2)


def plain_log_labels(axes: Axes) -> None:
    """matplotlib writes them as mathematics, which this style does not parse."""
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(ticker.NullFormatter())
            low, high = axis.get_view_interval()
            if high < 100 * low:
                axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))


def sides(real: Any, fake: Any) -> list[tuple[str, str, Any]]:
    """The name, colour and values of the real side, if it is at hand, and of the generated one."""
    generated = ("generated", GENERATED, fake)
    return [generated] if real is None else [("real", REAL, real), generated]


def shorten(text: str, length: int = 24) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"


def shorten_apart(texts: list[str], length: int) -> list[str]:
    """Those that would then read alike keep the place where they differ instead."""
    short = [shorten(text, length) for text in texts]
    labels = []
    for text, label in zip(texts, short, strict=True):
        others = [
            other for other, cut in zip(texts, short, strict=True) if cut == label and other != text
        ]
        shared = max((len(os.path.commonprefix([text, item])) for item in others), default=0)  # noqa: RUF071
        tail = text[min(shared, len(text) - (length - 5)) :]
        labels.append(f"{text[:4]}…{shorten(tail, length - 5)}" if others else label)
    return labels


def spaced(items: list[int], count: int) -> list[int]:
    """At most `count` of the items, evenly spaced, with the first and the last."""
    return sorted({items[round(i * (len(items) - 1) / (count - 1))] for i in range(count)})
