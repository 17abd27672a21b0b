"""The rows that a map gives for its inputs."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

import numpy as np
import torch
from torch import Tensor

from wgan._runs.sampler import Sampler, Samples
from wgan.data import Array
from wgan.models import MapGenerator


class MapSampler(Sampler):
    generator: MapGenerator

    def forward(self, given: Tensor) -> Tensor:  # type: ignore[override]
        """From rows in the source's units to rows in the target's."""
        inputs = self.codec.dithered(given, given).to(self.device)
        scores = self.generator.curves(self.generator(None, None, inputs))
        return self.codec(scores.cpu(), given, None)

    def moved(self, rows: Array) -> Array:
        return MovedRows(self, len(rows), 0, None, rows=rows).whole()


@dataclass(frozen=True)
class MovedRows(Samples):
    """The first `count` of the `rows`, moved."""

    _: KW_ONLY
    rows: Array

    def blocks(self) -> Iterator[tuple[int, Array]]:
        for start in range(0, self.count, size := self.sampler.rows_at_once):
            given = np.array(self.rows[start : min(start + size, self.count)])
            with torch.no_grad():
                moved = self.sampler(torch.from_numpy(given))
            yield start, moved.numpy()
