"""Did it work? The start, the trained model and real data, in one table and in plain words."""

from collections.abc import Sequence

from wgan._app.evaluation import Report
from wgan._metrics.report import MEANINGS, yardstick
from wgan._plots.page import Listing

_COPYING = 0.6  # Of real data's distance ratio.


def verdict(report: Report, headlines: Sequence[str]) -> Listing:
    """Lower is better in each of the `headlines`."""
    if yardstick(report) == "baseline":
        return _on_ensembles(report, headlines)
    metrics, count = report["metrics"], report["protocol"]["samples"]
    entries = {name: metrics[name] for name in headlines if name in metrics}
    margins = {name: _margin(name, entry["real"], count) for name, entry in entries.items()}
    gaps = [(entry["value"] - entry["real"]) / margins[name] for name, entry in entries.items()]
    gains = [
        (entry["start"] - entry["value"]) / margins[name]
        for name, entry in entries.items()
        if entry.get("start") is not None
    ]
    closeness = metrics.get("train_distance_ratio")
    sentences = [
        _on_training(gains),
        "They can still be told from real data."
        if max(gaps) > 1
        else "These figures cannot tell them from real data.",
        "Some are near copies of training samples."
        * (closeness is not None and closeness["value"] < _COPYING * closeness["real"]),
        f"Each figure compares {count:,} samples with as many held-out ones.",
    ]
    rows = [
        [name, *(_number(entry.get(key)) for key in ("start", "value", "real")), MEANINGS[name]]
        for name, entry in entries.items()
    ]
    header = "figure", "at the start", "trained", "real data", "meaning"
    return Listing("Did it work?", " ".join(filter(None, sentences)), header, rows)


def _on_ensembles(report: Report, headlines: Sequence[str]) -> Listing:
    metrics, protocol = report["metrics"], report["protocol"]
    crps, spread = metrics["crps"], metrics["spread_over_error"]["value"]
    ratio = crps["value"] / (crps["baseline"] or 1e-300)
    honesty = "too narrow" if spread < 0.8 else "too wide" if spread > 1.25 else "about honest"
    caption = (
        f"{'Yes' if ratio < 1 else 'No'}: the CRPS is {ratio:.2g} times that of the baseline, "
        f"{protocol['baseline']}. The spread is {honesty}. Each figure is from "
        f"{protocol['members']} members for {protocol['samples']:,} held-out inputs."
    )
    keys = "start", "value", "baseline"
    rows = [
        [name, *(_number(metrics[name].get(key)) for key in keys), MEANINGS[name]]
        for name in headlines
    ]
    return Listing(
        "Did it work?", caption, ("figure", "at the start", "trained", "baseline", "meaning"), rows
    )


def _margin(name: str, real: float, count: int) -> float:
    """About what chance moves a figure by: twice the deviation of a difference."""
    return 0.01 + 1.2 / count**0.5 if name.endswith("auc") else 0.3 * real + 1e-9


def _on_training(gains: list[float]) -> str:
    if not gains:
        return "This run kept no weights from its start to compare the samples with."
    better, worse = max(gains) > 1, min(gains) < -1
    if better and worse:
        return "In part: training made the samples better by some figures, and worse by others."
    if better:
        return "Yes: training brought the samples closer to real data."
    if worse:
        return "No: training made the samples worse than they were at the start."
    return (
        "Training changed nothing that these figures show: samples are as they were at the start."
    )


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}"
