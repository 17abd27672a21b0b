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
from wgan._runs.sampler import Sampler
from wgan._runtime import randomness
from wgan.data import Data
from wgan.models._base import has_likelihood

_DISTANCES: dict[str, Callable[[Tensor, Tensor], float]] = {
    "sliced_w2": lambda x, y: sliced_wasserstein(x.flatten(1), y.flatten(1), directions=64),
    "neighbours": lambda x, y: neighbour_ratio(x.flatten(1), y.flatten(1)),
    "patches": patch_distance,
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
        rows = slice(max(64, min(4000, 2**21 // math.prod(data.spec.shape))))
        self.real = data.codec.encode(data.validation.values(rows))
        self.condition, rng = data.validation.condition(rows), randomness.stream(0, "validation")
        self.noise = randomness.normal(rng, len(self.real), self.generator.noise_size)
        self.device, self.data = sampler.device, data

    @torch.no_grad()
    def score(self) -> float:
        likelihoods, samples = [], []
        for start in range(0, len(self.real), self.block_size):
            rows = slice(start, start + self.block_size)
            labels = self.condition[rows].to(self.device).labels
            likelihood = self.generator.log_likelihood(self.real[rows].to(self.device), labels)
            if likelihood is not None:
                likelihoods.append(likelihood)
            else:
                samples.append(self.generator(self.noise[rows].to(self.device), labels).cpu())
        if likelihoods:
            return -float(torch.cat(likelihoods).mean())
        return self.distance(self.real, torch.cat(samples))

    def is_clearly_worse(self, score: float, best: float) -> bool:
        """By more than chance moves the score of real data, or by a tenth."""
        if score <= best or has_likelihood(self.generator):
            return not score <= best
        return not score - best <= _MOST_TOLERATED * best or score - best > 2 * statistics.stdev(
            self._real_scores
        )

    @property
    def real_score(self) -> float | None:
        """What training data scores in the samples' place. A likelihood has no such level."""
        return None if has_likelihood(self.generator) else statistics.mean(self._real_scores)

    @functools.cached_property
    def _real_scores(self) -> list[float]:
        train, rng = self.data.train, randomness.stream(0, "validation")
        draws = (rng.permutation(len(train))[: len(self.real)] for _ in range(_TRIALS))
        batches = (self.data.codec.encode(train.values(rows)) for rows in draws)
        return [self.distance(self.real, batch) for batch in batches]
