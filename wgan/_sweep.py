"""A multirun: one subfolder for each job, and a failed job does not end the others."""

import gc
import re
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wgan import _api, _launch
from wgan._config import build, compose
from wgan._config.overrides import Override
from wgan._distributed import Team
from wgan._errors import InterruptedRunError, WganError, explain, first_line, notify
from wgan._run import RunFolder
from wgan.data import Data

Job = tuple[list[Override], str]


def sweep(jobs: list[Job], config_dir: str | None) -> RunFolder:
    team, request = Team.join(), _launch.Request.of(jobs[0][0])
    jobs = [
        ([each for each in job if each.key not in ("run", "resume")], name) for job, name in jobs
    ]
    folder = RunFolder(team.from_leader(lambda: _prepare(jobs, request, config_dir)))
    failures, galleries = [], False
    for index, (overrides, name) in enumerate(jobs):
        job = RunFolder(folder.path / _folder_name(index, name, len(jobs)))
        place = [
            Override("run", str(job.path), True),
            Override("resume", request.resume and job.is_run()),
        ]
        if team.leads:
            print(f"\nJob {index + 1} of {len(jobs)}: {name}", flush=True)
        try:
            finished = _launch.launch([*overrides, *place], config_dir)
            if finished.gallery:
                galleries = True
                _api.finish(finished)
        except InterruptedRunError as stop:
            message = "Stopped, and saved. Continue the sweep with the same command and"
            raise InterruptedRunError(
                f"{message} run={folder.path} resume=true", stop.signal_number
            ) from None
        except Exception as error:
            if explain(error) is None:
                traceback.print_exc()
            failures.append(f"{name}: {explain(error) or first_line(error)}")
            notify(f"This job failed. {explain(error) or first_line(error)}")
            if team.leads and not job.is_run():
                job.record_failure(explain(error) or first_line(error))
        gc.collect()
    if galleries:
        print(f"\nComparison: {compare(folder, ['png'], trust=True)}")
    if failures:
        raise WganError(
            f"{len(failures)} of {len(jobs)} jobs in {folder.path} failed. {failures[0]}"
        )
    return folder


def compare(folder: RunFolder, formats: Sequence[str], trust: bool) -> Path:
    """Draw the sweep's page. Full evaluations are used if every job has one, else quick ones."""
    from wgan._plots import run_page, sweep_page

    runs, problems = {}, {}
    for job in folder.jobs():
        try:
            if (failure := job.failure()) is not None:
                raise WganError(failure)
            runs[job] = _api.load(job.path, trust=trust)
        except WganError as error:
            problems[job] = str(error)

    def current(job: RunFolder, quick: bool) -> dict[str, Any] | None:
        report = job.evaluation(quick)
        return report if report and report["step"] == runs[job].step else None

    reports = {job: current(job, quick=False) for job in runs}
    protocols = {str(report and report["protocol"]) for report in reports.values()}
    if len(protocols) > 1 or None in reports.values():
        for job, run in runs.items():
            try:
                reports[job] = current(job, quick=True) or run_page.quick_evaluation(
                    run._sampler, run._data, run.step
                )
            except WganError as error:
                reports[job] = None
                notify(f"{job.path} is not scored. {error}")
            vars(run).pop("_data", None)  # Or memory would hold the data once for each job.
    jobs = [sweep_page.Job(job, reports[job], run._sampler, None) for job, run in runs.items()]
    jobs += [sweep_page.Job(job, None, None, problem) for job, problem in problems.items()]
    jobs.sort(key=lambda job: job.folder.path)
    return sweep_page.render(folder, jobs, _shared_data(list(runs.values())), formats)


def _shared_data(runs: list[_api.Run]) -> Data | None:
    """The data of all the runs, if it is the same and at hand."""
    if len({(run._folder.meta()["data_fingerprint"], run._sampler.spec) for run in runs}) != 1:
        return None
    try:
        return runs[0]._data
    except WganError:
        return None


def _prepare(jobs: list[Job], request: _launch.Request, config_dir: str | None) -> Path:
    """Find a mistyped option now, not after hours of other jobs."""
    folder = RunFolder(request.run) if request.run else RunFolder.fresh("sweep")
    if not request.resume and folder.jobs():
        raise WganError(
            f"{folder.path} already holds a sweep. Add resume=true, or choose another run=."
        )
    if not (request.resume and folder.jobs()):
        folder.require_vacant()
    errors = []
    for overrides, _ in jobs:
        config = compose.compose(overrides, config_dir)
        try:
            build.settings(config, trust=True)
            build.source(config, folder.path, trust=True)
        except WganError as error:
            errors.append(error)
    if len(errors) == len(jobs):
        raise errors[0]
    return folder.path


def _folder_name(index: int, name: str, count: int) -> str:
    readable = re.sub(r"[^\w.=,+-]+", "_", name)[:120]
    return f"{index:0{len(str(count - 1))}d}-{readable}".rstrip("-")
