"""One training step: draw, forward, losses, backward, update."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

import torch
from torch import Tensor

from wgan._runtime.errors import WganError
from wgan._training import limits
from wgan._training.batches import Batches, Draw
from wgan._training.replay import Replay, Update, check_replayable
from wgan._training.state import State
from wgan._training.whole_batch import WholeBatch, add_up_gradients, chunks_of
from wgan.models._base import has_likelihood
from wgan.objectives import Batch, Loss
from wgan.objectives._base import Phase
from wgan.objectives._columns import column_distance
from wgan.objectives._loss import NegativeLikelihood, SampleTerm, settle

Statistics = dict[str, Tensor | float]
_REHEARSED = 128  # Samples from which the memory of a much larger batch is judged.


class Step:
    def __init__(self, state: State) -> None:
        self.state, self.device, self.team = state, state.device, state.team
        self.objective, self.options = state.settings.objective, state.settings.train
        self.augment = state.kind.augmentation(self.options.augment, self.options.chroma_noise)
        size, copies = self.options.batch_size, self.objective.batches
        if size * copies < self.team.size:
            raise WganError(f"train.batch_size must be at least the {self.team.size} processes.")
        seed, share = state.settings.seed, self.team.share(size * copies)
        data, noise_size = state.data, state.generator.noise_size
        at_once = min(share.stop - share.start, self.options.chunk_size or share.stop)
        if at_once >= 16 * _REHEARSED:
            few = Batches(data, seed, _REHEARSED, 1, noise_size, slice(0, _REHEARSED), self.device)
            with contextlib.closing(few):
                limits.check_activations(state.networks, few.get(0, 0), at_once)
        self.batches = Batches(data, seed, size, copies, noise_size, share, self.device)
        self.networks: dict[str, Callable[..., Any]] = {
            name: torch.compile(network) if self.options.compile else network
            for name, network in state.networks.items()
        }
        mixed = self.options.precision == "bfloat16"
        self.autocast = functools.partial(torch.autocast, self.device.type, torch.bfloat16, mixed)
        self.updates: dict[Phase, Update] = {
            phase: functools.partial(self._update, phase) for phase in get_args(Phase)
        }
        self.period = self._transport_period()
        if self.options.replays_on(self.device):
            check_replayable(state.settings, self.team)
            self.updates = {k: Replay(update, self.device) for k, update in self.updates.items()}

    def __call__(self, progress: float) -> Statistics:
        statistics: Statistics = {"optimizer/lr": self.state.set_progress(progress)}
        if self.state.step % self.period:
            statistics |= self._update_by_likelihood(self.batches.get(self.state.step, 0))
        else:
            for index, phase in enumerate(self.objective.phases(self.state.step // self.period)):
                statistics |= self.updates[phase](self.batches.get(self.state.step, index))
        self.state.finish_step()
        return statistics

    def _transport_period(self) -> int:
        period = self.options.transport_period(len(self.state.data.spec.blocks))
        if has_likelihood(self.state.generator) and self.options.likelihood_weight:
            return period
        if self.options.transport_every not in ("auto", 1):
            raise WganError(
                "train.transport_every needs a likelihood to train on in the other steps. Leave it "
                "out, or use generator=table with a train.likelihood_weight above 0."
            )
        return 1

    def _update_by_likelihood(self, draw: Draw) -> Statistics:
        terms, weights = [], self.state.parameters["generator"]
        for chunk in chunks_of(draw, self.options.chunk_size):
            chunk.seed_torch(1 + chunk.rows.start)
            term = self._sample_terms({}, "generator", chunk)
            torch.autograd.backward(term, inputs=weights)
            terms.append(term.detach())
        loss = add_up_gradients(torch.stack(terms).sum(), weights, self.team)
        return {"loss/generator": loss, "gradient_norm/generator": self.state.descend("generator")}

    def _update(self, phase: Phase, draw: Draw) -> Statistics:
        forward = functools.partial(self._forward, phase)
        batch = WholeBatch(forward, draw, self.options.chunk_size, self.team)

        draw.seed_torch(0)  # Every process draws alike in the objective.
        losses = self._losses(phase, batch.real, batch.fake)
        if self.options.column_weight and "generator" in losses:
            columns = column_distance(batch.real.cloud(), batch.fake.cloud())
            losses["generator"] = losses["generator"].plus(self.options.column_weight, columns)
        settle(list(losses.values()), self.team, self.options.iterations_on(self.device))

        values = {name: loss.value for name, loss in losses.items()}
        if self.state.objective.parameters:
            self.state.objective.set_gradients(values, self.team)
        sample_terms = functools.partial(self._sample_terms, losses)
        totals = batch.backward(values, sample_terms, self.state.parameters)

        statistics: Statistics = {}
        for name, loss in losses.items():
            statistics |= loss.statistics
            statistics[f"loss/{name}"] = totals[name]
            statistics[f"gradient_norm/{name}"] = self.state.descend(name)
        logged = {k: v.detach() if isinstance(v, Tensor) else v for k, v in statistics.items()}
        if self.state.objective.parameters:  # A statistic may be a view of one.
            logged = {k: v.clone() if isinstance(v, Tensor) else v for k, v in logged.items()}
            self.state.descend_objective()
        return logged

    def _forward(self, phase: Phase, draw: Draw) -> tuple[Batch, Batch]:
        # The same seed in a replay gives layers such as dropout the same draws.
        draw.seed_torch(1 + draw.rows.start)
        with torch.set_grad_enabled(torch.is_grad_enabled() and phase != "critic"):
            noise = self.state.generator.paired_noise(draw.noise, draw.real, draw.labels)
            with self.autocast():
                samples = self.networks["generator"](noise, draw.labels).float()
            log_prior = self.state.generator.log_prior(noise, draw.labels)
        if samples.shape != draw.real.shape:
            made, wanted = tuple(samples.shape[1:]), tuple(draw.real.shape[1:])
            raise WganError(f"The generator gives samples of shape {made}, not {wanted}.")
        weights = None if log_prior is None else (log_prior - log_prior.detach()).exp()
        real = Batch(self.augment(draw.real, draw.augmentation[:, 0]), draw.labels)
        fake = Batch(self.augment(samples, draw.augmentation[:, 1]), draw.labels, weights)
        if self.objective.critic is None:
            return real, fake
        if phase != "generator":
            real = self._judged(real)
        elif self.objective.generator_needs_real:
            with torch.no_grad():
                real = self._judged(real)
        return real, self._judged(fake)

    def _judged(self, batch: Batch) -> Batch:
        with self.autocast():
            score, features, hidden = self.networks["critic"](batch.samples, batch.labels)
        shown = (
            tuple(each.float() for each in hidden) if self.objective.critic == "features" else ()
        )
        return replace(batch, score=score.float(), features=features.float(), hidden=shown)

    def _losses(self, phase: Phase, real: Batch, fake: Batch) -> dict[str, Loss]:
        if phase == "critic":
            return {"critic": self.objective.critic_loss(real, fake)}
        if phase == "generator":
            return {"generator": self.objective.generator_loss(real, fake)}
        generator_loss, critic_loss = self.objective.both_losses(real, fake)
        return {"generator": generator_loss, "critic": critic_loss}

    def _sample_terms(self, losses: dict[str, Loss], name: str, chunk: Draw) -> Tensor:
        term: SampleTerm | None
        if name == "generator":
            weight, term = self.options.likelihood_weight, NegativeLikelihood()
        else:
            weight, term = 1.0, losses[name].penalty
        if term is None or not weight:
            return chunk.real.new_zeros(())
        with self.autocast():
            total = term.chunk_sum(
                self.state.networks[name], Batch(chunk.real, chunk.labels), chunk.rows
            )
        return total.float() * (weight / chunk.total)
