"""The comparison of a sweep's jobs, or of any folder of runs: what differs, and how they score."""

import contextlib
import csv
import functools
import io
import re
import statistics
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wgan._app import evaluation
from wgan._app.trained import Trained, open_run
from wgan._config.editing import GROUPS, SECTIONS
from wgan._kinds.base import Report, Subject
from wgan._plots import curves, style
from wgan._plots.page import Link, Listing, Page
from wgan._plots.style import Exhibit
from wgan._runs.folder import RunFolder
from wgan._runtime import WganError, notify
from wgan._runtime.files import write_atomically
from wgan._training.monitoring.journal import flattened
from wgan._training.monitoring.validation import score_name
from wgan.data import Data

_HEADLINES = (
    *("frechet/", "modes_found", "within_3_sigma", "column_error", "detection_auc", "target_"),
    *("w2", "sliced_w2", "patch_distance", "precision", "recall", "spectrum_error", "change_error"),
    *("texture_auc", "texture_distance", "crps", "spread_over_error", "coverage_80"),
)
_NO_SETTING = ("log.", "checkpoint.")
_SWEPT_NAME = re.compile(r"\d+-([\w.]+=.*)")


@dataclass
class Job:
    folder: RunFolder
    state: str
    run: Trained | None = None  # None where the job has failed.
    report: Report | None = None
    score: float | None = None
    varied: dict[str, Any] = field(default_factory=dict)
    implied: dict[str, Any] = field(default_factory=dict)  # What else differs between the jobs.

    @property
    def setting(self) -> str:
        """What tells a job's group from the others, apart from the seed."""
        parts = [f"{key}={value}" for key, value in self.varied.items()]
        if swept := _SWEPT_NAME.fullmatch(self.folder.path.name):
            parts = swept[1].split(",")
        elif self.run is None:
            parts = [self.folder.path.name]
        return ",".join(part for part in parts if not part.startswith("seed=")) or "all jobs"

    @property
    def also_differs(self) -> str:
        """What a swept choice brought with it, such as another generator."""
        named = {part.partition("=")[0] for part in self.setting.split(",")} | {"seed"}
        parts = [f"{key}={value}" for key, value in self.implied.items() if key not in named]
        return ", ".join(parts)

    @property
    def data_name(self) -> str:
        assert self.run is not None
        path = self.run.config["data"].get("path")
        return Path(path).name if path else str(self.run.config["choices"]["data"])

    @property
    def yardstick(self) -> tuple[str, str]:
        """Validation scores compare only where this is the same: their name, and the data."""
        assert self.run is not None
        name = score_name(self.run.sampler, self.run.config["evaluation"]["score"])
        return name, self.folder.meta()["data_fingerprint"]

    def figures(self) -> dict[str, float]:
        meta, metrics = self.folder.meta(), self.report["metrics"] if self.report else {}
        found = {key: meta[key] for key in ("steps", "seconds") if key in meta}
        return found | {
            k: entry["value"] for k, entry in metrics.items() if k.startswith(_HEADLINES)
        }


def read_jobs(folder: RunFolder, opener: Callable[[Path], Trained]) -> list[Job]:
    jobs = [_open(job, opener) for job in folder.jobs()]
    sound = [job for job in jobs if job.run]
    _find_varied(sound)
    # Full evaluations stay if every job has one of the same protocol.
    protocols = {job.report and str(job.report["protocol"]) for job in sound}
    for job in sound:
        _score(job, keep_report=len(protocols) == 1 and None not in protocols)
    return jobs


def _open(folder: RunFolder, opener: Callable[[Path], Trained]) -> Job:
    try:
        run = None if folder.failure() else opener(folder.path)
    except WganError as error:
        return Job(folder, f"failed: {error}")
    return Job(folder, folder.status(), run, folder.evaluation(run.step) if run else None)


def _score(job: Job, keep_report: bool) -> None:
    assert job.run is not None
    job.report = job.report if keep_report else None
    try:
        job.score = job.run.validation_score()
        job.report = job.report or evaluation.quick(job.run, on_validation=True)
    except WganError as error:
        notify(f"{job.folder.path} is not scored. {error}")
    with contextlib.suppress(AttributeError):
        del job.run.data  # Or memory would hold the data once for each job.


