"""Starting or resuming one run: everything is checked before anything is written."""

import contextlib
import importlib.metadata
import platform
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from wgan._app.own_data import own_data
from wgan._app.suiting import suited
from wgan._app.trained import Trained, read_run
from wgan._app.training_files import marks_of_the_parts
from wgan._config import build, compose, editing, recipes, resuming
from wgan._config.overrides import Override
from wgan._config.schema import checked
from wgan._config.sources import Sources
from wgan._kinds import kind_of
from wgan._runs.checkpoint import Checkpoint, MonitoringState
from wgan._runs.folder import RunFolder
from wgan._runs.legacy.checkpoints import inheritable
from wgan._runtime import WganError, downloads, for_shell, randomness, reason, say
from wgan._runtime.crowding import yielding_to_neighbours
from wgan._runtime.device import choose_device, unrounded_convolutions
from wgan._runtime.errors import InterruptedRunError
from wgan._runtime.machine import keep_freed_memory, threads_for
from wgan._runtime.processes import Processes, next_launch_token
from wgan._training import limits, loop
from wgan._training.loop import StopCheck
from wgan._training.monitoring.recorder import Callback, Recorder
from wgan._training.options import Train
from wgan._training.start import EarlierRun
from wgan._training.state import State
from wgan._training.step import Step
from wgan._version import __version__
from wgan.data import Data, Schema
from wgan.data._sources.base import refuse_small_classes

_LIBRARIES = ("torch", "numpy", "POT", "numba", "hydra-core", "tensorboard")


class Request(NamedTuple):
    """The options that say what to do with a run. They are not saved in it."""

    run: str | None = None
    resume: bool = False
    trust: bool = False

    @classmethod
    def of(cls, overrides: Sequence[Override], config: editing.Config | None) -> "Request":
        """From the composed `config`, or without one from the overrides alone."""
        given = {
            "run" if override.key in editing.FOLDER_KEYS else override.key: override.value
            for override in overrides
        }
        said = given if config is None else config
        return cls(**checked(cls, {key: said[key] for key in cls._fields if key in said}, ""))


class _Plan(NamedTuple):
    folder: RunFolder
    config: editing.Config
    resumed: bool
    trust: bool
    token: str | None
    given: tuple[Sequence[Override], Sources] | None = None  # What a new run was composed from.


def launch(
    overrides: Sequence[Override],
    sources: Sources,
    given: Any = None,
    callback: Callback | None = None,
    stop_check: StopCheck | None = None,
) -> Trained:
    """Train one run, and draw its gallery. `given` is its data, if that is in memory."""
    processes, token = Processes.join(), next_launch_token()
    plan = processes.from_leader(lambda: _plan(overrides, sources, token))
    with processes.together():
        data, device = _train(plan, processes, given, callback, stop_check)
    config, saved = processes.from_leader(lambda: read_run(plan.folder, checkpoint=None))
    with processes.together():
        run = Trained(plan.folder, config, saved, device, plan.trust)
        run.data = data
        if processes.leads and config["log"]["gallery"]:
            from wgan._app import gallery

            say("Drawing the gallery; log.gallery=false leaves it out.")
            say(f"Gallery: {gallery.render(run)}")
    return run


def _plan(overrides: Sequence[Override], sources: Sources, token: str | None) -> _Plan:
    request, config = Request.of(overrides, None), None
    # A run is resumed from its own config, unless that folder's name must still be worked out.
    if not (request.resume and request.run and Path(request.run).expanduser().exists()):
        config = compose.compose(overrides, sources)
        request = Request.of(overrides, config)
    options = [
        override
        for override in overrides
        if override.key not in (*Request._fields, *editing.FOLDER_KEYS)
    ]
    own = RunFolder.begun_by(token, request.run)
    if own is not None and own.is_run():
        return _Plan(own, resuming.adjust(own.config(), options), True, True, token)
    if request.resume:
        if not request.run:
            raise WganError("resume=true needs the run's folder. Add run=<folder>.")
        folder = RunFolder.existing(request.run)
        if config is not None and not Request.of(overrides, None).resume:
            options = resuming.with_experiment_spelled_out(options, config, sources)
        return _Plan(folder, resuming.adjust(folder.config(), options), True, request.trust, token)
    assert config is not None
    folder = RunFolder(request.run) if request.run else RunFolder.fresh(config["choices"]["data"])
    folder.require_vacant()
    return _Plan(folder, _to_be_saved(config), False, True, token, (overrides, sources))


