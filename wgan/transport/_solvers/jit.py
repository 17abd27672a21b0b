"""The numba settings shared by the compiled solvers. Import this lazily: numba loads slowly."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Enough freedom to vectorise sums, but no approximate functions or reciprocals.
OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "nnan"}, "error_model": "numpy"}
# numba's cache follows only a function's own file, but its machine code holds its callees too.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


class _SelfContained(JITCodeLibrary):
    """Machine code that calls its own copies of other compiled functions.

    numba optimises such a copy again in each caller, which changes its rounding, and then lets all
    callers use the one that was loaded first. So a process that compiles would differ in the last
    bits from one that finds the cache, and a resumed run from an unbroken one.
    """

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self.get_defined_functions():
            # numba prunes reference counts by the names of its runtime's functions.
            if function.linkage.name == "linkonce_odr" and not function.name.startswith("NRT_"):
                function.linkage = "internal"


class _Compiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _SelfContained(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def jit(parallel: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def compile_lazily(function: Callable[..., Any]) -> Any:
        function.__qualname__ = f"v{_SOURCES:x}.{function.__qualname__}"  # It names the cache.
        options: dict[str, Any] = {"nogil": True, "parallel": parallel, "pipeline_class": _Compiler}
        try:
            return numba.njit(cache=True, **OPTIONS, **options)(function)
        except RuntimeError:  # No writable folder for the cache.
            return numba.njit(**OPTIONS, **options)(function)

    return compile_lazily
