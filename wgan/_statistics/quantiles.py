"""Values by their order."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wgan._statistics.gaussians import FEWEST_IN_CLUSTER


def count_below(edges: Tensor, points: Tensor) -> Tensor:
    """How many of each row's rising `edges` lie below each of that row's `points`; all, for NaN.

    It can be exported, though ONNX has no `searchsorted`.
    """
    if not torch.compiler.is_exporting():
        return torch.searchsorted(edges.contiguous(), points.contiguous())
    total = edges.shape[-1]
    count = torch.zeros_like(points, dtype=torch.long)
    for bit in reversed(range(total.bit_length())):
        trial = (count + 2**bit).clamp(max=total)
        count = torch.where(edges.gather(-1, trial - 1) >= points, count, trial)
    return count


def without_extremes(samples: NDArray[Any]) -> NDArray[Any]:
    """(n, ..., columns) samples, in which the few most extreme are drawn in to the next one.

    What a model is fitted to, it may store and repeat, and the highest salary points to a person.
    """
    rows = samples.reshape(len(samples), -1, samples.shape[-1])
    rank = min(max(1, len(rows) // 100), FEWEST_IN_CLUSTER - 1, (len(rows) - 1) // 4)
    lowest = np.partition(np.fmin.reduce(rows, 1), rank, 0)[rank]
    highest = -np.partition(-np.fmax.reduce(rows, 1), rank, 0)[rank]
    return np.asarray(samples.clip(lowest, highest))
