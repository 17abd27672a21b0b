"""A generator that draws a table's row one column at a time."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Count
from wgan.data import Condition, Spec, TableSpec
from wgan.models._base import Generator, LabelShift, choose, require_kind
from wgan.models._table.trend import Trend

# A thinly filled bin of a number would learn its noise before the categories had learned much.
# It learns at full pace with this many rows in it, or this many in the table.
_AMPLE_IN_BIN, _AMPLE_IN_TABLE = 70, 25_000
_BIN_PACE, _CATEGORY_PACE = 0.5, 3.0
_GROUP_CODES = 1500  # So that a group's logits stay in a processor's cache.
_GROUP_COLUMNS = 24  # Summing the earlier columns' embeddings takes the square of this.
_BASE = 128  # Digits of this base are exact in half precision.


def _default_width(columns: int) -> int:
    return 16 * max(2, min(8, round(8 * (40 / columns) ** 0.7)))


class _Group(nn.Module):
    """Neighbouring columns with about equally many codes, padded to be predicted at once."""

    codes: Tensor  # (columns, codes): their places in a row.
    padding: Tensor  # −∞ beyond a column's own codes, else 0.
    digits: Tensor  # (codes, 2 × columns): each code's number within its column.

    def __init__(self, columns: slice, sizes: list[int]) -> None:
        super().__init__()
        self.columns, own = columns, torch.tensor(sizes[columns])[:, None]
        starts = torch.tensor([0, *sizes]).cumsum(0)[columns, None]
        places = torch.arange(max(sizes[columns]))
        padding = torch.where(places < own, 0.0, -torch.inf)
        self.register_buffer("codes", starts + places.minimum(own - 1), persistent=False)
        self.register_buffer("padding", padding, persistent=False)
        self.span = slice(sum(sizes[: columns.start]), sum(sizes[: columns.stop]))
        numbers = torch.block_diag(*(torch.arange(size)[:, None] for size in sizes[columns]))
        digits = torch.cat([numbers // _BASE, numbers % _BASE], 1).float()
        self.register_buffer("digits", digits, persistent=False)

    def chosen(self, samples: Tensor) -> Tensor:
        """(columns, rows): each column's code. A product is several times faster than argmax."""
        high, low = (samples[:, self.span] @ self.digits).T.round().long().chunk(2)
        return high * _BASE + low


def _groups(sizes: list[int]) -> Iterator[_Group]:
    start = 0
    for stop in range(1, len(sizes) + 1):
        longer = sizes[start : stop + 1]
        padded = len(longer) * max(longer)
        full = len(longer) > _GROUP_COLUMNS or padded > min(1.2 * sum(longer) + 64, _GROUP_CODES)
        if full or stop == len(sizes):
            yield _Group(slice(start, stop), sizes)
            start = stop


