"""A column's values as codes: categories, spikes, ranges of a number, and "missing"."""

import dataclasses

import numpy as np
import torch
from torch import Tensor, nn

from wgan._statistics.quantiles import without_extremes
from wgan.data._base import Array
from wgan.data._files.tables.column import Column
from wgan.data._files.tables.precision import Rounding, usual_range

_QUANTILES = 64
LABEL, NOTHING = -1, -2  # Sources of a column's code, besides a block.


@dataclasses.dataclass
class Coding:
    """How one column's code is found, and what it stands for."""

    edges: Tensor  # The largest value of each code; "missing" is the code after them.
    quantiles: Tensor  # (codes, q): the values within each code.
    smooth: Tensor  # For each code, whether values between its quantiles occur.
    ranks: Tensor  # The standardised rank of each code; zero for categories.
    source: int = NOTHING  # The block of the model that decides this column.
    lookup: Tensor | None = None  # From the source's code to this column's, if they differ.


def _gaps(distinct: Array, reach: int) -> Array:
    """Whether each step between neighbours dwarfs the span of `reach` values on either side.

    No range crosses such a gap, or samples would fall into it and the two sides would mix.
    """
    gaps, steps = np.zeros(len(distinct) - 1, bool), np.arange(reach, len(distinct) - 1 - reach)
    below, above = distinct[steps], distinct[steps + 1]
    spans = np.maximum(below - distinct[steps - reach], distinct[steps + 1 + reach] - above)
    gaps[steps] = above - below > 3 * spans
    return gaps


def fit_coding(column: Column, values: Array, exact: bool) -> Coding:
    ordered = np.sort(values[~np.isnan(values)])
    if column.numeric and not exact and len(ordered):
        ordered = without_extremes(ordered[:, None])[:, 0]
    distinct, counts = np.unique(ordered, return_counts=True)
    budget = np.clip(len(ordered) ** 0.5, 8, 160)
    last = np.ones(len(distinct), bool)  # Whether a value is the last of its code.
    if column.numeric and not exact and len(distinct) > budget:
        spikes = counts >= max(len(ordered) / budget, 0.1 * min(len(ordered), 500))
        rest = np.cumsum(counts * ~spikes)
        count = int(np.clip(rest[-1] ** 0.5, 4, 64))
        ranges = np.ceil(rest / max(rest[-1], 1) * count)
        last[:-1] = spikes[:-1] | spikes[1:] | (ranges[:-1] != ranges[1:])
        last[:-1] |= _gaps(distinct, max(8, len(distinct) // (2 * count)))
        low, high = usual_range(distinct)
        last |= (distinct < low) | (distinct >= high)
    stops = np.cumsum(counts)[last]
    groups = np.split(ordered, stops[:-1]) if len(ordered) else []
    smooth = [len(np.unique(group)) > max(1, len(group) / 2) for group in groups]
    smooth = [between and not column.seen_only for between in smooth]
    levels = np.linspace(0, 1, 1 if last.all() else _QUANTILES)
    middles = (np.arange(len(levels)) + 0.5) / len(levels)
    quantiles = [
        np.quantile(group, levels) if between else group[(middles * len(group)).astype(int)]
        for group, between in zip(groups, smooth, strict=True)
    ]
    centres = (stops - np.diff(stops, prepend=0) / 2) / max(len(ordered), 1)
    ranks = ((centres - 0.5) * 12**0.5 * column.numeric).tolist()
    if len(ordered) < len(values):
        quantiles, smooth, ranks = [*quantiles, levels * np.nan], [*smooth, False], [*ranks, 0.0]
    kept = [_blurred(column, part, distinct) for part in (distinct[last], np.array(quantiles))]
    arrays = *kept, np.array(smooth), np.array(ranks, np.float32)
    edges, table, flags, scores = map(torch.from_numpy, arrays)
    return Coding(edges, table, flags, scores)


def _blurred(column: Column, values: Array, distinct: Array) -> Array:
    if not column.blur:
        return values
    inner = np.ceil(distinct[0] / column.blur + 0.01), np.floor(distinct[-1] / column.blur - 0.01)
    return np.asarray((values / column.blur).round().clip(*inner) * column.blur)


class Encoder(nn.Module):
    """The codes of all modelled columns at once: one-hot blocks, and then their ranks."""

    columns: Tensor
    edges: Tensor
    last_edges: Tensor
    starts: Tensor
    ranks: Tensor

    def __init__(self, columns: list[int], codings: list[Coding]) -> None:
        super().__init__()
        edges = [coding.edges for coding in codings]
        tables = {
            "columns": torch.tensor(columns),
            "edges": nn.utils.rnn.pad_sequence(edges, batch_first=True, padding_value=torch.inf),
            "last_edges": torch.tensor([len(own) - 1 for own in edges]),
            "starts": torch.tensor([0, *(len(coding.ranks) for coding in codings)]).cumsum(0),
            "ranks": torch.cat([coding.ranks for coding in codings]),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        given = values.T[self.columns].double().contiguous()
        found = torch.searchsorted(self.edges, given).T.minimum(self.last_edges)
        codes = torch.where(given.T.isnan(), self.starts[1:] - 1, self.starts[:-1] + found)
        rows = self.ranks.new_zeros(len(values), len(self.ranks) + len(self.columns))
        rows[:, len(self.ranks) :] = self.ranks[codes]
        return rows.scatter_(1, codes, 1.0)


class Decoder(nn.Module):
    """One column's tables as buffers, so that an export takes them along to another device."""

    quantiles: Tensor
    smooth: Tensor
    lookup: Tensor | None

    def __init__(self, column: Column, coding: Coding) -> None:
        super().__init__()
        self.rounding = Rounding(column)
        for name in ("quantiles", "smooth", "lookup"):
            self.register_buffer(name, getattr(coding, name), persistent=False)

    def forward(self, code: Tensor, place: Tensor) -> Tensor:
        """The value at a uniform `place` within each code, at the column's precision."""
        if self.lookup is not None:
            code = self.lookup[code]
        count, flat = self.quantiles.shape[1], self.quantiles.flatten()
        if count == 1:
            return flat[code]
        smooth = self.smooth.double()[code]
        position = place * (count - smooth)
        below = code * count + position.long()
        above = below + smooth.long()
        value = flat[below] + (position - position.floor()) * (flat[above] - flat[below])
        rounded: Tensor = self.rounding(value)
        return rounded
