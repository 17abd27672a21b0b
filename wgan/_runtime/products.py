"""Large float32 matrix products, by the quickest way that keeps their digits.

On AMD's processors, torch's oneDNN is twice as fast as the MKL of its `bmm`. A GPU's tensor cores
are many times faster than its float32 units, and take each factor as two float16 halves.
"""

import torch
from torch import Tensor
from torch.nn import functional

_HAS_BOTH = torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
# oneDNN compiles and keeps 0.7 MB for each shape, so it gets only round ones, which are few.
_ROUND = 32
_LEAST_TERMS, _LEAST_ENTRIES = 2**22, 2**17  # Below these, its call costs more than it saves.


def product(left: Tensor, right: Tensor, varying: tuple[int, ...] = ()) -> Tensor:
    """`left.bmm(right)`. `varying` are the sides that may differ from call to call."""
    if left.is_cuda and _suits_tensor_cores(left, right):
        return _by_halves(left, right)
    (count, rows, inner), columns = left.shape, right.shape[2]
    entries = rows * columns
    is_large = entries * inner >= _LEAST_TERMS or (count == 1 and entries >= _LEAST_ENTRIES)
    is_plain = left.dtype == torch.float32 and not (left.requires_grad or right.requires_grad)
    has_onednn = left.is_cpu and _HAS_BOTH and torch.backends.mkldnn.enabled
    if not (is_large and is_plain and has_onednn) or any(side % _ROUND for side in varying):
        return left.bmm(right)
    linear = torch.ops.mkldnn._linear_pointwise
    found = [linear(a, b, None, "none", [], "") for a, b in zip(left, right.mT, strict=True)]
    return found[0][None] if len(found) == 1 else torch.stack(found)


def in_halves(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(B, n, m) values as (high + low) · unit. Each matrix's unit suits float16's range."""
    unit = torch.linalg.vector_norm(values, torch.inf, (1, 2), True).clamp_(min=1e-30).div_(2**14)
    scaled = values / unit
    high = scaled.half()
    return high, scaled.sub_(high).half(), unit


def _suits_tensor_cores(left: Tensor, right: Tensor) -> bool:
    """A thin product is bound by memory, and a huge one's halves would take too much of it."""
    sides = *left.shape[1:], right.shape[2]
    is_large = min(sides) >= 256 and left.numel() * sides[2] >= 2**33
    fits = max(left.numel(), right.numel()) <= 2**27
    is_plain = left.dtype == torch.float32 and not (left.requires_grad or right.requires_grad)
    return is_large and fits and is_plain


def _by_halves(left: Tensor, right: Tensor) -> Tensor:
    columns = right.shape[2]
    high, low, unit = in_halves(left)
    # cuBLAS has its fast kernels for multiples of 8.
    other_high, other_low, other_unit = in_halves(functional.pad(right, (0, -columns % 8)))
    # The small products come first, or the sum would round them away.
    factors = torch.cat([low, high, high], 2), torch.cat([other_high, other_low, other_high], 1)
    return torch.bmm(*factors, out_dtype=torch.float32)[:, :, :columns] * (unit * other_unit)
