"""Between a table's values and the model's codes, by way of the rules between its columns."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgan._runtime import WganError
from wgan._runtime.randomness import stream
from wgan.data._base import Array, Codec, Indices
from wgan.data._files.tables.column import Column
from wgan.data._table.coding import LABEL, NOTHING, Coding, Decoder, Encoder, fit_coding
from wgan.data._table.rules.enforcing import RuleEnforcer, fit_enforcer
from wgan.data._table.rules.expression import evaluate
from wgan.data._table.rules.identities import RangeKeeper, fit_range_keeper
from wgan.data._table.rules.rule import Plan, Rule

MAX_CODES = 40_000


def fit_codec(plan: Plan, values: Array, labels: Indices | None) -> "TableCodec":
    """Fit to the training rows."""
    columns, steps = plan.columns, plan.steps()
    values = _mended(columns, steps, values)
    ranges = fit_range_keeper(plan, values)
    enforcers = [fit_enforcer(columns[rules[0].target], rules, values) for rules in steps]
    built = _enforcers(columns, enforcers)
    uniform = torch.from_numpy(stream(0, "dither").random(len(values)))
    values = _modelled(built, torch.from_numpy(values), uniform).numpy()
    drawn = _as_drawn(columns, built)
    codings = [
        fit_coding(column, values[:, i], exact=i == plan.fixed) for i, column in enumerate(drawn)
    ]
    sizes = [len(coding.ranks) for coding in codings]
    modelled = [index for index, size in enumerate(sizes) if size > 1 and index != plan.fixed]
    if not any(columns[index].generated for index in modelled):
        raise WganError(
            "No column varies, apart from identifiers, text, personal data and what follows from "
            "the label. Set data.types, or data.find_rules=false."
        )
    if sum(sizes) > MAX_CODES:
        raise WganError(f"The columns have {sum(sizes):,} codes, over {MAX_CODES:,}. Use fewer.")
    # A column is drawn given those before it, and a number that is often missing says little.
    holes = [
        column.numeric * np.isnan(values[:, i]).mean().round(1) for i, column in enumerate(drawn)
    ]
    modelled.sort(key=lambda index: (drawn[index].numeric, holes[index], sizes[index], index))
    for block, index in enumerate(modelled):
        codings[index].source = block
    if labels is not None and plan.fixed is not None:
        firsts = np.unique(labels, return_index=True)[1]
        codes = np.searchsorted(codings[plan.fixed].edges.numpy(), values[firsts, plan.fixed])
        codings[plan.fixed].source, codings[plan.fixed].lookup = LABEL, torch.from_numpy(codes)
    rules = [tuple(rule) for rule in plan.rules]
    return TableCodec([*map(vars, columns)], [*map(vars, codings)], enforcers, rules, ranges)


def _mended(columns: list[Column], steps: list[list[Rule]], values: Array) -> Array:
    """The few rows that break a rule would otherwise teach the model to break it."""
    values = values.copy() if steps else values
    for rule in itertools.chain.from_iterable(steps):
        if (broken := rule.broken(columns, values)).any():
            values[broken, rule.target] = evaluate(rule.other, values[broken])
    return values


def _enforcers(columns: list[Column], arguments: Sequence[dict[str, Any]]) -> list[RuleEnforcer]:
    return [RuleEnforcer(columns[argument["rules"][0][0]], **argument) for argument in arguments]


def _as_drawn(columns: list[Column], enforcers: Sequence[RuleEnforcer]) -> list[Column]:
    """What a column adds to its base is a plain number."""
    drawn = list(columns)
    for enforcer in enforcers:
        if enforcer.has_base:
            column = columns[enforcer.target]
            kind: Any = "continuous" if enforcer.bounded else "category"
            drawn[enforcer.target] = Column(column.name, kind, decimals=column.decimals)
    return drawn


def _modelled(enforcers: Sequence[RuleEnforcer], values: Tensor, uniform: Tensor) -> Tensor:
    if not any(enforcer.has_base for enforcer in enforcers):
        return values
    columns = values.double().unbind(1)
    drawn = list(columns)
    for enforcer in enforcers:
        drawn[enforcer.target] = enforcer.modelled(columns, uniform)
    return torch.stack(drawn, 1)


class TableCodec(Codec):
    """Decodes to a float64 matrix of values; `frames` turns that into a DataFrame."""

    def __init__(
        self,
        columns: list[dict[str, Any]],
        codings: list[dict[str, Any]],
        enforcers: Sequence[dict[str, Any]] = (),
        rules: Sequence[tuple[Any, ...]] = (),
        ranges: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._settings = {
            "columns": columns,
            "codings": codings,
            "enforcers": enforcers,
            "rules": rules,
            "ranges": ranges,
        }
        self.ranges = None if ranges is None else RangeKeeper(**ranges)
        self.columns = [Column(**column) for column in columns]
        self.codings = [Coding(**coding) for coding in codings]
        self.rules = [Rule(*rule) for rule in rules]
        self.enforcers = _enforcers(self.columns, enforcers)
        self.kept = nn.ModuleList(self.enforcers)  # So that they move with the codec.
        drawn = _as_drawn(self.columns, self.enforcers)
        self.decoders = nn.ModuleList(map(Decoder, drawn, self.codings))
        own = [
            i
            for i, coding in enumerate(self.codings)
            if coding.source >= 0 and coding.lookup is None
        ]
        self.modelled = sorted(own, key=lambda index: self.codings[index].source)
        self.blocks = tuple(tuple(self.codings[index].ranks.tolist()) for index in self.modelled)
        self.encoder = Encoder(self.modelled, [self.codings[index] for index in self.modelled])
        self.varying = [
            i for i, c in enumerate(self.columns) if c.generated and c.kind != "constant"
        ]
        self.personal = [index for index, column in enumerate(self.columns) if column.personal]
        self.noise_size = len(columns)
        self.dither_size = int(any(enforcer.has_fillers for enforcer in self.enforcers))

    def limits(self) -> tuple[Array, Array]:
        """Only numbers have any."""
        low, high = np.full((2, len(self.columns)), [[-np.inf], [np.inf]])
        based = {enforcer.target: enforcer for enforcer in self.enforcers if enforcer.has_base}
        for index, (column, coding) in enumerate(zip(self.columns, self.codings, strict=True)):
            known = (
                getattr(based[index], "baseless", torch.zeros(0))
                if index in based
                else coding.quantiles
            )
            if column.numeric and (known := known[known.isfinite()]).numel():
                low[index], high[index] = known.aminmax()
        return low, high

    def settings(self) -> dict[str, Any]:
        return self._settings

    def dithered(self, values: Tensor, uniform: Tensor) -> Tensor:
        rows: Tensor = self.encoder(_modelled(self.enforcers, values, uniform.sum(1)))
        return rows

    def forward(self, samples: Tensor, noise: Tensor, labels: Tensor | None) -> Tensor:
        blocks = samples.split([*map(len, self.blocks), len(self.blocks)], 1)[:-1]
        sources: dict[int, Any] = dict(enumerate(block.argmax(1) for block in blocks))
        sources |= {NOTHING: torch.zeros_like(sources[0]), LABEL: labels}
        places = ((1 + torch.erf(noise / 2**0.5)) / 2).clamp(0.0, 1 - 1e-6).double().unbind(1)
        parts = zip(self.decoders, self.codings, places, strict=True)
        columns = [decode(sources[part.source], place) for decode, part, place in parts]
        for enforcer in self.enforcers:
            columns[enforcer.target] = enforcer(columns, places[enforcer.target])
        columns = columns if self.ranges is None else self.ranges(columns)
        for index in self.personal:  # One seed for all, so that columns which repeat still do.
            columns[index] = columns[index] + (places[self.personal[0]] * 2**16).floor()
        return torch.stack(columns, 1)
