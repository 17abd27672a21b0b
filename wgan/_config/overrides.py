"""Parsing `key=value` arguments by Hydra's grammar, except where a value is plain text."""

import itertools
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from wgan._runtime.errors import WganError

# File, column and class names hold characters that Hydra's grammar refuses or reinterprets.
_TEXT_KEY = re.compile(
    r"(.*\.)?(run|out|path|against|network|url|key|sheet|separator|decimal|target)|label|data\.label"
)


class Override(NamedTuple):
    key: str
    value: Any
    literal: bool = False  # No interpolation applies to it.


def parse_jobs(arguments: Sequence[str], sweep: bool) -> list[tuple[list[Override], str]]:
    """The overrides of each job, with a name made of what varies."""
    axes = [_parse(argument, sweep) for argument in arguments]
    jobs = []
    for chosen in itertools.product(*axes):
        varied = [each for each, axis in zip(chosen, axes, strict=True) if len(axis) > 1]
        jobs.append((list(chosen), ",".join(f"{each.key}={each.value}" for each in varied)))
    return jobs


def parse(arguments: Sequence[str]) -> list[Override]:
    return parse_jobs(arguments, sweep=False)[0][0]


def _parse(argument: str, sweep: bool) -> list[Override]:
    key, equals, text = argument.partition("=")
    key = key.lstrip("+")
    if not equals or not key or key.startswith(("-", "~")):
        raise WganError(f"{argument!r} is not an option. Write key=value, or see --help.")
    if key.startswith("hydra"):
        raise WganError(f"{key} is not used: the run owns all output. Set its folder with run=.")
    if _TEXT_KEY.fullmatch(key) or (key == "condition" and os.path.isfile(text)):
        return [Override(key, _text(key, part), True) for part in _split(key, text, sweep)]
    try:
        (parsed,) = OverridesParser.create().parse_overrides([f"key={text}"])
        values: list[Any] = (
            list(parsed.sweep_iterator()) if parsed.is_sweep_override() else [parsed.value()]
        )
    except HydraException:
        raise WganError(
            f"Cannot read the value in {argument!r}. Quote it, as in \"{key}='text'\", "
            "and write lists as [a,b]."
        ) from None
    if parsed.is_sweep_override() and not sweep:
        raise WganError(f"{argument} has several values. Sweep with -m, or write a list as [a,b].")
    return [Override(key, type(parsed)._convert_value(value)) for value in values]


def _split(key: str, text: str, sweep: bool) -> list[str]:
    single = key == "run" or text[:1] in "'\"" or len(text) < 2 or os.path.exists(text)
    return text.split(",") if sweep and not single else [text]


def _text(key: str, text: str) -> str | bool | None:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" and not os.path.exists(text):
        return text[1:-1]
    if key == "data.label" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    return None if text in ("null", "") else text
