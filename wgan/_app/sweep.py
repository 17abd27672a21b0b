"""A multirun: one subfolder for each job, and a failed job does not end the others."""

import gc
import re
import traceback
from pathlib import Path

from wgan._app.launch import Request, launch
from wgan._config import build, compose
from wgan._config.overrides import Override
from wgan._runs.folder import RunFolder
from wgan._runtime.errors import InterruptedRunError, WganError, explain, notify, reason, say
from wgan._runtime.team import LostContactError, Team, next_launch_token

Job = tuple[list[Override], str]


def sweep(jobs: list[Job], config_dir: str | None) -> RunFolder:
    team, request, token = Team.join(), Request.of(jobs[0][0]), next_launch_token()
    folder = RunFolder(team.from_leader(lambda: _prepare(jobs, request, config_dir, token)))
    failures, galleries = [], False
    for index, (overrides, name) in enumerate(jobs):
        job = RunFolder(folder.path / _folder_name(index, name, len(jobs)))
        resume = request.resume and job.is_run()
        place = [Override("run", str(job.path), literal=True), Override("resume", resume)]
        if team.leads:
            say(f"\nJob {index + 1} of {len(jobs)}: {name}")
        try:
            galleries |= launch([*overrides, *place], config_dir).config["log"]["gallery"]
        except InterruptedRunError as stop:
            advice = f"Continue the sweep with the same command and run={folder.path} resume=true"
            raise InterruptedRunError(f"Stopped, and saved. {advice}", stop.signal_number) from None
        except LostContactError:
            raise
        except Exception as error:
            failures.append(f"{name}: {reason(error)}")
            if explain(error) is None:
                traceback.print_exc()
            if team.leads:
                notify(f"This job failed. {reason(error)}")
                if not job.is_run():
                    job.record_failure(reason(error))
        gc.collect()
    if galleries and team.leads:
        from wgan._app import sweep_page

        say(f"\nComparison: {sweep_page.render(folder, ['png'], trust=True)}")
    if failures:
        counts = f"{len(failures)} of {len(jobs)}"
        raise WganError(f"{counts} jobs in {folder.path} failed. {failures[0]}")
    return folder


def _prepare(jobs: list[Job], request: Request, config_dir: str | None, token: str | None) -> Path:
    """Find a mistyped option now, not after hours of other jobs."""
    if (own := RunFolder.begun_by(token, request.run)) is not None:
        return own.path
    folder = RunFolder(request.run) if request.run else RunFolder.fresh("sweep")
    if not folder.jobs():
        folder.require_vacant()
    elif not request.resume:
        advice = "Add resume=true, or choose another run=."
        raise WganError(f"{folder.path} already holds a sweep. {advice}")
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
    if token is not None:
        folder.update_meta(launch=token)
    return folder.path


def _folder_name(index: int, name: str, count: int) -> str:
    readable = re.sub(r"[^\w.=,+-]+", "_", name)[:120]
    return f"{index:0{len(str(count - 1))}d}-{readable}".rstrip("-")
