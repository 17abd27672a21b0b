"""Recognising a run's training data, wherever it has moved, so that no output replaces it."""

import itertools
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from wgan._app.own_data import own_data
from wgan._app.trained import Trained
from wgan._config import build
from wgan._runtime import WganError
from wgan._runtime.files import digest, is_taken
from wgan.data._base import fingerprint
from wgan.data._files.arrays import is_numpy_file, read_numpy
from wgan.data._files.samples import as_array, is_path


def marks_of_the_parts(config: dict[str, Any], run: Path, given: Any) -> list[str]:
    """Where data comes in several parts, as pairs do, none alone has the data's fingerprint."""
    parts = given if type(given) is tuple else ()
    if isinstance(inputs := config["data"].get(build.inputs_option(config)), str):
        parts = build.data_path(config, run) or given, inputs
    return [mark for mark in map(_mark, parts) if mark]


def _mark(part: Any) -> str | None:
    """An array has the same one in memory and in its file."""
    try:
        if not is_path(part):
            values = as_array(part)
        elif is_numpy_file(path := Path(part)):
            values = read_numpy(path)
        else:
            return digest(path) if path.is_file() else None
        return fingerprint(np.asarray(values)) if values.dtype.kind in "fiub" else None
    except (ValueError, TypeError):  # It is no plain array.
        return digest(Path(part)) if is_path(part) else None


def refuse_training_data(out: Path, run: Trained) -> None:
    if _touches_the_data(out, run):
        raise WganError(f"out={out} is, or lies in, the run's training data. Choose another name.")


def _touches_the_data(out: Path, run: Trained) -> bool:
    option, own = build.inputs_option(run.config), build.data_path(run.config, run.folder.path)
    files = {"path": own} if own else {}
    if option and isinstance(inputs := run.config["data"][option], str):
        files[option] = Path(inputs)
    places = [place for place in (out, *out.resolve().parents) if place.exists()]
    for (key, path), place in itertools.product(files.items(), places):
        if path.exists() and place.samefile(path):
            return True
        may_have_moved = not path.exists() and place.name == path.name
        if may_have_moved and _holds_the_data(run, files, key, place):
            return True
    # What would be replaced is read whatever its name, since the data may have been renamed.
    marks = run.folder.meta().get("data_parts", [])
    if marks and out.is_file() and _mark(out) in marks:
        return True
    return is_taken(out) and any(_holds_the_data(run, files, key, out) for key in {"path", *files})


def _holds_the_data(run: Trained, files: dict[str, Path], key: str, place: Path) -> bool:
    """Whether the run reads its own data with `place` as that option. Its files move together."""
    least, most = run.folder.meta().get("data_bytes", (0, math.inf))
    if "path" not in run.config["data"]:
        return False
    if key == "path" and place.is_file() and not least <= place.stat().st_size <= most:
        return False
    options = {key: str(place.absolute())}
    for other, path in files.items():
        if other != key and key in files and not path.exists():
            beside = place.absolute().parent / os.path.relpath(path, files[key].parent)
            options[other] = str(beside)
    config = run.config | {"data": run.config["data"] | options}
    try:
        own_data(run.folder, config, run.schema, run.trust)
    except WganError:
        return False
    return True
