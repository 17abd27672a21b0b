"""What an earlier release may have made of a run's files. The fingerprint tells which."""

import contextlib
import encodings.aliases
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wgan._runs.legacy import format_6

_LIKELIEST = ("utf_8", "cp1252", "cp1250", "cp1251")


def other_guesses(
    options: dict[str, Any], path: Path | None, version: int
) -> Iterator[dict[str, Any]]:
    """Changes to the `options` of the data of a run that began in that format `version`."""
    package, _, source = options["_target_"].rpartition(".")
    if version < 7 and package == "wgan.data" and source in format_6.__all__:
        yield {"_target_": f"{format_6.__name__}.{source}"}
    if version >= 6 or "encoding" not in options or path is None or not path.is_file():
        return
    for changes in _guesses(path):
        if all(options.get(name, "no such option") is None for name in changes):
            yield changes


def _guesses(path: Path) -> Iterator[dict[str, Any]]:
    content = path.read_bytes()
    if content.startswith((b"PAR1", b"\x93NUM")):
        return
    yield {"header": 1}
    if content.startswith(b"PK\x03\x04"):
        import openpyxl

        with contextlib.suppress(Exception), path.open("rb") as file:
            yield {"sheet": openpyxl.load_workbook(file, read_only=True).sheetnames[0]}
        return
    yield from ({"separator": separator} for separator in ",;\t|")
    yield from ({"encoding": name} for name in _encodings(content))


def _encodings(content: bytes) -> Iterator[str]:
    """One for each different text that the file can be."""
    seen = set()
    for name in (*_LIKELIEST, *sorted(set(encodings.aliases.aliases.values()))):
        with contextlib.suppress(UnicodeError, LookupError):
            text = content.decode(name)
            if "\n" in text.replace("\r", "\n") and hash(text) not in seen:
                seen.add(hash(text))
                yield name
            if name == "utf_8" and "\0" not in text:  # Every release took that for UTF-8.
                return
