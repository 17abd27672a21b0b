"""Exact linear identities among a table's numbers, found and kept as those of vectors are."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgan.data._base import Array
from wgan.data._points.relations import Relations, fit_relations
from wgan.data._table.rules.evidence import Evidence
from wgan.data._table.rules.expression import Expression, column, columns_in, joined, number
from wgan.data._table.rules.rule import Plan, Rule

_FEWEST_ROWS = 30


def _plain_numbers(plan: Plan, rows: Array) -> list[int]:
    return [
        index
        for index, one in enumerate(plan.columns)
        if one.kind in ("continuous", "integer") and not one.seen_only and index != plan.fixed
        if np.isfinite(rows[:, index]).all()
    ]


def add_identities(plan: Plan, rows: Array) -> None:
    """Those that no equation of the plan covers yet, such as sums of very many columns."""
    solved = {rule.target for rule in plan.rules if not rule.sign}
    used = [index for index in _plain_numbers(plan, rows) if index not in solved]
    enough = len(used) > 1 and len(rows) >= _FEWEST_ROWS
    if not enough or (found := fit_relations(rows[:, used], only_exact=True)) is None:
        return
    evidence = Evidence(plan.columns, rows)
    for derived, weights in zip(found.derived.tolist(), found.weights.T, strict=True):
        terms: list[Expression] = [
            ("*", number(weight), column(index))
            for index, weight in zip(used, weights.tolist(), strict=True)
            if weight
        ]
        constant = number(found.centre[derived] - found.centre @ weights)
        rule = Rule(used[derived], "=", _balanced_sum([*terms, constant]))
        if terms and evidence.holds(rule):
            plan.add([rule])


def _balanced_sum(terms: list[Expression]) -> Expression:
    """A chain of a thousand terms would be too deep to walk."""
    if len(terms) <= 32:
        return joined("+", terms)
    return ("+", _balanced_sum(terms[: len(terms) // 2]), _balanced_sum(terms[len(terms) // 2 :]))


def fit_range_keeper(plan: Plan, rows: Array) -> dict[str, Any] | None:
    """The arguments of a `RangeKeeper`, for the sums whose columns no other rule could lose by."""
    plain = set(_plain_numbers(plan, rows))
    uses = [({rule.target, *columns_in(rule.other)}, rule) for rule in plan.rules]
    sums = [
        used for used, rule in uses if not rule.sign and _is_linear(rule.other) and used <= plain
    ]
    bound = set[int]().union(*sums)
    # A linear rule among those columns survives, since a retreat is a blend of two valid rows.
    clashing = any(
        used & bound and not (used <= bound and _is_linear(rule.other) and "=" in rule.relation)
        for used, rule in uses
    )
    if not bound or clashing or len(rows) < _FEWEST_ROWS:
        return None
    indices = sorted(bound)
    decimals = [plan.columns[index].decimals for index in indices]
    ticks = np.array([1.0 if count is None else 10.0**count for count in decimals])
    scaled = rows[:, indices] * ticks
    scaled = np.where([count is not None for count in decimals], scaled.round(), scaled)
    found = fit_relations(scaled, only_exact=True)
    if found is None:
        return None
    return {"indices": indices, "ticks": torch.tensor(ticks), "relations": found.settings()}


def _is_linear(expression: Expression) -> bool:
    operation, *operands = expression
    if operation in ("column", "number"):
        return True
    if operation in ("+", "-"):
        return all(map(_is_linear, operands))
    has_a_factor = operation in ("*", "/") and operands[1][0] == "number"
    has_a_factor |= operation == "*" and operands[0][0] == "number"
    return has_a_factor and all(map(_is_linear, operands))


class RangeKeeper(nn.Module):
    """Brings the columns of sums into their ranges, and keeps the sums and their decimals."""

    ticks: Tensor

    def __init__(self, indices: list[int], ticks: Tensor, relations: dict[str, Tensor]) -> None:
        super().__init__()
        self.indices, self.relations = indices, Relations(**relations)
        self.register_buffer("ticks", ticks)

    def forward(self, columns: list[Tensor]) -> list[Tensor]:
        values = torch.stack([columns[index] for index in self.indices], 1) * self.ticks
        kept = dict(
            zip(self.indices, (self.relations.in_range(values) / self.ticks).unbind(1), strict=True)
        )
        return [kept.get(index, own) for index, own in enumerate(columns)]
