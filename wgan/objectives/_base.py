"""The contract between an objective and the trainer."""

from collections.abc import Sequence
from typing import Any, Literal

from torch import Tensor, nn

from wgan.objectives._batch import Batch
from wgan.objectives._loss import Loss, scaled

Phase = Literal["critic", "generator", "both"]


class Objective:
    """Turns two batches into losses. It may draw from torch's generator.

    Attributes that are an `nn.Parameter` or a module are trained, and saved like an `nn.Buffer`.
    """

    critic: Literal["score", "features"] | None = None
    batches: int = 1  # Independent batches on each side, stacked along the rows.
    critic_steps: int = 1
    generator_needs_real: bool = True  # False spares the critic a pass over the real batch.
    # The used part of the run's budget, which the trainer sets; a tensor under train.cuda_graph.
    progress: Tensor | float = 0.0
    step: Tensor | int  # Likewise, the steps that are done; unless the name is in use.
    _has_classes = False

    def register_buffer(self, name: str, tensor: Tensor, **options: Any) -> None:
        """As for a torch module, which an objective may also be."""
        if isinstance(self, nn.Module):
            nn.Module.register_buffer(self, name, tensor, **options)
        else:
            setattr(self, name, nn.Buffer(tensor, **options))

    def phases(self, step: int) -> Sequence[Phase]:
        """The updates that make up a step, each on fresh batches; the generator's comes last."""
        critic_steps: list[Phase] = ["critic"] * self.critic_steps if self.critic else []
        return [*critic_steps, "generator"]

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        raise NotImplementedError

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        """By default the critic ascends what the generator descends."""
        return Loss(scaled(-1, self.generator_loss(real, fake).terms))

    def both_losses(self, real: Batch, fake: Batch) -> tuple[Loss, Loss]:
        """The generator's and the critic's loss in the phase "both". Override it to share work."""
        return self.generator_loss(real, fake), self.critic_loss(real, fake)

    def constrain(self, critic: nn.Module) -> None:
        """Called without gradients after each update of the critic."""


class TransportObjective(Objective):
    """One that solves problems between its batches. A batch too large for that is refused early."""


class LearnedCost(TransportObjective):
    """A zero-sum game on the critic's features, in which one pass serves both players."""

    critic: Literal["score", "features"] | None = "features"

    def phases(self, step: int) -> Sequence[Phase]:
        return ["both"]

    def both_losses(self, real: Batch, fake: Batch) -> tuple[Loss, Loss]:
        loss = self.generator_loss(real, fake)
        return loss, Loss(scaled(-1, loss.terms))
