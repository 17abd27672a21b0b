"""Loading the data that a saved run was trained on."""

import contextlib
import encodings.aliases
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wgan._config import build
from wgan._runs.folder import RunFolder
from wgan._runtime.errors import WganError
from wgan.data import Data

_LIKELIEST = ("utf_8", "cp1252", "cp1250", "cp1251")
_BINARY = (b"PAR1", b"PK\x03\x04", b"\x93NUM")


def own_data(folder: RunFolder, config: dict[str, Any], trust: bool) -> Data:
    """A release may guess a file's encoding otherwise than the one that trained the run.

    The run's fingerprint then tells which encoding that one used.
    """

    def load(changes: dict[str, str]) -> Data:
        data = build.source(config | {"data": config["data"] | changes}, folder.path, trust).load()
        folder.require_same_data(data.fingerprint)
        return data

    try:
        return load({})
    except WganError:
        if config["data"].get("encoding", "none to choose") is None:
            for encoding in _encodings(build.data_path(config, folder.path)):
                with contextlib.suppress(WganError):
                    return load({"encoding": encoding})
        raise


def _encodings(path: Path | None) -> Iterator[str]:
    """One for each different text that the file can be."""
    content = path.read_bytes() if path is not None and path.is_file() else b""
    if not content or content.startswith(_BINARY):
        return
    seen = set()
    for name in (*_LIKELIEST, *sorted(set(encodings.aliases.aliases.values()))):
        with contextlib.suppress(UnicodeError, LookupError):
            text = content.decode(name)
            if "\n" in text.replace("\r", "\n") and hash(text) not in seen:
                seen.add(hash(text))
                yield name
            if name == "utf_8" and "\0" not in text:  # Every release took that for UTF-8.
                return
