"""Errors and notices meant for the user."""

import contextlib
import difflib
import errno
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

_EXTRAS = {  # The modules that each one brings.
    "tables": ("pandas", "pyarrow", "openpyxl", "faker", "chardet", "clevercsv", "stdnum"),
    "formats": ("tifffile", "imagecodecs"),
    "netcdf": ("xarray", "netCDF4"),
    "export": ("onnx", "onnxscript"),
    "pretrained": ("transformers",),
    "jax": ("jax",),
}


class WganError(ValueError):
    """A problem that the user can mend. Its message names the cause and the remedy."""


class NotAtHandError(WganError):
    """A file is not where it should be. The message quotes no file's content."""


class InterruptedRunError(WganError):
    """Training was stopped by a signal, after saving."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number

    def __reduce__(self) -> tuple[type, tuple[str, int]]:  # A sweep's worker sends it back.
        return type(self), (str(self), self.signal_number)


def say(text: str, stream: TextIO | None = None) -> None:
    """Print a line. Work goes on without it where the terminal or the pipe is gone."""
    if (stream := stream or sys.stdout) is None:
        return
    try:
        if "tqdm" in sys.modules:
            sys.modules["tqdm"].tqdm.write(text, file=stream)  # Above any bar.
        else:
            print(text, file=stream)
        stream.flush()
    except OSError:
        silence(stream)


def for_shell(word: str) -> str:
    """Quoted, so that a printed command can be pasted."""
    if os.name == "nt":  # Both cmd and PowerShell take double quotes, which no file name holds.
        return word if re.fullmatch(r"[\w=./:\\-]+", word) else f'"{word}"'
    return shlex.quote(word)


def silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def notify(message: str) -> None:
    """Tell the user something that does not stop the work."""
    say(f"note: {message}", sys.stderr)


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known word, or with all of them."""
    options = sorted(known)
    nearest = difflib.get_close_matches(word, options, n=1)
    listed = ", ".join(options[:30]) + (", …" if len(options) > 30 else "")
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {listed}."


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")


def explain(error: BaseException) -> str | None:
    """One line for a failure that the user can mend; None for a bug, which keeps its traceback."""
    if isinstance(error, WganError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return _describe_missing_module(error)
    if isinstance(error, OSError):
        return _describe_os_error(error)
    if is_out_of_memory(error):
        return (
            "Out of memory. Set or lower train.chunk_size, which keeps the result; "
            "if that is not enough, lower train.batch_size."
        )
    return None


def reason(error: BaseException) -> str:
    return explain(error) or first_line(error)


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("out of memory", "can't allocate memory", "not enough memory", "calculation overflow")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)


def _describe_missing_module(error: ModuleNotFoundError) -> str | None:
    module = (error.name or "").partition(".")[0]
    extra = next((name for name, modules in _EXTRAS.items() if module in modules), None)
    return extra and f"This needs {module}: run pip install '.[{extra}]' in the project's folder."


def _describe_os_error(error: OSError) -> str:
    place = f" ({error.filename})" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full{place}. Free some space; what was saved before is intact."
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return f"The folder is read-only or not yours{place}. Choose another, or allow access."
    return f"{error.strerror or first_line(error)}{place}. Check the path."


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Raise every failure that the user can mend as a WganError."""
    try:
        yield
    except Exception as error:
        if isinstance(error, WganError) or (message := explain(error)) is None:
            raise
        raise WganError(message) from error


@contextlib.contextmanager
def reading(what: object, expected: str) -> Iterator[None]:
    """Turn whatever a third-party parser raises on a bad file into one clear line."""
    try:
        yield
    except (WganError, MemoryError, ModuleNotFoundError):
        raise
    except Exception as error:
        raise WganError(f"Cannot read {what}: {first_line(error)}. Expected {expected}.") from error
