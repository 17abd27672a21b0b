"""Columns that follow from others by a linear relation, exactly or nearly.

Ranking each column by itself would bend such a relation. So the model is shown what the relation
leaves of the column, which for an identity is nothing, and the column is worked out afterwards.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgan._statistics.quantiles import without_extremes
from wgan.data._base import Array

_CLOSE = 0.35  # What a relation may leave of a column's spread.
_ROUNDING = 4e-7  # Relative: a few steps of float32, which many files have passed through.
_ROWS, _ROWS_PER_INPUT = 20_000, 3
_COMMON_SHARE = 0.05
_RETREATS = 1.0, 0.97, 0.9, 0.75, 0.5, 0.25  # Shares of a row's distance from the centre.


class Relations(nn.Module):
    """Between (n, d) values, and those with what is left in the places of the `derived` columns.

    Args:
        derived: (k,) indices.
        weights: (d, k): of the other columns' distances from the `centre`.
        exact: (k,): whether each is an identity.
        centre: (d,), like the rest: a point that obeys all identities.
        lowest: The least value that each column may take.
        highest: The largest.
        whole: Whether each holds whole numbers only.
        slack: How far rounding may carry each beyond its range.
    """

    derived: Tensor
    weights: Tensor
    exact: Tensor
    centre: Tensor
    lowest: Tensor
    highest: Tensor
    whole: Tensor
    slack: Tensor
    placing: Tensor
    unwinding: Tensor
    is_computed: Tensor
    is_bound: Tensor

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        self._settings = tensors
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)
        placing = nn.functional.one_hot(self.derived, len(self.centre)).double()
        among_themselves = torch.eye(len(placing)) - self.weights[self.derived]
        self.register_buffer("placing", placing)
        self.register_buffer("unwinding", torch.linalg.solve(among_themselves, placing))
        self.register_buffer("is_computed", placing[self.exact].any(0))
        self.register_buffer("is_bound", self.is_computed | self.weights[:, self.exact].any(1))
        self.any_exact = bool(self.exact.any())

    def settings(self) -> dict[str, Any]:
        return self._settings

    def remainders(self, values: Tensor) -> Tensor:
        left = values - (values - self.centre) @ self.weights @ self.placing
        return torch.where(self.is_computed, self.centre, left)

    def forward(self, remainders: Tensor) -> Tensor:
        values = remainders + (remainders - self.centre) @ self.weights @ self.unwinding
        return self.in_range(values)

    def in_range(self, values: Tensor) -> Tensor:
        """A row that an identity carries out of range retreats towards the centre until it fits."""
        values = values.maximum(self.lowest).minimum(self.highest)
        if not self.any_exact:
            return self._rounded(values)
        found = self._completed(values)
        if torch.compiler.is_exporting():  # A graph cannot pick out the few rows that need it.
            found = self._retreated(found)
        elif (outside := ~self._fits(found)).any():
            found[outside] = self._retreated(found[outside])
        return self._rounded(found.maximum(self.lowest).minimum(self.highest))

    def _retreated(self, values: Tensor) -> Tensor:
        away = torch.where(self.is_bound, values - self.centre, 0)
        found = self._completed(values - away)
        for share in reversed(_RETREATS):
            trial = self._completed(values - (1 - share) * away)
            found = torch.where(self._fits(trial)[:, None], trial, found)
        return found

    def _fits(self, values: Tensor) -> Tensor:
        return ~((values < self.lowest - self.slack) | (values > self.highest + self.slack)).any(1)

    def _completed(self, values: Tensor) -> Tensor:
        values = self._rounded(values)
        computed = self.centre + (values - self.centre) @ self.weights @ self.placing
        return torch.where(self.is_computed, computed, values)

    def _rounded(self, values: Tensor) -> Tensor:
        return torch.where(self.whole, values.round(), values)

    def describe(self, names: list[str]) -> list[str]:
        kinds = {"exactly": self.derived[self.exact], "closely": self.derived[~self.exact]}
        return [
            f"Columns that follow {how} from a sum of others: "
            + ", ".join(names[index] for index in sorted(indices.tolist())[:8])
            + f" and {len(indices) - 8:,} more" * (len(indices) > 8)
            for how, indices in kinds.items()
            if len(indices)
        ]


def fit_relations(points: Array, only_exact: bool = False) -> Relations | None:
    """From (n, d) finite numbers; None if they have no relation."""
    rows = points[:_ROWS].astype(np.float64)
    sizes = np.abs(rows).max(0) + np.finfo(np.float64).tiny  # Squares cannot overflow.
    offsets = (rows - rows[0]) / sizes
    centre, spreads = rows[0] + offsets.mean(0) * sizes, offsets.std(0)
    standard = (offsets - offsets.mean(0)) / np.where(spreads > 0, spreads, 1)
    is_common = np.array([np.unique(c, return_counts=True)[1].max() for c in rows.T])
    is_common = is_common > max(5, _COMMON_SHARE * len(rows))
    derived, weights = _regressions(standard, is_common)
    left = standard[:, derived] - standard @ weights
    errors = _ROUNDING / np.maximum(spreads, 1e-300)
    weights[np.abs(weights) < np.abs(left).max(0) / 100 + 1e-9] = 0
    left = standard[:, derived] - standard @ weights
    allowed = errors[derived] + np.minimum(errors, 1) @ np.abs(weights)
    exact = np.abs(left).max(0) <= np.minimum(allowed, 1e-3)
    # A few huge values can make a relation look close that is not so for the usual row.
    usual = np.median(np.abs(standard - np.median(standard, 0)), 0)[derived]
    close = (np.median(np.abs(left), 0) < _CLOSE * usual) & ~is_common[derived]
    kept = exact | (close & (not only_exact))
    if not kept.any():
        return None
    units, derived = np.where(spreads > 0, spreads * sizes, 1), derived[kept]
    slack = np.zeros(len(units))
    slack[derived] = 2 * np.abs(left[:, kept]).max(0) * units[derived] * exact[kept]
    arrays = {
        "derived": derived,
        "weights": weights[:, kept] / units[:, None] * units[derived],
        "exact": exact[kept],
        "centre": centre,
        "lowest": without_extremes(points).min(0).astype(np.float64),
        "highest": without_extremes(points).max(0).astype(np.float64),
        "whole": (points == points.round()).all(0),
        "slack": slack + 1e-9 * units,
    }
    return Relations(**{name: torch.tensor(array) for name, array in arrays.items()})


def _regressions(standard: Array, first: Array) -> tuple[Array, Array]:
    """The columns that earlier ones explain closely, and their (d, k) weights.

    Cholesky's method takes next the column of which most is left, but begins with the `first`.
    """
    count, columns = standard.shape
    gram = standard.T @ standard / count
    left, order = gram.diagonal().copy(), list[int]()
    factor, most = np.zeros((columns, columns)), count // _ROWS_PER_INPUT
    waiting, inputs = left > 0, dict[int, int]()
    while len(order) < most and (usable := waiting & (left > 1e-8)).any():
        index = int(np.where(usable, left + (first & (left > _CLOSE**2)), -1).argmax())
        if left[index] < _CLOSE**2 * (1 - len(order) / count):
            inputs[index] = len(order)
        known = factor[: len(order)]
        factor[len(order)] = (gram[index] - known[:, index] @ known) / left[index] ** 0.5
        left, waiting[index] = left - factor[len(order)] ** 2, False
        order.append(index)
    explained = np.flatnonzero(waiting & (left < _CLOSE**2 * (1 - len(order) / count)))
    inputs |= dict.fromkeys(explained.tolist(), len(order))
    derived, weights = np.array([*inputs], np.int64), np.zeros((columns, len(inputs)))
    if inputs:
        is_earlier = np.arange(len(order))[:, None] < [*inputs.values()]
        along = factor[: len(order), derived] * is_earlier
        weights[order] = np.linalg.solve(np.triu(factor[: len(order), order]), along)
    return derived, weights
