"""Each update's inputs, as a pure function of the seed, the step and the update's place in it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from wgan._kinds.base import AUGMENTATION_DRAWS
from wgan._runtime import randomness
from wgan.data import Data
from wgan.data._condition import Condition

_PREFETCHED_STEPS = 4


@dataclass(frozen=True)
class Draw:
    """The inputs for some `rows` of a whole batch."""

    rows: slice
    real: Tensor
    noise: Tensor
    augmentation: Tensor  # (n, 2, draws): for the real and for the generated sample.
    total: int
    whole_condition: Condition
    seed: int

    @property
    def labels(self) -> Tensor | None:
        return self.whole_condition[self.rows].labels

    def to(self, device: torch.device) -> "Draw":
        moved = self._mapped(lambda tensor: tensor.to(device, non_blocking=True))
        return replace(moved, whole_condition=self.whole_condition.to(device))

    def part(self, start: int, count: int) -> "Draw":
        part = self._mapped(lambda tensor: tensor[start : start + count])
        first = self.rows.start + start
        return replace(part, rows=slice(first, first + len(part.real)))

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> "Draw":
        real, noise, augmentation = map(change, (self.real, self.noise, self.augmentation))
        return replace(self, real=real, noise=noise, augmentation=augmentation)


class Batches:
    """Draws this process's `share` of `copies` batches of `size`."""

    def __init__(
        self, data: Data, seed: int, size: int, copies: int, noise_size: int, share: slice
    ) -> None:
        self.data, self.seed, self.size, self.copies = data, seed, size, copies
        self.noise_size, self.share, self.conditions = noise_size, share, data.train.condition()
        self.reader = None if data.train.in_memory else ThreadPoolExecutor(2, "wgan-reader")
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
        rng, total = randomness.stream(self.seed, "batch", step, update), self.size * self.copies
        picked = self.conditions.pick_rows(rng, len(self.data.train), self.size, self.copies)
        noise = randomness.normal(rng, total, self.noise_size)
        augmentation = torch.from_numpy(rng.random((total, 2, AUGMENTATION_DRAWS), np.float32))
        seed, codec = int(rng.integers(2**62)), self.data.codec
        dither = rng.random((total, codec.dither_size))
        return Draw(
            rows=self.share,
            real=codec.dithered(self.data.train.values(picked[self.share]), dither[self.share]),
            noise=noise[self.share],
            augmentation=augmentation[self.share],
            total=total,
            whole_condition=self.data.train.condition(picked),
            seed=seed,
        )
