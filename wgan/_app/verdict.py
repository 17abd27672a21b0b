"""Did it work? One rule for every kind of data; docs/dashboard.md states it for users."""

import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from wgan._kinds import Kind
from wgan._kinds.base import Report
from wgan._metrics.report import MEANINGS, beside, yardstick
from wgan._plots.page import Listing

YES, NO, UNKNOWN = "Yes", "No", "Too little data to tell"
UNSEEN = "Look at the samples"
_FEWEST_FOR_A_NO, _FEWEST_FOR_A_YES = 8, 25  # Held-out samples.
_LEAST_VARIETY, _LEAST_SPREAD = 0.4, 0.5
_NEAR = 0.15  # How far an AUC may lie above that of real data.
_HIGHEST_AUC, _MOST_OF_THE_GAP, _LEAST_PRECISION = 0.92, 0.8, 0.9
_LEAST_GAIN_ON_BASELINE, _LEAST_GAIN_ON_SHUFFLING = 0.01, 0.05
_LONGEST_DETOUR = 1.1

Metrics = dict[str, dict[str, Any]]


class Finding(NamedTuple):
    passed: bool | None  # None where chance could explain a failure.
    sentence: str


class Verdict(NamedTuple):
    answer: str
    sentences: list[str]  # The causes of a "No" come first.

    def __str__(self) -> str:
        return " ".join([f"{self.answer}.", *self.sentences])


def verdict(report: Report, kind: Kind) -> Verdict:
    headlines = kind.headlines
    metrics, count = report["metrics"], report["protocol"]["samples"]
    if count < _FEWEST_FOR_A_NO:
        doubts = ["The samples may copy the training data."] * bool(report["copies"])
        return Verdict(UNKNOWN, [f"Only {count} samples are held out.", *doubts])
    is_paired = yardstick(report) == "baseline"
    closeness = _skill(report) if is_paired else [_likeness(metrics, headlines, count)]
    findings = [_copying(report), _variety(metrics), *closeness]
    if "detour" in metrics:
        findings.append(_directness(metrics["detour"]["value"]))
    failed = [found.sentence for found in findings if found.passed is False]
    others = [found.sentence for found in findings[::-1] if found.passed is not False]
    is_certain = count >= _FEWEST_FOR_A_YES and all(found.passed for found in findings)
    answer = NO if failed else YES if is_certain else UNKNOWN
    blind = [kind.unseen_by_a_verdict] if answer == YES and kind.unseen_by_a_verdict else []
    answer = UNSEEN if answer == YES and kind.needs_a_look else answer
    basis = f"This rests on {'' if is_certain or failed else 'only '}{count:,} held-out samples."
    return Verdict(answer, [*failed, _gain(metrics, headlines, answer), *others, basis, *blind])


def listing(report: Report, kind: Kind) -> Listing:
    metrics, others = report["metrics"], beside(report)
    names = *kind.headlines, "move", "variety", "train_distance_ratio", "train_patch_ratio"
    rows = [
        [name, *(_number(metrics[name].get(key)) for key in ("start", "value", *others))]
        for name in names
        if name in metrics
    ]
    titles = ("real data" if key == "real" else key for key in others)
    header = "figure", "at the start", "trained", *titles, "meaning"
    explained = [[*row, MEANINGS[row[0]]] for row in rows]
    return Listing("Did it work?", str(verdict(report, kind)), header, explained)


def _directness(detour: float) -> Finding:
    if detour > _LONGEST_DETOUR:
        return Finding(False, f"Rows move {detour:.2f} times as far as they need to.")
    return Finding(True, "Rows move no farther than they need to.")


def _copying(report: Report) -> Finding:
    if report["copies"]:
        return Finding(False, "The samples copy the training data.")
    return Finding(True, "No copying of the training data was found.")


