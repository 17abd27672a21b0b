"""A monotone map from each column to a bell shape, so that samples keep its range and its skew."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgan._statistics.quantiles import count_below, without_extremes
from wgan.data._base import Array, Codec, Indices
from wgan.data._points.relations import Relations, fit_relations

_SPIKE_SHARE = 1 / 250  # A value this common, and far commoner than those beside it, is kept.
_MAX_GAPS = 16
_NEIGHBOURS = 8  # A density is measured over at least so many distinct values.


class NormalScores(Codec):
    """Piecewise linear between knots. A value that repeats has a whole range of scores.

    Args:
        values: (columns, knots), rising; the last one may repeat, to fill the row.
        scores: (columns, 2 · knots), where each value's range begins and ends.
        whole: For each column, whether it holds whole numbers only.
        double: Whether samples are float64.
        relations: The arguments of the columns' `Relations`. It ranks what those leave.
    """

    values: Tensor
    scores: Tensor
    whole: Tensor

    def __init__(
        self,
        values: Tensor,
        scores: Tensor,
        whole: Tensor,
        double: bool,
        relations: dict[str, Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.relations = None if relations is None else Relations(**relations)
        self.register_buffer("values", values)
        self.register_buffer("scores", scores)
        self.register_buffer("whole", whole)
        self.keeps_double, self.dither_size = double, len(values)

    def dithered(self, values: Tensor, uniform: Tensor) -> Tensor:
        values = values.double()
        given = (self.relations.remainders(values) if self.relations else values).T.contiguous()
        given = given.clamp(self.values[:, :1], self.values[:, -1:])
        above = torch.searchsorted(self.values, given)
        below = (above - 1).clamp(min=0)
        left, right = self.values.gather(1, below), self.values.gather(1, above)
        begin, end = self.scores.gather(1, 2 * above), self.scores.gather(1, 2 * above + 1)
        between = self.scores.gather(1, 2 * below + 1).lerp(begin, (given - left) / (right - left))
        on_knot = begin.lerp(end, uniform.T)
        return torch.where(given == right, on_knot, between).T.float().contiguous()

    def comparable(self, values: Array) -> Tensor:
        """Equal values get equal scores."""
        return self.dithered(torch.tensor(values), torch.tensor(0.5).double().expand(values.shape))

    def forward(self, samples: Tensor, noise: Tensor, labels: Tensor | None) -> Tensor:
        scores = samples.double().T
        below = count_below(self.scores[:, 1:-1], scores)
        begin, end = self.scores.gather(1, below), self.scores.gather(1, below + 1)
        left, right = self.values.gather(1, below // 2), self.values.gather(1, (below + 1) // 2)
        share = ((scores - begin) / (end - begin).clamp(min=1e-12)).clamp(min=0)
        values = torch.minimum(left + share * (right - left), right).T
        values = torch.where(self.whole, values.round(), values)
        values = (self.relations(values) if self.relations else values).contiguous()
        return values if self.keeps_double else values.float()

    def limits(self) -> tuple[Array, Array]:
        if self.relations is not None:
            return self.relations.lowest.numpy(), self.relations.highest.numpy()
        return self.values[:, 0].numpy(), self.values[:, -1].numpy()

    def settings(self) -> dict[str, Any]:
        relations = self.relations and self.relations.settings()
        tables = dict(self.named_buffers(recurse=False))
        return {**tables, "double": self.keeps_double, "relations": relations}


def fit_normal_scores(points: Array) -> NormalScores:
    is_double, relations = bool(points.dtype == np.float64), fit_relations(points)
    if relations is not None:
        points = relations.remainders(torch.tensor(points).double()).numpy()
    return fit_columns(points, is_double, relations)


def fit_columns(points: Array, is_double: bool, relations: Relations | None = None) -> NormalScores:
    columns = [_fit_column(column.astype(np.float64)) for column in without_extremes(points).T]
    most = max(len(values) for values, _ in columns)
    values = np.stack([np.pad(column, (0, most - len(column)), "edge") for column, _ in columns])
    scores = np.stack(
        [np.pad(column, (0, 2 * most - len(column)), "edge") for _, column in columns]
    )
    whole = (points == points.round()).all(0)
    return NormalScores(
        torch.from_numpy(values),
        torch.from_numpy(scores),
        torch.from_numpy(whole),
        is_double,
        relations.settings() if relations else None,
    )


def _fit_column(column: Array) -> tuple[Array, Array]:
    """The knots' values, and where each one's scores begin and end."""
    distinct, counts = np.unique(column, return_counts=True)
    knots = _choose_knots(distinct, counts)
    # Along the column, the repeats of a knot alternate with the stretch up to the next one.
    up_to = counts.cumsum()[knots]
    masses = np.empty(2 * len(knots) - 1)
    masses[0::2] = counts[knots] - 1
    masses[1::2] = np.diff(up_to) - masses[2::2]
    filled = masses.copy()
    filled[1::2] = np.maximum(masses[1::2], _valley_masses(distinct, counts, knots))
    shares = (np.r_[0, filled.cumsum()] + 0.5) / (filled.sum() + 1)
    scores = torch.special.ndtri(torch.from_numpy(shares)).numpy()
    return distinct[knots], scores


def _choose_knots(distinct: Array, counts: Array) -> Indices:
    """Spikes, the ends of gaps, and a few values that are evenly spaced in normal scores.

    More would follow the sample's noise, which blurs a close relation between two columns.
    """
    total, last = int(counts.sum()), len(distinct) - 1
    if len(distinct) <= 4 * _NEIGHBOURS and total >= 2 * len(distinct):
        return np.arange(len(distinct))
    reach = -float(torch.special.ndtri(torch.tensor(0.5 / total)))
    grid = torch.linspace(-reach, reach, int(np.clip(total ** (1 / 3), 8, 64)))
    by_rank = np.searchsorted(counts.cumsum(), total * torch.special.ndtr(grid).numpy())
    spikes = np.flatnonzero(counts >= np.maximum(_SPIKE_SHARE * total, 3 * _beside(counts)))
    gaps = _gaps(distinct)
    return np.unique(np.r_[0, by_rank.clip(max=last), spikes, gaps, gaps + 1, last])


def _beside(counts: Array) -> Array:
    """The count of each value's commoner neighbour."""
    return np.maximum(np.r_[1, counts[:-1]], np.r_[counts[1:], 1])