def _find_varied(jobs: list[Job]) -> None:
    """The choices that differ, and the options that differ although the choices do not."""
    options = [_options(job.run.config) for job in jobs if job.run]
    alike: dict[str, list[dict[str, Any]]] = {}
    for option in options:
        alike.setdefault(str([option[group] for group in GROUPS]), []).append(option)
    varied = [group for group in GROUPS if _differs(group, options)]
    if "data" in varied and "recipe" in varied:
        varied.remove("recipe")
    keys = {key: None for option in options for key in option if key not in GROUPS}
    varied += [key for key in keys if any(_differs(key, peers) for peers in alike.values())]
    # A group's own options go without saying where the groups differ.
    chosen = tuple(f"{group}." for group in varied if group in GROUPS and group != "optimizer")
    others = [key for key in keys if not key.startswith(chosen) and _differs(key, options)]
    for job, own in zip(jobs, options, strict=True):
        job.implied = {key: own[key] for key in (*varied, *others) if key in own}
        job.varied = {key: own[key] for key in varied if key in own}


def _options(config: dict[str, Any]) -> dict[str, Any]:
    flat = flattened({name: config[name] for name in SECTIONS})
    flat = {key: value for key, value in flat.items() if not key.startswith(_NO_SETTING)}
    choices = {group: config["choices"][group] for group in GROUPS}
    return choices | flat | {"init": config["init"], "seed": config["seed"]}


def _differs(key: str, options: list[dict[str, Any]]) -> bool:
    return len({str(option.get(key)) for option in options}) > 1


def render(folder: RunFolder, formats: Sequence[str], **opening: Any) -> Path:
    """`opening` holds arguments of `open_run`."""
    summary_file = folder.gallery / "summary.csv"
    if folder.gallery.is_dir() and any(folder.gallery.iterdir()) and not summary_file.exists():
        raise WganError(f"{folder.gallery} holds files that are no comparison of runs. Move it.")
    jobs = read_jobs(folder, functools.partial(open_run, **opening))
    groups: dict[str, list[Job]] = {}
    peers: dict[tuple[str, str], list[Job]] = {}
    for job in jobs:
        groups.setdefault(job.setting, []).append(job)
        if job.score is not None:
            peers.setdefault(job.yardstick, []).append(job)
    failed = sum(job.run is None for job in jobs)
    summary = [f"A sweep of {len(jobs)} jobs; {failed} failed.", *map(_best, peers.values())]
    page = Page(folder.gallery, " ".join(summary), formats)
    page.add(_results(groups, summary_file))
    with style.applied():
        for index, alike in enumerate(peers.values()):
            suffix = f"-{index + 1}" if index else ""
            for exhibit in (*_against_options(alike), *_against_time(alike)):
                page.add(exhibit._replace(name=exhibit.name + suffix))
        for exhibit in _samples(groups):
            page.add(exhibit)
    header = "folder", "validation score", "state"
    page.add(Listing("Jobs", "A link leads to the job's own gallery.", header, [*map(_row, jobs)]))
    return page.write()


def _measure(job: Job) -> str:
    return f"{job.yardstick[0]} on {job.data_name}"


def _rounded(setting: str) -> str:
    """A sweeper draws numbers with more digits than a figure has room for."""
    return re.sub(r"(?<==)-?\d+\.\d{8,}(e-?\d+)?(?=,|$)", lambda x: f"{float(x[0]):.3g}", setting)


def _best(peers: list[Job]) -> str:
    best = min(peers, key=lambda job: job.score or 0)
    name = best.folder.path.name
    return f"The best by validation score ({_measure(best)}) is {name}, with {best.score:.5g}."


def _row(job: Job) -> list[str]:
    name, drawn = job.folder.path.name, (job.folder.gallery / "index.html").exists()
    score = "" if job.score is None else f"{job.score:.5g}"
    return [Link(name, f"../{name}/gallery/index.html") if drawn else name, score, job.state]


def _results(groups: dict[str, list[Job]], file: Path) -> Listing:
    figures = {key: [job.figures() for job in jobs if job.run] for key, jobs in groups.items()}
    names = list({name: None for jobs in figures.values() for job in jobs for name in job})
    counts, text, shown = ["setting", "jobs", "failed"], io.StringIO(), []
    table = csv.writer(text)
    also = ["also_differs"] * any(jobs[0].also_differs for jobs in groups.values())
    table.writerow(counts + [f"{n}_{part}" for n in names for part in ("mean", "std")] + also)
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
        implied = [groups[setting][0].also_differs] * len(also)
        table.writerow(numbers + implied)
        shown.append(cells + implied)
    write_atomically(file, text.getvalue())
    scored = [job for jobs in groups.values() for job in jobs if job.report]
    by_data = {job.yardstick[1]: job for job in scored}
    for job in by_data.values():
        assert job.report is not None
        floors = [job.report["metrics"].get(name, {}).get("real") for name in names]
        title = "real data" if len(by_data) == 1 else f"real {job.data_name}"
        shown.append([title, "", "", *("" if v is None else f"{v:.4g}" for v in floors)])
    against = next((job.report["protocol"]["against"] for job in scored if job.report), "real data")
    caption = f"Mean ± standard deviation over the seeds, against {against}; also in summary.csv."
    return Listing("Results", caption, counts + names + also, shown)


