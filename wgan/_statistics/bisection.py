"""A binary search that can also be exported: ONNX has no `searchsorted`."""

import torch
from torch import Tensor


def count_below(edges: Tensor, points: Tensor) -> Tensor:
    """How many of each row's rising `edges` lie below each of that row's `points`; all, for NaN."""
    if not torch.compiler.is_exporting():
        return torch.searchsorted(edges.contiguous(), points.contiguous())
    total = edges.shape[-1]
    count = torch.zeros_like(points, dtype=torch.long)
    for bit in reversed(range(total.bit_length())):
        trial = (count + 2**bit).clamp(max=total)
        count = torch.where(edges.gather(-1, trial - 1) >= points, count, trial)
    return count
