"""A run's whole loss: named terms, each with a weight."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from wgan._runtime.errors import WganError
from wgan.data import Spec
from wgan.data._spec import TableSpec
from wgan.objectives._base import Objective, Phase, TransportObjective
from wgan.objectives._batch import Batch
from wgan.objectives._likelihood import Likelihood
from wgan.objectives._loss import Loss

_COLUMNS_AT_EVERY_STEP = 30


class Term(NamedTuple):
    objective: Objective
    weight: float
    critic_weight: float


class Part(NamedTuple):
    """What one term asks of one network in an update."""

    name: str
    network: str
    weight: float
    loss: Loss


class WeightedSum(nn.Module):
    """Says which updates make up a step, and what each network minimises in them."""

    def __init__(self, terms: Mapping[str, Term], transport_every: int | Literal["auto"]) -> None:
        super().__init__()
        self.terms, self.transport_every, self.period = dict(terms), transport_every, 1
        self.held = nn.ModuleDict({name: term.objective for name, term in terms.items()})
        self._counts_steps = [term for term in self.objectives if not hasattr(term, "step")]
        self._clock: tuple[Tensor, Tensor] | None = None

    @property
    def objectives(self) -> list[Objective]:
        return [term.objective for term in self.terms.values()]

    @property
    def critic_role(self) -> str | None:
        """What of the critic means something once it is trained; None if there is none."""
        return next((role for role in ("score", "features") if self.reads(role)), None)

    def reads(self, role: str) -> bool:
        return any(objective.critic == role for objective in self.objectives)

    @property
    def reads_hidden(self) -> bool:
        return self.reads("features") or any(term._reads_hidden for term in self.objectives)

    @property
    def batches(self) -> int:
        return max(objective.batches for objective in self.objectives)

    @property
    def generator_needs_real(self) -> bool:
        return any(term.critic and term.generator_needs_real for term in self.objectives)

    @property
    def transports(self) -> bool:
        return any(isinstance(objective, TransportObjective) for objective in self.objectives)

    def prepare(self, spec: Spec, has_likelihood: bool) -> None:
        likelihoods = [
            name for name, term in self.terms.items() if isinstance(term.objective, Likelihood)
        ]
        if not has_likelihood:
            self.terms = {
                name: term for name, term in self.terms.items() if name not in likelihoods
            }
        if not self.terms:
            raise WganError("This generator has no likelihood. Give another term a weight above 0.")
        if likelihoods and has_likelihood and self.transport_every == "auto":
            # A table's columns are drawn one by one, which is slow; their likelihood is not.
            columns = len(spec.blocks) if isinstance(spec, TableSpec) else 0
            self.period = max(1, round((columns / _COLUMNS_AT_EVERY_STEP) ** 2))
        elif self.transport_every not in ("auto", 1):
            if not (likelihoods and has_likelihood):
                raise WganError(
                    "objective.transport_every needs a likelihood to train on in the other steps. "
                    "Leave it out, or use generator=table with the term `likelihood`."
                )
            self.period = int(self.transport_every)
        for objective in self.objectives:
            objective.prepare(spec)

    def keep_clock_on(self, device: torch.device) -> None:
        """The step and the progress become tensors, since a CUDA graph would keep a number."""
        self._clock = (
            torch.zeros((), dtype=torch.int64, device=device),
            torch.zeros((), device=device),
        )

    def set_clock(self, step: int, progress: float) -> None:
        clock = self._clock or (step, progress)
        now = updated(clock[0], step), updated(clock[1], progress)
        for objective in self._counts_steps:
            objective.step = now[0]
        for objective in self.objectives:
            objective.progress = now[1]

    def phases(self, step: int) -> Sequence[Phase]:
        """Those of the term that asks for most."""
        if step % self.period or all(map(_needs_no_samples, self.terms.values())):
            return ["real"]
        asked = [objective.phases(step // self.period) for objective in self.objectives]
        return max(asked, key=lambda phases: (len(phases), "both" in phases))

    def parts(self, phase: Phase, real: Batch, fake: Batch) -> list[Part]:
        parts = []
        for name, term in self.terms.items():
            objective, for_generator, for_critic = term.objective, None, None
            if phase == "both" and objective.critic:
                for_generator, for_critic = objective.both_losses(real, fake)
            elif phase == "critic" and objective.critic:
                for_critic = objective.critic_loss(real, fake)
            elif phase in ("generator", "both") or (phase == "real" and _needs_no_samples(term)):
                for_generator = objective.generator_loss(real, fake)
            if for_generator is not None:
                parts.append(Part(name, "generator", term.weight, for_generator))
            if for_critic is not None and (for_critic.terms or for_critic.penalty):
                parts.append(Part(name, "critic", term.critic_weight, for_critic))
        return parts

    def constrain(self, critic: nn.Module) -> None:
        for objective in self.objectives:
            objective.constrain(critic)


def _needs_no_samples(term: Term) -> bool:
    return not term.objective._needs_samples


def updated(old: Tensor | float, value: float) -> Any:
    """A tensor is filled in place."""
    return old.fill_(value) if isinstance(old, Tensor) else value
