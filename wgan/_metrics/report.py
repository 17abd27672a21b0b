"""An evaluation as rows for people to read."""

from typing import Any

MEANINGS = {
    "crps": "an ensemble's error, which a wrong spread raises; of one value, its absolute error",
    "mean_error": "root mean square error of the members' mean; lower is better",
    "spread_over_error": "the members' spread over the error of their mean; 1 is honest",
    "coverage_80": "share of true values in the members' middle 80%; 0.8 is honest",
    "column_error": "mean KS or total variation distance of the columns; lower is better",
    "pair_error": "mean error of the dependence between two columns; lower is better",
    "detection_auc": "a classifier telling samples from real ones; best at 0.5 or the real figure",
    "target_auc": "predicting the target in real rows, trained on samples; higher is better",
    "target_accuracy": "predicting the target in real rows, trained on samples; higher is better",
    "target_r2": "predicting the target in real rows, trained on samples; higher is better",
    "condition_auc": "a classifier that sees each sample with its condition; 0.5 is best",
    "change_error": "relative error of the size of the changes between neighbours; lower is better",
    "spectrum_error": "relative error of the power, on average over frequencies; lower is better",
    "autocorrelation_error": "largest error in the changes' autocorrelation; lower is better",
    "texture_auc": "a classifier that sees local structure; best at 0.5 or the real figure",
    "texture_distance": "distance between the responses of random filters; lower is better",
    "fraction_error": "largest error in a phase's share of the places; lower is better",
    "contact_error": "largest error in a pair of phases' share of the borders; lower is better",
    "two_point_error": "largest error in a phase's two-point correlation; lower is better",
    "interface": "share of neighbouring places in different phases; best at the real figure",
    "triple_points": "share of 2×2 squares in which three phases meet; best at the real figure",
    "chord": "mean length of a straight run through this phase, in places",
    "connected": "share of this phase that joins the two faces along this axis",
    "fraction_spread": "standard deviation of a phase's fraction among squares of this side",
    "column": "this column's KS or total variation distance",
    "rules_broken": "share of rows that break any rule of the data; 0 is best",
    "rule": "share of rows that break this rule",
    "exact_copies": "share of rows that equal a training row; held-out rows give the real figure",
    "frechet": "Fréchet distance in that network's features; lower is better",
    "kernel": "kernel distance in that network's features; lower is better",
    "modes_found": "modes with at least half their due",
    "smallest_mode": "the emptiest mode's share of its due",
    "within_3_sigma": "share of samples within 3σ of a mode",
    "spread": "width of the modes, in σ; 1 is right",
    "move": "how far a map moves a row in a column, in the source's standard deviations",
    "detour": "the moves' length over that of the shortest ones to the same places; 1 is best",
    "w2": "exact transport distance; lower is better",
    "sliced_w2": "transport distance along random directions; lower is better",
    "precision": "share of samples that lie among real ones",
    "recall": "share of real samples that lie among generated ones",
    "density": "how deep among real ones the samples lie; 1 is right",
    "coverage": "share of real samples with a generated neighbour",
    "patch_distance": "transport distance between small patches, at all scales; lower is better",
    "spread_ratio": "spread of the samples over that of real data; below 1 is too narrow",
    "train_distance_ratio": (
        "room between a sample and its nearest training one, over held-out data's; well below 1 "
        "is copying"
    ),
    "train_patch_ratio": "the same for patches, at any offset; below 0.85 is copying",
    "patch_copies": "share of patches that match one place in the training data, and no other",
    "variety": "room between samples, over that between real ones; near 0 they repeat each other",
    "near_copies": "share as close to training data as held-out data's closest 1%",
}


def yardstick(report: dict[str, Any]) -> str:
    """What samples stand beside. An input has but one real outcome, so pairs have a baseline."""
    return "baseline" if "rank_histogram" in report else "real"


def beside(report: dict[str, Any]) -> list[str]:
    """A map also stands beside no map and the linear one."""
    return [yardstick(report), *["unmoved", "linear"] * ("detour" in report["metrics"])]


def header(report: dict[str, Any]) -> tuple[str, ...]:
    return "metric", "generated", *beside(report), "meaning"


def rows(report: dict[str, Any]) -> list[tuple[str, ...]]:
    ordered = sorted(report["metrics"].items(), key=lambda item: "/" in item[0])
    lines: list[tuple[str, ...]] = []
    for name, entry in ordered:
        figures = (entry[key] for key in ("value", *beside(report)))
        cells = ("" if figure is None else f"{figure:.4g}" for figure in figures)
        lines.append((name, *cells, MEANINGS.get(name.split("/")[0], "")))
    return lines


def protocol(report: dict[str, Any]) -> str:
    facts = ", ".join(f"{k.replace('_', ' ')}: {v}" for k, v in report["protocol"].items())
    legend = "“real” is what real data scores in the samples' place."
    if "rank_histogram" in report:
        shares = " ".join(f"{share:.2f}" for share in report["rank_histogram"]["value"])
        legend = f"The rank histogram, which should be flat: {shares}."
    return f"Step {report['step']:,}; {facts}. {legend}"


def as_text(report: dict[str, Any]) -> str:
    table = [header(report), *rows(report)]
    pad = max(len(row[0]) for row in table)
    lines = [
        "  ".join([name.ljust(pad), *(cell.rjust(10) for cell in cells), meaning])
        for name, *cells, meaning in table
    ]
    return "\n".join([*lines, protocol(report)])