def _against_options(peers: list[Job]) -> Iterator[Exhibit]:
    values = {key: {str(job.varied.get(key)) for job in peers} for key in peers[0].varied}
    keys = [key for key in values if len(values[key]) > 1 and key != "seed"][:12]
    if not keys:
        return
    figure, all_axes = style.panels(len(keys), 2, 3.75, 2.8)
    for axes, key in zip(all_axes, keys, strict=True):
        settings: list[Any] = [job.varied.get(key) for job in peers]
        if not all(type(setting) in (int, float) for setting in settings):
            settings = [str(setting)[-20:] for setting in settings]
            axes.tick_params(axis="x", labelrotation=30)
            axes.margins(x=0.2)
        elif 0 < 10 * min(settings) <= max(settings):
            axes.set_xscale("log")
        axes.scatter(settings, np.array([job.score for job in peers]), s=18)
        axes.set(xlabel=key, ylabel=peers[0].yardstick[0])
        style.plain_log_labels(axes)
    caption = (
        f"The validation score, {_measure(peers[0])}. One point for each job; lower is better."
    )
    yield Exhibit("options", "Quality against each option", caption, figure)


def _against_time(peers: list[Job]) -> Iterator[Exhibit]:
    figure, (axes,) = style.panels(1, 1, 7.5, 3.8)
    settings, named = list(dict.fromkeys(job.setting for job in peers)), set[str]()
    for job in peers:
        if "validation/score" not in (log := curves.collect(job.folder.metrics())):
            continue
        round_of_colours, colour = divmod(settings.index(job.setting), len(style.PALETTE))
        (steps, scores), durations = log["validation/score"].T, log["time/step_seconds"][:, 1]
        seconds = (np.cumsum(durations) - durations[0])[steps.astype(int) - 1]
        known = job.setting in named or len(named) >= 16
        label = None if known else style.shorten(_rounded(job.setting), 50)
        named.add(job.setting)
        levels = log
        marks = (".-", ".--", ".:")[round_of_colours % 3]
        axes.plot(seconds, scores, marks, color=style.PALETTE[colour], label=label)
    if axes.lines:
        curves.draw_levels(axes, levels)
        axes.set(xlabel="training time (s)", ylabel=peers[0].yardstick[0])
        figure.legend(loc="outside right upper")
        caption = f"The validation score, {_measure(peers[0])}. Lower and further left is better."
        caption += " The dashed levels are those of the last job."
        yield Exhibit("quality", "Quality against time", caption, figure)


def _samples(groups: dict[str, list[Job]]) -> Iterator[Exhibit]:
    runs = {key: [job.run for job in jobs if job.run] for key, jobs in groups.items()}
    firsts = [(setting, sound[0]) for setting, sound in runs.items() if sound][:24]
    if not firsts:
        return
    data = _shared_data([run for _, run in firsts])
    lines = max(_title(setting).count("\n") for setting, _ in firsts)
    figure, all_axes = style.panels(len(firsts), 3, 2.6, 3.0 + 0.2 * lines)
    for axes, (setting, run) in zip(all_axes, firsts, strict=True):
        run.kind.panel(axes, Subject(run.sampler, data, {}, run.critic, run.objective))
        axes.set_title(_title(setting))
    if data is not None:
        style.legend(figure, all_axes[0])
    yield Exhibit("samples", "Samples side by side", "From each setting's first seed.", figure)


def _title(setting: str) -> str:
    return "\n".join(textwrap.fill(part, 26) for part in _rounded(setting).split(","))


def _shared_data(runs: list[Trained]) -> Data | None:
    """The data of all the runs, if it is the same and at hand."""
    if len({(run.folder.meta()["data_fingerprint"], run.kind.spec) for run in runs}) == 1:
        with contextlib.suppress(WganError):
            return runs[0].data
    return None
