"""Matrix products. On AMD's processors, torch's oneDNN is twice as fast as the MKL of its `bmm`."""

import torch
from torch import Tensor

_HAS_BOTH = torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
# oneDNN compiles and keeps 0.7 MB for each shape, so it gets only round ones, which are few.
_ROUND = 32
_LEAST_TERMS, _LEAST_ENTRIES = 2**22, 2**17  # Below these, its call costs more than it saves.


def product(left: Tensor, right: Tensor, varying: tuple[int, ...] = ()) -> Tensor:
    """`left.bmm(right)`. `varying` are the sides that may differ from call to call."""
    if any(side % _ROUND for side in varying) or not _suits_onednn(left, right):
        return left.bmm(right)
    linear = torch.ops.mkldnn._linear_pointwise
    found = [linear(a, b, None, "none", [], "") for a, b in zip(left, right.mT, strict=True)]
    return found[0][None] if len(found) == 1 else torch.stack(found)


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    (count, rows, inner), columns = left.shape, right.shape[2]
    is_large = rows * inner * columns >= _LEAST_TERMS or (
        count == 1 and rows * columns >= _LEAST_ENTRIES
    )
    return (
        is_large
        and _HAS_BOTH
        and bool(torch.backends.mkldnn.enabled)
        and left.is_cpu
        and left.dtype == torch.float32
        and not (left.requires_grad or right.requires_grad)
    )
