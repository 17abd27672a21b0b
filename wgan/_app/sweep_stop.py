"""Stopping a sweep whose jobs run in other processes of this machine: each saves, and then ends."""

import contextlib
import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from wgan._runtime.errors import say
from wgan._runtime.files import ENDING_SIGNALS, handling

_SIGNALS = [signal.SIGINT, *ENDING_SIGNALS]


@dataclass
class StopFlag:
    """A file that holds the number of a signal, since a launcher passes none on to its jobs."""

    file: Path
    parent: int = field(default_factory=os.getpid)

    def set(self, number: int, frame: object = None) -> None:
        with contextlib.suppress(OSError):
            self.file.write_text(str(int(number)))

    def __call__(self) -> int:
        """The signal's number, or 0. A parent that was killed could not set it."""
        if self.file.exists():
            return int(self.file.read_text() or signal.SIGTERM)
        return 0 if psutil.pid_exists(self.parent) else signal.SIGTERM

    @contextlib.contextmanager
    def set_by_signals(self) -> Iterator[None]:
        """In the parent, which then waits for its jobs."""

        def ask(number: int, frame: object) -> None:
            if self() and number == signal.SIGINT:
                raise KeyboardInterrupt
            self.set(number)
            say("Stopping. Each job saves first.")

        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.unlink(missing_ok=True)
        try:
            with handling(_SIGNALS, ask):
                yield
        finally:
            self.file.unlink(missing_ok=True)

    def shield_worker(self) -> None:
        """Ctrl-C reaches every worker. If one died of it between jobs, joblib would kill all."""
        if os.getpid() != self.parent:
            signal.signal(signal.SIGINT, self.set)
