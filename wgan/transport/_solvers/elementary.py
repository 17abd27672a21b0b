"""exp, log and a minimum for compiled loops. The usual ones take one number at a time.

In float32 the first two are polynomials, which the compiler vectorises, with errors of a few
roundings. They are only for finite arguments whose results are normal numbers.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic, overload

from wgan.transport._solvers.jit import OPTIONS

single = np.float32
_LOG_2 = single(np.log(2))
_HALF_ROOT_2 = int(single(0.5**0.5).view(np.int32))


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
