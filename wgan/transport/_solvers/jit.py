"""The numba settings shared by the compiled solvers. Import this lazily: numba loads slowly."""

from collections.abc import Callable
from typing import Any

import numba

# Enough freedom to vectorise sums, but no approximate functions or reciprocals.
OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "nnan"}, "error_model": "numpy"}


def jit(parallel: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def compile_lazily(function: Callable[..., Any]) -> Any:
        options: dict[str, Any] = OPTIONS | {"nogil": True, "parallel": parallel}
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # No writable folder for the cache.
            return numba.njit(**options)(function)

    return compile_lazily