class TableGenerator(Generator):
    """Each column's code is drawn given the earlier ones.

    Samples are exact one-hot codes; gradients pass straight through to their probabilities.
    `spec` gives the columns, and `width` the size of the network and of each code's embedding:
    by default 128, and less from 50 columns on.
    """

    basis: Tensor
    column_of: Tensor
    paces: Tensor  # How fast each code's own weights learn.
    ranks: Tensor
    numbers: Tensor
    _is_fitted_to_data = True

    def __init__(self, spec: Spec, width: Count | None = None) -> None:
        super().__init__()
        require_kind(spec, "table", "generator=table")
        assert isinstance(spec, TableSpec)
        self.sizes = [len(block) for block in spec.blocks]
        width = width or _default_width(len(self.sizes))
        self.noise_size, codes = len(self.sizes), sum(self.sizes)
        ranks = torch.tensor([rank for block in spec.blocks for rank in block])
        # Neighbouring bins of a number share weights through smooth functions of their rank.
        waves = [(ranks * order * torch.pi / 3.5).sin() for order in (2, 3)]
        basis = torch.stack([ranks, ranks.square() / 2, *(wave / 2 for wave in waves)], 1)
        columns = torch.arange(len(self.sizes)).repeat_interleave(torch.tensor(self.sizes))
        numbers = torch.arange(max(self.sizes))
        constants = {"ranks": ranks, "basis": basis, "column_of": columns, "numbers": numbers}
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)
        # The first half of each weight embeds a code, and the second half predicts it.
        scale = torch.cat([torch.full((width,), 0.1), torch.zeros(width)])
        self.free = nn.Parameter(torch.randn(codes, 2 * width) * scale)
        self.smooth = nn.Parameter(torch.randn(len(self.sizes), 4, 2 * width) * scale * 2)
        self.bias = nn.Parameter(torch.zeros(codes))
        self.places = nn.Parameter(0.3 * torch.randn(len(self.sizes), width))
        self.shift = LabelShift(spec, width, 0.3)
        self.body = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.trend = Trend(spec)
        self.groups = nn.ModuleList(_groups(self.sizes))
        self.register_buffer("paces", torch.ones(codes, 1))

    @torch.no_grad()
    def initialise(self, samples: Tensor, labels: Tensor | None) -> None:
        codes = samples[:, : len(self.bias)]
        counts = codes.sum(0)
        self.bias.copy_((counts + 0.2).log())
        self.trend.fit(codes, Condition.of(labels), self.bias)
        ample = (counts / _AMPLE_IN_BIN).square().clamp(len(samples) / _AMPLE_IN_TABLE, 1)
        self.paces[:, 0] = torch.where(self.trend.present > 0, _BIN_PACE * ample, _CATEGORY_PACE)

    def _weights(self) -> tuple[Tensor, Tensor]:
        # An embedding, since the gradient of index_select is not deterministic on a GPU.
        shared = functional.embedding(self.column_of, self.smooth.flatten(1)).unflatten(1, (4, -1))
        smooth = (self.basis[:, :, None] * shared).sum(1)
        embed, predict = (self.paces * self.free + smooth).chunk(2, 1)
        return embed, predict

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        context = self.shift(noise.new_zeros(noise.shape[0], self.places.shape[1]), labels)
        predictions = self.trend.begin(noise, Condition.of(labels))
        codes, ranks = [], []
        parts = (whole.split(self.sizes) for whole in (*self._weights(), self.bias, self.ranks))
        columns = zip(*parts, self.places, noise.T, strict=True)
        for column, (embed, predict, bias, rank, place, draw) in enumerate(columns):
            logits = functional.linear(self.body(context + place), predict, bias)
            chances = self.trend.tilt(logits.float(), predictions, column).softmax(1)
            chosen = choose(chances.detach(), draw)
            predictions = self.trend.after(predictions, column, chosen)
            code = (chosen[:, None] == self.numbers[: len(bias)]).float()
            code = code + (chances - chances.detach())
            context = context + code @ embed
            codes.append(code)
            ranks.append((code * rank).sum(1, keepdim=True))
        return torch.cat(codes + ranks, 1)

    def log_likelihood(self, samples: Tensor, labels: Tensor | None) -> Tensor:
        # All codes are known here, so the columns of a group are predicted together.
        groups: list[Any] = list(self.groups)
        chosen = [group.chosen(samples) for group in groups]
        codes = torch.cat([own + g.codes[:, :1] for g, own in zip(groups, chosen, strict=True)])
        predictions = self.trend.given(codes, Condition.of(labels))
        context = self.shift(samples.new_zeros(len(samples), self.places.shape[1]), labels)
        counts, total = [len(group.codes) for group in groups], samples.new_zeros(len(samples))
        parts = zip(groups, chosen, *self._by_group(groups), self.places.split(counts), strict=True)
        for group, own, weights, bias, places in parts:
            embed, predict = weights.chunk(2, 2)
            rows = own + torch.arange(len(own), device=own.device)[:, None] * embed.shape[1]
            added = functional.embedding(rows, embed.flatten(0, 1))  # (columns, rows, width)
            earlier = added.new_ones(len(own) + 1, len(own)).tril(-1)
            sums = (earlier @ added.flatten(1)).unflatten(1, added.shape[1:]) + context
            contexts, context = sums.split([len(own), 1])
            hidden = self.body(contexts + places[:, None])
            logits = torch.baddbmm((bias + group.padding)[:, None], hidden, predict.mT).float()
            logits += self.trend.tilts(predictions, group.columns, group.codes)
            losses = functional.cross_entropy(logits.flatten(0, 1), own.flatten(), reduction="none")
            total = total - losses.view(own.shape).sum(0)
        return total

    def _by_group(self, groups: list[_Group]) -> tuple[list[Tensor], list[Tensor]]:
        """Each group's weights, as (columns, codes, 2 × width), and its biases."""
        codes = torch.cat([group.codes.flatten() for group in groups])
        sizes, counts = [g.codes.numel() for g in groups], [len(g.codes) for g in groups]
        free = functional.embedding(codes, self.paces * self.free).split(sizes)
        biases = functional.embedding(codes, self.bias[:, None]).split(sizes)
        parts = zip(groups, free, self.smooth.split(counts), strict=True)
        weights = [
            torch.baddbmm(own.unflatten(0, group.codes.shape), self.basis[group.codes], smooth)
            for group, own, smooth in parts
        ]
        return weights, [bias.view(g.codes.shape) for g, bias in zip(groups, biases, strict=True)]
