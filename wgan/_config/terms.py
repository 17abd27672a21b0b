"""From the config's `objective` section to the weighted sum of its terms.

An option beside `terms` goes to each term that takes it and does not set it. A `_target_` there is
the term that is named after the objective, and takes all of them.
"""

from typing import Any, Literal

from wgan._config.schema import arguments_of, checked, component, locate
from wgan._runtime.errors import WganError, suggest
from wgan._runtime.ranges import Count, NonNegative
from wgan.objectives import Objective
from wgan.objectives._weighted_sum import Term, WeightedSum

_WEIGHTS = ("weight", "critic_weight")


def _weights(weight: NonNegative = 1.0, critic_weight: NonNegative | None = None) -> None: ...
def _period(transport_every: Count | Literal["auto"]) -> None: ...


def weighted_terms(section: dict[str, Any], choice: str, trust: bool) -> WeightedSum:
    shared, terms = dict(section), dict[str, Term]()
    nodes = shared.pop("terms", None) or {}
    period = checked(
        _period, {"transport_every": shared.pop("transport_every", "auto")}, "objective."
    )
    if "_target_" in shared:
        objective = component(shared, "objective", Objective, trust)()
        terms[choice.replace(".", "_")], shared = Term(objective, 1.0, 1.0), {}
        nodes = {name: node for name, node in nodes.items() if name != choice}
    taken = set[str]()
    for name, node in nodes.items():
        key = f"objective.terms.{name}"
        _check_term(name, node, nodes)
        target = locate(node["_target_"], trust)
        offered = {k: v for k, v in shared.items() if k in arguments_of(target)}
        taken |= offered.keys()
        own = {k: v for k, v in node.items() if k not in _WEIGHTS}
        options = checked(target, offered, "objective.", partial=True) | own
        objective = component(options, key, Objective, trust)()
        weights = checked(_weights, {k: v for k, v in node.items() if k in _WEIGHTS}, f"{key}.")
        weight, critic_weight = weights.get("weight", 1.0), weights.get("critic_weight")
        if weight:
            terms[name] = Term(
                objective, weight, weight if critic_weight is None else critic_weight
            )
    if unknown := shared.keys() - taken:
        option = min(unknown)
        known = [f"objective.terms.{name}.{key}" for name, node in nodes.items() for key in node]
        hint = suggest(f"objective.{option}", [*known, *(f"objective.{key}" for key in taken)])
        raise WganError(f"objective.{option} is not an option. {hint}")
    if not terms:
        raise WganError("The loss has no term. Give one of objective.terms a weight above 0.")
    return WeightedSum(terms, **period)


def _check_term(name: str, node: Any, nodes: dict[str, Any]) -> None:
    if not (isinstance(node, dict) and isinstance(node.get("_target_"), str)):
        known = [
            other for other, term in nodes.items() if isinstance(term, dict) and "_target_" in term
        ]
        raise WganError(
            f"The loss has no term {name!r}. {suggest(name, known)} To add one, name its class in "
            f"objective.terms.{name}._target_."
        )
    if name in ("generator", "critic"):
        raise WganError(f"A term cannot be called {name}: loss/{name} is a network's whole loss.")