def _variety(metrics: Metrics) -> Finding:
    if "spread_over_error" in metrics:
        spread = metrics["spread_over_error"]["value"]
        if spread < _LEAST_SPREAD:
            return Finding(
                False, f"The members lack variety: their spread is {spread:.2f} of their error."
            )
        honesty = "too narrow" if spread < 0.8 else "too wide" if spread > 1.25 else "about honest"
        return Finding(True, f"The members' spread is {honesty}.")
    room, spread = (
        metrics[name]["value"] / max(1e-9, min(1, metrics[name]["real"]))
        for name in ("variety", "spread_ratio")
    )
    if room < _LEAST_VARIETY or spread < _LEAST_SPREAD:
        share = min(room, spread)
        return Finding(False, f"The samples lack variety: they have {share:.0%} of real data's.")
    return Finding(True, "The samples have variety.")


def _likeness(metrics: Metrics, headlines: Sequence[str], count: int) -> Finding:
    """A classifier can hardly tell them; or it can, but not always, and they have come far."""
    auc, closed = metrics[headlines[0]], _closed(metrics, headlines[1:])
    excess, chance = auc["value"] - max(0.5, auc["real"]), 1.2 / count**0.5
    figure = f"(an AUC of {auc['value']:.2f}, where real data has {auc['real']:.2f})"
    is_near, is_in_reach = excess <= _NEAR, auc["value"] < _HIGHEST_AUC
    has_come_far = closed is not None and closed >= _MOST_OF_THE_GAP
    # Where whole samples compare, those that lie outside the data are no mere detail.
    precision = metrics.get("precision")
    strays = precision is not None and precision["value"] < _LEAST_PRECISION * precision["real"]
    if is_in_reach and is_near:
        return Finding(True, f"A classifier can hardly tell them from real data {figure}.")
    if is_in_reach and has_come_far and not strays:
        return Finding(True, f"A classifier can still tell them from real data {figure}.")
    if is_in_reach and count < 100 and excess <= _NEAR + chance:
        return Finding(None, f"A classifier may tell them from real data {figure}.")
    if is_near and has_come_far:
        return Finding(None, f"The held-out data is itself unlike the training data {figure}.")
    return Finding(False, f"The samples are unlike real data: a classifier tells them {figure}.")


def _skill(report: Report) -> list[Finding]:
    crps, name = report["metrics"]["crps"], report["protocol"]["baseline"]
    on_baseline, on_shuffling = (
        crps["value"] / (crps[key] or 1e-300) for key in ("baseline", "shuffled")
    )
    uses, beats = (
        on_shuffling < 1 - _LEAST_GAIN_ON_SHUFFLING,
        on_baseline < 1 - _LEAST_GAIN_ON_BASELINE,
    )
    return [
        Finding(
            uses,
            f"The inputs {'matter' if uses else 'tell the model next to nothing'}: "
            f"the CRPS is {on_shuffling:.2f} times that with shuffled inputs.",
        ),
        Finding(
            beats,
            f"The members {'beat' if beats else 'do not beat'} the baseline, {name}: "
            f"the CRPS is {on_baseline:.2f} times the baseline's.",
        ),
    ]


def _closed(metrics: Metrics, distances: Sequence[str]) -> float | None:
    """The share of the gap from the start to real data, on average over the `distances`.

    It is None if there is no start, or if chance could explain every gap.
    """
    entries = [metrics[name] for name in distances if metrics[name].get("start") is not None]
    shares = [
        min(1.0, (entry["start"] - entry["value"]) / (entry["start"] - entry["real"]))
        for entry in entries
        if entry["start"] > 1.5 * entry["real"]
    ]
    return statistics.mean(shares) if shares else None


def _gain(metrics: Metrics, headlines: Sequence[str], answer: str) -> str:
    first = metrics[headlines[0]]
    if first.get("start") is None:
        return "This run kept no weights from its start to compare the samples with."
    if "shuffled" in first:
        return f"The CRPS is {first['value'] / (first['start'] or 1e-300):.2f} times the start's."
    gap, closed = first["start"] - max(0.5, first["real"]), _closed(metrics, headlines[1:])
    if answer == YES and gap <= _NEAR:
        return (
            f"The fitted start was already good: training took the AUC from {first['start']:.2f} "
            f"to {first['value']:.2f}."
        )
    if closed is None:
        closed = min(1.0, (first["start"] - first["value"]) / max(gap, _NEAR))
    if closed < -0.1:
        return "Training made the samples worse than they were at the start."
    return f"Training closed {max(0, closed):.0%} of the gap between the start and real data."


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}"
