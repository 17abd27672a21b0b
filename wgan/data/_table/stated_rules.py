"""The rules of `data.rules`, which are parsed and never executed; and whether they can hold."""

import itertools
import math
import re
from collections.abc import Sequence

import numpy as np
import torch

from wgan._runtime import WganError, suggest
from wgan._runtime.randomness import normal, stream
from wgan.data._base import Array, Indices
from wgan.data._files.tables.column import Column
from wgan.data._table.codec import TableCodec
from wgan.data._table.rules import expression
from wgan.data._table.rules.expression import Expression, columns_in
from wgan.data._table.rules.rule import MIRRORED, Plan, Relation, Rule

_TRIAL_ROWS = 20_000
_MAX_TOKENS = 200
_RELATIONS: dict[str, Relation] = {sign: sign for sign in MIRRORED}
_SIGNS = {"×": "*", "−": "-", "==": "=", "≥": ">=", "≤": "<="}
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_FORM = "Write it like 'end >= start' or 'total = price * count', with odd names in `backticks`."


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


def parse(text: str, columns: Sequence[Column]) -> list[Rule]:
    """One rule for each comparison: `low <= open <= high` has two."""
    return _Parser(text, columns).rules()


class _Parser:
    def __init__(self, text: str, columns: Sequence[Column]) -> None:
        self.text, self.columns = text, columns
        self.names = [column.name for column in columns]
        # A name with spaces or dashes needs no quotes, unless it could be a number.
        plain = [name for name in self.names if re.match(r"[^\W\d]", name)]
        known = "".join(f"{re.escape(name)}(?!\\w)|" for name in sorted(plain, key=len)[::-1])
        token = rf"""`[^`]*`|"[^"]*"|'[^']*'|{known}{_NUMBER}(?!\w)|\w+|[<>=]=|\S"""
        self.tokens = [_SIGNS.get(word, word) for word in re.findall(token, text)]
        if len(self.tokens) > _MAX_TOKENS:
            raise self.error("is too long. Shorten it.")

    def error(self, problem: str) -> WganError:
        return WganError(f"The rule {self.text[:200]!r} in data.rules {problem}")

    def take(self, *wanted: str) -> str | None:
        return self.tokens.pop(0) if self.tokens and self.tokens[0] in wanted else None

    def rules(self) -> list[Rule]:
        sides, relations = [self.sum()], []
        while sign := self.take(*_RELATIONS):
            relations.append(_RELATIONS[sign])
            sides.append(self.sum())
        if self.tokens:
            raise self.error(f"has an unexpected {self.tokens[0]!r}. {_FORM}")
        if not relations:
            raise self.error(f"compares nothing. {_FORM}")
        pairs = zip(itertools.pairwise(sides), relations, strict=True)
        return [self.solved(left, relation, right) for (left, right), relation in pairs]

    def solved(self, left: Expression, relation: Relation, right: Expression) -> Rule:
        for own, facing, other in ((left, relation, right), (right, MIRRORED[relation], left)):
            if own[0] == "column" and own[1] not in columns_in(other):
                return Rule(own[1], facing, other)
        raise self.error("needs one column alone on one side, and not on the other. Rearrange it.")

    def sum(self) -> Expression:
        total = self.product()
        while sign := self.take("+", "-"):
            total = (sign, total, self.product())
        return total

    def product(self) -> Expression:
        total = self.factor()
        while sign := self.take("*", "/"):
            total = (sign, total, self.factor())
        return total

    def factor(self) -> Expression:
        if self.take("-"):
            negated = self.factor()
            if negated[0] == "number":
                return expression.number(-negated[1])
            return ("*", expression.number(-1), negated)
        if self.take("("):
            inner = self.sum()
            if not self.take(")"):
                raise self.error("has a bracket that is not closed. Close it.")
            return inner
        if not self.tokens:
            raise self.error(f"ends too early. {_FORM}")
        token = self.tokens.pop(0)
        if re.fullmatch(_NUMBER, token) and math.isfinite(float(token)):
            return expression.number(float(token))
        return self.column(token)

    def column(self, token: str) -> Expression:
        quoted = len(token) > 1 and token[0] in "`\"'"
        name = token[1:-1] if quoted else token
        if name not in self.names:
            if not quoted and not re.fullmatch(r"\w+", name):
                raise self.error(f"has an unexpected {token!r}. {_FORM}")
            raise self.error(f"names {name!r}, which is no column. {suggest(name, self.names)}")
        column = self.columns[self.names.index(name)]
        if not column.numeric and (column.kind != "constant" or column.categories):
            raise self.error(
                f"names {name!r}, of the type {column.kind}. Rules are about numbers and times; "
                "see data.types."
            )
        return expression.column(self.names.index(name))
