"""From outcomes and their inputs, cut and split, to the `Data` of a paired run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from wgan._runtime import WganError
from wgan.data._base import Array, Data, Indices, Schema, Split, Store
from wgan.data._grids import levels as exact
from wgan.data._grids.codec import GridCodec, orders_of
from wgan.data._grids.phases import MOST_PHASES, with_phases
from wgan.data._grids.samples import FIELDS, SIGNALS, depends_on_position
from wgan.data._pairs.codec import PairCodec
from wgan.data._spec import UNREAD, PairSpec, Reading

_FITTED_VALUES = 2**22
_SKEWED = 1.0


@dataclass(frozen=True)
class Joined:
    """A store of outcomes with their given inputs as further channels, repeated onto their grid."""

    outcomes: Store
    inputs: Store
    factors: tuple[int, ...]
    stride: int = 1  # Outcomes for each input of the stores.
    in_memory = True

    def __len__(self) -> int:
        return len(self.outcomes)

    def __getitem__(self, indices: Indices, /) -> Array:
        inputs = self.inputs[indices // self.stride]
        for axis, factor in enumerate(self.factors, 1):
            inputs = inputs.repeat(factor, axis)
        return np.concatenate([self.outcomes[indices], inputs], -1)


class Pairs(NamedTuple):
    """Every store gives floats, with the channels last and NaN for what is missing."""

    origin: object
    splits: Sequence[Split]
    fingerprint: str
    dtype: np.dtype[Any]  # Like the next, that of the outcomes as the user gave them.
    has_channels: bool
    are_crops: bool  # Or windows.
    past: int = 0
    names: tuple[str, ...] = ()
    rate: float = 0.0
    notes: tuple[str, ...] = ()
    reading: Reading = UNREAD
    given_reading: Reading = UNREAD


def factors_between(fine: Sequence[int], coarse: Sequence[int], origin: object) -> tuple[int, ...]:
    if min(coarse) < 1 or any(side % part for side, part in zip(fine, coarse, strict=True)):
        raise WganError(
            f"The inputs in {origin} have a grid of {_spelled(coarse)}, which does not divide the "
            f"outcomes' {_spelled(fine)}. Crop or resample one of them. Channels come last."
        )
    return tuple(side // part for side, part in zip(fine, coarse, strict=True))


def assemble(pairs: Pairs, aligned: bool | None, schema: Schema | None) -> Data:
    """All is fitted to the training split."""
    train, validation, test = pairs.splits
    if schema is not None:
        _require_alike(pairs, schema)
        return Data(*schema, train, validation, test, pairs.fingerprint)
    *grid, stacked = train.values(slice(1)).shape[1:]
    layout = SIGNALS if len(grid) == 1 else FIELDS
    layout.check_size((*grid, stacked), pairs.origin)
    some = train.values(slice(max(8, _FITTED_VALUES // (np.prod(grid) * stacked))))
    codec = _fit_codec(pairs, some)
    stack, outputs = codec.encode(some), codec.outcome.encode(np.zeros((1, 1, codec.channels)))
    count = outputs.shape[1]
    if aligned is None:
        outcomes = stack[:, :count].numpy()
        aligned = not pairs.are_crops and depends_on_position(outcomes)
    bounds = [
        (bound - codec.outcome.mean) / codec.outcome.scale.clamp(min=1e-300)
        for bound in (codec.outcome.lowest, codec.outcome.highest)
    ]
    if count != codec.channels:
        bounds = [torch.full((count,), sign * torch.inf) for sign in (-1, 1)]
    spec = PairSpec(
        layout.kind,
        tuple(stack.shape[1:]),
        names=pairs.names,
        periodic=(False,) * len(grid),
        stationary=not aligned and codec.never is None,
        rate=pairs.rate,
        reading=pairs.reading,
        given_reading=pairs.given_reading,
        job="past" if codec.past else "gaps" if codec.fills_gaps else "given",
        outputs=count,
        data_channels=codec.channels,
        factors=codec.factors,
        past=codec.past,
        keeps_means=codec.keeps_means,
        lowest=tuple(bounds[0].tolist()),
        highest=tuple(bounds[1].tolist()),
        weights=_weights(stack[:, :count]),
    )
    notes = *pairs.notes, *_describe(spec, codec)
    return Data(spec, codec, train, validation, test, pairs.fingerprint, notes)


def _weights(outcomes: torch.Tensor) -> tuple[float, ...]:
    """A channel that drifts slowly would otherwise count for nothing beside a lively one."""
    spreads = outcomes.flatten(2).std(2).mean(0) + 1e-6
    return tuple((spreads.max() / spreads).clamp(max=100).tolist())


def _require_alike(pairs: Pairs, schema: Schema) -> None:
    codec, train = schema.codec, pairs.splits[0]
    assert isinstance(codec, PairCodec)
    is_joined = isinstance(train.store, Joined)
    found = train.values(slice(1)).shape[1:], getattr(train.store, "factors", codec.factors)
    if found != ((*codec.grid, codec.channels + codec.given_channels * is_joined), codec.factors):
        raise WganError(
            f"{pairs.origin} has other sizes or channels than the run's pairs, whose outcomes are "
            f"{_spelled((*codec.grid, codec.channels))}. Give data like the training data."
        )


def _fit_codec(pairs: Pairs, some: Array) -> PairCodec:
    store, grid = pairs.splits[0].store, some.shape[1:-1]
    outcomes, inputs, factors = some, None, (1,) * len(grid)
    if isinstance(store, Joined):
        channels, factors = store.outcomes[np.zeros(1, int)].shape[-1], store.factors
        outcomes, inputs = np.split(some, [channels], -1)
    if (empty := ~np.isfinite(some).any(tuple(range(some.ndim - 1)))).any():
        raise WganError(f"Channel {empty.argmax()} of {pairs.origin} has no values. Leave it out.")
    keeps_means = inputs is not None and _are_means(inputs, outcomes, factors)
    never = np.isnan(outcomes).all(0) & (not pairs.are_crops and len(some) >= 16)
    finds_phases = not (keeps_means or pairs.past)
    outcome = fit_open_codec(outcomes.reshape(-1, outcomes.shape[-1]), pairs.dtype, finds_phases)
    given = None
    if inputs is not None:
        rows = inputs.reshape(-1, inputs.shape[-1])
        given = outcome if keeps_means else fit_open_codec(rows, rows.dtype, finds_phases=True)
    holes = np.zeros(outcomes.shape[:-1], bool) if inputs is None else np.isnan(inputs).any(-1)
    return PairCodec(
        outcome.settings(),
        given.settings() if given else None,
        grid,
        factors,
        pairs.past,
        keeps_means,
        (np.result_type(pairs.dtype, np.float32) if never.any() else pairs.dtype).name,
        pairs.has_channels,
        bool(holes.any()),
        torch.from_numpy(never) if never.any() else None,
        bool(np.isnan(outcomes[holes]).any(-1).sum() > holes.sum() / 2),
    )


def _are_means(inputs: Array, outcomes: Array, factors: tuple[int, ...]) -> bool:
    """Up to the rounding of either. The `inputs` are repeated onto the outcomes' grid."""
    if inputs.shape != outcomes.shape or max(factors) == 1:
        return False
    misses = outcomes.astype(np.float64) - inputs
    for axis, factor in enumerate(factors, 1):
        parted = (*misses.shape[:axis], -1, factor, *misses.shape[axis + 1 :])
        misses = misses.reshape(parted).mean(axis + 1)
    for channel in range(inputs.shape[-1]):
        values, miss = (x[np.isfinite(x)] for x in (inputs[..., channel], misses[..., channel]))
        ticks = exact.decimal_ticks(values)
        allowed = 2e-6 * np.abs(values).max() + (min(1 / ticks, values.std() / 20) if ticks else 0)
        if not len(miss) or np.abs(miss).max() > allowed:
            return False
    return True


