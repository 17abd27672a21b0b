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

    def part(self, start: int, count: int) -> "Draw":
        rows, first = slice(start, start + count), self.rows.start + start
        real, noise, augmentation = self.real[rows], self.noise[rows], self.augmentation[rows]
        own = slice(first, first + len(real))
        return replace(self, rows=own, real=real, noise=noise, augmentation=augmentation)


class Drawn(NamedTuple):
    """What the host draws for an update."""

    stored: Tensor  # The real samples as they are stored; if the device has all, their indices.
    dither: Tensor
    noise: Tensor  # Without columns, if the device draws it.
    augmentation: Tensor
    whole_condition: Condition
    seed: int | None

    def tensors(self) -> list[Tensor]:
        return [tensor for tensor in (*self[:4], *self.whole_condition.tensors()) if tensor.numel()]

    def to(self, device: torch.device) -> "Drawn":
        """What the codec takes stays where there is float64."""
        stored, dither = (upload(tensor, float64_device(device)) for tensor in self[:2])
        noise, augmentation = (upload(tensor, device) for tensor in self[2:4])
        return Drawn(
            stored, dither, noise, augmentation, self.whole_condition.to(device), self.seed
        )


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
        self.device, codec_device = device, float64_device(device)
        self.codec = copy.deepcopy(data.codec).to(codec_device)
        self.resident = _resident(data.train, codec_device)
        self.reader = None if data.train.in_memory else ThreadPoolExecutor(2, "wgan-reader")
        self.ahead: dict[tuple[int, int], Future[Drawn]] = {}

    def encoded(self, drawn: Drawn) -> Draw:
        """The device's part of the work, which a CUDA graph records with the update."""
        drawn = drawn.to(self.device)
        total, noise = self.size * self.copies, drawn.noise
        if _draws_its_own_noise(self.device):
            if drawn.seed is not None:
                seed_for_noise(drawn.seed, self.device)
            noise = torch.randn(total, self.noise_size, device=self.device)[self.share]
        values = drawn.stored if self.resident is None else self.resident[drawn.stored]
        return Draw(
            rows=self.share,
            real=self.codec.dithered(values, drawn.dither).to(self.device),
            noise=noise,
            augmentation=drawn.augmentation,
            total=total,
            whole_condition=drawn.whole_condition,
            seed=drawn.seed,
        )

    def close(self) -> None:
        if self.reader is not None:
            self.reader.shutdown(cancel_futures=True)

    def drawn(self, step: int, update: int) -> Drawn:
        """The host's part. Samples that lie in files are read some steps ahead."""
        if self.reader is None:
            return self._draw(step, update)
        self.ahead = {key: task for key, task in self.ahead.items() if key[0] >= step}
        for later in range(step, step + _PREFETCHED_STEPS):
            if (later, update) not in self.ahead:
                self.ahead[later, update] = self.reader.submit(self._draw, later, update)
        return self.ahead[step, update].result()

    def _draw(self, step: int, update: int) -> Drawn:
        rng, total = randomness.stream(self.seed, "batch", step, update), self.size * self.copies
        picked = self.conditions.pick_rows(rng, len(self.train), self.size, self.copies)
        columns = 0 if _draws_its_own_noise(self.device) else self.noise_size
        noise = randomness.normal(rng, total, columns)
        augmentation = rng.random((total, 2, AUGMENTATION_DRAWS), np.float32)
        seed = int(rng.integers(2**62))
        dither = rng.random((total, self.codec.dither_size))
        if self.repeats_rows:
            first = np.arange(total) % self.size
            picked, dither = picked[first], dither[first]
        own = picked[self.share]
        stored = self.train.values(own) if self.resident is None else self.train.indices[own]
        return Drawn(
            stored=torch.from_numpy(stored),
            dither=torch.from_numpy(dither[self.share]),
            noise=noise[self.share],
            augmentation=torch.from_numpy(augmentation[self.share]),
            whole_condition=self.train.condition(picked),
            seed=seed,
        )


def _draws_its_own_noise(device: torch.device) -> bool:
    """The host would take longer over a volume's noise than a GPU does over the whole update."""
    return device.type != "cpu"


def seed_for_noise(seed: int, device: torch.device) -> None:
    randomness.seed_torch(seed - 1, device)  # The objective and the networks count up from `seed`.


def _resident(split: Split, device: torch.device) -> Tensor | None:
    """The whole store on an accelerator, if it fits there."""
    store = split.store
    if device.type == "cpu" or not isinstance(store, np.ndarray):
        return None
    fits = store.nbytes <= _RESIDENT_SHARE * free_memory(device)
    return torch.tensor(store, device=device) if fits else None
