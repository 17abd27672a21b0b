"""The cheap score that is taken during training. Lower is better."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from wgan._metrics.distances import sliced_wasserstein
from wgan._metrics.neighbours import neighbour_ratio
from wgan._runs.sampler import Sampler
from wgan._runtime import randomness
from wgan.data import Data

_DISTANCES: dict[str, Callable[[Tensor, Tensor], float]] = {
    "sliced_w2": functools.partial(sliced_wasserstein, directions=64),
    "neighbours": neighbour_ratio,
}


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
        self.device = sampler.device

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
        return self.distance(self.real.flatten(1), torch.cat(samples).flatten(1))