def _to_be_saved(config: editing.Config) -> editing.Config:
    return {key: value for key, value in config.items() if key not in Request._fields}


def _suited(plan: _Plan, data: Data) -> editing.Config:
    assert plan.given is not None
    return _to_be_saved(suited(plan.config, *plan.given, data.spec))


def _train(
    plan: _Plan,
    processes: Processes,
    given: Any,
    callback: Callback | None,
    stop_check: StopCheck | None,
) -> tuple[Data, torch.device]:
    folder, config = plan.folder, plan.config
    data = None
    if not plan.resumed and recipes.waits_for_the_data(config):
        data = loaded = _load(plan, given, None)
        config = processes.from_leader(lambda: _suited(plan, loaded))
    settings = build.settings(config, plan.trust)
    device = choose_device(settings.device, shared=processes.size > 1)
    with contextlib.ExitStack() as stack:
        if plan.resumed and processes.leads:
            stack.enter_context(folder.locked())
        if callback is not None and not settings.evaluation.count:
            raise WganError("A callback is called at validations. Set evaluation.count above 0.")
        stack.enter_context(downloads.only_if(plan.trust))
        saved = processes.from_leader(lambda: folder.resumable() if plan.resumed else None)
        data = data or _load(plan, given, saved)
        limits.check_batch(settings, data.spec, device)
        stack.enter_context(_torch_settings(device, settings.train))
        earlier = _earlier_run(settings.init, data) if settings.init and saved is None else None
        state = State(settings, data, device, processes, saved, earlier)
        if settings.train.chunk_size is None:  # Whoever asks for chunks is short of memory.
            keep_freed_memory()
        step = Step(state)
        stack.callback(step.close)
        processes.largest()  # Nothing is written unless every process has come this far.
        if not processes.leads:
            loop.train(step, None, stop_check)
            return data, device
        if not plan.resumed:
            stack.enter_context(folder.locked())
            folder.clear()
        folder.begin(config, _meta(state, plan, given))
        _introduce(folder, config["choices"], state)
        with (
            _noting_the_end(folder),
            contextlib.closing(Recorder(folder, state, config, saved, callback)) as recorder,
        ):
            first_seconds = loop.train(step, recorder, stop_check)
    early = " (early: the validation score stopped improving)" if recorder.out_of_patience else ""
    early = " (early: the callback asked for it)" if recorder.called_off else early
    say(f"Trained {state.step:,} steps in {state.seconds + first_seconds:.1f} s{early}.")
    _explain_the_choice(recorder.monitoring, settings.evaluation.use)
    return data, device


def _explain_the_choice(monitoring: MonitoringState, use: str) -> None:
    takes_best = monitoring.prefers_best(use) and monitoring.best_step > 0
    if monitoring.best_copies if takes_best else monitoring.last_copies:
        say("The model copies its training data. Train on more data before you share its samples.")
    elif takes_best and monitoring.last_copies:
        say(
            f"The last weights copy the training data, so samples come from step "
            f"{monitoring.best_step:,}. More data would let the model train for longer."
        )
    elif takes_best:
        say(f"Samples come from step {monitoring.best_step:,}, which validated best.")


def _load(plan: _Plan, given: Any, saved: Checkpoint | None) -> Data:
    if saved is not None:
        schema = Schema(saved.spec, kind_of(saved.spec, saved.codec).codec)
        return own_data(plan.folder, plan.config, schema, plan.trust, given)
    if plan.resumed and not plan.trust:  # No checkpoint says what its data is.
        raise WganError(f"{plan.folder.path} has not begun. Start it again, without resume=true.")
    if given is not None and "path" in plan.config["data"]:
        plan.config["data"]["path"] = None
    data = build.source(plan.config, plan.folder.path, plan.trust)._load(given, None)
    refuse_small_classes(data)
    return data


