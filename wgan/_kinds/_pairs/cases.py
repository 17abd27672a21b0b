"""Real pairs, put to a run as a user would put them, and to the baseline that it must beat."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from wgan._metrics import neighbours
from wgan._metrics.ensembles import Skill
from wgan._runs.ensembles import Ensembles, PairSampler
from wgan._runtime.randomness import stream
from wgan.data import Array, PairSpec, Split
from wgan.data._pairs.inputs import Inputs

MEMBERS = 32
_SEARCHED_FOR = 32
_VALUES_AT_ONCE, _FITTED_VALUES = 2**16, 2**22
_PENALTIES = 10.0 ** np.arange(-4, 2)  # For each training row.
_RESAMPLED_VALUES, _LEVELS, _DEPTHS = 2**19, 16, 5


class Baseline(NamedTuple):
    name: str
    members: Callable[[Array, int], Array]  # From the inputs, and how many members are wanted.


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


def baseline_for(spec: PairSpec, inputs: Array, outcomes: Array) -> Baseline:
    """Fitted to some training pairs."""
    if spec.job == "past":
        return _ridge(inputs.astype(np.float64), outcomes.astype(np.float64))
    if spec.job == "gaps":
        order, means = len(spec.window), np.nanmean(outcomes, tuple(range(outcomes.ndim - 1)))
        name = "linear interpolation" if order == 1 else "biharmonic interpolation"
        single = Baseline(name, lambda holed, _: _filled(holed, order, means)[None])
    else:
        single = _from_the_same_place(spec, inputs, outcomes)
    rows = slice(max(8, _RESAMPLED_VALUES // outcomes[0].size))
    return _with_a_spread(single, inputs[rows], outcomes[rows], has_holes=spec.job == "gaps")


def _with_a_spread(single: Baseline, inputs: Array, outcomes: Array, has_holes: bool) -> Baseline:
    """One value would lose to any ensemble, whatever its inputs, for want of a spread.

    So each place gets the errors of training places that are like it: in the channel, in the value
    that is foretold and, within a hole, in the distance from its rim.
    """
    foretold, rng = single.members(inputs, 1)[0], stream(0, "baseline")
    places = tuple(range(outcomes.ndim - 1))
    edges = np.quantile(foretold, np.arange(1, _LEVELS) / _LEVELS, places)
    lowest, highest = np.nanmin(outcomes, places), np.nanmax(outcomes, places)
    # Only a bound that many values share is one that new data will keep too.
    floor = np.where((outcomes == lowest).mean(places) > 0.03, lowest, -np.inf)
    ceiling = np.where((outcomes == highest).mean(places) > 0.03, highest, np.inf)

    def likeness(given: Array, values: Array) -> Array:
        depth = _depths(given) if has_holes else 0
        level = sum(values > edge for edge in edges)
        return np.asarray((np.arange(values.shape[-1]) * _DEPTHS + depth) * _LEVELS + level)

    scored = np.isfinite(outcomes) & (np.isnan(inputs) if has_holes else True)
    if not scored.any():
        return single
    groups = likeness(inputs, foretold)[scored]
    misses, (known, sizes) = (outcomes - foretold)[scored], np.unique(groups, return_counts=True)
    misses, starts = misses[groups.argsort()], sizes.cumsum() - sizes

    def members(given: Array, count: int) -> Array:
        values = single.members(given, 1)[0]
        own = (np.searchsorted(known, likeness(given, values), "right") - 1).clip(min=0)
        drawn = misses[starts[own] + rng.integers(sizes[own], size=(count, *own.shape))]
        return np.asarray((values + drawn).clip(floor, ceiling))

    return Baseline(f"{single.name} with resampled residuals", members)


def _depths(holed: Array) -> Array:
    """How far each place lies within a hole: 0 on its rim, and 1 more for each doubling."""
    from scipy.ndimage import distance_transform_edt

    apart = [1e6, *[1] * (holed.ndim - 2), 1e6]  # Samples and channels are no neighbours.
    distances = distance_transform_edt(np.isnan(holed), apart)
    return np.asarray(np.log2(distances.clip(min=1)).clip(max=_DEPTHS - 1).astype(int))


def _from_the_same_place(spec: PairSpec, inputs: Array, outcomes: Array) -> Baseline:
    """Interpolation, unless the input is another quantity, which a regression converts."""
    means = np.nanmean(inputs, tuple(range(inputs.ndim - 1)))

    def enlarged(coarse: Array) -> Array:
        maps = torch.tensor(np.where(np.isnan(coarse), means, coarse)).double().movedim(-1, 1)
        maps = maps if maps.ndim == 4 else maps[:, :, None]
        fine = functional.interpolate(maps, scale_factor=(1, *spec.factors)[-2:], mode="bicubic")
        return (fine if coarse.ndim == 4 else fine[:, :, 0]).movedim(1, -1).numpy()

    x, y = (side.reshape(-1, side.shape[-1]) for side in (enlarged(inputs), outcomes))
    x, y = x[np.isfinite(y).all(1)], y[np.isfinite(y).all(1)]
    centre, spread = y.mean(0, np.float64), x.std(0) + 1e-300
    weights = np.linalg.lstsq((x - means) / spread, y - centre)[0] / spread[:, None]
    regressed = np.abs((x - means) @ weights + centre - y).mean(0)
    if x.shape == y.shape and (np.abs(x - y).mean(0) <= 1.2 * regressed).all():
        name = "cubic interpolation" if max(spec.factors) > 1 else "the input itself"
        return Baseline(name, lambda coarse, _: enlarged(coarse)[None])
    return Baseline(
        "linear regression at each place",
        lambda coarse, _: ((enlarged(coarse) - means) @ weights + centre)[None],
    )


def _filled(holed: Array, order: int, means: Array) -> Array:
    """Each channel's holes get the values for which the Laplacian to that `order` is 0."""
    from scipy import sparse
    from scipy.sparse.linalg import LaplacianNd, spsolve

    laplacian = LaplacianNd(holed.shape[1:-1], dtype=float).tosparse()
    operator = sparse.csr_array(laplacian if order == 1 else laplacian @ laplacian)
    filled = np.moveaxis(holed, -1, 1).astype(np.float64, order="C")
    for sample, channel in np.ndindex(filled.shape[:2]):
        values = filled[sample, channel].reshape(-1)
        holes = np.isnan(values)
        if holes.all():
            values[:] = means[channel]
        elif holes.any():
            rows = operator[holes]
            values[holes] = spsolve(rows[:, holes], -rows[:, ~holes] @ values[~holes])
    return np.moveaxis(filled, 1, -1)


