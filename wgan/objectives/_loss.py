"""A loss as a weighted sum of terms, some of which only the trainer can work out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn

from wgan._runtime import WganError
from wgan._runtime.processes import Processes
from wgan.objectives._batch import Batch
from wgan.objectives._transport import Statistics, Transport, solve_all
from wgan.transport import set_gradients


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

    def _chunk_sum(self, network: Any, real: Batch, rows: slice) -> Tensor:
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


class Loss:
    """What a network minimises.

    Args:
        value: A scalar, or a list of (weight, term), in which a term is a scalar or a `Transport`.
            A batch of problems adds the sum of its values, and may have a weight for each. The
            trainer solves the problems of a step together.
        statistics: Numbers to log under their keys. A `Transport` of the loss logs its mean value.
        penalty: A `GradientPenalty` to add to a critic's loss.
    """

    def __init__(
        self,
        value: Tensor | Terms,
        statistics: Mapping[str, Tensor | float | Transport] | None = None,
        penalty: GradientPenalty | None = None,
    ) -> None:
        self.terms: Terms = value if isinstance(value, Sequence) else [(1.0, value)]
        self.statistics, self.penalty = statistics or {}, penalty

    def solve(self) -> Tensor:
        """Its value without the penalty, for use outside the trainer."""
        return torch.as_tensor(solve_together([self], Processes())[0][0])


class Rescaled(Loss):
    """A loss whose gradients in some `tensors` are changed once its problems are solved.

    `change` takes those gradients, and gives the tensors and gradients to inject instead.
    """

    def __init__(
        self, terms: Terms, tensors: Sequence[Tensor], change: Callable[[Any], tuple[Any, Any]]
    ) -> None:
        super().__init__(terms)
        self.tensors, self.change = tensors, change

    def injected(self, value: Tensor, processes: Processes) -> Tensor:
        if not any(tensor.requires_grad for tensor in self.tensors):
            return value
        found = processes.add_up(gradients_of(value, self.tensors), like=self.tensors)
        value = set_gradients(value, *self.change(found))
        return value if processes.leads else value.detach()


def solve_together(
    losses: Sequence[Loss], processes: Processes, iterations: int | None = None
) -> tuple[list[Tensor | float], Statistics]:
    """Each loss's value, whose gradients add up over the processes; and all their statistics."""
    terms = [term for loss in losses for _, term in loss.terms]
    transports = list(dict.fromkeys(term for term in terms if isinstance(term, Transport)))
    solved, statistics = solve_all(transports, processes, iterations) if transports else ({}, {})
    values = []
    for loss in losses:
        known = []
        for weight, term in loss.terms:
            if isinstance(term, Transport):
                known.append((weight, solved[term]))
            else:  # Every process has this term, and one of them sends its gradient.
                known.append((weight, term if processes.leads else term.detach()))
        value = weighted_sum(known)
        values.append(
            loss.injected(cast(Tensor, value), processes) if isinstance(loss, Rescaled) else value
        )
        for key, number in loss.statistics.items():
            statistics[key] = solved[number].mean() if isinstance(number, Transport) else number
    return values, statistics


def weighted_sum(terms: Iterable[tuple[Tensor | float, Tensor | float]]) -> Tensor | float:
    """It launches nothing for a weight of 1, or for the 0 that a sum starts from."""
    parts = [term if isinstance(w, float) and w == 1 else w * term for w, term in terms]
    parts = [part.sum() if isinstance(part, Tensor) and part.ndim else part for part in parts]
    return sum(parts[1:], parts[0]) if parts else 0.0


def gradients_of(loss: Tensor | float, inputs: Sequence[Tensor]) -> Sequence[Tensor | None]:
    """None for the inputs that the loss does not depend on, in this process."""
    if not (inputs and isinstance(loss, Tensor) and loss.requires_grad):
        return [None] * len(inputs)
    return torch.autograd.grad(loss, inputs, retain_graph=True, allow_unused=True)
