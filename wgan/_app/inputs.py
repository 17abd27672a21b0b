"""What a caller passes as data, as conditions or as inputs."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from torch import Tensor
from torch.utils.data import Dataset

from wgan._app.trained import Trained
from wgan._config import build
from wgan._config.overrides import Override
from wgan._runtime import WganError
from wgan.data._base import existing_path
from wgan.data._condition_vectors import law_of, requested_vectors
from wgan.data._files import netcdf
from wgan.data._files.arrays import is_numpy_file, read_given, read_numpy
from wgan.data._files.images import picture_formats
from wgan.data._files.recordings.sound import SOUND_SUFFIXES
from wgan.data._files.samples import Items, Wanted, is_frame, is_path, read_samples
from wgan.data._files.tiff import TIFF_SUFFIXES
from wgan.data._pairs.inputs import Inputs
from wgan.data._sources.base import InputSource


def in_memory(data: Any) -> Any:
    """None for a path. A Dataset is read once, since it may give other items the next time."""
    if is_path(data):
        return None
    return Items.of(data) if isinstance(data, Dataset) else data


def implied_overrides(data: Any, given: Sequence[Override]) -> list[Override]:
    """Those that select `data`, which is a path or what `in_memory` gives."""
    if data is None:
        return []
    said, implied = {override.key: override.value for override in given}, []
    if is_path(data):
        data = existing_path(Path(data), "an array, a table or images")
        implied.append(Override("data.path", str(data), literal=True))
    if not said.get("resume"):
        implied.insert(0, Override("data", said.get("data") or _kind_of_source(data, said)))
    return implied


def _kind_of_source(data: Any, said: dict[str, Any]) -> str:
    if said.get("data.source"):
        return "array"
    suffix = data.suffix.lower() if is_path(data) else ""
    is_picture = bool(suffix) and suffix in picture_formats()
    is_labelled = netcdf.is_labelled(data[0] if isinstance(data, tuple) and data else data)
    if is_labelled or said.get("data.volume") or (is_picture and said.get("data.window")):
        return "fields"
    if suffix in SOUND_SUFFIXES or any(
        said.get(f"data.{key}") for key in ("window", "series", "past")
    ):
        return "signals"
    if said.get("data.given") or said.get("data.gaps"):
        raise WganError(
            "Say what the paired data is: add data=fields, data=signals or data=images."
        )
    if is_frame(data):
        return "table"
    if not is_path(data):
        extras = Wanted(said.get("data.label") is True, said.get("data.condition") is True)
        return "array" if read_samples(data, None, extras).values.ndim <= 2 else "images"
    if is_numpy_file(data):
        return "array" if read_numpy(data, said.get("data.key")).ndim <= 2 else "images"
    pictures = data.suffix.lower() in (".zip", ".gz", *TIFF_SUFFIXES) or "ubyte" in data.name
    return "images" if data.is_dir() or pictures or "idx" in data.suffix else "table"


def condition_vectors(run: Trained, condition: Any) -> Tensor:
    """One row for all samples, or one for each; from numbers, a file or a DataFrame."""
    law_of(spec := run.kind.spec)
    if is_path(condition):
        condition = existing_path(condition, "an npy, npz or CSV file of conditions")
        if is_numpy_file(condition):
            key = "conditions" if condition.suffix.lower() == ".npz" else None
            return requested_vectors(spec, read_numpy(condition, key))
    elif not is_frame(condition):
        return requested_vectors(spec, condition)
    from wgan.data._files.tables import files, numbers  # They load pandas, which is slow.

    detected = SimpleNamespace(header=None, separator=None, decimal=None, encoding=None)
    sheet, named = files.read_sheet(condition, detected, like=spec.reading), run.config["data"]
    names = named["condition"] if isinstance(named.get("condition"), list) else []
    are_named = set(names) <= set(sheet.spelled_like(names).names)
    samples = numbers.to_samples(sheet, Wanted(), names if are_named else ())
    return requested_vectors(spec, samples.values)


def given_inputs(run: Trained, given: Any) -> Inputs:
    """They are read as the run's own data was."""
    if is_path(given):
        given = existing_path(given, "the inputs, as given=")
        given = given if (inside := read_given(given)) is None else inside
    source = build.source(run.config, run.folder.path, run.trust)
    assert isinstance(source, InputSource)
    with read_for_a_run("given"):
        return source._inputs(given, run.schema)


@contextlib.contextmanager
def read_for_a_run(argument: str) -> Iterator[None]:
    """The readers are those of training, whose messages name its argument and its options."""
    try:
        yield
    except WganError as error:
        message = str(error).replace("`data`", f"`{argument}`")
        cause, *remedies = re.split(r"(?<=\.) (?=[A-Z])", message)
        usable = [text for text in remedies if not _names_an_option_of_training(text)]
        usable = usable or ["Save it as the run's own data was."] * bool(remedies)
        raise WganError(" ".join([cause, *usable])) from None


def _names_an_option_of_training(remedy: str) -> bool:
    return bool(re.search(r"data[.=](?!path)\w", remedy)) and not re.search("train|a run", remedy)
