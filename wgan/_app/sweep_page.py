"""The comparison of a sweep's jobs."""

import contextlib
import csv
import io
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wgan._app import evaluation
from wgan._app.trained import Trained, open_run
from wgan._kinds.base import Subject
from wgan._plots import curves, style
from wgan._plots.page import Listing, Page
from wgan._plots.style import Exhibit
from wgan._runs.folder import RunFolder
from wgan._runtime.errors import WganError, notify
from wgan._runtime.files import write_atomically
from wgan.data import Data

_HEADLINES = (
    *("frechet/", "modes_found", "within_3_sigma", "column_error", "detection_auc", "target_"),
    *("w2", "sliced_w2", "precision", "recall"),
)


@dataclass
class Job:
    folder: RunFolder
    state: str
    run: Trained | None = None  # None where the job has failed.
    report: evaluation.Report | None = None

    @property
    def setting(self) -> str:
        """What tells a job's group from the others: its name without its number and its seed."""
        number, _, rest = self.folder.path.name.partition("-")
        parts = (rest if number.isdigit() else self.folder.path.name).split(",")
        return ",".join(part for part in parts if not part.startswith("seed=")) or "all jobs"

    def figures(self) -> dict[str, float]:
        meta, metrics = self.folder.meta(), self.report["metrics"] if self.report else {}
        found = {key: meta[key] for key in ("steps", "seconds") if key in meta}
        return found | {
            k: entry["value"] for k, entry in metrics.items() if k.startswith(_HEADLINES)
        }


def render(folder: RunFolder, formats: Sequence[str], trust: bool) -> Path:
    jobs = [_open(each, trust) for each in folder.jobs()]
    _score([job for job in jobs if job.run])
    groups: dict[str, list[Job]] = {}
    for job in jobs:
        groups.setdefault(job.setting, []).append(job)
    failed = sum(job.run is None for job in jobs)
    page = Page(folder.gallery, f"A sweep of {len(jobs)} jobs; {failed} failed.", formats)
    page.add(_results(groups, folder.gallery / "summary.csv"))
    with style.applied():
        for exhibit in (*_quality(groups), *_samples(groups)):
            page.add(exhibit)
    states = [[job.folder.path.name, job.state] for job in jobs]
    page.add(Listing("Jobs", "Each has its gallery in its folder.", ["folder", "state"], states))
    return page.write()


def _open(folder: RunFolder, trust: bool) -> Job:
    try:
        run = None if folder.failure() else open_run(folder.path, trust=trust)
    except WganError as error:
        return Job(folder, f"failed: {error}")
    return Job(folder, folder.status(), run, folder.evaluation(run.step) if run else None)


def _score(jobs: list[Job]) -> None:
    """Full evaluations stay if every job has one of the same protocol; else all get quick ones."""
    protocols = {job.report and str(job.report["protocol"]) for job in jobs}
    if len(protocols) == 1 and None not in protocols:
        return
    for job in jobs:
        assert job.run is not None
        try:
            job.report = job.folder.evaluation(job.run.step, quick=True) or evaluation.quick(
                job.run
            )
        except WganError as error:
            job.report = None
            notify(f"{job.folder.path} is not scored. {error}")
        with contextlib.suppress(AttributeError):
            del job.run.data  # Or memory would hold the data once for each job.


def _results(groups: dict[str, list[Job]], file: Path) -> Listing:
    figures = {key: [job.figures() for job in jobs if job.run] for key, jobs in groups.items()}
    names = list({name: None for jobs in figures.values() for job in jobs for name in job})
    counts, text, shown = ["setting", "jobs", "failed"], io.StringIO(), []
    table = csv.writer(text)
    table.writerow(counts + [f"{name}_{part}" for name in names for part in ("mean", "std")])
    for setting, sound in figures.items():
        cells = [setting, str(len(groups[setting])), str(len(groups[setting]) - len(sound))]
        numbers: list[Any] = list(cells)
        for name in names:
            values = [job[name] for job in sound if name in job]
            mean = statistics.mean(values) if values else None
            spread = statistics.stdev(values) if len(values) > 1 else None
            numbers += [mean, spread]
            if mean is None:
                cells.append("" if sound else "failed")
            else:
                cells.append(f"{mean:.5g}" if spread is None else f"{mean:.4g} ± {spread:.2g}")
        table.writerow(numbers)
        shown.append(cells)
    write_atomically(file, text.getvalue())
    if report := next((job.report for jobs in groups.values() for job in jobs if job.report), None):
        floors = [report["metrics"].get(name, {}).get("real") for name in names]
        shown.append(["real data", "", "", *("" if v is None else f"{v:.4g}" for v in floors)])
    caption = "Mean ± standard deviation over the seeds, on held-out data; also in summary.csv."
    return Listing("Results", caption, counts + names, shown)


def _quality(groups: dict[str, list[Job]]) -> Iterator[Exhibit]:
    figure, (axes,) = style.panels(1, 1, 7.5, 3.8)
    for index, (setting, jobs) in enumerate(groups.items()):
        round_of_colours, colour = divmod(index, len(style.PALETTE))
        marks = (".-", ".--", ".:")[round_of_colours % 3]
        logs = (curves.collect(job.folder.metrics()) for job in jobs if job.run)
        for seed, log in enumerate(log for log in logs if "validation/score" in log):
            (steps, scores), durations = log["validation/score"].T, log["time/step_seconds"][:, 1]
            seconds = np.cumsum(durations) - durations[0]
            label = None if seed else style.shorten(setting, 40)
            axes.plot(
                seconds[steps.astype(int) - 1],
                scores,
                marks,
                color=style.PALETTE[colour],
                label=label,
            )
    if axes.lines:
        axes.set(xlabel="training time (s)", ylabel="validation score")
        figure.legend(loc="outside right upper")
        caption = "One line for each job; lower and further left is better."
        yield Exhibit("quality", "Quality against time", caption, figure)


def _samples(groups: dict[str, list[Job]]) -> Iterator[Exhibit]:
    runs = {key: [job.run for job in jobs if job.run] for key, jobs in groups.items()}
    firsts = [(setting, sound[0]) for setting, sound in runs.items() if sound][:24]
    if not firsts:
        return
    data = _shared_data([run for _, run in firsts])
    figure, all_axes = style.panels(len(firsts), 3, 2.6, 2.7)
    for axes, (setting, run) in zip(all_axes, firsts, strict=True):
        run.kind.panel(axes, Subject(run.sampler, data, {}, run.critic))
        axes.set_title(setting.replace(",", "\n"))
    if data is not None:
        style.legend(figure, all_axes[0])
    yield Exhibit("samples", "Samples side by side", "From each setting's first seed.", figure)


def _shared_data(runs: list[Trained]) -> Data | None:
    """The data of all the runs, if it is the same and at hand."""
    if len({(run.folder.meta()["data_fingerprint"], run.kind.spec) for run in runs}) == 1:
        with contextlib.suppress(WganError):
            return runs[0].data
    return None
