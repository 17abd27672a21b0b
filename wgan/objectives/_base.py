"""The contract between a term of the loss and the trainer."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

from torch import Tensor, nn

from wgan.data import Spec
from wgan.objectives._batch import Batch
from wgan.objectives._loss import Loss, scaled

# Who learns in an update. In "real", the generator learns from real samples alone, and makes none.
Phase = Literal["critic", "generator", "both", "real"]
# From some real samples, without augmentation, and their rows in the whole batch, to a sum.
ChunkSum = Callable[[Batch, slice], Tensor]


class Objective(nn.Module):
    """One term of a run's loss: it turns a real and a generated batch into losses.

    It may draw from torch's generator. Its parameters are trained, and saved with its buffers.

    Attributes:
        critic: What it reads from a critic, if it needs one: the "score" or the "features".
        batches: Independent batches on each side, stacked along the rows.
        critic_steps: The critic's updates before each of the generator's.
        generator_needs_real: False spares the critic a pass over the real batch.
        progress: The used part of the run's budget; a tensor under train.cuda_graph.
        step: The steps that are done; likewise. It is not set if the name is in use.
    """

    critic: Literal["score", "features"] | None = None
    batches: int = 1
    critic_steps: int = 1
    generator_needs_real: bool = True
    progress: Tensor | float = 0.0
    step: Tensor | int
    _reads_hidden = False  # A term that reads the features always gets the hidden layers.
    _reads_plain = False  # Whether it needs the samples as they were before augmentation.
    _shares_a_pass = False  # Whether both networks learn from one pass, in the phase "both".
    _pulls_maps = False  # Whether it reads `DinoCritic`, and pulls as hard as its weight says.
    _teaches_critic = True  # False where a term only reads a critic that another term trains.

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        objective = super().__new__(cls)
        nn.Module.__init__(objective)  # So a subclass need not, and may be a dataclass.
        return objective

    def __init_subclass__(cls) -> None:
        cls.__hash__ = object.__hash__  # type: ignore[method-assign]  # A dataclass would drop it.

    def prepare(self, spec: Spec) -> None:
        """Called once, before the first step, with the data's `spec`."""

    def phases(self, step: int) -> Sequence[Phase]:
        """The updates that make up a `step`, each on fresh batches; the generator's comes last."""
        if self._shares_a_pass:
            return ["both"]
        critic_steps: list[Phase] = ["critic"] * self.critic_steps if self.critic else []
        return [*critic_steps, "generator"]

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        """What the generator minimises, given the `real` and the `fake` batch."""
        raise NotImplementedError

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        """By default the critic ascends, on `real` and `fake`, what the generator descends."""
        return Loss(
            scaled(-1, self.generator_loss(real, fake).terms) if self._teaches_critic else []
        )

    def both_losses(self, real: Batch, fake: Batch) -> tuple[Loss, Loss]:
        """The two losses on `real` and `fake` in the phase "both". Override it to share work."""
        loss = self.generator_loss(real, fake)
        if type(self).critic_loss is not Objective.critic_loss:
            return loss, self.critic_loss(real, fake)
        return loss, Loss(scaled(-1, loss.terms) if self._teaches_critic else [])

    def constrain(self, critic: nn.Module) -> None:
        """Called without gradients after each update of the `critic`."""


class TransportObjective(Objective):
    """A term that solves problems between its batches. A batch too large for that is refused."""


class LearnedCost(TransportObjective):
    """A zero-sum game on the critic's features, in which one pass serves both players."""

    critic: Literal["score", "features"] | None = "features"
    _shares_a_pass = True


class GeneratorTerm(Objective):
    """A term that calls the generator itself, on real samples, and needs no generated batch.

    Its loss is a mean over samples, so the trainer can take it chunk by chunk.
    """

    def sample_losses(self, generator: Any, real: Batch) -> ChunkSum:
        """Given the whole `real` batch, a function that sums the losses of some of its rows."""
        raise NotImplementedError