def _describe(spec: PairSpec, codec: PairCodec) -> list[str]:
    if spec.job == "past":
        return [f"Each follows from the {spec.past:,} rows before it. The end is held out."]
    sizes = "Inputs can have any size." if spec.stationary else "Inputs have this one size."
    if spec.job == "gaps":
        return [f"Holes of many shapes are cut into them, and filled. {sizes}"]
    coarse = _spelled([side // part for side, part in zip(spec.window, spec.factors, strict=True)])
    means = ["The input is the outcome's block mean, which every member keeps."] * spec.keeps_means
    return [f"Each has an input of {coarse} in {codec.given_channels} channel(s). {sizes}", *means]


def _spelled(grid: Sequence[int]) -> str:
    return "×".join(map(str, grid))


def fit_open_codec(rows: Array, dtype: np.dtype[Any], finds_phases: bool) -> GridCodec:
    """Plain and open scales, since an input may lead anywhere. The codec decodes to float64.

    `rows` are (rows, channels) values, with NaN for what is missing.
    """
    columns = [column[np.isfinite(column)] for column in rows.T]
    scales = [_scale_of(column, dtype) for column in columns]
    tensors = {key: torch.tensor(np.array([scale[key] for scale in scales])) for key in scales[0]}
    levels = [
        found if len(found) <= MOST_PHASES else found[:0] for found in map(exact.levels_of, columns)
    ]
    whole = rows[np.isfinite(rows).all(1)][None]
    orders = orders_of(whole) if whole.size else []
    codec = GridCodec("float64", True, orders, exact.level_table(levels), None, None, **tensors)
    return with_phases(codec, whole) if finds_phases and whole.size else codec


def _scale_of(values: Array, dtype: np.dtype[Any]) -> dict[str, Any]:
    ticks = exact.decimal_ticks(values)
    values = values.astype(np.float64)
    if ticks and values.any():  # Steps such as 0.12 are multiples of the last decimal.
        ticks /= np.gcd.reduce((values * ticks).round().astype(np.int64))
    unit = np.abs(values - values[0]).max() + np.finfo(np.float64).tiny  # Squares cannot overflow.
    offsets = (values - values[0]) / unit
    lowest, highest = _bounds(values, offsets - offsets.mean(), dtype)
    return {
        "logged": False,
        "shift": 0.0,
        "ranked": False,
        "knots": np.zeros(0),
        "mean": values[0] + offsets.mean() * unit,
        "scale": offsets.std() * unit,
        "lowest": lowest,
        "highest": highest,
        "ticks": ticks,
    }


def _bounds(values: Array, centred: Array, dtype: np.dtype[Any]) -> tuple[float, float]:
    """Those of the type; an extreme that many values share; or 0, where values crowd above it."""
    lowest, highest = -np.inf, np.inf
    if dtype.kind in "iub":
        lowest, highest = (
            (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
    if values.min() >= 0 and (centred**3).mean() > _SKEWED * centred.std() ** 3:
        lowest = 0
    common = exact.common_values(values)
    lowest = values.min() if values.min() in common else lowest
    highest = values.max() if values.max() in common else highest
    # A type's far end is no bound to scale from.
    reach = 1000 * np.ptp(values)
    return (
        float(lowest) if lowest >= values.min() - reach else -np.inf,
        float(highest) if highest <= values.max() + reach else np.inf,
    )
