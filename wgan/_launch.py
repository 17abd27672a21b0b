"""Starting or resuming one run: everything is checked before anything is written."""

import contextlib
import dataclasses
import importlib.metadata
import os
import platform
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from wgan import __version__, _rng
from wgan._config import build, compose
from wgan._config.overrides import Override
from wgan._config.schema import checked
from wgan._device import choose_device
from wgan._distributed import Team, launch_token
from wgan._errors import InterruptedRunError, WganError, explain, first_line
from wgan._run import RunFolder
from wgan._sampler import restore_codec
from wgan._training import loop
from wgan._training.recorder import Recorder, Tally
from wgan._training.state import State
from wgan._training.step import Stepper
from wgan.data import Data, Spec

_LIBRARIES = ("torch", "numpy", "POT", "numba", "hydra-core", "tensorboard", "pandas")


class Request(NamedTuple):
    """The options that say what to do with a run. They are not saved in it."""

    run: str | None = None
    resume: bool = False
    trust: bool = False

    @classmethod
    def of(cls, overrides: Sequence[Override]) -> "Request":
        return cls(
            **checked(cls, {key: value for key, value, _ in overrides if key in cls._fields}, "")
        )


class Finished(NamedTuple):
    folder: RunFolder
    data: Data
    trust: bool
    gallery: bool


class _Plan(NamedTuple):
    path: Path
    config: compose.Config
    resumed: bool
    trust: bool


def launch(
    overrides: Sequence[Override], config_dir: str | Path | None = None, keep_data: bool = False
) -> Finished:
    """Train one run. `keep_data` copies the file at data.path into the run."""
    team = Team.join()
    path, config, resumed, trust = team.from_leader(lambda: _plan(overrides, config_dir))
    folder, settings = RunFolder(path), build.settings(config, trust)
    device = choose_device(settings.device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    with contextlib.ExitStack() as stack:
        if resumed:
            team.from_leader(lambda: stack.enter_context(folder.locked()))
        data = build.source(config, path, trust).load()
        saved = team.from_leader(lambda: _restore(folder, data) if resumed else None)
        if saved is not None:  # The weights belong to the codes that they were trained on.
            codec, spec = restore_codec(saved["codec"]), Spec(**saved["spec"])
            data = dataclasses.replace(data, codec=codec, spec=spec)
        stack.enter_context(_rng.reproducible(device))
        stack.enter_context(torch.enable_grad())  # A notebook may have turned it off.
        state = State(settings, data, device, team, fresh=saved is None)
        if saved is not None:
            state.load_state_dict(saved)
        stepper = Stepper(state, data, device, team)
        stack.callback(stepper.batches.close)

        def begin() -> None:
            if not resumed:
                stack.enter_context(folder.locked())
                folder.require_vacant()  # Again, now that nobody else can take it.
            if keep_data:
                config["data"]["path"] = Path(shutil.copy(config["data"]["path"], path)).name
            folder.begin(config, _meta(data, device, team))
            _introduce(folder, config, data, state, device, team)

        team.from_leader(begin)
        try:
            recorder = None
            if team.leads:
                recorder = Recorder(
                    folder, state, data, config, Tally(**saved["tally"]) if saved else Tally()
                )
                stack.callback(recorder.close)
            loop.train(stepper, recorder)
        except InterruptedRunError as stop:
            if team.leads:
                folder.update_meta(status="interrupted")
            command = f"python -m wgan.train {shlex.quote(f'run={path}')} resume=true"
            raise InterruptedRunError(
                f"{stop} Continue with: {command}", stop.signal_number
            ) from None
        except Exception as error:
            if team.leads:
                folder.record_failure(explain(error) or first_line(error))
            raise
        if recorder is not None:
            folder.update_meta(status="finished", steps=state.step, seconds=round(state.seconds, 3))
            recorder.close()
            _conclude(state, recorder)
    return Finished(folder, data, trust, settings.log.gallery and team.leads)


def _plan(overrides: Sequence[Override], config_dir: str | Path | None) -> _Plan:
    request = Request.of(overrides)
    options = [each for each in overrides if each.key not in Request._fields]
    own = _own_earlier_attempt(request.run)
    if request.resume or own:
        if not (own or request.run):
            raise WganError("resume=true needs the run's folder. Add run=<folder>.")
        folder = own or RunFolder.existing(str(request.run))
        return _Plan(
            folder.path, compose.adjust(folder.config(), options), True, request.trust or bool(own)
        )
    config = compose.compose(options, config_dir)
    for key in Request._fields:
        del config[key]
    folder = RunFolder(request.run) if request.run else RunFolder.fresh(config["choices"]["data"])
    folder.require_vacant()
    return _Plan(folder.path, config, False, True)


def _own_earlier_attempt(run: str | None) -> RunFolder | None:
    """After a restart by torchrun, the run that this same launch began, and never another."""
    if os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") == "0":
        return None
    candidates = [RunFolder(run)] if run else RunFolder("runs").jobs()
    return next(
        (c for c in candidates if c.is_run() and c.meta().get("launch") == launch_token()), None
    )


def check_fingerprint(folder: RunFolder, data: Data) -> None:
    if folder.meta()["data_fingerprint"] != data.fingerprint:
        raise WganError(
            f"The data has changed since {folder.path} was trained. Give the original with "
            "data.path=, or start a new run."
        )


def _restore(folder: RunFolder, data: Data) -> dict[str, Any] | None:
    check_fingerprint(folder, data)
    return folder.load_checkpoint()


def _meta(data: Data, device: torch.device, team: Team) -> dict[str, Any]:
    versions = {"wgan": __version__, "python": platform.python_version()}
    return {
        "status": "training",
        "versions": versions | {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "device": str(device),
        "threads": torch.get_num_threads(),
        "processes": team.size,
        "data_fingerprint": data.fingerprint,
        "launch": launch_token(),
    }


def _introduce(
    folder: RunFolder,
    config: compose.Config,
    data: Data,
    state: State,
    device: torch.device,
    team: Team,
) -> None:
    held_out, choices = len(data.validation) + len(data.test), config["choices"]
    shape = "" if data.spec.kind == "table" else f" of shape {data.spec.shape}"
    classes = f" in {len(data.spec.classes)} classes" if data.spec.classes else ""
    print(
        f"Data: {choices['data']}, {len(data.train):,} samples{shape}{classes}, "
        f"{held_out:,} more held out"
    )
    for note in data.notes:
        print(note)
    networks = " and ".join(
        f"{choices[name]} {name} ({sum(each.numel() for each in parameters):,} weights)"
        for name, parameters in state.parameters.items()
    )
    processes = f" in {team.size} processes" if team.size > 1 else ""
    print(f"Training: {choices['objective']}, {networks}, on {device}{processes}")
    print(f"Run: {folder.path}" + (f", from step {state.step:,}" if state.step else ""), flush=True)


def _conclude(state: State, recorder: Recorder) -> None:
    early = " (early: the validation score stopped improving)" if recorder.out_of_patience else ""
    print(f"Trained {state.step:,} steps in {state.seconds:.1f} s{early}.")
    if state.settings.evaluation.use == "best" and recorder.tally.best_step:
        print(f"Samples come from step {recorder.tally.best_step:,}, which validated best.")
