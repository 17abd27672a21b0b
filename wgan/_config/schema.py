"""Checking options against constructors, which are the schema, and building components."""

import functools
import importlib
import inspect
import os
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import pydantic

from wgan._runtime import WganError, first_line, suggest

T = TypeVar("T")
_OWN_PACKAGES = (
    "wgan.data",
    "wgan.models",
    "wgan.objectives",
    *(f"wgan._runs.legacy.{name}" for name in ("format_6", "sources", "components")),
)
_RULES = pydantic.ConfigDict(
    allow_inf_nan=False, arbitrary_types_allowed=True, coerce_numbers_to_str=True
)


def checked(
    target: Callable[..., Any], options: Mapping[str, Any], prefix: str, partial: bool = False
) -> dict[str, Any]:
    """The options converted to the types that `target` declares. Unknown ones are refused.

    So are missing ones, unless the options are `partial`.
    """
    declared = arguments_of(target)
    parameters = {
        name: parameter for name, parameter in declared.items() if name not in ("spec", "params")
    }
    variadic = [p.name for p in parameters.values() if p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    result = dict(options)
    for name, value in options.items():
        if name in parameters:
            annotation = _annotation(target, parameters[name])
            result[name] = converted(f"{prefix}{name}", value, annotation)
        elif not variadic:
            known = [f"{prefix}{other}" for other in parameters]
            hint = suggest(f"{prefix}{name}", known) if known else "This one takes no options."
            raise WganError(f"{prefix}{name} is not an option. {hint}")
    for name, parameter in () if partial else parameters.items():
        if parameter.default is parameter.empty and name not in (*options, *variadic):
            raise WganError(f"{prefix}{name} is missing. Add {prefix}{name}=<value>.")
    return result


def arguments_of(target: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """A torch module without a constructor of its own takes none, whatever its signature says."""
    nn = sys.modules.get("torch.nn")  # A command's options are checked before torch loads.
    if not (nn and isinstance(target, type) and issubclass(target, nn.Module)):
        return inspect.signature(target).parameters
    constructor = inspect.getattr_static(target, "__init__")
    _, *parameters = inspect.signature(constructor).parameters.items()
    return {} if constructor is nn.Module.__init__ else dict(parameters)


def _annotation(target: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if isinstance(parameter.annotation, str):
        function = target.__init__ if isinstance(target, type) else target  # type: ignore[misc]
        return typing.get_type_hints(function, include_extras=True)[parameter.name]
    return Any if parameter.annotation is parameter.empty else parameter.annotation


@functools.cache
def _adapter(annotation: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(tuple[annotation], config=_RULES)


def converted(key: str, value: Any, annotation: Any) -> Any:
    try:
        (result,) = _adapter(annotation).validate_python((value,))
    except pydantic.ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input should", "it should")
        raise WganError(f"{key}={value} is not valid: {reason}.") from None
    if isinstance(value, bool) and not isinstance(result, bool):
        raise WganError(f"{key}={value} is not valid: it is not a switch.")
    return result


def section(target: Callable[..., T], options: Any, name: str) -> T:
    if not isinstance(options, Mapping):
        raise WganError(f"{name} is a section. Set one of its options, as in {name}.<option>=.")
    declared = inspect.signature(target).parameters.values()
    # What was deleted with ~ is null, where that is allowed.
    nulls = {
        parameter.name: None
        for parameter in declared
        if type(None) in typing.get_args(parameter.annotation)
    }
    return target(**checked(target, {**nulls, **options}, f"{name}."))


def component(node: Any, name: str, base: type[T], trust: bool) -> functools.partial[T]:
    """The checked constructor that `node` names, with its options bound."""
    if not isinstance(node, Mapping) or not isinstance(node.get("_target_"), str):
        raise WganError(f"The config of {name} needs a _target_ that names a class.")
    target = locate(node["_target_"], trust)
    if not (isinstance(target, type) and issubclass(target, base)):
        raise WganError(
            f"{node['_target_']} must be a subclass of {base.__name__} to serve as {name}."
        )
    options = {key: value for key, value in node.items() if key not in ("_target_", "recipe")}
    return functools.partial(target, **checked(target, options, f"{name}."))


def locate(dotted: str, trust: bool) -> Any:
    package, _, name = dotted.rpartition(".")
    if package in _OWN_PACKAGES and name in importlib.import_module(package).__all__:
        return getattr(sys.modules[package], name)
    if not trust:
        raise WganError(
            f"This run names {dotted}, which is not part of wgan, and importing it would run its "
            "code. If you trust the run, add trust=true."
        )
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # torchrun and notebooks do not always have it.
    try:
        return getattr(importlib.import_module(package), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise WganError(
            f"Cannot import {dotted}: {first_line(error)}. Work in its folder, or set PYTHONPATH."
        ) from error
