"""Whether a config may make this process fetch what it names. A stranger's run may not."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

_ALLOWED = ContextVar("downloads", default=True)


def are_allowed() -> bool:
    return _ALLOWED.get()


@contextlib.contextmanager
def only_if(trusted: bool) -> Iterator[None]:
    token = _ALLOWED.set(trusted)
    try:
        yield
    finally:
        _ALLOWED.reset(token)
