"""The jobs of a sweep, or any folder of runs: what tells them apart, and how they score."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wgan._app import evaluation
from wgan._app.trained import Trained
from wgan._config.editing import GROUPS, SECTIONS
from wgan._kinds.pairs import Pairs
from wgan._runs.folder import RunFolder
from wgan._runtime.errors import WganError, notify
from wgan._training.monitoring.board import flattened
from wgan.models._base import HasLikelihood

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
    report: evaluation.Report | None = None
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
        own = isinstance(self.run.sampler.generator, HasLikelihood)
        name = "negative log-likelihood" if own else self.run.config["evaluation"]["score"]
        name = "crps" if isinstance(self.run.kind, Pairs) else name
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
