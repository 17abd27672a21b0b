"""Keeping one column's rules by construction.

The model draws what a column adds to a base, such as an end's distance from its start, or nothing
where an equation leaves nothing. A loose bound is no base; values beyond it are moved to it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgan.data._base import Array
from wgan.data._files.tables.column import Column
from wgan.data._files.tables.precision import Rounding, usual_range
from wgan.data._table.rules.evidence import entropy, resolution
from wgan.data._table.rules.expression import Expression, Formula, evaluate, joined, position
from wgan.data._table.rules.rule import Rule

_QUANTILES = 256
_ROWS = 5000


def fit_enforcer(column: Column, rules: list[Rule], values: Array) -> dict[str, Any]:
    """The arguments of a `RuleEnforcer`, from the training rows."""
    own, tables, bounded = values[:, rules[0].target], dict[str, Any](), bool(rules[0].sign)
    base = _choose_base(column, rules, values[:_ROWS]) if bounded else rules[0].other
    if bounded:
        slacks = [rule.sign * rule.slack(values) for rule in rules]
        tables["margins"] = [np.nanmin(np.r_[slack, np.inf]) > 1e-9 for slack in slacks]
        tables["levels"] = np.unique(own[np.isfinite(own)]) if column.seen_only else []
    plain_rules = [tuple(rule) for rule in rules]
    if base is not None and not rules[0].is_lookup:
        computed = evaluate(base, values)
        low, high = usual_range(computed, open_ended=True) if bounded else (-np.inf, np.inf)
        based = np.isfinite(computed) & (computed >= low) & (computed <= high)
        tables |= {
            "bases": [low, high],
            "baseless": _quantiles(own if based.all() else own[~based]),
        }
        if bounded:
            usual = tables["usual"] = usual_range(own)
            tables["reach"] = np.ceil((own - computed)[based & (own <= usual[1])].max(initial=0))
        if based.any() and not based.all():
            enforcer = RuleEnforcer(column, plain_rules, base, _tensors(tables))
            columns = torch.tensor(values[based][:_ROWS]).unbind(1)
            tables["fillers"] = _quantiles(enforcer.modelled(columns, uniform=None).numpy())
    return {"rules": plain_rules, "base": base, "tables": _tensors(tables)}


def _tensors(tables: dict[str, Any]) -> dict[str, Tensor]:
    return {name: torch.tensor(table, dtype=torch.float64) for name, table in tables.items()}


def _quantiles(values: Array) -> Array:
    """Values at evenly spaced ranks, with NaN for the missing share."""
    return np.sort(values)[((np.arange(_QUANTILES) + 0.5) / _QUANTILES * len(values)).astype(int)]


def _choose_base(column: Column, rules: list[Rule], values: Array) -> Expression | None:
    """The lower bound that leaves least to be learned. An end always builds on its start."""
    bounds = [rule.other for rule in rules if rule.sign > 0 and rule.other[0] != "number"]
    if not bounds:
        return None
    own = values[:, rules[0].target]
    bounds += [joined("max", bounds)] if len(bounds) > 1 else []
    unit = resolution(column, own)
    plain = entropy(own, unit)

    def gain(bound: Expression) -> float:
        rest = own - evaluate(bound, values)
        return float((plain - entropy(rest, unit)) * np.isfinite(rest).mean())

    best = max(bounds, key=gain)
    return best if column.kind in ("date", "time") or gain(best) > 0 else None


def _drawn(quantiles: Tensor, uniform: Tensor) -> Tensor:
    return quantiles[(uniform * len(quantiles)).long().clamp(max=len(quantiles) - 1)]


class RuleEnforcer(nn.Module):
    """Between a column's values and what the model draws for it."""

    margins: Tensor  # For each bound, 1 if no value equals it.
    levels: Tensor  # All values that the column may take, if it is `seen_only`.
    bases: Tensor  # The range in which the base is one: not missing, and no 1900-01-01.
    usual: Tensor  # The column's range, without far values such as 9999-12-31.
    reach: Tensor  # The most that it adds to the base. Far values are drawn as more than that.
    baseless: Tensor  # Its quantiles in the rows without a base.
    fillers: Tensor  # Those of what it adds, which the model is shown in such rows.

    def __init__(
        self, column: Column, rules: list[Any], base: Expression | None, tables: dict[str, Tensor]
    ) -> None:
        super().__init__()
        own = [Rule(*rule) for rule in rules]
        self.target, self.is_lookup = own[0].target, own[0].is_lookup
        self.signs = [rule.sign for rule in own if rule.sign]
        self.bounds = nn.ModuleList(Formula(rule.other) for rule in own if rule.sign)
        self.has_base, self.has_fillers = base is not None, "fillers" in tables
        self.base = Formula(base or ("number", 0.0))
        self.rounding = Rounding(column, on_grid=self.bounded)
        self.decimals = Rounding(Column("", "continuous", decimals=column.decimals))
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    @property
    def bounded(self) -> bool:
        """Whether its rules are bounds, and not an equation."""
        return bool(self.signs)

    def modelled(self, columns: Sequence[Tensor], uniform: Tensor | None) -> Tensor:
        own = columns[self.target]
        if self.is_lookup:
            return torch.zeros_like(own)
        if not self.has_base:
            return own
        base, nothing = self.base(columns), own * 0  # NaN stays.
        added = nothing
        if self.bounded:
            far = own - self.usual[1] + self.reach
            added = self.decimals(torch.where(own > self.usual[1], far, own - base))
        if self.has_fillers and uniform is not None:
            nothing = _drawn(self.fillers, uniform)
        return torch.where(self._is_base(base), added, nothing)

    def forward(self, columns: Sequence[Tensor], uniform: Tensor) -> Tensor:
        """The column's values, once the columns that its rules use have theirs."""
        if self.is_lookup:
            looked_up: Tensor = self.base(columns)
            return looked_up
        value = columns[self.target]
        if self.has_base:
            base = self.base(columns)
            value = self._on_top_of(base, value) if self.bounded else self.rounding(base + value)
            value = torch.where(self._is_base(base), value, _drawn(self.baseless, uniform))
        for index, (formula, sign) in enumerate(zip(self.bounds, self.signs, strict=True)):
            limit = self._limit(formula(columns), sign, self.margins[index])
            value = torch.where((sign * (value - limit) < 0) & limit.isfinite(), limit, value)
        return value

    def _is_base(self, base: Tensor) -> Tensor:
        return base.isfinite() & (base >= self.bases[0]) & (base <= self.bases[1])

    def _on_top_of(self, base: Tensor, added: Tensor) -> Tensor:
        value, low, high = base + added, self.usual[0], self.usual[1]
        value = torch.where(value > high, high, torch.where(value < low, low, value))
        value = torch.where(added > self.reach, added - self.reach + high, value)
        if not len(self.levels):
            rounded: Tensor = self.rounding(value)
            return rounded
        middles = torch.cat([(self.levels[1:] + self.levels[:-1]) / 2, self.levels[-1:]])
        return self.levels[position(middles, value)] + value * 0

    def _limit(self, bound: Tensor, sign: int, margin: Tensor) -> Tensor:
        """The nearest value on the column's grid that keeps to the bound."""
        hair = (
            self.decimals.step / 2 if self.decimals.has_decimals else bound.abs() / 2**40 + 2**-100
        )
        limit = self.rounding.towards(bound + sign * margin * hair, sign)
        if not len(self.levels):
            return limit
        levels = self.levels if sign > 0 else -self.levels.flip(0)
        level = sign * levels[position(levels, sign * limit)]
        return torch.where(sign * (level - limit) >= 0, level, limit)
