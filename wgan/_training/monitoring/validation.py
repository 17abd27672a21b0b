"""The cheap score that is taken during training. Lower is better."""

import functools
import math
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgan._kinds import kind_of
from wgan._metrics.distances import sliced_wasserstein, sorted_along
from wgan._metrics.ensembles import crps
from wgan._metrics.neighbours import NeighbourRatio, relative_gaps
from wgan._metrics.texture import patch_distance, texture_distance
from wgan._runs.sampler import Sampler
from wgan._runtime import WganError, randomness
from wgan._runtime.device import float64_device
from wgan.data import Data
from wgan.models import DinoCritic, MapGenerator, Source
from wgan.objectives import HasLikelihood

# Each takes the real samples, and gives the distance of others to them.
_DISTANCES: dict[str, Callable[[Tensor], Callable[[Tensor], float]]] = {
    "sliced_w2": lambda x: lambda y: sliced_wasserstein(x.flatten(1), y.flatten(1), directions=64),
    "neighbours": NeighbourRatio,
    "patches": lambda x: functools.partial(patch_distance, x),
    "texture": lambda x: functools.partial(texture_distance, x),
}
_TRIALS, _VALUES, _MOST_ROWS = 5, 2**21, 4000
_MEMORISABLE, _QUERIES, _ALLOWED_NEARNESS = 10_000, 1000, 0.95
_CHANCE_IN_CRPS, _MOST_MEMBERS = 0.02, 16


class Validator:
    """Scores the validation split in the model's units, with the same noise every time."""

    def __init__(self, sampler: Sampler, data: Data, count: int) -> None:
        self.generator, self.data, self.device = sampler.generator, data, sampler.device
        self.block_size = max(sampler.block_size, sampler.rows_at_once)
        self.scored_on = float64_device(self.device)
        self.real = data.codec.encode(data.validation.values(slice(count))).to(self.scored_on)
        self.condition = data.validation.condition(slice(count))
        self.given = (
            None if data.spec._given_from is None else self.real[:, data.spec._given_from :]
        )
        self.noise = self._noise(randomness.stream(0, "validation"))

    def _noise(self, rng: np.random.Generator) -> Tensor:
        return randomness.normal(rng, len(self.real), self.generator.noise_size).to(self.scored_on)

    def score(self) -> float:
        raise NotImplementedError

    def is_clearly_worse(self, score: float, best: float) -> bool:
        return not score <= best

    @property
    def real_score(self) -> float | None:
        """What training data scores in the samples' place, where that means something."""
        return None

    @torch.no_grad()
    def _in_blocks(self, network: Callable[..., Tensor], inputs: Tensor) -> Tensor:
        source, outputs = Source(inputs, self.condition, self.given), []
        for start in range(0, len(inputs), self.block_size):
            block = source.of_rows(slice(start, start + self.block_size)).to(self.device)
            outputs.append(block.through(network).to(self.scored_on))
        return torch.cat(outputs)


class _ByLikelihood(Validator):
    def score(self) -> float:
        assert isinstance(self.generator, HasLikelihood)
        return -float(self._in_blocks(self.generator.log_likelihood, self.real).mean())


