"""What the commands share. It imports nothing heavy, so that `--help` answers at once."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wgan._runtime import WganError, say
from wgan._runtime.errors import InterruptedRunError, explain, silence


def main(usage: str | None, command: Callable[[list[str]], None]) -> None:
    """Run a command. A failure that the user can mend becomes one line and an exit status."""
    arguments = sys.argv[1:]
    if {"-h", "--help"} & set(arguments):
        print((usage or "").strip())
        return
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal can show every name.
    # Importing torch sets off many full collections, and leaving sets off more: two seconds in all.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(_skip_the_last_collections)
    try:
        command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        silence(sys.stdout)
        sys.exit(141)
    except InterruptedRunError as stop:
        if os.environ.get("RANK", "0") == "0":
            say(str(stop), sys.stderr)
        sys.exit(128 + stop.signal_number)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        sys.exit(f"error: {' '.join(message.splitlines())}")


def _skip_the_last_collections() -> None:
    if "triton" not in sys.modules:  # Its bindings would report all their objects as leaked.
        gc.freeze()


def with_options(command: Callable[..., None]) -> Callable[[list[str]], None]:
    """Call `command` with the overrides as its arguments, checked against its signature."""

    def call(arguments: list[str]) -> None:
        from wgan._config import editing, overrides, schema

        given: dict[str, Any] = {
            override.key: editing.interpolated(override.value, {})
            for override in overrides.parse(arguments)
        }
        for key in given.keys() & editing.DATA_FILES:
            given[key.replace(".", "_")] = given.pop(key)
        options = schema.checked(command, given, "")
        if not (run := Path(options["run"]).expanduser()).exists():  # Said before torch loads.
            raise WganError(f"There is no run at {run}. Check run=, or train one.")
        command(**options)

    return call
