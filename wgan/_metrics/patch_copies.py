"""Finding pieces of the training data inside signals, fields and images, wherever they lie."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wgan._runtime.randomness import stream
from wgan.data import Array, Indices, Split
from wgan.data._grids.crops import Crops
from wgan.models._grids.convolutions import as_maps

_POOLED_PLACES = 64  # In a patch, once it is blurred. A copy need not have the finest detail.
_READ_VALUES = 2**22
_QUERIES, _QUERIES_AT_ONCE = 256, 32


class TrainingPatches:
    """Patches of half a sample's sides, at every offset in as many training samples as fit.

    `encode` turns stored values into (n, channels, *grid) samples. `share` says how many
    of them fit in `held_values` numbers.
    """

    def __init__(
        self,
        train: Split,
        encode: Callable[[Array], Tensor],
        device: torch.device,
        held_values: int,
    ) -> None:
        store = train.store
        store = replace(store, stacked=False) if isinstance(store, Crops) else store
        self.device = device
        channels, *grid = as_maps(encode(store[train.indices[:1]])).shape[1:]
        taps = _POOLED_PLACES if grid[0] == 1 else math.isqrt(_POOLED_PLACES)
        widest = [max(1, side // 2 // taps) for side in grid]
        self.stride = [max(1, blur // 2) for blur in widest]
        self.blur = [blur - blur % step for blur, step in zip(widest, self.stride, strict=True)]
        self.taps = [max(1, min(taps, side // 2)) for side in grid]
        self.reach = [blur * taps for blur, taps in zip(self.blur, self.taps, strict=True)]
        self.offsets = [
            torch.arange(0, side - reach + 1, stride, device=device)
            for side, reach, stride in zip(grid, self.reach, self.stride, strict=True)
        ]
        self.each = math.prod(map(len, self.offsets))
        count = min(
            held_values // (self.each * channels * math.prod(self.taps)),
            _READ_VALUES // (channels * math.prod(grid)),
        )
        rows, corners = _spread_out(train, max(self.reach) // 2)
        count = min(len(rows), max(4, count))
        self.share, rows, corners = count / len(rows), rows[:count], corners[:count]
        patches = _centred(self._windows(encode(store[rows])).flatten(0, 2))
        self.patches = functional.normalize(patches, eps=1e-6).to(device)
        self.corners = torch.from_numpy(corners).to(device)

    def _windows(self, samples: Tensor) -> Tensor:
        """A view of (samples, rows, columns, channels, *taps)."""
        maps = functional.avg_pool2d(as_maps(samples), self.blur, self.stride)
        for axis, taps in enumerate(self.taps):
            apart = self.blur[axis] // self.stride[axis]
            maps = maps.unfold(2 + axis, apart * (taps - 1) + 1, 1)[..., ::apart]
        return maps.movedim(1, 3)

    def relative_gaps(self, samples: Tensor, or_mirrored: bool = False) -> Tensor:
        """For some patches, the distance to the best match, over that to the best one elsewhere.

        A copy has one match that stands out (Lowe 2004). A blurred patch, or one of a pattern that
        repeats, is as near to many. Distances follow from correlations, so brightness is ignored.
        """
        windows, rng = self._windows(samples), stream(0, "patches")
        queries = _centred(windows[tuple(rng.integers(windows.shape[:3], size=(_QUERIES, 3)).T)])
        contrast = queries.norm(dim=1)
        queries = functional.normalize(queries[contrast > contrast.mean() / 4]).to(self.device)
        if not len(queries):
            return torch.ones(1)
        ratios = []
        for block in queries.split(_QUERIES_AT_ONCE):
            correlations = block @ self.patches.T
            if or_mirrored:
                mirrored = block.unflatten(1, (-1, self.taps[1])).flip(2).flatten(1)
                correlations = correlations.maximum(mirrored @ self.patches.T)
            best, where = correlations.max(1)
            correlations.masked_fill_(self._overlapping(where), -1)
            gaps = (1.001 - torch.stack([best, correlations.amax(1)])).sqrt()
            ratios.append(gaps[0] / gaps[1])
        return torch.cat(ratios).cpu()

    def _overlapping(self, chosen: Tensor) -> Tensor:
        """(chosen, patches): which patches share places with each of the `chosen` ones."""
        samples, place, across = chosen // self.each, chosen % self.each, len(self.offsets[1])
        steps = place // across, place % across
        apart = (self.corners[samples, None] - self.corners)[..., None]
        rows, columns = (
            (apart[:, :, 1 + axis] + offsets[steps[axis], None, None] - offsets).abs() < reach
            for axis, (offsets, reach) in enumerate(zip(self.offsets, self.reach, strict=True))
        )
        rows &= apart[:, :, 0] == 0
        return (rows[..., None] & columns[:, :, None]).flatten(1)


def _centred(patches: Tensor) -> Tensor:
    """A row for each of the (n, channels, *taps) patches."""
    return (patches - patches.mean((2, 3), keepdim=True)).flatten(1)


def _spread_out(train: Split, spacing: int) -> tuple[Indices, Indices]:
    """Samples that do not all overlap, and for each its source, its first row and column."""
    rows, nowhere = train.indices, np.zeros_like(train.indices)
    if isinstance(train.store, Crops):  # The slices of a scan are alike, so its depth is ignored.
        corners = train.store.origins[rows][:, [0, -2, -1]]
    else:
        corners = np.c_[nowhere, nowhere, rows] if train.overlap else np.c_[rows, nowhere, nowhere]
    cells = corners // np.array([1, spacing, spacing])
    firsts = np.unique(np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1), return_index=True)[1]
    chosen = np.sort(firsts)
    return rows[chosen], corners[chosen]
