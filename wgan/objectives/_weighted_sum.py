"""A run's whole loss: named terms, each with a weight."""

import functools
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from wgan._runtime import WganError
from wgan.data import Spec, TableSpec
from wgan.objectives._base import ChunkSum, GeneratorTerm, Objective, Phase, TransportObjective
from wgan.objectives._batch import Batch
from wgan.objectives._loss import Loss
from wgan.objectives._on_features import FeatureDivergence, HiddenDrift
from wgan.objectives._on_generator import CoupledFlow, HasFlow, HasLikelihood, Likelihood, OnePass
from wgan.objectives._on_places import PlaceDrift, PlaceScore
from wgan.objectives._wgan import ScoreGap

_COLUMNS_AT_EVERY_STEP = 30
# Processes need not exchange the samples for these. A subclass might read them.
_BLIND_TO_SAMPLES = FeatureDivergence, HiddenDrift, ScoreGap, PlaceDrift, PlaceScore, Likelihood


class Term(NamedTuple):
    """An objective, with its weights in the generator's loss and in the critic's."""

    objective: Objective
    weight: float
    critic_weight: float


class Part(NamedTuple):
    """What one term asks of one network in an update."""

    name: str
    network: str
    weight: float
    loss: Loss
    chunk_sum: ChunkSum | None = None  # What calls the network itself, and is added as a mean.


class WeightedSum(nn.Module):
    """Says which updates make up a step, and what each network minimises in them."""

    def __init__(self, terms: Mapping[str, Term], transport_every: int | Literal["auto"]) -> None:
        super().__init__()
        self.terms, self.transport_every, self.period = dict(terms), transport_every, 1
        self.held = nn.ModuleDict({name: term.objective for name, term in terms.items()})
        self._clock: tuple[Tensor, Tensor] | None = None
        self._counts_steps = [
            t.objective for t in terms.values() if not hasattr(t.objective, "step")
        ]
        self._survey()

    def _survey(self) -> None:
        """What the terms need of a step."""
        self.objectives = objectives = [term.objective for term in self.terms.values()]
        self.constraints = [
            term.constrain for term in objectives if type(term).constrain is not Objective.constrain
        ]
        roles = {objective.critic for objective in objectives}
        # What of the critic means something once it is trained; None if there is no critic.
        self.critic_role = next((role for role in ("score", "features") if role in roles), None)
        self.reads_hidden = "features" in roles or any(term._reads_hidden for term in objectives)
        self.reads_plain = any(term._reads_plain for term in objectives)
        self.reads_samples = any(type(term) not in _BLIND_TO_SAMPLES for term in objectives)
        # The length that the gradient through the critic's maps is given, in the samples.
        self.pull = sum(term.weight for term in self.terms.values() if term.objective._pulls_maps)
        self.batches = max(objective.batches for objective in objectives)
        self.generator_needs_real = any(t.critic and t.generator_needs_real for t in objectives)
        self.transports = any(isinstance(term, TransportObjective) for term in objectives)

    def prepare(self, spec: Spec, generator: nn.Module) -> None:
        """Fit the terms to the data and the generator, which may lack what one needs."""
        has_likelihood = isinstance(generator, HasLikelihood)
        self.terms = {
            name: term
            for name, term in self.terms.items()
            if has_likelihood or not isinstance(term.objective, Likelihood)
        }
        if not self.terms:
            raise WganError("This generator has no likelihood. Give another term a weight above 0.")
        self._survey()
        has_flow = isinstance(generator, HasFlow)
        if not has_flow and any(isinstance(t, CoupledFlow | OnePass) for t in self.objectives):
            raise WganError("CoupledFlow and OnePass need generator=warp. Use it, or other terms.")
        if any(isinstance(term, Likelihood) for term in self.objectives):
            # A table's columns are drawn one by one, which is slow; their likelihood is not.
            columns = len(spec.blocks) if isinstance(spec, TableSpec) else 0
            usual = max(1, round((columns / _COLUMNS_AT_EVERY_STEP) ** 2))
            self.period = usual if self.transport_every == "auto" else self.transport_every
        elif self.transport_every not in ("auto", 1):
            raise WganError(
                "objective.transport_every needs a likelihood to train on in the other steps. "
                "Leave it out, or use generator=table with the term `likelihood`."
            )
        for objective in self.objectives:
            objective.prepare(spec)
        self._survey()  # A term may have changed its needs.

    def keep_clock_on(self, device: torch.device) -> None:
        """The step and the progress become tensors, since a CUDA graph would keep a number."""
        self._clock = (
            torch.zeros((), dtype=torch.int64, device=device),
            torch.zeros((), device=device),
        )

    def set_clock(self, step: int, progress: float) -> None:
        now = (self._clock[0].fill_(step), self._clock[1].fill_(progress)) if self._clock else None
        for objective in self._counts_steps:
            objective.step = now[0] if now else step
        for objective in self.objectives:
            objective.progress = now[1] if now else progress

    def phases(self, step: int) -> Sequence[Phase]:
        """Those of the term that asks for most."""
        if step % self.period or all(isinstance(term, GeneratorTerm) for term in self.objectives):
            return ["real"]
        asked = [objective.phases(step // self.period) for objective in self.objectives]
        amounts = [(len(phases), "both" in phases) for phases in asked]
        return asked[amounts.index(max(amounts))]

    def parts(
        self,
        phase: Phase,
        networks: Mapping[str, nn.Module],
        real: Batch,
        fake: Batch | None = None,
    ) -> list[Part]:
        """Each term states its losses. In the phase "real" there is no `fake` batch."""
        parts = []
        for name, (objective, weight, critic_weight) in self.terms.items():
            for_generator = for_critic = None
            if isinstance(objective, GeneratorTerm):
                if phase != "critic" and "generator" in networks:
                    chunk_sum = objective.sample_losses(networks["generator"], real)
                    parts.append(Part(name, "generator", weight, Loss([]), chunk_sum))
            elif fake is None:
                continue
            elif phase == "both" and objective.critic:
                for_generator, for_critic = objective.both_losses(real, fake)
            elif phase != "critic":
                for_generator = objective.generator_loss(real, fake)
            elif objective.critic:
                for_critic = objective.critic_loss(real, fake)
            if for_generator is not None:
                parts.append(Part(name, "generator", weight, for_generator))
            if for_critic is not None and (for_critic.terms or for_critic.penalty):
                penalty = for_critic.penalty
                paid = (
                    functools.partial(penalty._chunk_sum, networks["critic"]) if penalty else None
                )
                parts.append(Part(name, "critic", critic_weight, for_critic, paid))
        return parts
