"""Finding sums and products: a regression proposes one, and the rows must bear it out."""

from collections.abc import Iterator

import numpy as np

from wgan.data._base import Array
from wgan.data._table.rules.evidence import Evidence
from wgan.data._table.rules.expression import Expression, column, evaluate, joined, number
from wgan.data._table.rules.rule import Rule

_ROWS = 2000
_CLOSE = 0.15  # The misfit, in standard deviations, below which an equation is tried.
_MAX_TERMS, _MAX_FACTORS = 24, 4
Weights = dict[int, float]


def sums(evidence: Evidence) -> Iterator[list[Rule]]:
    """Each equation in all forms that hold, the most natural first."""
    used = evidence.of_kinds("continuous", "integer", "date", "time", "duration")
    return _find(evidence, used, multiplied=False)


def products(evidence: Evidence) -> Iterator[list[Rule]]:
    return _find(evidence, evidence.of_kinds("continuous", "integer"), multiplied=True)


def _find(evidence: Evidence, used: list[int], multiplied: bool) -> Iterator[list[Rule]]:
    """A row that breaks an equation misleads a regression, so a second search leaves such out."""
    rows = evidence.rows[:_ROWS]
    numbers = np.log(np.where(rows != 0, np.abs(rows), np.nan)) if multiplied else rows
    used, whole = _complete(numbers, used)
    if len(used) < 2:
        return
    rows, numbers, unexplained = rows[whole], numbers[whole], list(used)
    for index, forms in _search(evidence, numbers, used, multiplied):
        unexplained.remove(index)
        yield forms
    if evidence.spare(len(rows)):
        usual = _without_outliers(numbers[:, unexplained])
        trimmed = Evidence(evidence.columns, evidence.values, rows[usual])
        yield from (forms for _, forms in _search(trimmed, numbers[usual], unexplained, multiplied))


