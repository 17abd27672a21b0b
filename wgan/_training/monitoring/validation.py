"""The cheap score that is taken during training. Lower is better."""

import functools
import math
import statistics
from collections.abc import Callable

import torch
from torch import Tensor

from wgan._metrics.distances import sliced_wasserstein
from wgan._metrics.neighbours import neighbour_ratio
from wgan._metrics.patches import patch_distance
from wgan._metrics.texture import texture_distance
from wgan._runs.sampler import Sampler
from wgan._runtime import randomness
from wgan.data import Data
from wgan.models._base import HasLikelihood

_DISTANCES: dict[str, Callable[[Tensor, Tensor], float]] = {
    "sliced_w2": lambda x, y: sliced_wasserstein(x.flatten(1), y.flatten(1), directions=64),
    "neighbours": lambda x, y: neighbour_ratio(x.flatten(1), y.flatten(1)),
    "patches": patch_distance,
    "texture": texture_distance,
}
_TRIALS = 5
_MOST_TOLERATED = 0.1  # Of the best score.


class Validator:
    """The negative log-likelihood where the generator has one, else the `distance` named.

    Each is on the validation split, in the model's units, with the same noise every time.
    """

    def __init__(self, sampler: Sampler, data: Data, distance: str) -> None:
        self.distance = _DISTANCES[distance]
        self.generator, self.block_size = sampler.generator, sampler.block_size
        values = 2**19 if distance == "texture" else 2**21  # Each place takes part in the former.
        fewest = 4 if distance == "texture" else 64
        rows = slice(max(fewest, min(4000, values // math.prod(data.spec.shape))))
        self.real = data.codec.encode(data.validation.values(rows))
        self.condition, rng = data.validation.condition(rows), randomness.stream(0, "validation")
        self.noise = randomness.normal(rng, len(self.real), self.generator.noise_size)
        self.device, self.data = sampler.device, data
        self._compares_samples = not isinstance(self.generator, HasLikelihood)

    @torch.no_grad()
    def score(self) -> float:
        if isinstance(self.generator, HasLikelihood):
            return -float(self._in_blocks(self.generator.log_likelihood, self.real).mean())
        return self.distance(self.real, self._in_blocks(self.generator, self.noise))

    def _in_blocks(self, network: Callable[..., Tensor], inputs: Tensor) -> Tensor:
        outputs = []
        for start in range(0, len(inputs), self.block_size):
            rows = slice(start, start + self.block_size)
            labels = self.condition[rows].to(self.device).labels
            outputs.append(network(inputs[rows].to(self.device), labels).cpu())
        return torch.cat(outputs)

    def is_clearly_worse(self, score: float, best: float) -> bool:
        """By more than chance moves the score of real data, or by a tenth."""
        if score <= best or not self._compares_samples:
            return not score <= best
        chance = 2 * statistics.stdev(self._real_scores)
        return not score - best <= min(chance, _MOST_TOLERATED * best)

    @property
    def real_score(self) -> float | None:
        """What training data scores in the samples' place. A likelihood has no such level."""
        return statistics.mean(self._real_scores) if self._compares_samples else None

    @functools.cached_property
    def _real_scores(self) -> list[float]:
        train, rng = self.data.train, randomness.stream(0, "validation")
        draws = (rng.permutation(len(train))[: len(self.real)] for _ in range(_TRIALS))
        batches = (self.data.codec.encode(train.values(rows)) for rows in draws)
        return [self.distance(self.real, batch) for batch in batches]
