"""The rules of `data.rules`, as typed. They are parsed, and never executed."""

import itertools
import math
import re
from collections.abc import Sequence

from wgan._runtime.errors import WganError, suggest
from wgan.data._table.column import Column
from wgan.data._table.rules import expression
from wgan.data._table.rules.expression import Expression, columns_in
from wgan.data._table.rules.rule import MIRRORED, Relation, Rule

_MAX_TOKENS = 200
_RELATIONS: dict[str, Relation] = {sign: sign for sign in MIRRORED}
_SIGNS = {"×": "*", "−": "-", "==": "=", "≥": ">=", "≤": "<="}
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_FORM = "Write it like 'end >= start' or 'total = price * count', with odd names in `backticks`."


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
