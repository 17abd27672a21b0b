"""Train Wasserstein GANs on points, tables, images, signals and fields.

Public: the names below, and those that `wgan.transport`, `wgan.objectives`, `wgan.models` and
`wgan.data` list in `__all__`. Everything with a leading underscore is private.
"""

from typing import TYPE_CHECKING, Any

from wgan._runtime import WganError
from wgan._version import __version__ as __version__

if TYPE_CHECKING:
    from wgan._app.run import Run, fit, load

__all__ = ["Run", "WganError", "fit", "load"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `--help` needs no torch and `wgan.transport` no Hydra.
    if name in __all__:
        from wgan._app import run

        return getattr(run, name)
    raise AttributeError(f"module 'wgan' has no attribute {name!r}")