def _gaps(distinct: Array) -> Indices:
    """The values after which a step dwarfs the span of its neighbours on one side."""
    spans = distinct[_NEIGHBOURS:] - distinct[:-_NEIGHBOURS]
    steps, unknown = np.diff(distinct), np.full(min(_NEIGHBOURS, len(distinct)), np.inf)
    beside = np.minimum(np.r_[unknown, spans][:-1], np.r_[spans, unknown][1:])
    gaps = np.flatnonzero(steps > 4 * beside)
    return gaps[np.argsort(steps[gaps])[-_MAX_GAPS:]]


def _valley_masses(distinct: Array, counts: Array, knots: Indices) -> Array:
    """What each stretch would hold if it were as dense as the lower of the peaks around it.

    Plain normal scores close every gap, and a small error then jumps from one cluster to another.
    """
    running = np.minimum(counts, _beside(counts)).cumsum()  # A lone spike is no peak.

    def density(first: Indices, last: Indices) -> Array:
        inside = (first >= 0) & (last < len(distinct))
        first, last, found = first[inside], last[inside], np.zeros(len(inside))
        found[inside] = (running[last] - running[first]) / (distinct[last] - distinct[first])
        return found

    starts, stops = knots[:-1], knots[1:]
    backward = density(np.minimum(starts, stops - _NEIGHBOURS), stops)
    forward = density(starts, np.maximum(stops, starts + _NEIGHBOURS))
    before = np.maximum.accumulate(np.r_[0, backward])[:-1]
    after = np.maximum.accumulate(np.r_[forward, 0][::-1])[::-1][1:]
    return np.minimum(np.minimum(before, after) * np.diff(distinct[knots]), counts.sum())
