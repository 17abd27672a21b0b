"""Figures from the log: losses, time and memory."""

import array
import collections
from collections.abc import Iterable, Iterator

import numpy as np
from matplotlib.axes import Axes

from wgan._plots import style
from wgan._plots.style import Exhibit
from wgan.data._base import Array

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


def exhibits(log: Log, exact_cost: str | None = None) -> Iterator[Exhibit]:
    if "loss/generator" not in log:
        return
    names = {
        "loss/generator": "Wasserstein distance" if exact_cost else "generator loss",
        "loss/critic": "critic loss",
        "validation/score": "validation score",
    }
    shown = [key for key in names if key in log]
    figure, all_axes = style.panels(len(shown), 3, 7.5 / max(2, len(shown)), 2.4)
    for axes, key in zip(all_axes, shown, strict=True):
        _smoothed(axes, log[key])
        axes.set_ylabel(names[key])
    meaning = "A debiased loss settles around zero, and can be negative."
    if exact_cost:
        meaning = f"The loss is the exact transport cost ({exact_cost}) between two batches, "
        meaning += "so it stays above zero."
        if (log["loss/generator"][:, 1] > 0).all():
            all_axes[0].set_yscale("log")
            style.plain_log_labels(all_axes[0])
    elif "loss/critic" in log:
        meaning = "The two networks play against each other, so neither loss need fall."
    caption = (
        f"The line is the median of nearby steps, and the band holds 80% of them. {meaning} The "
        "validation score should fall, or stay low."
    )
    yield Exhibit("loss", "Losses", caption, figure)
    figure, (time, memory) = style.panels(2, 2, 3.75, 2.4)
    _smoothed(time, log["time/step_seconds"][min(1, len(log["step"]) - 1) :], 1000)
    time.set(ylabel="time per step (ms)", ylim=(0, None))
    for key in (key for key in _MEMORY if key in log):
        memory.plot(log[key][:, 0], log[key][:, 1] / 1e6, label=_MEMORY[key])
    memory.set(xlabel="step", ylabel="memory (MB)", ylim=(0, 1.15 * memory.get_ylim()[1]))
    memory.legend()
    caption = "Both should be flat after the first steps. Memory that climbs steadily is a leak."
    yield Exhibit("memory", "Time and memory per step", caption, figure)
