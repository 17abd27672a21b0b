"""Handing a command to Hydra's own `main`: for its sweepers and launchers, and its reports."""

import contextlib
import logging
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException

from wgan._config import compose, editing
from wgan._config.overrides import Axis, Override, from_sweeper, in_grammar, parse_axis
from wgan._config.sources import Sources
from wgan._runtime import WganError, first_line


class Trial(NamedTuple):
    """One job, as a sweeper has chosen it."""

    number: int
    varied: list[Override]


class Stop(BaseException):
    """Ends the whole sweep with the error that it holds. Hydra goes on after an Exception."""


class Sweep:
    def __init__(self, arguments: Sequence[str], sources: Sources) -> None:
        self.sources, axes = (
            sources,
            [parse_axis(argument, sweeping=True) for argument in arguments],
        )
        self.fixed = [axis.choices[0] for axis in axes if axis.sweep is None]
        self.axes = [axis for axis in axes if axis.sweep is not None]
        first = [*self.fixed, *(axis.choices[0] for axis in self.axes)]
        self.first, self.hydra = compose.with_hydra(first, sources)
        listed = self.hydra["sweeper"].get("params") or {}
        named = {axis.choices[0].key for axis in axes}
        from_file = [parse_axis(f"{key}={text}", sweeping=True) for key, text in listed.items()]
        self.axes += [axis for axis in from_file if axis.choices[0].key not in named]

    @property
    def searches(self) -> bool:
        """Whether the sweeper chooses later jobs by the scores of earlier ones."""
        return "n_trials" in self.hydra["sweeper"]

    @property
    def count(self) -> int:
        grid = math.prod(len(axis.choices) for axis in self.axes)
        return int(self.hydra["sweeper"]["n_trials"]) if self.searches else grid

    @property
    def in_process(self) -> bool:
        return bool(self.hydra["launcher"]["_target_"].endswith("BasicLauncher"))

    @property
    def has_local_workers(self) -> bool:
        return bool(
            self.hydra["launcher"]["_target_"].endswith(("JoblibLauncher", "LocalLauncher"))
        )

    @property
    def hides_gpus(self) -> bool:
        launcher = self.hydra["launcher"]
        return launcher["_target_"].endswith("LocalLauncher") and not launcher.get("gpus_per_node")

    def neighbours(self, cores: int) -> int:
        """How many jobs share a machine at a time. A cluster gives each its own cores."""
        launcher = self.hydra["launcher"]
        at_once = min(self.count, self.hydra["sweeper"].get("n_jobs", self.count))
        if "n_jobs" in launcher:  # joblib counts negative numbers down from all cores.
            workers = launcher["n_jobs"]
            return max(1, min(at_once, workers if workers > 0 else cores + 1 + workers))
        return int(at_once) if launcher["_target_"].endswith("LocalLauncher") else 1

    def run(self, folder: Path, job: Callable[[Trial], float], cores: int) -> None:
        """`job` is pickled for other processes, and returns a score; lower is better."""
        own = [
            "hydra.sweep.dir=" + in_grammar(str(folder).replace("${", r"\${")),
            "hydra.sweep.subdir=.",  # Each job makes its own folder, once its options are checked.
            "hydra.output_subdir=null",
            "hydra/job_logging=none",
        ]
        if self.in_process and not self.searches:  # Each job introduces itself.
            own.append("hydra/hydra_logging=none")
        if self.hydra["sweeper"].get("sampler", {}).get("seed", 0) is None:
            own.append("hydra.sweeper.sampler.seed=0")  # So that a resumed search asks the same.
        logging.getLogger("alembic").setLevel(logging.WARNING)  # Optuna imports it, and it chats.
        swept = [axis for axis in self.axes if axis.sweep is not None]
        # The fixed values stay with the job: Hydra's grammar cannot hold every file name.
        words = [*own, *compose.choices_for_hydra(self.fixed), *map(self._argument, swept)]
        order = [axis.choices[0].key for axis in self.axes]

        def task(config: Any) -> float:
            current = HydraConfig.get()
            chosen = {
                override.key: override for override in map(from_sweeper, current.overrides.task)
            }
            return job(Trial(current.job.num, [chosen[key] for key in order]))

        if "n_jobs" in self.hydra["launcher"]:  # A worker without a job would die of Ctrl-C.
            words.append(f"hydra.launcher.n_jobs={self.neighbours(cores)}")
        _main(self.sources, ["--multirun", *words], task)

    def _argument(self, axis: Axis) -> str:
        key = axis.choices[0].key
        always_there = key in editing.GROUPS or key.startswith(("seed", "train.", "optimizer.lr"))
        return f"{key if always_there else '++' + key}={axis.sweep}"


def report(flags: Sequence[str], overrides: Sequence[Override], sources: Sources) -> None:
    """Let Hydra answer --info, --cfg hydra or --hydra-help."""
    chosen = compose.compose(overrides, sources)["choices"]
    recipe = [f"recipe={chosen['recipe']}", f"tuning={chosen['recipe']}/{chosen['objective']}"]
    _main(sources, [*recipe, *compose.choices_for_hydra(overrides), *flags], lambda config: None)


def _main(sources: Sources, arguments: list[str], task: Callable[[Any], Any]) -> None:
    with sources.searched() as folder, _as_command_line(arguments):
        try:
            hydra.main(folder, sources.name, version_base="1.3")(task)()
        except Stop as stop:
            raise stop.args[0] from None
        except HydraException as error:
            hint = " Add hydra/sweeper=optuna." if "sweep type" in str(error) else ""
            raise WganError(f"Hydra cannot run this: {first_line(error)}.{hint}") from error


@contextlib.contextmanager
def _as_command_line(arguments: list[str]) -> Iterator[None]:
    """`hydra.main` reads `sys.argv`, and would print an error in place of raising it."""
    argv, full_error = sys.argv, os.environ.get("HYDRA_FULL_ERROR", "")
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = [argv[0], *arguments], "1"
    try:
        yield
    finally:
        sys.argv, os.environ["HYDRA_FULL_ERROR"] = argv, full_error
