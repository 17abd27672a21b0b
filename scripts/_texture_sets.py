"""The real signals and fields of the texture benchmark, each cut into training and test regions."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wgan.data import Array

JUDGED = 1000
_CROPS = "data=fields", "data.window=32"


class Task(NamedTuple):
    values: Array  # What training is given.
    options: tuple[str, ...]
    minutes: float
    seen: Array  # Crops of those values, and of the test region.
    test: Array


def crops(regions: list[Array], window: int) -> Array:
    """Evenly spread, and in their order: a judge's folds then share no place."""
    axes = regions[0].ndim
    for stride in range(window, 0, -1):
        every = (slice(None, None, stride),) * axes
        views = [sliding_window_view(region, (window,) * axes)[every] for region in regions]
        if sum(np.prod(view.shape[:axes]) for view in views) >= JUDGED:
            break
    found = np.concatenate([view.reshape(-1, *[window] * axes) for view in views])
    return found[np.linspace(0, len(found) - 1, JUDGED).astype(int)]


def task(name: str, folder: Path) -> Task:
    with np.load(folder / f"{name}.npz") as file:
        arrays = dict(file)
    if name == "gravel":
        seen, test = np.hsplit(arrays["field"], [320])
        return Task(seen, _CROPS, 5, crops([seen], 32), crops([test], 32))
    if name == "sofc":
        seen, test = np.split(arrays["field"], [len(arrays["field"]) * 2 // 3])
        return Task(seen, _CROPS, 5, crops([seen], 32), crops([test], 32))
    if name == "berea":
        seen, test = np.split(arrays["volume"], [266])
        return Task(seen, _CROPS, 5, crops(list(seen), 32), crops(list(test), 32))
    if name == "rain":
        test, seen = np.split(np.random.default_rng(0).permutation(arrays["fields"]), [JUDGED])
        return Task(seen, ("data=fields",), 5, seen[:JUDGED], test)
    if name == "bearing":
        seen, test = np.split(arrays["signals"][0], [100_000])
        options = "data=signals", "data.window=512", f"data.rate={arrays['fs']}"
        return Task(seen, options, 2, crops([seen], 512), crops([test], 512))
    blocks = arrays["signal"].reshape(-1, 3000)
    seen, test = np.delete(blocks, slice(2, None, 3), 0), blocks[2::3]
    options = "data=signals", "data.window=256"
    return Task(seen[..., None], options, 2, crops(list(seen), 256), crops(list(test), 256))