def _without_outliers(numbers: Array) -> Array:
    """The rows of least leverage. One that alone breaks an equation has the most."""
    centred = numbers - numbers.mean(0)
    basis, sizes, _ = np.linalg.svd(centred / (centred.std(0) + 1e-300), full_matrices=False)
    leverages = np.square(basis[:, sizes > 1e-9 * sizes[0]]).sum(1)
    return np.sort(np.argsort(leverages)[: len(numbers) - len(numbers) // 50])


def _search(
    evidence: Evidence, rows: Array, used: list[int], multiplied: bool
) -> Iterator[tuple[int, list[Rule]]]:
    """Each column against the earlier ones, without those that an equation already explains."""
    centred = rows - rows.mean(0)
    basis, independent = np.empty((len(rows), 0)), list[int]()
    for index in used:
        if not (size := np.linalg.norm(centred[:, index])):
            continue
        rest = centred[:, index] / size
        for _ in range(2):  # The second pass removes what rounding leaves of the first.
            rest = rest - basis @ (basis.T @ rest)
        misfit, forms = np.linalg.norm(rest), []
        if misfit < _CLOSE:
            terms = [*_needed(centred, independent, index), index]
            if 1 < len(terms) <= 1 + (_MAX_FACTORS if multiplied else _MAX_TERMS):
                forms = _forms(evidence, centred, terms, multiplied)
        if forms:
            yield index, forms
        elif misfit > 1e-10:
            basis, independent = np.c_[basis, rest / misfit], [*independent, index]


def _complete(rows: Array, used: list[int]) -> tuple[list[int], Array]:
    """As many of the columns as leave enough rows without a gap, and which rows those are."""
    filled, kept = np.isfinite(rows), list[int]()
    whole = np.ones(len(rows), bool)
    for index in sorted(used, key=lambda index: -filled[:, index].sum()):
        if (whole & filled[:, index]).sum() >= len(kept) + max(6, min(30, len(rows) // 4)):
            whole, kept = whole & filled[:, index], [*kept, index]
    return sorted(kept), whole


def _regress(centred: Array, inputs: list[int], target: int) -> tuple[Array, Array]:
    """The weights, and their standard errors."""
    sizes = np.linalg.norm(centred[:, inputs], axis=0)
    basis, triangle = np.linalg.qr(centred[:, inputs] / sizes)
    inverse, along = np.linalg.pinv(triangle), basis.T @ centred[:, target]
    misfit = np.linalg.norm(centred[:, target] - basis @ along)
    noise = misfit / max(1, len(centred) - len(inputs) - 1) ** 0.5 + 1e-11 * np.linalg.norm(along)
    return inverse @ along / sizes, noise * np.linalg.norm(inverse, axis=1) / sizes


def _needed(centred: Array, inputs: list[int], target: int) -> list[int]:
    """The inputs that matter. The weakest go first, since others may resemble them."""
    while inputs:
        weights, errors = _regress(centred, inputs, target)
        scores = np.abs(weights) / errors
        weak = np.argsort(scores)[: (scores < 5).sum()]
        if not len(weak):
            break
        inputs = np.delete(inputs, weak[: (len(weak) + 1) // 2]).tolist()
    return inputs


def _forms(evidence: Evidence, centred: Array, terms: list[int], multiplied: bool) -> list[Rule]:
    ranked = []
    for target in terms:
        inputs = [term for term in terms if term != target]
        fitted = zip(inputs, *_regress(centred, inputs, target), strict=True)
        weights = {index: _simplest(weight, 8 * error) for index, weight, error in fitted}
        rule = (_product if multiplied else _sum)(evidence, target, weights)
        if rule is not None and evidence.proves(rule, len(terms)):
            # What was computed from the others is off by no more than its own rounding.
            obeying = evidence.rows[~rule.broken(evidence.columns, evidence.rows)]
            misfit = np.nanmax(np.abs(rule.slack(obeying)))
            unit = evidence.columns[target].unit
            minus = sum(weight < 0 for weight in weights.values())
            fractions = sum(weight % 1 > 0 for weight in weights.values())
            ranked.append(((unit > 0 and misfit > 0.51 * unit, minus, fractions, -target), rule))
    return [rule for _, rule in sorted(ranked, key=lambda pair: pair[0])]


def _simplest(value: float, error: float) -> float:
    """The number within `error` that has the fewest digits, or whose reciprocal has."""
    for digits in range(1, 10):
        for candidate in (
            float(f"{value:.{digits}g}"),
            1 / float(f"{1 / (value or 1):.{digits}g}"),
        ):
            whole_reciprocal = abs(candidate) < 1 and abs(1 / (candidate or 1)) % 1 < 1e-9
            short = candidate == float(f"{candidate:.{digits}g}")
            if abs(candidate - value) <= error and (short or whole_reciprocal):
                return candidate
    return float(value)


def _scaled(weight: float, term: Expression) -> Expression:
    if weight == 1:
        return term
    if 0 < weight < 1 and float(f"{weight:.9g}") != weight and round(1 / weight, 6) % 1 == 0:
        return ("/", term, number(round(1 / weight)))
    return ("*", number(weight), term)


def _total(weights: Weights, constant: float) -> Expression:
    """What is added comes before what is taken away."""
    added = [_scaled(weight, column(i)) for i, weight in weights.items() if weight > 0]
    taken = [_scaled(-weight, column(i)) for i, weight in weights.items() if weight < 0]
    if constant > 0 or not added:
        added.append(number(constant))
    elif constant < 0:
        taken.append(number(-constant))
    return joined("-", [joined("+", added), *taken])


def _sum(evidence: Evidence, target: int, weights: Weights) -> Rule | None:
    plain = Rule(target, "=", _total(weights, 0))
    if evidence.holds(plain):
        return plain
    slack = plain.slack(evidence.rows)
    constant = _simplest(float(np.nanmean(slack)), float(np.nanstd(slack)) / 2 + 1e-9)
    return Rule(target, "=", _total(weights, constant))


def _product(evidence: Evidence, target: int, weights: Weights) -> Rule | None:
    powers = {index: round(weight) for index, weight in weights.items()}
    above = [column(index) for index, power in powers.items() for _ in range(power)]
    below = [column(index) for index, power in powers.items() for _ in range(-power)]
    if not 2 <= len(above) + len(below) <= _MAX_FACTORS or not above:
        return None
    product = joined("/", [joined("*", above), *below])
    own, computed = evidence.rows[:, target], evaluate(product, evidence.rows)
    known = np.isfinite(own) & np.isfinite(computed)
    own, computed = own[known], computed[known]
    size = np.linalg.norm(computed)
    factor = own @ computed / size**2
    error = 8 * np.std(own - factor * computed) / size + 1e-9 * abs(factor)
    return Rule(target, "=", _scaled(_simplest(factor, error), product))