def _ridge(pasts: Array, futures: Array) -> Baseline:
    """Its penalty is that which foretells best the rows that it leaves out, one at a time."""
    centre, spread = pasts.mean((0, 1)), pasts.std((0, 1)) + 1e-300
    x, y = (((side - centre) / spread).reshape(len(side), -1) for side in (pasts, futures))
    x_mean, y_mean = x.mean(0), y.mean(0)
    left, sizes, right = np.linalg.svd(x - x_mean, full_matrices=False)
    along = left.T @ (y - y_mean)

    def left_out_misses(penalty: float) -> Array:
        kept = sizes**2 / (sizes**2 + penalty * len(x))
        leverages = left**2 @ kept + 1 / len(x)
        return np.asarray((y - y_mean - left * kept @ along) / (1 - leverages[:, None]).clip(1e-9))

    penalty = min(_PENALTIES, key=lambda penalty: np.square(left_out_misses(penalty)).mean())
    weights = right.T * (sizes / (sizes**2 + penalty * len(x))) @ along
    misses, rng = left_out_misses(penalty), stream(0, "baseline")

    def members(given: Array, count: int) -> Array:
        mean = (((given - centre) / spread).reshape(len(given), -1) - x_mean) @ weights + y_mean
        drawn = mean + misses[rng.integers(len(misses), size=(count, len(given)))]
        return np.asarray(drawn.reshape(count, len(given), -1, len(centre)) * spread + centre)

    return Baseline("ridge regression with resampled residuals", members)
