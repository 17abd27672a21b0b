"""numba's settings, and the exp, log and minimum that it can vectorise. It loads slowly.

In float32 the first two are polynomials, with errors of a few roundings. They are only for finite
arguments whose results are normal numbers.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic, overload

# Enough freedom to vectorise sums, but no approximate functions or reciprocals.
OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "nnan"}, "error_model": "numpy"}
# numba's cache follows only a function's own file, but its machine code holds its callees too.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
single = np.float32
_LOG_2 = single(np.log(2))
_HALF_ROOT_2 = int(single(0.5**0.5).view(np.int32))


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


def exp(x: Any) -> Any:
    return np.exp(x)


def log(x: Any) -> Any:
    return np.log(x)


def _exp_single(x: Any) -> Any:
    """2^k by writing its bits, times Taylor's series for the rest."""
    k = np.rint(x * single(1 / _LOG_2))
    rest = x - k * _LOG_2
    series = single(1 / 24) + rest * (single(1 / 120) + rest * single(1 / 720))
    series = single(1) + rest * (single(1 / 2) + rest * (single(1 / 6) + rest * series))
    return (single(1) + rest * series) * np.int32((np.int32(k) + 127) << 23).view(np.float32)


def _log_single(x: Any) -> Any:
    """The exponent by reading its bits, plus 2 artanh((m − 1) / (m + 1)) for the rest m."""
    bits = np.float32(x).view(np.int32)
    k = np.int32((bits - _HALF_ROOT_2) >> 23)
    rest = np.int32(bits - (k << 23)).view(np.float32)
    ratio = (rest - single(1)) / (rest + single(1))
    square = ratio * ratio
    series = single(2 / 3) + square * (single(2 / 5) + square * single(2 / 7))
    return single(k) * _LOG_2 + ratio * (single(2) + square * series)


@overload(exp, jit_options=OPTIONS | {"forceinline": True})
def _compiled_exp(x: Any) -> Any:
    return _exp_single if x == numba.float32 else exp


@overload(log, jit_options=OPTIONS | {"forceinline": True})
def _compiled_log(x: Any) -> Any:
    return _log_single if x == numba.float32 else log


@intrinsic
def lower(context: Any, left: Any, right: Any) -> Any:
    """The minimum of two floats. A loop over it is vectorised, since it rules out NaN."""

    def write(context: Any, builder: Any, signature: Any, pair: Any) -> Any:
        flags = "nnan", "nsz"
        return builder.select(builder.fcmp_ordered("<", *pair, flags=flags), *pair, flags=flags)

    return left(left, left), write
