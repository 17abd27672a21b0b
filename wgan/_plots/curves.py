"""Figures from the log: losses, time and memory."""

import array
import collections
from collections.abc import Iterable, Iterator

import numpy as np
from matplotlib.axes import Axes

from wgan._plots import GENERATED, REAL, style
from wgan._plots.style import Exhibit
from wgan.data import Array

Log = dict[str, Array]  # For each key, rows of (step, value).
_MEMORY = {
    "memory/rss_bytes": "process",
    "memory/gpu_allocated_bytes": "GPU, allocated",
    "memory/gpu_reserved_bytes": "GPU, reserved",
    "memory/gpu_peak_bytes": "GPU, peak",
}


def collect(rows: Iterable[dict[str, float]]) -> Log:
    columns: dict[str, array.array[float]] = collections.defaultdict(lambda: array.array("d"))
    for row in rows:
        for key, value in row.items():
            columns[key].extend((row["step"], value))
    return {key: np.array(values).reshape(-1, 2) for key, values in columns.items()}


def _smoothed(axes: Axes, series: Array, scale: float = 1.0) -> None:
    """The median and the middle 80% over windows of steps."""
    windows = np.array_split(series * [1, scale], min(len(series), 120))
    steps = [window[:, 0].mean() for window in windows]
    low, middle, high = np.array([np.quantile(w[:, 1], [0.1, 0.5, 0.9]) for w in windows]).T
    axes.fill_between(steps, low, high, alpha=0.25, linewidth=0)
    axes.plot(steps, middle)
    axes.set_xlabel("step")


def draw_levels(axes: Axes, log: Log) -> None:
    """Those of the start and of real data, which show how large a change of the score is."""
    for name, label, colour in (("start", "the start", "0.45"), ("real", "real data", REAL)):
        if f"validation/{name}" in log:
            axes.axhline(log[f"validation/{name}"][0, 1], color=colour, linestyle="--", label=label)


def _quality(log: Log) -> Exhibit:
    figure, (axes,) = style.panels(1, 1, 6, 2.8)
    axes.plot(*log["validation/score"].T, ".-", color=GENERATED, label="the model")
    draw_levels(axes, log)
    axes.set(xlabel="step", ylabel="validation score")
    figure.legend(loc="outside right upper")
    caption = "The validation score; lower is better. "
    if "validation/real" in log:
        axes.set_ylim(bottom=min(axes.get_ylim()[0], 0))
        caption += "Training should bring it from the start's level down to that of real data."
    else:
        caption += "Real data has no level of its own in this score."
    return Exhibit("quality", "Quality over training", caption, figure)


def _losses(log: Log, exact_cost: str | None) -> Exhibit:
    names = {key: key.removeprefix("loss/") for key in log if key.startswith("loss/")}
    whole = {
        key: f"{names.pop(key)}'s loss" for key in ("loss/generator", "loss/critic") if key in log
    }
    shown = whole | (
        {key: f"term: {name}" for key, name in names.items()} if len(names) > 1 else {}
    )
    figure, all_axes = style.panels(len(shown), 3, 7.5 / min(3, max(2, len(shown))), 2.2)
    for axes, (key, name) in zip(all_axes, shown.items(), strict=True):
        _smoothed(axes, log[key])
        axes.set_title(name)
    meaning = "A debiased transport term settles around zero, and can be negative."
    if exact_cost:
        meaning = f"The loss is the exact transport cost ({exact_cost}) between two batches, "
        meaning += "so it stays above zero."
        all_axes[0].set_title("Wasserstein distance")
        if (log["loss/generator"][:, 1] > 0).all():
            all_axes[0].set_yscale("log")
            style.plain_log_labels(all_axes[0])
    elif "loss/critic" in log:
        meaning = "The two networks play against each other, so neither loss need fall."
    terms = " Terms are shown without their weights." * (len(shown) > len(whole))
    caption = f"The line is the median of nearby steps, and the band holds 80% of them. {meaning}"
    return Exhibit("loss", "Losses", caption + terms, figure)


def exhibits(log: Log, exact_cost: str | None = None) -> Iterator[Exhibit]:
    if "loss/generator" not in log:
        return
    if "validation/score" in log:
        yield _quality(log)
    yield _losses(log, exact_cost)
    figure, (time, memory) = style.panels(2, 2, 3.75, 2.4)
    _smoothed(time, log["time/step_seconds"][min(1, len(log["step"]) - 1) :], 1000)
    time.set(ylabel="time per step (ms)", ylim=(0, None))
    for key in (key for key in _MEMORY if key in log):
        memory.plot(log[key][:, 0], log[key][:, 1] / 1e6, label=_MEMORY[key])
    memory.set(xlabel="step", ylabel="memory (MB)", ylim=(0, 1.15 * memory.get_ylim()[1]))
    memory.legend()
    caption = "Both should be flat after the first steps. Memory that climbs steadily is a leak."
    yield Exhibit("memory", "Time and memory per step", caption, figure)
