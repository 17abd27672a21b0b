"""From noise to samples in the user's units: what sampling, evaluation and export all run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from wgan._runtime import randomness
from wgan._runtime.device import CPU, require_memory, unrounded_convolutions
from wgan.data import Array, Codec, Condition, Spec
from wgan.data._condition_vectors import draw_condition
from wgan.models import Generator, Source

_LEAST_WIDTH = 128  # That of a network's layers, however narrow the data is.


class Sampler(nn.Module):
    """A generator with its codec. That stays on the CPU, since not every device has float64."""

    def __init__(self, generator: Generator, codec: Codec, spec: Spec, block_size: int) -> None:
        super().__init__()
        self.generator, self.codec, self.spec, self.block_size = generator, codec, spec, block_size
        self.rows_in_cache = block_size  # A CPU takes so many at once.
        self.values_in_a_pass = 2**20  # And an accelerator so many, in whole blocks.
        self.noise_size = generator.noise_size + codec.noise_size

    @property
    def device(self) -> torch.device:
        return next(self.generator.parameters()).device

    def blocks_at_once(self, values: int) -> int:
        """How many blocks, each of so many `values`, suit the device in one pass."""
        return 1 if self.device.type == "cpu" else max(1, self.values_in_a_pass // values)

    @property
    def rows_at_once(self) -> int:
        if self.device.type == "cpu":
            return self.rows_in_cache
        return self.block_size * self.blocks_at_once(self.block_size * self._values_in_a_row)

    @property
    def _values_in_a_row(self) -> int:
        return max(_LEAST_WIDTH, self.noise_size, math.prod(self.spec.shape))

    def forward(self, noise: Tensor, labels: Tensor | None = None) -> Tensor:
        own, condition = self.generator.noise_size, Condition.of(labels).to(self.device)
        samples = self.generator._whole(noise[:, :own].to(self.device), condition.labels)
        return self.codec(samples.cpu(), noise[:, own:], labels)

    def draw(
        self,
        count: int,
        rng: np.random.Generator,
        label: object = None,
        vectors: Tensor | None = None,
    ) -> Source:
        noise = randomness.normal(rng, count, self.noise_size)
        return Source(noise, draw_condition(self.spec, count, rng, label, vectors))

    @torch.no_grad()
    def generate(self, source: Source) -> Array:
        size = self.rows_at_once
        blocks = [source.of_rows(slice(at, at + size)) for at in range(0, len(source.noise), size)]
        with unrounded_convolutions(self.device):
            return torch.cat(
                [self(block.noise, block.condition.labels) for block in blocks]
            ).numpy()

    def sample(self, count: int, seed: int = 0, label: object = None) -> Array:
        return Samples(self, count, seed, label).whole()


@dataclass(frozen=True)
class Samples:
    """Samples that are drawn as they are read. A smaller count gives the start of a larger one."""

    sampler: Sampler
    count: int
    seed: int
    label: object
    vectors: Tensor | None = None  # Conditions in the user's units: one for all, or one for each.

    def blocks(self) -> Iterator[tuple[int, Array]]:
        """Each block, after the number of its first row.

        Every pass is of one size, since another could round the same samples differently.
        """
        size = self.sampler.block_size
        together = max(1, self.sampler.rows_at_once // size)
        for start in range(0, self.count, together * size):
            indices = range(start // size, start // size + together)
            noises, conditions, _ = zip(*map(self._source, indices), strict=True)
            block = self.sampler.generate(Source(torch.cat(noises), Condition.joined(conditions)))
            yield start, block[: self.count - start]

    def _source(self, index: int) -> Source:
        size, vectors = self.sampler.block_size, self.vectors
        if vectors is not None:
            vectors = vectors[(index * size + torch.arange(size)).clamp(max=len(vectors) - 1)]
        rng = randomness.stream(self.seed, "sample", index)
        return self.sampler.draw(size, rng, self.label, vectors)

    @property
    def grid(self) -> tuple[int, ...] | None:
        """The size of a sample, where that was asked for."""
        return None

    def pieces(self) -> Iterator[Array]:
        """All values in their order, as blocks of samples or of the rows of a large one."""
        return (block for _, block in self.blocks())

    def whole(self) -> Array:
        for start, block in self.blocks():
            if start == 0:
                remedy = "Lower n, or write them to a file in blocks."
                require_memory(self.count * block[0].nbytes, CPU, f"n={self.count:,}", remedy)
                values = np.empty((self.count, *block.shape[1:]), block.dtype)
            values[start : start + len(block)] = block
        return values