class _ByCrps(Validator):
    """With at least two members for each input, and more where the inputs are few."""

    def score(self) -> float:
        outputs, rng = self.data.spec._given_from, randomness.stream(0, "validation")
        count = 2 * min(_MOST_MEMBERS // 2, max(1, _VALUES // self.real.numel()))
        members = [
            self._in_blocks(self.generator, self._noise(rng))[:, :outputs] for _ in range(count)
        ]
        misses = torch.stack(members) - self.real[:, :outputs]
        return float(crps(sorted_along(misses.flatten(1), 0)).mean())

    def is_clearly_worse(self, score: float, best: float) -> bool:
        return not score <= (1 + _CHANCE_IN_CRPS) * best


class _BySemiDual(Validator):
    def score(self) -> float:
        source = self.data.validation.source
        assert isinstance(self.generator, MapGenerator) and source is not None
        given = self.data.codec.encode(source.values(slice(_MOST_ROWS)))
        return self.generator._semi_dual(given.to(self.device), self.real.to(self.device))


class _ByDistance(Validator):
    most_tolerated = 0.1  # Of the best score.

    def __init__(
        self, sampler: Sampler, data: Data, count: int, name: str, critic: Any = None
    ) -> None:
        super().__init__(sampler, data, count)
        self.name, self.sampler = name, sampler
        self.distance = (
            _in_features(critic, self.real) if name == "features" else _DISTANCES[name](self.real)
        )

    def score(self) -> float:
        samples = self._in_blocks(self.generator, self.noise)
        kind = kind_of(self.data.spec, self.data.codec)
        factor = self._copying(samples) * kind.validation_factor(self.sampler, self.data.train)
        return self.distance(samples) * factor

    def _copying(self, samples: Tensor) -> float:
        """Above 1 where vectors are nearer to training rows than held-out ones are.

        Copies of the training rows would otherwise score as well as new samples.
        """
        train = self.data.train
        if self.name != "neighbours" or len(train) > _MEMORISABLE or not samples.isfinite().all():
            return 1.0
        queries = torch.cat([self.real[:_QUERIES], samples[:_QUERIES]]).flatten(1)
        gaps = relative_gaps(
            train, lambda rows: self.data.codec.encode(rows).flatten(1), queries, len(train)
        )
        of_real, of_samples = (float(side.mean()) + 1e-6 for side in gaps.chunk(2))
        return max(1.0, _ALLOWED_NEARNESS * of_real / of_samples) ** 4

    def is_clearly_worse(self, score: float, best: float) -> bool:
        """By more than chance moves the score of real data, or than is tolerated."""
        if score <= best:
            return False
        chance = 2 * statistics.stdev(self._real_scores)
        return not score - best <= min(chance, self.most_tolerated * best)

    @property
    def real_score(self) -> float:
        return statistics.mean(self._real_scores)

    @functools.cached_property
    def _real_scores(self) -> list[float]:
        train, rng = self.data.train, randomness.stream(0, "validation")
        draws = (rng.permutation(len(train))[: len(self.real)] for _ in range(_TRIALS))
        batches = (self.data.codec.encode(train.values(rows)) for rows in draws)
        return [self.distance(batch.to(self.scored_on)) for batch in batches]


class _ByTexture(_ByDistance):
    """Compares with samples from all over the training data, in place of the held-out ones.

    A held-out region can differ from the rest by more than good weights do from poor ones, and a
    half-trained model may happen to resemble it. Copies would score well against either.
    """

    most_tolerated = 1.0  # Chance alone moves this score by more than a tenth.

    def __init__(self, sampler: Sampler, data: Data, count: int) -> None:
        count = min(count, len(data.train) // 2)  # Other draws must differ, to show the chance.
        super().__init__(sampler, replace(data, validation=data.train), count, "texture")

    def is_clearly_worse(self, score: float, best: float) -> bool:
        """A volume's slices share their grains, so chance moves its score more than real data's."""
        if getattr(self.data.spec, "is_volume", False):
            return not score <= 1.5 * best
        return super().is_clearly_worse(score, best)


def _in_features(critic: Any, real: Tensor) -> Callable[[Tensor], float]:
    """The sliced distance in the critic's frozen features, which a lack of variety raises too."""
    if not isinstance(critic, DinoCritic):
        raise WganError("evaluation.score=features needs critic=dino. Use it, or score by patches.")

    @torch.no_grad()
    def embed(images: Tensor) -> Tensor:
        blocks = (critic.frozen(block, torch.float32) for block in images.split(64))
        return torch.cat([torch.cat([token, maps[-1].mean((2, 3))], 1) for maps, token in blocks])

    seen = embed(real)
    return lambda samples: sliced_wasserstein(seen, embed(samples), directions=256)


def score_name(sampler: Sampler, distance: str) -> str:
    """Pairs, maps and some generators have a score of their own; the others have the `distance`."""
    if isinstance(sampler.generator, MapGenerator):
        return "semi-dual"
    if sampler.spec._given_from is not None:
        return "crps"
    return "negative log-likelihood" if isinstance(sampler.generator, HasLikelihood) else distance


def validator_for(sampler: Sampler, data: Data, distance: str, critic: Any = None) -> Validator:
    # Every place of a texture takes part in its score.
    values, fewest = (_VALUES // 4, 4) if distance == "texture" else (_VALUES, 64)
    if distance == "features":  # Each costs a pass through DINOv2, whatever its size.
        values, fewest = 0, 200 if sampler.device.type == "cpu" else 2000
    count, name = (
        max(fewest, min(_MOST_ROWS, values // math.prod(data.spec.shape))),
        score_name(sampler, distance),
    )
    own = {"crps": _ByCrps, "negative log-likelihood": _ByLikelihood, "texture": _ByTexture}
    own["semi-dual"] = _BySemiDual
    return (
        own[name](sampler, data, count)
        if name in own
        else _ByDistance(sampler, data, count, name, critic)
    )
