"""Real pairs, put to a run as a user would put them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from wgan._kinds.pairs.baselines import Baseline, baseline_for
from wgan._metrics.ensembles import Skill
from wgan._runs.ensembles import Ensembles, PairSampler
from wgan._runtime.randomness import stream
from wgan.data._base import Array, Split
from wgan.data._pairs.inputs import Inputs

MEMBERS = 32
_VALUES_AT_ONCE, _FITTED_VALUES = 2**16, 2**22


class Cases(NamedTuple):
    inputs: Array  # Like the outcomes, (n, *grid, channels).
    outcomes: Array

    @staticmethod
    def of(sampler: PairSampler, split: Split, rows: slice) -> "Cases":
        """Any holes are the same each time."""
        values = torch.from_numpy(split.values(rows))
        uniform = stream(0, "cases", rows.start or 0).random(
            (len(values), sampler.codec.dither_size)
        )
        inputs, outcomes = sampler.codec.pair(values, torch.from_numpy(uniform))
        return Cases(inputs.numpy(), outcomes.numpy())

    def members(self, sampler: PairSampler, count: int, seed: int = 0) -> Array:
        """(count, n, *grid, channels)."""
        inputs = Inputs("The data", self.inputs)
        drawn = Ensembles(sampler, count, seed, None, inputs=inputs).whole()
        return drawn.reshape(count, *self.outcomes.shape)


def fitted_baseline(sampler: PairSampler, train: Split) -> Baseline:
    rows = slice(max(8, _FITTED_VALUES // train.values(slice(1)).size))
    return baseline_for(sampler.spec, *Cases.of(sampler, train, rows))


def skills(
    sampler: PairSampler, split: Split, count: int, rivals: list[Callable[[Cases, int], Array]]
) -> list[Skill]:
    """On the first `count` pairs. A rival gives the members for some cases, by their number."""
    found = [Skill(sampler.codec.channels) for _ in rivals]
    step = max(1, _VALUES_AT_ONCE // (math.prod(sampler.spec.window) * sampler.codec.channels))
    for index, start in enumerate(range(0, count, step)):
        cases = Cases.of(sampler, split, slice(start, min(count, start + step)))
        scored = np.isfinite(cases.outcomes)
        if sampler.codec.fills_gaps:
            scored &= np.isnan(cases.inputs)
        if sampler.codec.never is not None:
            scored &= ~sampler.codec.never.numpy()
        for skill, rival in zip(found, rivals, strict=True):
            skill.add(rival(cases, index), cases.outcomes, scored)
    return found
