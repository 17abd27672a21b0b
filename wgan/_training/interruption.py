"""Requests to stop. They wait for the end of a step, so that none is cut in half."""

import contextlib
import signal
from collections.abc import Callable, Iterator

from wgan._runtime.errors import WganError, first_line
from wgan._runtime.files import ENDING_SIGNALS, handling

StopCheck = Callable[[], int]  # Gives the number of a signal that came some other way, or 0.
# Schedulers warn with these, before a time limit or a pre-emption.
_WARNINGS = [number for number in signal.Signals if number.name in ("SIGUSR1", "SIGUSR2")]


class Interruptions:
    def __init__(self, check: StopCheck | None) -> None:
        self._check, self._received = check, list[int]()
        numbers = signal.SIGINT, *ENDING_SIGNALS, *_WARNINGS
        self._handlers = {int(number): signal.getsignal(number) for number in numbers}

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        with handling(self._handlers, self._remember):
            yield

    def _remember(self, number: int, frame: object) -> None:
        self._received.append(number)
        if len(self._received) > 2 and number in (signal.SIGINT, signal.SIGTERM):
            raise KeyboardInterrupt  # The user will not wait for the step.

    def pending(self) -> int:
        """The number of a signal, or 0."""
        return self._received[0] if self._received else self._check() if self._check else 0

    def hand_on(self, number: int) -> bool:
        """Once the run is saved, a scheduler's own handler decides, if there is one.

        That of submitit requeues the job and exits, or returns to let it train on.
        """
        handler = self._handlers[number]
        is_submitits = getattr(handler, "__module__", "").startswith("submitit")
        if not callable(handler) or not (number in _WARNINGS or is_submitits):
            return False
        if self._check is not None and self._check():
            return False
        if number in self._received:
            self._received.remove(number)
            try:
                handler(number, None)
            except Exception as error:
                raise WganError(f"{first_line(error)}. It is saved; add resume=true.") from error
        return True
