"""Between a fine grid and a coarser one. Maps are (n, channels, height, width)."""

import torch
from torch import Tensor

Factors = tuple[int, int]


def repeated(maps: Tensor, factors: Factors) -> Tensor:
    """Each place becomes a block."""
    spread = maps[:, :, :, None, :, None].expand(-1, -1, -1, factors[0], -1, factors[1])
    return spread.flatten(4, 5).flatten(2, 3)


def as_blocks(maps: Tensor, factors: Factors) -> Tensor:
    """(n, channels, rows, columns, places of a block)."""
    parted = maps.unflatten(3, (-1, factors[1])).unflatten(2, (-1, factors[0]))
    return parted.transpose(3, 4).flatten(4)


def from_blocks(blocks: Tensor, factors: Factors) -> Tensor:
    return blocks.unflatten(4, factors).transpose(3, 4).flatten(4, 5).flatten(2, 3)


def with_means(blocks: Tensor, means: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    """The `blocks`, changed to have these `means`, and to stay within their channel's bounds.

    Where there is a bound, the distances from it are scaled, so dry places stay dry.
    """
    shifted = blocks + (means - blocks.mean(4, keepdim=True))
    blocks = _scaled_from(lowest, blocks, means, otherwise=shifted)
    return -_scaled_from(-highest, -blocks, -means, otherwise=-blocks)


def _scaled_from(bounds: Tensor, blocks: Tensor, means: Tensor, otherwise: Tensor) -> Tensor:
    bounds = bounds.view(-1, 1, 1, 1)
    applies = (bounds > -torch.inf) & (means >= bounds)
    bounds = torch.where(bounds > -torch.inf, bounds, 0)
    above, wanted = (blocks - bounds).clamp(min=0), means - bounds
    found = above.mean(4, keepdim=True)
    is_empty = found <= 1e-4 * wanted.abs()
    shape = torch.where(is_empty, 1, above / torch.where(is_empty, 1, found))
    return torch.where(applies, bounds + shape * wanted, otherwise)


def rounded_keeping_sums(blocks: Tensor) -> Tensor:
    """Whole numbers: the largest remainders are rounded up, as many as the block's sum asks for."""
    whole = blocks.floor()
    remainders = blocks - whole
    ranks = remainders.argsort(dim=4, descending=True).argsort(dim=4)
    return whole + (ranks < remainders.sum(4, keepdim=True).round())
