"""The contract between an objective and the training loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor, nn

Phase = Literal["critic", "generator", "both"]


@dataclass(frozen=True)
class Batch:
    """One side of a step, whole: over all chunks and processes, in float32 and the model's units.

    Row i of the real and of the generated batch have the same label.
    """

    samples: Tensor
    labels: Tensor | None = None
    # All equal to 1. Where present, weigh the samples by them, so that the prior learns too.
    weights: Tensor | None = None
    # The critic's view: (n,), (n, k), and one (n, k) for each hidden layer that it shows.
    score: Tensor | None = None
    features: Tensor | None = None
    hidden: tuple[Tensor, ...] = ()

    def mean_score(self) -> Tensor:
        assert self.score is not None
        if self.weights is None:
            return self.score.mean()
        return (self.score * self.weights).sum() / self.weights.sum()


@dataclass(frozen=True)
class GradientPenalty:
    """Asks the loop to add weight · mean((‖∇ score(points)‖ − norms)²) to the critic's loss."""

    points: Tensor
    norms: Tensor
    weight: float


@dataclass(frozen=True)
class Loss:
    """A scalar to minimise, and statistics to log under their keys."""

    value: Tensor
    statistics: Mapping[str, Tensor | float] = field(default_factory=dict)
    penalty: GradientPenalty | None = None


class Objective:
    """Turns two batches into losses. It keeps no state, and may draw from torch's generator."""

    critic: Literal["score", "features"] | None = None
    batches: int = 1  # Independent batches on each side, stacked along the rows.
    critic_steps: int = 1
    generator_needs_real: bool = True  # False spares the critic a pass over the real batch.

    def phases(self, step: int) -> Sequence[Phase]:
        """The updates that make up a step, each on fresh batches; the generator's comes last."""
        critic_steps: list[Phase] = ["critic"] * self.critic_steps if self.critic else []
        return [*critic_steps, "generator"]

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        raise NotImplementedError

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        """By default the critic ascends what the generator descends."""
        return Loss(-self.generator_loss(real, fake).value)

    def both_losses(self, real: Batch, fake: Batch) -> tuple[Loss, Loss]:
        """The generator's and the critic's loss in the phase "both". Override it to share work."""
        return self.generator_loss(real, fake), self.critic_loss(real, fake)

    def constrain(self, critic: nn.Module) -> None:
        """Called without gradients after each update of the critic."""
