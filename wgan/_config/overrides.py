"""Parsing `key=value` arguments by Hydra's grammar, except where a value is plain text."""

import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from hydra.core.override_parser import types as grammar
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from wgan._runtime import WganError

# File, column and class names hold characters that Hydra's grammar refuses or reinterprets.
_TEXT_KEY = re.compile(
    r"(.*\.)?(run|init|out|path|against|given|source|network|url|key|sheet|separator|decimal|target)"
    r"|label|data\.label|hydra\.(run|sweep)\.dir"
)


class Override(NamedTuple):
    key: str
    value: Any
    literal: bool = False  # It is a name, which need not be a valid interpolation.
    argument: str = ""  # As it was typed.

    @property
    def deletes(self) -> bool:
        return self.argument.startswith("~")

    @property
    def is_hydras(self) -> bool:
        return self.key.startswith(("hydra.", "hydra/")) and not self.literal


class Axis(NamedTuple):
    """An argument of a sweep."""

    choices: list[Override]  # Of an interval, its ends.
    sweep: str | None = None  # In Hydra's grammar, if there are several.


def parse(arguments: Sequence[str]) -> list[Override]:
    axes = [parse_axis(argument, sweeping=False) for argument in arguments]
    return [axis.choices[0] for axis in axes]


def parse_axis(argument: str, sweeping: bool) -> Axis:
    key, equals, text = argument.partition("=")
    key = key.lstrip("+~")
    if not key or key.startswith("-") or not (equals or argument.startswith("~")):
        raise WganError(f"{argument!r} is not an option. Write key=value, or see --help.")
    if argument.startswith("~"):
        return Axis([Override(key, None, argument=argument)])
    if _TEXT_KEY.fullmatch(key) or (key == "condition" and os.path.isfile(text)):
        choices = [Override(key, _text(key, part), True) for part in _split(key, text, sweeping)]
        listed = ",".join(in_grammar(choice.value) for choice in choices)
        return Axis(choices, listed if len(choices) > 1 else None)
    parsed = _by_grammar(text, argument)
    if not parsed.is_sweep_override():
        return Axis([Override(key, parsed.value(), argument=argument)])
    if not sweeping:
        raise WganError(f"{argument} has several values. Sweep with -m, or write a list as [a,b].")
    if isinstance(interval := parsed.value(), grammar.IntervalSweep):
        values: list[Any] = [interval.start, interval.end]
    else:
        values = [
            _by_grammar(choice, argument).value() for choice in parsed.sweep_string_iterator()
        ]
    return Axis([Override(key, value, argument=f"{key}={value}") for value in values], text)


def from_sweeper(argument: str) -> Override:
    """One that Hydra wrote, which therefore follows its grammar."""
    key, _, text = argument.lstrip("+~").partition("=")
    value = _by_grammar(text, argument).value()
    return Override(key, value, bool(_TEXT_KEY.fullmatch(key)), argument)


def in_grammar(value: str | bool | None) -> str:
    if isinstance(value, str):
        return grammar.QuotedString(value, grammar.Quote.single).with_quotes()
    return "null" if value is None else str(value).lower()


def _by_grammar(text: str, argument: str) -> grammar.Override:
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        key = argument.partition("=")[0]
        raise WganError(
            f"Cannot read the value in {argument!r}. Quote it, as in \"{key}='text'\", "
            "and write lists as [a,b]."
        ) from None


def _split(key: str, text: str, sweep: bool) -> list[str]:
    single = key == "run" or text[:1] in "'\"" or len(text) < 2 or os.path.exists(text)
    # A comma inside an interpolation separates a resolver's arguments.
    return re.split(r",(?![^{]*})", text) if sweep and not single else [text]


def _text(key: str, text: str) -> str | bool | None:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" and not os.path.exists(text):
        return text[1:-1]
    if key in ("data.label", "data.given", "data.source") and text.lower() in ("true", "false"):
        return text.lower() == "true"
    return None if text in ("null", "") else text
