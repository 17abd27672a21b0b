"""A loss as a weighted sum of terms, some of which only the trainer can work out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from wgan._runtime.errors import WganError
from wgan._runtime.processes import Processes
from wgan.objectives._batch import Batch
from wgan.objectives._solving import solve_all
from wgan.objectives._transport import Transport


class SampleTerm(Protocol):
    """A mean over samples that calls the network itself, so it is taken chunk by chunk."""

    def chunk_sum(self, network: Any, real: Batch, rows: slice) -> Tensor:
        """`real` holds the real samples in `rows` of the whole batch, without augmentation."""


@dataclass(frozen=True)
class GradientPenalty:
    """Adds `weight` · mean((‖∇ score(`points`)‖ − `norms`)²) to the critic's loss.

    Args:
        points: Where the score's gradient is taken: one for each sample of the batch.
        norms: The length that it should have: a number, or one for each row. 1 is WGAN-GP's, and
            0 at real samples is R1.
        weight: The factor on the mean squared difference.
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


Terms = Sequence[tuple[Tensor | float, Tensor | Transport]]


def scaled(factor: Tensor | float, terms: Terms) -> Terms:
    """The same terms under other weights. A problem that two losses share is solved once.

    Args:
        factor: What each weight is multiplied by.
        terms: Pairs of a weight and a scalar or a `Transport`.
    """
    return [(factor * weight, term) for weight, term in terms]


def mean_of(sums: Sequence[Terms]) -> Terms:
    return [term for terms in sums for term in scaled(1 / len(sums), terms)]


class Loss:
    """What a network minimises.

    Args:
        value: A scalar, or a list of (weight, term), in which a term is a scalar or a `Transport`.
            The trainer solves the problems of a step together.
        statistics: Numbers to log under their keys. A `Transport` of the loss logs its value.
        penalty: A `GradientPenalty` to add to a critic's loss.
    """

    def __init__(
        self,
        value: Tensor | Terms,
        statistics: Mapping[str, Tensor | float | Transport] | None = None,
        penalty: SampleTerm | None = None,
    ) -> None:
        self.terms: Terms = value if isinstance(value, Sequence) else [(1.0, value)]
        self.statistics, self.penalty = statistics or {}, penalty

    def solve(self) -> Tensor:
        """Its value without the penalty, for use outside the trainer."""
        return torch.as_tensor(solve_together([self], Processes())[0][0])


def solve_together(
    losses: Sequence[Loss], processes: Processes, iterations: int | None = None
) -> tuple[list[Tensor | float], dict[str, Tensor | float]]:
    """Each loss's value, whose gradients add up over the processes; and all their statistics."""
    terms = [term for loss in losses for _, term in loss.terms]
    problems = list(dict.fromkeys(term for term in terms if isinstance(term, Transport)))
    solved, statistics = solve_all(problems, processes, iterations) if problems else ({}, {})

    def value_of(term: Tensor | Transport) -> Tensor:
        if isinstance(term, Transport):
            return solved[term]
        return term if processes.leads else term.detach()

    for loss in losses:
        for key, number in loss.statistics.items():
            statistics[key] = solved[number] if isinstance(number, Transport) else number
    return [
        weighted_sum((w, value_of(term)) for w, term in loss.terms) for loss in losses
    ], statistics


def weighted_sum(terms: Iterable[tuple[Tensor | float, Tensor | float]]) -> Tensor | float:
    """It launches nothing for a weight of 1, or for the 0 that a sum starts from."""
    parts = [term if isinstance(w, float) and w == 1 else w * term for w, term in terms]
    return sum(parts[1:], parts[0]) if parts else 0.0
