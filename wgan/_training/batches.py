"""Each update's inputs, as a pure function of the seed, the step and the update's place in it."""

import copy
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wgan._kinds.base import AUGMENTATION_DRAWS
from wgan._runtime import randomness
from wgan._runtime.device import float64_device, free_memory, upload
from wgan.data import Data
from wgan.data._base import Split
from wgan.data._condition import Condition
from wgan.data._spec import PairSpec

_PREFETCHED_STEPS = 4
_RESIDENT_SHARE = 0.25  # Of a device's free memory; the rest is for the networks.


@dataclass(frozen=True)
class Draw:
    """The inputs for some `rows` of a whole batch."""

    rows: slice
    real: Tensor
    noise: Tensor
    augmentation: Tensor  # (n, 2, draws): for the real and for the generated sample.
    total: int
    whole_condition: Condition
    seed: int | None  # None leaves torch's generators as they are.

    @property
    def labels(self) -> Tensor | None:
        return self.whole_condition[self.rows].labels

    def seed_torch(self, offset: int) -> None:
        if self.seed is not None:
            randomness.seed_torch(self.seed + offset, self.real.device)

    def tensors(self) -> list[Tensor]:
        return [self.real, self.noise, self.augmentation, *self.whole_condition.tensors()]

    def part(self, start: int, count: int) -> "Draw":
        rows, first = slice(start, start + count), self.rows.start + start
        real, noise, augmentation = self.real[rows], self.noise[rows], self.augmentation[rows]
        own = slice(first, first + len(real))
        return replace(self, rows=own, real=real, noise=noise, augmentation=augmentation)


class _Drawn(NamedTuple):
    """What the host draws, so that every device sees the same numbers."""

    stored: Tensor  # The real samples as they are stored; if the device has all, their indices.
    dither: Tensor
    noise: Tensor
    augmentation: Tensor
    whole_condition: Condition
    seed: int


class Batches:
    """Draws this process's `share` of `copies` batches of `size`, on the `device`."""

    def __init__(
        self,
        data: Data,
        seed: int,
        size: int,
        copies: int,
        noise_size: int,
        share: slice,
        device: torch.device,
    ) -> None:
        self.train, self.seed, self.size, self.copies = data.train, seed, size, copies
        self.noise_size, self.share, self.conditions = noise_size, share, data.train.condition()
        self.repeats_rows = isinstance(data.spec, PairSpec)  # Several draws for each input.
        self.device, self.codec_device = device, float64_device(device)
        self.codec = copy.deepcopy(data.codec).to(self.codec_device)
        self.resident = _resident(data.train, self.codec_device)
        at_hand = data.train.in_memory and device.type == "cpu"
        self.reader = None if at_hand else ThreadPoolExecutor(2, "wgan-reader")
        self.ahead: dict[tuple[int, int], Future[_Drawn]] = {}

    def get(self, step: int, update: int) -> Draw:
        drawn = self._fetched(step, update)
        stored, dither = (
            upload(tensor, self.codec_device) for tensor in (drawn.stored, drawn.dither)
        )
        values = stored if self.resident is None else self.resident[stored]
        return Draw(
            rows=self.share,
            real=self.codec.dithered(values, dither).to(self.device),
            noise=upload(drawn.noise, self.device),
            augmentation=upload(drawn.augmentation, self.device),
            total=self.size * self.copies,
            whole_condition=drawn.whole_condition.to(self.device),
            seed=drawn.seed,
        )

    def close(self) -> None:
        if self.reader is not None:
            self.reader.shutdown(cancel_futures=True)

    def _fetched(self, step: int, update: int) -> _Drawn:
        if self.reader is None:
            return self._draw(step, update)
        self.ahead = {key: task for key, task in self.ahead.items() if key[0] >= step}
        for later in range(step, step + _PREFETCHED_STEPS):
            if (later, update) not in self.ahead:
                self.ahead[later, update] = self.reader.submit(self._draw, later, update)
        return self.ahead[step, update].result()

    def _draw(self, step: int, update: int) -> _Drawn:
        rng, total = randomness.stream(self.seed, "batch", step, update), self.size * self.copies
        picked = self.conditions.pick_rows(rng, len(self.train), self.size, self.copies)
        noise = randomness.normal(rng, total, self.noise_size)
        augmentation = rng.random((total, 2, AUGMENTATION_DRAWS), np.float32)
        seed = int(rng.integers(2**62))
        dither = rng.random((total, self.codec.dither_size))
        if self.repeats_rows:
            first = np.arange(total) % self.size
            picked, dither = picked[first], dither[first]
        own = picked[self.share]
        stored = self.train.values(own) if self.resident is None else self.train.indices[own]
        return _Drawn(
            stored=torch.from_numpy(stored),
            dither=torch.from_numpy(dither[self.share]),
            noise=noise[self.share],
            augmentation=torch.from_numpy(augmentation[self.share]),
            whole_condition=self.train.condition(picked),
            seed=seed,
        )


def _resident(split: Split, device: torch.device) -> Tensor | None:
    """The whole store on an accelerator, if it fits there."""
    store = split.store
    if device.type == "cpu" or not isinstance(store, np.ndarray):
        return None
    fits = store.nbytes <= _RESIDENT_SHARE * free_memory(device)
    return torch.tensor(store, device=device) if fits else None
