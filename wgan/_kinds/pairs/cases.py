"""Real pairs, put to a run as a user would put them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from wgan._kinds.pairs.baselines import Baseline, baseline_for
from wgan._metrics import neighbours
from wgan._metrics.ensembles import Skill
from wgan._runs.ensembles import Ensembles, PairSampler
from wgan._runtime.randomness import stream
from wgan.data._base import Array, Split
from wgan.data._pairs.inputs import Inputs

MEMBERS = 32
_SEARCHED_FOR = 32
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
    sampler: PairSampler,
    split: Split,
    count: int,
    rivals: dict[str, Callable[[Cases, int], Array]],
) -> dict[str, Skill]:
    """On the first `count` pairs. A rival gives the members for some cases, by their number.

    The rival "value" is also scored against the outcomes of other inputs, as "shuffled".
    """
    found = {name: Skill(sampler.codec.channels) for name in (*rivals, "shuffled")}
    others = replace(split, indices=np.roll(split.indices, 1))
    step = max(1, _VALUES_AT_ONCE // (math.prod(sampler.spec.window) * sampler.codec.channels))
    for index, start in enumerate(range(0, count, step)):
        rows = slice(start, min(count, start + step))
        cases, unrelated = Cases.of(sampler, split, rows), Cases.of(sampler, others, rows).outcomes
        scored = np.isfinite(cases.outcomes)
        if sampler.codec.fills_gaps:
            scored &= np.isnan(cases.inputs)
        if sampler.codec.never is not None:
            scored &= ~sampler.codec.never.numpy()
        for name, rival in rivals.items():
            found[name].add(members := rival(cases, index), cases.outcomes, scored)
            if name == "value":
                found["shuffled"].add(members, unrelated, scored & np.isfinite(unrelated))
    return found


def repeats_outcomes(sampler: PairSampler, train: Split, test: Split) -> bool:
    """Whether members for held-out inputs are training outcomes, and held-out outcomes are not."""
    codec, cases = sampler.codec, Cases.of(sampler, test, slice(_SEARCHED_FOR))

    def embed(outcomes: Array) -> torch.Tensor:
        known = np.where(np.isnan(outcomes), codec.outcome.mean.numpy(), outcomes)
        return codec.outcome.encode(known).flatten(1)

    queries = embed(np.concatenate([cases.members(sampler, 1)[0], cases.outcomes]))
    gaps = neighbours.relative_gaps(
        train,
        lambda stored: embed(stored[:, codec.past :, ..., : codec.channels]),
        queries,
        neighbours.quick_search(train),
    )
    return neighbours.closeness(*gaps.chunk(2))["train_distance_ratio"] < neighbours.COPYING
