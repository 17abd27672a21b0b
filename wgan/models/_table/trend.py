"""Where each number of a table is likely to lie, by regression on the columns before it.

A network needs thousands of rows to learn a close relation between two numbers; a ridge regression
between their normal scores needs dozens. It is fitted once, and the network learns what it leaves.
"""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan.data import Condition, TableSpec

_ROWS = 5000
_CATEGORIES = 256  # Only the commonest categories and classes serve as predictors.
_PENALTIES = (0.1, 1.0, 3.0, 10.0, 30.0, 100.0, 1000.0)
_FREEDOM = 8  # Of the Student's t around the prediction, which leaves room for outliers.
_SMALLEST_SPREAD = 0.03


class Trend(nn.Module):
    """Changes nothing until it is fitted. Numbers come after the categories among the columns."""

    scores: Tensor  # Each code's normal score; zero for categories and for "missing".
    present: Tensor  # Whether a code stands for a number.
    shifts: Tensor  # (classes + category codes, numbers): what each adds to the predictions.
    slopes: Tensor  # (numbers, numbers): the same for a unit of each score.
    offsets: Tensor
    precisions: Tensor

    def __init__(self, spec: TableSpec) -> None:
        super().__init__()
        self.sizes, self.classes = [len(block) for block in spec.blocks], len(spec.classes)
        numbers = [any(block) for block in spec.blocks]
        self.first = [*numbers, True].index(True)
        self.starts = [0, *itertools.accumulate(self.sizes)]
        ranks = torch.tensor([rank for block in spec.blocks for rank in block])
        present = torch.arange(len(ranks)) >= self.starts[self.first]
        last = torch.tensor(self.starts[1:]) - 1
        present[last] &= ranks[last] != 0  # The largest number has a positive rank.
        scores = torch.special.ndtri(ranks / 12**0.5 + 0.5) * present
        self.register_buffer("scores", scores, persistent=False)
        self.register_buffer("present", present.float(), persistent=False)
        count = len(numbers) - self.first
        self.register_buffer("shifts", torch.zeros(self.classes + self.starts[self.first], count))
        self.register_buffer("slopes", torch.zeros(count, count))
        self.register_buffer("offsets", torch.zeros(count))
        self.register_buffer("precisions", torch.zeros(count))

    def begin(self, rows: Tensor, condition: Condition) -> Tensor:
        """The predictions for all numbers, before any column is known."""
        starts = self.offsets + self.shifts[: self.classes] if self.classes else self.offsets[None]
        return starts[condition.group].expand(rows.shape[0], -1)

    def after(self, predictions: Tensor, column: int, chosen: Tensor) -> Tensor:
        """The predictions once a column has the codes `chosen`."""
        codes = chosen + self.starts[column]
        if column < self.first:
            return predictions + self.shifts[codes + self.classes]
        return predictions + self.scores[codes][:, None] * self.slopes[column - self.first]

    def tilt(self, logits: Tensor, predictions: Tensor, column: int) -> Tensor:
        """A column's logits, lowered for the codes that lie far from its prediction."""
        if column < self.first:
            return logits
        codes, number = slice(*self.starts[column : column + 2]), column - self.first
        misses = (self.scores[codes] - predictions[:, number, None]).square()
        weights = self.present[codes] * self.precisions[number] / (_FREEDOM - 2)
        return logits - (_FREEDOM + 1) / 2 * (1 + misses * weights).log()

    def given(self, codes: Tensor, condition: Condition) -> Tensor:
        """(columns, rows): each number's prediction from the known `codes` of earlier columns."""
        categories, numbers = codes[: self.first], codes[self.first :]
        shifts = self.shifts[self.classes :]
        if shifts.numel():
            shifted = functional.embedding_bag(categories.T, shifts, mode="sum")
        else:
            shifted = shifts.new_zeros(())
        predictions = (
            self.begin(codes.T, condition) + shifted + self.scores[numbers].T @ self.slopes
        )
        return functional.pad(predictions.T, (0, 0, self.first, 0))

    def tilts(self, predictions: Tensor, columns: slice, codes: Tensor) -> Tensor:
        """What `tilt` adds, for several columns at once: (columns, rows, codes)."""
        if columns.stop <= self.first:
            return predictions.new_zeros(())
        precisions = functional.pad(self.precisions, (self.first, 0))[columns, None]
        # In place, since on a wide table this is the largest tensor of a step.
        scales = (self.present[codes] * precisions / (_FREEDOM - 2)).sqrt()[:, None]
        misses = torch.addcmul(
            scales * self.scores[codes][:, None], scales, -predictions[columns, :, None]
        )
        return misses.square_().add_(1).log_().mul_(-(_FREEDOM + 1) / 2)

    def fit(self, codes: Tensor, condition: Condition, bias: Tensor) -> None:
        """Fit to one-hot `codes`, and move `bias` so that each code stays as frequent as it was."""
        if self.first == len(self.sizes):
            return
        codes, condition = codes[:_ROWS], condition[:_ROWS]
        chosen = [block.argmax(1) for block in codes.split(self.sizes, 1)]
        numbers = (torch.stack(chosen, 1) + torch.tensor(self.starts[:-1]))[:, self.first :]
        flags = torch.cat(
            [condition.one_hot(self.classes, codes), codes[:, : self.starts[self.first]]], 1
        )
        common = flags.sum(0).argsort(descending=True, stable=True)[:_CATEGORIES]
        features = torch.cat([flags[:, common], self.scores[numbers]], 1).double()
        weights, offsets, spreads = _regress(features, self.present[numbers].double())
        self.shifts[common], self.slopes[:] = weights.float().split([len(common), len(offsets)])
        self.offsets[:], self.precisions[:] = offsets, spreads.clamp(min=_SMALLEST_SPREAD) ** -2
        predictions = self.begin(codes, condition)
        for column, logits in enumerate(bias.split(self.sizes)):
            if column >= self.first:
                _keep_shares(logits, self.tilt(torch.zeros_like(logits), predictions, column))
            predictions = self.after(predictions, column, chosen[column])


