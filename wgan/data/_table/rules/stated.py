"""The rules that the user states: whether the data obeys them, and whether samples can."""

from collections.abc import Sequence

import numpy as np
import torch

from wgan._runtime.errors import WganError
from wgan._runtime.randomness import normal, stream
from wgan.data._base import Array, Indices
from wgan.data._table.codec import TableCodec
from wgan.data._table.column import Column
from wgan.data._table.rules.expression import columns_in
from wgan.data._table.rules.parser import parse
from wgan.data._table.rules.plan import Plan
from wgan.data._table.rules.rule import Rule

_TRIAL_ROWS = 20_000


def checked(text: str, columns: Sequence[Column], values: Array, lines: Indices) -> list[Rule]:
    from wgan.data._table.frames import spelled

    rules = parse(text, columns)
    for rule in rules:
        if (broken := rule.broken(columns, values)).any():
            row, used = int(broken.argmax()), [rule.target, *sorted(columns_in(rule.other))]
            cells = (f"{columns[i].name} is {spelled(columns[i], values[row, i])}" for i in used)
            raise WganError(
                f"The rule {text!r} is broken in {broken.sum():,} of {len(values):,} rows, first "
                f"on line {lines[row]}, where {' and '.join(cells)}. Mend or remove those rows, or "
                "take the rule out of data.rules."
            )
    return rules


def place(rules: list[Rule], plan: Plan) -> list[Rule]:
    """Adds all to the plan, and returns those that it does not vouch for."""
    equations_first = sorted(rules, key=lambda rule: abs(rule.sign))
    doubtful = [rule for rule in equations_first if not plan.add(rule.forms())]
    for rule in doubtful:
        if not plan.add(rule.forms(), both_sides=True):
            plan.rules.append(rule)
    return rules if doubtful else []


def require_kept(rules: list[Rule], codec: TableCodec) -> None:
    """They must hold in a trial of codes that are drawn at random, as no model would."""
    if not rules:
        return
    rng = stream(0, "rules")
    labels = [len(coding.lookup) for coding in codec.codings if coding.lookup is not None]
    width = sum(map(len, codec.blocks)) + len(codec.blocks)
    size = min(_TRIAL_ROWS, 2**26 // width)
    classes = torch.from_numpy(rng.integers(labels[0], size=size)) if labels else None
    values = codec(normal(rng, size, width), normal(rng, size, codec.noise_size), classes).numpy()
    for rule in rules:
        if np.any(rule.broken(codec.columns, values)):
            raise WganError(
                f"The rule '{rule.text(codec.columns)}' cannot be kept: its column is the label, "
                "or another rule decides it. Put another of their columns alone on one side."
            )
