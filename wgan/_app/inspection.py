"""What a command would do: --cfg and --info."""

import argparse
import contextlib
import functools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from wgan._config import application, compose, recipes
from wgan._config.overrides import Override, parse_axis
from wgan._config.sources import Sources
from wgan._runtime import WganError, suggest


def show(flags: argparse.Namespace, sources: Sources) -> None:
    if flags.resolve and not flags.cfg:
        raise WganError("--resolve only changes what --cfg prints. Add --cfg job.")
    overrides = _first_job(flags.overrides, flags.multirun)
    if flags.info or flags.hydra_help:
        application.report(
            ["--info", flags.info] if flags.info else ["--hydra-help"], overrides, sources
        )
        return
    in_hydra = flags.cfg != "job" and (flags.package or "hydra").startswith("hydra")
    if in_hydra:
        words = ["--cfg", "hydra" if flags.cfg == "all" else flags.cfg]
        if flags.resolve:
            words.append("--resolve")
        if flags.package:
            words += ["--package", flags.package]
        application.report(words, overrides, sources)
    if flags.cfg == "job" or (flags.cfg == "all" and not (in_hydra and flags.package)):
        _show_job(overrides, sources, flags.package)


def asks_for_a_sweep(arguments: Sequence[str], sources: Sources) -> bool:
    """By `hydra.mode`, which a file may set too. Composing also finds a mistyped option."""
    overrides = _first_job(arguments, sweeping=True)
    given = {override.key: override.value for override in overrides}
    plain = sources.name == "train" and not given.keys() & {"experiment", "hydra.mode"}
    is_a_run = given.get("run") and Path(given["run"], "config.yaml").exists()
    if given.get("resume") and (plain or is_a_run):
        return False  # Its options are checked against the run's own config.
    return "MULTIRUN" in str(compose.with_hydra(overrides, sources)[1]["mode"])


def _first_job(arguments: Sequence[str], sweeping: bool) -> list[Override]:
    return [parse_axis(argument, sweeping).choices[0] for argument in arguments]


def _show_job(overrides: Sequence[Override], sources: Sources, package: str | None) -> None:
    from wgan._app.suiting import suited
    from wgan._config import build

    config = compose.compose(overrides, sources)
    source = build.source(config, Path(), trust=True)
    if recipes.waits_for_the_data(config) and config["data"].get("path"):
        with contextlib.redirect_stdout(sys.stderr):
            config = suited(config, overrides, sources, source.load().spec)
    build.settings(config, trust=True)

    def part(node: Any, key: str) -> Any:
        if not isinstance(node, dict) or key not in node:
            raise WganError(f"--package {package} does not exist. {suggest(key, config)}")
        return node[key]

    shown = functools.reduce(part, package.split(".") if package else [], config)
    print(yaml.safe_dump(shown, sort_keys=False), end="")