def _regress(features: Tensor, present: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The weights, offsets and spreads of each of the last features on all those before it.

    One Cholesky factor holds all these regressions with their leave-one-out predictions, by which
    each chooses its penalty. Only the rows in which a number is `present` judge it.
    """
    (rows, count), centre = present.shape, features.mean(0)
    features, identity = features - centre, torch.eye(len(centre), dtype=features.dtype)
    gram, targets = features.T @ features, features[:, -count:]
    best, weights = torch.full_like(targets[0], torch.inf), torch.zeros_like(gram[:, -count:])
    for penalty in _PENALTIES:
        factor = torch.linalg.cholesky(gram + penalty * identity)
        inverse = torch.linalg.solve_triangular(factor, identity, upper=False).T
        whitened = features @ inverse
        leverage = whitened.square().cumsum(1) - whitened.square() + 1 / rows
        left_out = targets - (whitened * factor.diagonal() / (1 - leverage))[:, -count:]
        # Missing numbers count as the median above, which flattens the slopes; this undoes it.
        gain = (targets * left_out * present).sum(0) / ((left_out**2 * present).sum(0) + 1e-9)
        gain = gain.clamp(min=0).minimum(rows / present.sum(0).clamp(min=1))
        errors = ((targets - gain * left_out) ** 2 * present).sum(0) / present.sum(0).clamp(min=1)
        found = (identity - inverse * factor.diagonal()).triu(1)[:, -count:] * gain
        best, weights = torch.minimum(errors, best), torch.where(errors < best, found, weights)
    return weights, centre[-count:] - centre @ weights, best.sqrt()


def _keep_shares(bias: Tensor, tilts: Tensor) -> None:
    """Iterative proportional fitting: the mean of softmax(bias + tilts) becomes softmax(bias)."""
    wanted = bias.log_softmax(0)
    for _ in range(30):
        bias += wanted - (bias + tilts).softmax(1).mean(0).log()
