"""Each channel on its own scale, and back to the input's layout, type and precision."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgan.data._base import Array, Codec

_LOGARITHMS_GAIN = 0.05  # In nats for each value; a smaller one is not worth a curved scale.
_MOST_DECIMALS = 6
_MOST_ORDERED = 16  # Channels.
_FEWEST_CHANGES = 200  # With fewer, an order between two channels may be chance.


class GridCodec(Codec):
    """The model sees (channels, *grid), standardised. The tensors have an entry for each channel.

    Args:
        dtype: That of the input.
        has_channels: Whether the input has a last axis for them.
        orders: Pairs of channels of which the first never exceeds the second.
        logged, shift: Whether a channel is seen as log(value + shift).
        mean, scale: Those of what is seen.
        lowest, highest: The range that samples keep.
        ticks: Values are multiples of one over this, or of nothing if it is 0.
    """

    logged: Tensor
    shift: Tensor
    mean: Tensor
    scale: Tensor
    lowest: Tensor
    highest: Tensor
    ticks: Tensor

    def __init__(
        self, dtype: str, has_channels: bool, orders: list[tuple[int, int]], **tensors: Tensor
    ) -> None:
        super().__init__()
        self.dtype, self.has_channels, self.orders = dtype, has_channels, orders
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    def dithered(self, values: Tensor, uniform: Tensor) -> Tensor:
        values = values.double() if self.has_channels else values.double().unsqueeze(-1)
        # Other data may lie far below the training range, where there is no logarithm.
        above_zero = torch.maximum(values + self.shift, (self.lowest + self.shift) / 100)
        seen = torch.where(self.logged, above_zero.log(), values)
        return (
            ((seen - self.mean) / torch.where(self.scale > 0, self.scale, 1)).float().movedim(-1, 1)
        )

    def forward(self, samples: Tensor, noise: Tensor, labels: Tensor | None) -> Tensor:
        seen = samples.double().movedim(1, -1) * self.scale + self.mean
        values = torch.where(self.logged, seen.clamp(max=700).exp() - self.shift, seen)
        values = torch.where(self.ticks > 0, (values * self.ticks).round() / self.ticks, values)
        values = values.minimum(self.highest).maximum(self.lowest)
        if self.orders:
            channels = list(values.unbind(-1))
            for lower, upper in self.orders:
                channels[upper] = torch.maximum(channels[lower], channels[upper])
            values = torch.stack(channels, -1)
        values = values if self.has_channels else values.squeeze(-1)
        return values.to(getattr(torch, self.dtype)).contiguous()

    def settings(self) -> dict[str, Any]:
        layout = {"dtype": self.dtype, "has_channels": self.has_channels, "orders": self.orders}
        return layout | dict(self.named_buffers())


def fit_grid_codec(samples: Array, dtype: np.dtype[Any], has_channels: bool) -> GridCodec:
    """From (n, *grid, channels) samples."""
    columns = [_fit_channel(each.astype(np.float64)) for each in np.moveaxis(samples, -1, 0)]
    tensors = {
        name: torch.tensor(np.array([each[name] for each in columns])) for name in columns[0]
    }
    return GridCodec(dtype.name, has_channels, _orders(samples), **tensors)


def _fit_channel(values: Array) -> dict[str, Any]:
    lowest, highest = values.min(), values.max()
    shift = 0.0 if lowest > 0 else values.mean()
    logged = bool(0 <= lowest < highest) and _gain_of_logarithms(values + shift) > _LOGARITHMS_GAIN
    seen = np.log(values + shift) if logged else values
    unit = np.abs(seen - seen.flat[0]).max() + np.finfo(np.float64).tiny  # Squares cannot overflow.
    offsets = (seen - seen.flat[0]) / unit
    some = values.ravel()[:: 1 + values.size // 100_000]
    exact = (10.0**k for k in range(_MOST_DECIMALS + 1) if (some.round(k) == some).all())
    return {
        "logged": logged,
        "shift": float(shift),
        "mean": seen.flat[0] + offsets.mean() * unit,
        "scale": offsets.std() * unit,
        "lowest": lowest,
        "highest": highest,
        "ticks": next(exact, 0.0) if max(-lowest, highest) < 2**53 else 0.0,
    }


def _gain_of_logarithms(positive: Array) -> float:
    """How much likelier the changes are as normal numbers after a logarithm, as prices' are."""
    logs = np.log(positive / positive.max())
    plain, curved = (np.diff(each, axis=1).std() for each in (positive / positive.max(), logs))
    return float(np.log(plain / curved) - logs.mean()) if curved else 0.0


def _orders(samples: Array) -> list[tuple[int, int]]:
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
