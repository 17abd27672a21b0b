"""A loss as a weighted sum of terms, some of which only the trainer can work out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from wgan._runtime.errors import WganError
from wgan._runtime.team import Team
from wgan.objectives._batch import Batch
from wgan.objectives._transport import Transport, solve_all


class SampleTerm:
    """A mean over samples that calls the network itself, so it is taken chunk by chunk."""

    def chunk_sum(self, network: Any, real: Batch, rows: slice) -> Tensor:
        """`real` holds the real samples in `rows` of the whole batch, without augmentation."""
        raise NotImplementedError


@dataclass(frozen=True)
class GradientPenalty(SampleTerm):
    """Adds `weight` · mean((‖∇ score(`points`)‖ − `norms`)²) to the critic's loss.

    `points` has a row for each sample of the batch; `norms` is one number, or one for each row.
    """

    points: Tensor
    norms: Tensor | float
    weight: float

    def chunk_sum(self, network: Any, real: Batch, rows: slice) -> Tensor:
        if any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in network.modules()):
            raise WganError(
                "A gradient penalty is wrong for a critic with BatchNorm, which couples the "
                "samples. Use GroupNorm or LayerNorm."
            )
        points = self.points[rows].detach().requires_grad_()
        with torch.autocast(points.device.type, enabled=False):  # It differentiates twice.
            score = network(points, real.labels).score.sum()
            (gradient,) = torch.autograd.grad(score, points, create_graph=True)
        norms = (gradient.square().flatten(1).sum(1) + 1e-12).sqrt()
        wanted = self.norms
        if isinstance(wanted, Tensor):
            wanted = (wanted[rows] if wanted.ndim else wanted).detach()
        return self.weight * (norms - wanted).square().sum()


class NegativeLikelihood(SampleTerm):
    """Of the real samples under the generator; zero for a generator that has none."""

    def chunk_sum(self, network: Any, real: Batch, rows: slice) -> Tensor:
        log_likelihood = network.log_likelihood(real.samples, real.labels)
        return real.samples.new_zeros(()) if log_likelihood is None else -log_likelihood.sum()


Terms = Sequence[tuple[Tensor | float, Tensor | Transport]]


def scaled(factor: Tensor | float, terms: Terms) -> Terms:
    """The same `terms`, with each weight times `factor`. A shared problem is solved once."""
    return [(factor * weight, term) for weight, term in terms]


@dataclass(init=False, repr=False, eq=False)
class Loss:
    """What a network minimises.

    Args:
        value: A scalar, or a list of (weight, term), in which a term is a scalar or a `Transport`.
            The trainer solves the problems together. Reading `value` solves them on the spot.
        statistics: Numbers to log under their keys. A `Transport` of the loss logs its value.
        penalty: Added to a critic's loss, but not to `value`.
    """

    value: Tensor
    statistics: Mapping[str, Tensor | float]
    penalty: GradientPenalty | None

    def __init__(
        self,
        value: Tensor | Terms,
        statistics: Mapping[str, Tensor | float | Transport] | None = None,
        penalty: GradientPenalty | None = None,
    ) -> None:
        self.terms: Terms = value if isinstance(value, Sequence) else [(1.0, value)]
        self.logged, self.penalty = statistics or {}, penalty

    def plus(self, weight: float, term: Tensor) -> "Loss":
        return Loss([*self.terms, (weight, term)], self.logged, self.penalty)

    def __getattr__(self, name: str) -> Any:
        if name not in ("value", "statistics"):
            raise AttributeError(f"A Loss has no attribute {name!r}.")
        settle([self], Team())
        return getattr(self, name)


def settle(losses: Sequence[Loss], team: Team, iterations: int | None = None) -> None:
    """Give each loss its value and statistics. Its gradients add up over the processes."""
    terms = [term for loss in losses for _, term in loss.terms]
    problems = list(dict.fromkeys(term for term in terms if isinstance(term, Transport)))
    values, hardest = solve_all(problems, team, iterations) if problems else ({}, {})
    for loss in losses:
        parts = []
        for weight, term in loss.terms:
            if isinstance(term, Transport):
                parts.append(weight * values[term])
            else:
                parts.append(weight * (term if team.leads else term.detach()))
        loss.value = sum(parts[1:], parts[0])
        loss.statistics = hardest | {
            key: values[each] if isinstance(each, Transport) else each
            for key, each in loss.logged.items()
        }
