"""Loading the data that a saved run was trained on.

The run may be a stranger's, so nothing is shown of a file until it has matched the fingerprint.
"""

import contextlib
import io
import itertools
from dataclasses import replace
from typing import Any

from wgan._config import build
from wgan._runs.folder import RunFolder
from wgan._runs.legacy.dialects import other_guesses
from wgan._runtime import WganError, downloads, first_line
from wgan._runtime.errors import NotAtHandError
from wgan.data import Data, Schema
from wgan.data._sources.base import InputSource


def own_data(
    folder: RunFolder, config: dict[str, Any], schema: Schema, trust: bool, given: Any = None
) -> Data:
    """From what the caller has `given` in memory, or else from the path in the `config`."""
    path, meta, cause = build.data_path(config, folder.path), folder.meta(), ""
    guesses = other_guesses(config["data"], path if given is None else None, folder.first_format())
    for changes in itertools.chain([{}], guesses):
        source = build.source(config | {"data": config["data"] | changes}, folder.path, trust)
        if given is None and path is None and isinstance(source, InputSource):
            raise NotAtHandError(
                f"{folder.path} keeps no copy of its data, and knows no file of it. Pass the data "
                "again, as in wgan.load(run, data=...) or wgan.fit(data, [..., 'resume=true']); "
                "or add data.path=<file>."
            )
        try:
            with downloads.only_if(trust), contextlib.redirect_stderr(io.StringIO()):
                data = source._load(given, schema)
        except (NotAtHandError, OSError, MemoryError, ModuleNotFoundError):
            raise
        except Exception as error:
            if not changes and (trust or given is not None):
                cause = f" ({first_line(error)})"
            continue
        if data.fingerprint == meta["data_fingerprint"]:
            # The weights belong to the codes that they were trained on.
            return replace(data, spec=schema.spec, codec=schema.codec)
    origin = "the argument" if given is not None else path or "it"
    raise WganError(
        f"The data has changed since {folder.path} was trained: {origin} is other data{cause}. "
        "Give the original, with data.path= or data=, or start a new run."
    )
