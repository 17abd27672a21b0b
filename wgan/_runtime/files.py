"""Writing a file so that it appears only once it is whole."""

import contextlib
import hashlib
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

PARTIAL = ".partial"
ENDING_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    """Handle these signals inside the block, but not one that is ignored, as under nohup."""
    with contextlib.ExitStack() as stack:
        in_main_thread = threading.current_thread() is threading.main_thread()
        for number in numbers:
            if in_main_thread and signal.getsignal(number) not in (signal.SIG_IGN, None):
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(4)}{PARTIAL}")

    def tidy_and_die(number: int, frame: object) -> None:
        scratch.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    fatal = [number for number in ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    try:
        with handling(fatal, tidy_and_die):
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def write_atomically(path: Path, content: bytes | str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def replacing_content(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose content takes the place of that of `folder` once it is whole."""
    scratch = folder.absolute().parent / f".{secrets.token_hex(4)}{PARTIAL}"
    try:
        scratch.mkdir(parents=True)
        yield scratch
        folder.mkdir(exist_ok=True)
        for entry in folder.iterdir():
            remove(entry)
        for entry in scratch.iterdir():
            shutil.move(entry, folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def is_taken(path: Path) -> bool:
    """Whether writing there would replace something. An empty folder is free."""
    return any(path.iterdir()) if path.is_dir() else path.exists()


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
