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
from wgan.data import Condition, Data, Split
from wgan.models import Source

_PREFETCHED_STEPS = 4
_RESIDENT_SHARE = 0.25  # Of a device's free memory; the rest is for the networks.


@dataclass(frozen=True)
class Draw:
    """What an update works on, on the device: some `rows` of a batch of `total` samples."""

    rows: slice
    total: int
    real: Tensor
    source: Source
    augmentation: Tensor  # (n, 2, draws): for the real and for the generated sample.
    whole_condition: Condition
    seed: int | None  # None leaves torch's generators as they are.

    def part(self, start: int, count: int) -> "Draw":
        rows, first = slice(start, start + count), self.rows.start + start
        real, source = self.real[rows], self.source.of_rows(rows)
        own = slice(first, first + len(real))
        return replace(
            self, rows=own, real=real, source=source, augmentation=self.augmentation[rows]
        )


class Picked(NamedTuple):
    """What the host picks for an update. A CUDA graph reads it from fixed memory."""

    stored: Tensor  # The real samples as they are stored; if the device has all, their indices.
    dither: Tensor
    noise: Tensor  # Without columns, if the device draws it.
    augmentation: Tensor
    whole_condition: Condition
    seed: int | None

    def tensors(self) -> list[Tensor]:
        return [tensor for tensor in (*self[:4], *self.whole_condition.tensors()) if tensor.numel()]

    def to(self, device: torch.device) -> "Picked":
        """What the codec takes stays where there is float64."""
        stored, dither = (upload(tensor, float64_device(device)) for tensor in self[:2])
        noise, augmentation = (upload(tensor, device) for tensor in self[2:4])
        return Picked(
            stored, dither, noise, augmentation, self.whole_condition.to(device), self.seed
        )


class Batches:
    """Draws this process's `share` of `copies` batches of `size`, on the `device`."""

    def __init__(
        self,
        data: Data,
        seed: int,
        noise_size: int,
        device: torch.device,
        size: int,
        copies: int,
        share: slice,
    ) -> None:
        self.train, self.seed, self.size, self.copies = data.train, seed, size, copies
        self.noise_size, self.share, self.conditions = noise_size, share, data.train.condition()
        self.rows, self.given_from = np.arange(len(data.train)), data.spec._given_from
        self.device_draws_noise = _draws_its_own_noise(device)
        self.device, codec_device = device, float64_device(device)
        self.codec = copy.deepcopy(data.codec).to(codec_device)
        self.resident = _resident(data.train, codec_device)
        self.reader = None if data.train.in_memory else ThreadPoolExecutor(2, "wgan-reader")
        self.ahead: dict[tuple[int, int], Future[Picked]] = {}

    def draw(self, picked: Picked) -> Draw:
        """The device's part of the work, which a CUDA graph records with the update."""
        picked = picked if self.device.type == "cpu" else picked.to(self.device)
        total, noise = self.size * self.copies, picked.noise
        if self.device_draws_noise:
            if picked.seed is not None:
                seed_for_noise(picked.seed, self.device)
            noise = torch.randn(total, self.noise_size, device=self.device)[self.share]
        values = picked.stored if self.resident is None else self.resident[picked.stored]
        real = self.codec.dithered(values, picked.dither).to(self.device)
        given = None if self.given_from is None else real[:, self.given_from :]
        if self.train.source is not None:
            real, given = real.unbind(1)
        source = Source(noise, picked.whole_condition[self.share], given)
        return Draw(self.share, total, real, source, *picked[3:])

    def close(self) -> None:
        if self.reader is not None:
            self.reader.shutdown(cancel_futures=True)

    def read_ahead(self, step: int, update: int) -> Picked:
        """Samples that lie in files are read some steps ahead."""
        assert self.reader is not None
        self.ahead = {key: task for key, task in self.ahead.items() if key[0] >= step}
        for later in range(step, step + _PREFETCHED_STEPS):
            if (later, update) not in self.ahead:
                self.ahead[later, update] = self.reader.submit(self.pick, later, update)
        return self.ahead[step, update].result()

    def pick(self, step: int, update: int) -> Picked:
        """The host's part of the work."""
        rng, total = randomness.stream(self.seed, "batch", step, update), self.size * self.copies
        rows = self.conditions.pick_rows(rng, self.rows, self.size, self.copies)
        columns = 0 if self.device_draws_noise else self.noise_size
        noise = randomness.normal(rng, total, columns)
        augmentation = rng.random((total, 2, AUGMENTATION_DRAWS), np.float32)
        seed = int(rng.integers(2**62))
        dither = rng.random((total, self.codec.dither_size))
        if self.given_from is not None:  # Each input gets several members.
            first = np.arange(total) % self.size
            rows, dither = rows[first], dither[first]
        own = rows[self.share]
        indices = self.train.indices[own]
        if (source := self.train.source) is not None:  # A map's rows come two by two, unrelated.
            others = self.conditions.pick_rows(rng, source.indices, self.size, self.copies)
            indices = np.stack([indices, others[self.share]], 1)
        stored = self.train.store[indices] if self.resident is None else indices
        return Picked(
            stored=torch.from_numpy(stored),
            dither=torch.from_numpy(dither[self.share]),
            noise=noise[self.share],
            augmentation=torch.from_numpy(augmentation[self.share]),
            whole_condition=self.conditions[rows],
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
