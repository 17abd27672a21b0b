"""Each channel on its own scale, and back to the input's layout, type and precision."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgan.data._base import Array, Codec
from wgan.data._grids import levels as exact

_GAIN = 0.05  # In nats for each value; a smaller one is not worth a more curved scale.
_KNOTS = 49
# In a smaller grid the generator's Gaussians follow any shape of values, and ranks would only
# bend the relations between channels.
_RANKED_FROM = 256
_HAIR = 1e-4  # Of a channel's spread: so near a common value, the model means that value.
_MOST_ORDERED = 16  # Channels.
_FEWEST_CHANGES = 200  # With fewer, an order between two channels may be chance.


class GridCodec(Codec):
    """The model sees (channels, *grid), standardised. The tensors have an entry for each channel.

    Args:
        dtype: That of the input.
        has_channels: Whether the input has a last axis for them.
        orders: Pairs of channels of which the first never exceeds the second.
        logged, shift: Whether a channel is seen as log(value + shift).
        ranked, knots: Whether it is seen as normal scores, and its values at some of those.
        mean, scale: Those of what is seen.
        lowest, highest: The range that samples keep.
        ticks: Values are multiples of one over this, or of nothing if it is 0.
        levels: All values of the channels that have few.
        common: Values that a large share of a channel has exactly.
        places: Where all samples agree: `is_fixed`, the `fixed` values, and the value that each
            place is `filled_from`, which is a neighbour's where it is always missing.
    """

    logged: Tensor
    shift: Tensor
    ranked: Tensor
    knots: Tensor
    mean: Tensor
    scale: Tensor
    lowest: Tensor
    highest: Tensor
    ticks: Tensor
    common: Tensor | None
    common_as_seen: Tensor
    is_fixed: Tensor
    fixed: Tensor
    filled_from: Tensor

    def __init__(
        self,
        dtype: str,
        has_channels: bool,
        orders: list[tuple[int, int]],
        levels: Tensor | None = None,
        common: Tensor | None = None,
        places: dict[str, Tensor] | None = None,
        **tensors: Tensor,
    ) -> None:
        super().__init__()
        self.dtype, self.has_channels, self.orders = dtype, has_channels, orders
        self._settings: dict[str, Any] = {
            "dtype": dtype,
            "has_channels": has_channels,
            "orders": orders,
        }
        self._settings |= {"levels": levels, "common": common, "places": places, **tensors}
        for name, tensor in (tensors | {"common": common} | (places or {})).items():
            self.register_buffer(name, tensor)
        self.any_ranked, self.any_fixed = bool(self.ranked.any()), places is not None
        self.any_logged = bool(self.logged.any())
        self.levels = None if levels is None else exact.Levels(levels)
        if common is not None:
            self.register_buffer("common_as_seen", self._standardised(common))

    def dithered(self, values: Tensor, uniform: Tensor) -> Tensor:
        values = values.double() if self.has_channels else values.double().unsqueeze(-1)
        if self.any_fixed:
            values = values.flatten(1)[:, self.filled_from].view_as(values)
        return self._standardised(values).float().movedim(-1, 1)

    def _standardised(self, values: Tensor) -> Tensor:
        seen = values
        if self.any_logged:  # Other data may lie so far below the range that it has no logarithm.
            above_zero = torch.maximum(values + self.shift, (self.lowest + self.shift) / 100)
            seen = torch.where(self.logged, above_zero.log(), values)
        if self.any_ranked:
            seen = torch.where(self.ranked, self._places(values), seen)
        return (seen - self.mean) / torch.where(self.scale > 0, self.scale, 1)

    def forward(self, samples: Tensor, noise: Tensor, labels: Tensor | None) -> Tensor:
        standardised = samples.double().movedim(1, -1)
        seen = standardised * self.scale + self.mean
        values = torch.where(self.logged, seen.clamp(max=700).exp() - self.shift, seen)
        if self.any_ranked:
            values = torch.where(self.ranked, self._at_places(seen), values)
        values = torch.where(self.ticks > 0, (values * self.ticks).round() / self.ticks, values)
        values = values.minimum(self.highest).maximum(self.lowest)
        if self.common is not None:
            for value, as_seen in zip(self.common, self.common_as_seen, strict=True):
                values = torch.where((standardised - as_seen).abs() < _HAIR, value, values)
        if self.levels is not None:
            values = self.levels.nearest(values)
        if self.orders:
            values = self._ordered(values)
        if self.any_fixed:
            values = torch.where(self.is_fixed, self.fixed, values)
        values = values if self.has_channels else values.squeeze(-1)
        return values.to(getattr(torch, self.dtype)).contiguous()

    def _ordered(self, values: Tensor) -> Tensor:
        channels = list(values.unbind(-1))
        for lower, upper in self.orders:
            channels[upper] = torch.maximum(channels[lower], channels[upper])
        values = torch.stack(channels, -1)
        return values if self.levels is None else self.levels.at_least(values)

    def _places(self, values: Tensor) -> Tensor:
        """Where the values lie among the knots: 2.5 is halfway between two of them."""
        rows = values.flatten(0, -2).T.contiguous()
        above = torch.searchsorted(self.knots, rows).clamp(1, _KNOTS - 1)
        left, right = self.knots.gather(1, above - 1), self.knots.gather(1, above)
        return (above - 1 + ((rows - left) / (right - left)).clamp(-1, 2)).T.reshape(values.shape)

    def _at_places(self, places: Tensor) -> Tensor:
        below = places.nan_to_num().floor().clamp(0, _KNOTS - 2)
        starts = (torch.ones_like(self.ranked, dtype=torch.long).cumsum(0) - 1) * _KNOTS
        knots, index = self.knots.flatten(), starts + below.long()
        return knots[index] + (places - below) * (knots[index + 1] - knots[index])

    def limits(self) -> tuple[Array, Array]:
        return self.lowest.numpy(), self.highest.numpy()

    def settings(self) -> dict[str, Any]:
        return self._settings


def fit_grid_codec(
    samples: Array, dtype: np.dtype[Any], has_channels: bool, aligned: bool = True
) -> tuple[GridCodec, tuple[int, ...]]:
    """From (n, *grid, channels) samples. It also gives the channels whose values come in steps.

    A texture is not ranked, which would hide from the critic how large its rare values are.
    """
    masked, places = np.isnan(samples[0]), None
    is_fixed = exact.fixed_places(samples) if aligned else masked
    if is_fixed.any():
        filled_from = exact.nearest_known(masked) if masked.any() else np.arange(masked.size)
        fixed = np.where(is_fixed, samples[0], 0).astype(np.float64)
        arrays = {"is_fixed": is_fixed, "fixed": fixed, "filled_from": filled_from}
        places = {name: torch.from_numpy(array) for name, array in arrays.items()}
    if places and masked.any():
        samples = samples.reshape(len(samples), -1)[:, filled_from].reshape(samples.shape)
        dtype = np.result_type(dtype, np.float32)  # Samples hold NaN.
    scales, levels, common = [], [], []
    for channel in range(samples.shape[-1]):
        values = samples[..., channel].astype(np.float64)
        varying = values[:, ~is_fixed[..., channel]]
        scales.append(_fit_channel(values, may_rank=aligned))
        levels.append(exact.levels_of(varying))
        common.append(exact.common_values(varying))
    tensors = {
        name: torch.tensor(np.array([scale[name] for scale in scales])) for name in scales[0]
    }
    stepped = tuple(
        i for i, pair in enumerate(zip(levels, common, strict=True)) if exact.is_stepped(*pair)
    )
    by_rank = np.array(common).T
    by_rank = by_rank[np.isfinite(by_rank).any(1)]
    codec = GridCodec(
        dtype.name,
        has_channels,
        orders_of(samples),
        exact.level_table(levels),
        torch.from_numpy(by_rank) if len(by_rank) else None,
        places,
        **tensors,
    )
    return codec, stepped


def _fit_channel(values: Array, may_rank: bool) -> dict[str, Any]:
    lowest, highest = values.min(), values.max()
    shift, knots = 0.0 if lowest > 0 else values.mean(), np.arange(float(_KNOTS))
    seen, logged, ranked, best = values, False, False, 0.0
    if 0 <= lowest < highest:
        logs = np.log(values + shift)
        if (gain := _gain(values, logs, -logs)) > _GAIN:
            seen, logged, best = logs, True, gain
    if (
        may_rank
        and values[0].size >= _RANKED_FROM
        and (widths := np.diff(found := _knots(values))).all()
    ):
        places = np.interp(values, found, knots)
        slopes = -np.log(widths)[places.astype(int).clip(max=_KNOTS - 2)]
        if _gain(values, places, slopes) > best + _GAIN:
            seen, logged, ranked, knots = places, False, True, found
    unit = np.abs(seen - seen.flat[0]).max() + np.finfo(np.float64).tiny  # Squares cannot overflow.
    offsets = (seen - seen.flat[0]) / unit
    return {
        "logged": logged,
        "shift": float(shift),
        "ranked": ranked,
        "knots": knots,
        "mean": seen.flat[0] + offsets.mean() * unit,
        "scale": offsets.std() * unit,
        "lowest": lowest,
        "highest": highest,
        "ticks": exact.decimal_ticks(values),
    }


def _knots(values: Array) -> Array:
    """Quantiles at even steps of a normal score. They repeat where a value is very common."""
    reach = -float(torch.special.ndtri(torch.tensor(max(1e-4, 5 / values.size))))
    shares = torch.special.ndtr(torch.linspace(-reach, reach, _KNOTS - 2, dtype=torch.float64))
    return np.quantile(values, [0, *shares.tolist(), 1])


def _gain(values: Array, seen: Array, log_slopes: Array) -> float:
    """How much likelier the changes are as normal numbers on the scale `seen`."""
    unit = np.ptp(values)
    plain, curved = (np.diff(scaled, axis=1).std() for scaled in (values / unit, seen))
    return float(np.log(plain * unit / curved) + log_slopes.mean()) if plain and curved else 0.0


def orders_of(samples: Array) -> list[tuple[int, int]]:
    """Those that the channels' ranges do not keep already, with the lower channels first."""
    rows = samples.reshape(-1, samples.shape[-1])
    if rows.shape[1] > _MOST_ORDERED or len(np.unique(rows[:20_000], axis=0)) < _FEWEST_CHANGES:
        return []
    ranked = np.argsort(rows.mean(0, np.float64), kind="stable").tolist()
    lowest, highest = rows.min(0), rows.max(0)
    return [
        (lower, upper)
        for place, lower in enumerate(ranked)
        for upper in ranked[place + 1 :]
        if highest[lower] > lowest[upper] and (rows[:, lower] <= rows[:, upper]).all()
    ]
