"""The weights that keep a sample's edges out of its spectrum."""

import torch
from torch import Tensor


def taper(*sides: int) -> Tensor:
    """Hann's window along each axis, without the zeros at its ends."""
    along = [torch.hann_window(side + 2, periodic=False)[1:-1] for side in sides]
    return torch.stack(torch.meshgrid(along, indexing="ij")).prod(0)
