"""The comparison of a sweep's jobs."""

import csv
import io
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wgan._plots import curves, images, points, style, tables
from wgan._plots.page import Page
from wgan._plots.style import Exhibit
from wgan._run import RunFolder, write_atomically
from wgan._sampler import Sampler
from wgan.data import Data
from wgan.data._table.codec import TableCodec

_HEADLINES = (
    *("frechet/", "modes_found", "within_3_sigma", "column_error", "detection_auc", "target_"),
    *("w2", "sliced_w2", "precision", "recall"),
)


class Job(NamedTuple):
    """`evaluation` and `sampler` are None where the job failed or has not got that far."""

    folder: RunFolder
    evaluation: dict[str, Any] | None
    sampler: Sampler | None
    problem: str | None


def _setting(job: Job) -> str:
    """What tells a job's group from the others: its name without its number and its seed."""
    number, _, rest = job.folder.path.name.partition("-")
    name = rest if number.isdigit() else job.folder.path.name
    return ",".join(part for part in name.split(",") if not part.startswith("seed=")) or "all jobs"


def _figures(job: Job) -> dict[str, float]:
    meta, metrics = job.folder.meta(), (job.evaluation or {}).get("metrics", {})
    found = {key: meta[key] for key in ("steps", "seconds") if key in meta}
    return found | {
        name: entry["value"] for name, entry in metrics.items() if name.startswith(_HEADLINES)
    }


def _summarise(groups: dict[str, list[Job]]) -> tuple[list[str], list[dict[str, Any]]]:
    rows, names = [], {}
    for setting, jobs in groups.items():
        sound = [_figures(job) for job in jobs if job.problem is None]
        row: dict[str, Any] = {
            "setting": setting,
            "jobs": len(jobs),
            "failed": len(jobs) - len(sound),
        }
        for name in dict.fromkeys(name for figures in sound for name in figures):
            names[name] = True
            values = [figures[name] for figures in sound if name in figures]
            row[f"{name}_mean"] = statistics.mean(values)
            row[f"{name}_std"] = statistics.stdev(values) if len(values) > 1 else None
        rows.append(row)
    return list(names), rows


def _cell(row: dict[str, Any], name: str) -> str:
    mean, spread = row.get(f"{name}_mean"), row.get(f"{name}_std")
    if mean is None:
        return "failed" if row["failed"] == row["jobs"] else ""
    return f"{mean:.5g}" if spread is None else f"{mean:.4g} ± {spread:.2g}"


def render(folder: RunFolder, jobs: list[Job], data: Data | None, formats: Sequence[str]) -> Path:
    groups: dict[str, list[Job]] = {}
    for job in jobs:
        groups.setdefault(_setting(job), []).append(job)
    names, rows = _summarise(groups)
    text = io.StringIO()
    fields = [
        "setting",
        "jobs",
        "failed",
        *(f"{name}_{part}" for name in names for part in ("mean", "std")),
    ]
    writer = csv.DictWriter(text, fields)
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(folder.gallery / "summary.csv", text.getvalue())
    failed = sum(job.problem is not None for job in jobs)
    page = Page(
        folder.gallery,
        folder.path.resolve().name,
        f"A sweep of {len(jobs)} jobs; {failed} failed.",
        formats,
    )
    table = [
        [row["setting"], str(row["jobs"]), str(row["failed"]), *(_cell(row, n) for n in names)]
        for row in rows
    ]
    if scored := next((job.evaluation for job in jobs if job.evaluation), None):
        floors = [scored["metrics"].get(name, {}).get("real") for name in names]
        table.append(
            ["real data", "", "", *("" if value is None else f"{value:.4g}" for value in floors)]
        )
    caption = (
        "Mean ± standard deviation over the seeds, on held-out data. summary.csv holds the same."
    )
    page.add_table("Results", caption, ["setting", "jobs", "failed", *names], table)
    with style.applied():
        for exhibit in filter(None, (_quality(groups), _samples(groups, data))):
            page.add(exhibit)
    states = [
        [
            job.folder.path.name,
            f"failed: {job.problem}" if job.problem else job.folder.meta()["status"],
        ]
        for job in jobs
    ]
    page.add_table("Jobs", "Each has its own gallery in its folder.", ["folder", "state"], states)
    return page.write()


def _quality(groups: dict[str, list[Job]]) -> Exhibit | None:
    figure, (axes,) = style.panels(1, 1, 7.5, 3.8)
    for index, (setting, jobs) in enumerate(groups.items()):
        colour, dashes = (
            style.PALETTE[index % len(style.PALETTE)],
            ("-", "--", ":")[index // len(style.PALETTE) % 3],
        )
        logs = (curves.collect(job.folder.metrics()) for job in jobs if job.problem is None)
        for seed, log in enumerate(log for log in logs if "validation/score" in log):
            (steps, scores), durations = log["validation/score"].T, log["time/step_seconds"][:, 1]
            seconds = np.cumsum(durations) - durations[0]
            label = None if seed else style.shorten(setting, 40)
            axes.plot(
                seconds[steps.astype(int) - 1],
                scores,
                dashes,
                color=colour,
                marker=".",
                label=label,
            )
    if not axes.lines:
        return None
    axes.set(xlabel="training time (s)", ylabel="validation score")
    figure.legend(loc="outside right upper")
    caption = "One line for each job; lower and further left is better."
    return Exhibit("quality", "Quality against time", caption, figure)


def _samples(groups: dict[str, list[Job]], data: Data | None) -> Exhibit | None:
    firsts = {
        setting: next((job.sampler for job in jobs if job.sampler), None)
        for setting, jobs in groups.items()
    }
    samplers = [(setting, sampler) for setting, sampler in firsts.items() if sampler][:24]
    if not samplers:
        return None
    figure, all_axes = style.panels(len(samplers), 3, 2.6, 2.7)
    for axes, (setting, sampler) in zip(all_axes, samplers, strict=True):
        count = 36 if sampler.spec.kind == "images" else 2000
        real, values = data.train.values(slice(count)) if data else None, sampler.sample(count, 0)
        if isinstance(sampler.codec, TableCodec):
            last = sampler.codec.modelled[-1]
            seen = None if real is None else real[:, last]
            tables.distribution(axes, sampler.codec.columns[last], seen, values[:, last])
            axes.set_xlabel(axes.get_title())
        elif sampler.spec.kind == "images":
            images.show(axes, values)
        else:
            view = points.View(values if real is None else real)
            view.scatter(axes, real, real=True)
            view.scatter(axes, values, real=False)
            view.frame(axes)
        axes.set_title(setting.replace(",", "\n"))
    if data is not None and data.spec.kind != "images":
        style.legend(figure, all_axes[0])
    return Exhibit(
        "samples", "Samples side by side", "From the first seed of each setting.", figure
    )
