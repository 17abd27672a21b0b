"""Each update's inputs, as a pure function of the seed, the step and the update's place in it."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wgan import _rng
from wgan._training import augment
from wgan.data import Data

_CLASS_GROUPS = 8  # A conditional batch holds this many groups, each of one class.
_PREFETCHED_STEPS = 4


class Draw(NamedTuple):
    """This process's rows of the inputs, and the labels of all rows."""

    real: Tensor
    noise: Tensor
    augmentation: Tensor
    all_labels: Tensor | None
    seed: int


class Batches:
    def __init__(
        self, data: Data, seed: int, size: int, copies: int, noise_size: int, share: slice
    ) -> None:
        self.data, self.seed, self.size, self.copies = data, seed, size, copies
        self.noise_size, self.share = noise_size, share
        labels = data.train.labels()
        self.labels = None if labels is None else labels.numpy()
        self.members = [np.flatnonzero(self.labels == c) for c in range(len(data.spec.classes))]
        lazy = not isinstance(data.train.store, np.ndarray)
        self.reader = ThreadPoolExecutor(2, "wgan-reader") if lazy else None
        self.ahead: dict[tuple[int, int], Future[Draw]] = {}

    def get(self, step: int, update: int) -> Draw:
        if self.reader is None:
            return self._draw(step, update)
        self.ahead = {key: task for key, task in self.ahead.items() if key[0] >= step}
        for later in range(step, step + _PREFETCHED_STEPS):
            if (later, update) not in self.ahead:
                self.ahead[later, update] = self.reader.submit(self._draw, later, update)
        return self.ahead[step, update].result()

    def close(self) -> None:
        if self.reader is not None:
            self.reader.shutdown(cancel_futures=True)

    def _draw(self, step: int, update: int) -> Draw:
        rng, total = _rng.stream(self.seed, "batch", step, update), self.size * self.copies
        rows = self._rows(rng)
        return Draw(
            self.data.codec.encode(self.data.train.values(rows[self.share])),
            _rng.normal(rng, total, self.noise_size)[self.share],
            torch.from_numpy(rng.random((total, 2, augment.DRAWS), np.float32))[self.share],
            self.data.train.labels(rows),
            int(rng.integers(2**62)),
        )

    def _rows(self, rng: np.random.Generator) -> np.ndarray:
        def pick(population: int, count: int) -> np.ndarray:
            total = count * self.copies
            return rng.choice(population, total, replace=total > population).reshape(
                self.copies, count
            )

        if self.labels is None:
            return pick(len(self.data.train), self.size).ravel()
        groups = min(_CLASS_GROUPS, self.size // 2)
        classes = rng.choice(self.labels, groups)[np.arange(self.size) % groups]
        parts = [
            self.members[label][pick(len(self.members[label]), count)]
            for label, count in zip(*np.unique(classes, return_counts=True), strict=True)
        ]
        return np.hstack(parts).ravel()
