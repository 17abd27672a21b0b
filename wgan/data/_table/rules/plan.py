"""Which rules a sample keeps, and in which order its columns are worked out to keep them."""

import graphlib
import itertools
from collections.abc import Iterable, Iterator

from wgan.data._base import Array
from wgan.data._table.column import Column
from wgan.data._table.rules.expression import columns_in
from wgan.data._table.rules.rule import Rule


class Plan:
    """A column has one equation, or bounds on one side; and none depends on itself.

    So every rule can be met by setting its target once its other columns are final.
    """

    def __init__(self, columns: list[Column], values: Array, fixed: int | None) -> None:
        self.columns, self.values, self.fixed = columns, values, fixed
        self.rules: list[Rule] = []
        self._by_target: dict[int, list[Rule]] = {}

    def add(self, forms: Iterable[Rule], both_sides: bool = False) -> bool:
        """The first form that fits; False if none does. Bounds on `both_sides` may cross."""
        forms = list(forms)
        texts = {form.text(self.columns) for form in forms}
        known = (rule for form in forms for rule in self._by_target.get(form.target, ()))
        if any(rule.text(self.columns) in texts for rule in known):
            return True
        for rule in forms:
            if self._fits(rule, both_sides):
                for added in itertools.chain([rule], self._room_for(rule)):
                    self._by_target.setdefault(added.target, []).append(added)
                self.rules.append(rule)
                return True
        return False

    def steps(self) -> list[list[Rule]]:
        """The rules of each target, after those of the columns that they use."""
        needs = {target: self._needs(target) for target in self._by_target}
        order = graphlib.TopologicalSorter(needs).static_order()
        return [self._by_target[target] for target in order if target in self._by_target]

    def _needs(self, target: int) -> set[int]:
        return set().union(*(columns_in(rule.other) for rule in self._by_target.get(target, ())))

    def _fits(self, rule: Rule, both_sides: bool = False) -> bool:
        signs = {earlier.sign for earlier in self._by_target.get(rule.target, ())}
        if rule.target == self.fixed or 0 in signs or (signs and not rule.sign):
            return False
        if -rule.sign in signs and not both_sides:
            return False
        reached, todo = set[int](), columns_in(rule.other)
        while todo:
            reached |= todo
            todo = set().union(*map(self._needs, todo)) - reached
        return rule.target not in reached

    def _room_for(self, rule: Rule) -> Iterator[Rule]:
        """Bounds that keep the last of some shares, as in c = 100 − a − b, from going below 0."""
        rest, bounds = rule.other, []
        while not rule.sign and rest[0] == "-" and rest[2][0] == "column":
            bounds.append(Rule(rest[2][1], "<=", rest[1]))
            rest = rest[1]
        used = [rule.target, *columns_in(rule.other)]
        if rest[0] != "number" or (self.values[:, used] < 0).any():
            return
        for bound in reversed(bounds):
            if self._fits(bound):
                yield bound