def _earlier_run(path: str, data: Data) -> EarlierRun:
    try:
        folder = RunFolder.existing(path)
    except WganError as error:
        raise WganError(str(error).replace("run=", "init=")) from None
    _, saved = read_run(folder, checkpoint=None)
    saved = replace(saved, networks=inheritable(saved.networks))
    same_data = folder.meta()["data_fingerprint"] == data.fingerprint
    return EarlierRun(path, saved, same_data and saved.spec.classes == data.spec.classes)


@contextlib.contextmanager
def _torch_settings(device: torch.device, options: Train) -> Iterator[None]:
    """What training needs of torch's global state. The caller gets its own back."""
    with contextlib.ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        threads = torch.get_num_threads()
        if (allowed := threads_for(threads)) != threads:  # torch knows of no container's quota.
            torch.set_num_threads(allowed)
            stack.callback(torch.set_num_threads, threads)
        stack.enter_context(yielding_to_neighbours())
        stack.enter_context(unrounded_convolutions(device))
        if options.compile:  # A shared pass goes back through the critic twice.
            from torch._functorch import config

            stack.enter_context(config.patch(donated_buffer=False))
        with randomness.reproducible(device, options.deterministic), torch.enable_grad():
            yield


@contextlib.contextmanager
def _noting_the_end(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except InterruptedRunError as stop:
        folder.update_meta(status="interrupted")
        command = f"python -m wgan.train {for_shell(f'run={folder.path}')} resume=true"
        raise InterruptedRunError(f"{stop} Continue with: {command}", stop.signal_number) from None
    except SystemExit:  # A scheduler's handler ends the process, and may have requeued it.
        folder.update_meta(status="interrupted")
        raise
    except Exception as error:
        with contextlib.suppress(WganError):
            folder.require_still_ours(step=0)
            folder.record_failure(reason(error))
        raise


def _meta(state: State, plan: _Plan, given: Any) -> dict[str, Any]:
    path = build.data_path(plan.config, plan.folder.path)
    versions = {"wgan": __version__, "python": platform.python_version()}
    return {
        "status": "training",
        "versions": versions | {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "device": str(state.device),
        "threads": torch.get_num_threads(),
        "processes": state.processes.size,
        "data_fingerprint": state.data.fingerprint,
        "data_bytes": _possible_sizes(path, state.data),
        "data_parts": marks_of_the_parts(plan.config, plan.folder.path, given),
        "launch": plan.token,
    }


def _possible_sizes(path: Path | None, data: Data) -> tuple[int, int]:
    """In bytes, of a file that holds the data. It spares reading every file before replacing it."""
    if path is not None and path.is_file():
        return path.stat().st_size, path.stat().st_size
    return 0, 100_000 + 64 * len(data.train.store) * data.train.values(slice(1)).size


def _introduce(folder: RunFolder, choices: dict[str, str], state: State) -> None:
    data, size = state.data, state.processes.size
    samples = state.kind.describe(len(data.train))
    classes = f" in {len(data.spec.classes)} classes" if data.spec.classes else ""
    held_out = len(data.validation) + len(data.test)
    say(f"Data: {choices['data']}, {samples}{classes}, {held_out:,} more held out")
    if classes:
        say(f"Classes: {textwrap.shorten(', '.join(data.spec.classes), 300, placeholder=' …')}")
    for note in data.notes:
        say(note)
    networks = " and ".join(
        f"{choices[name]} {name} ({sum(parameter.numel() for parameter in parameters):,} weights)"
        for name, parameters in state.parameters.items()
    )
    shared = f" in {size} processes" if size > 1 else ""
    graph = ", as a CUDA graph" if state.replays else ""
    say(f"Training: {choices['objective']}, {networks}, on {state.device}{shared}{graph}")
    say(f"Run: {folder.path}" + (f", from step {state.step:,}" if state.step else ""))
