"""Samples along a continuous condition, for any kind's gallery."""

from collections.abc import Iterator

import torch

from wgan._runs.sampler import Sampler
from wgan._runtime import randomness
from wgan.data import Array, Data
from wgan.data._condition_vectors import law_of

CAPTION = (
    "The same noise, as this condition goes through its training range. Any others stay at their "
    "medians."
)
_SHOWN = 3


def along_each(
    sampler: Sampler, stops: int, count: int
) -> Iterator[tuple[str, list[float], list[Array]]]:
    """For the first few conditions: a name, some values, and `count` samples at each of them."""
    for index in range(min(sampler.spec.condition_size, _SHOWN)):
        known = law_of(sampler.spec).examples()[0]
        settings = known[:, index].quantile(torch.linspace(0.02, 0.98, stops).double()).tolist()
        vectors, rows = known.median(0).values.repeat(count, 1), []
        for setting in settings:
            vectors[:, index] = setting
            drawn = sampler.draw(count, randomness.stream(0, "conditions"), vectors=vectors)
            rows.append(sampler.generate(drawn))
        yield f"condition {index}", settings, rows


def real_near(data: Data, index: int, setting: float, count: int) -> Array:
    """The training samples nearest to one of those values; at most a twentieth of all."""
    law, vectors = law_of(data.spec), data.train.condition().vectors
    wanted = law.examples()[0].median(0).values
    wanted[index] = setting
    assert vectors is not None
    distances = (law.standardise(wanted) - vectors).norm(dim=1)
    return data.train.values(distances.argsort()[: min(count, 1 + len(distances) // 20)].numpy())
