"""One training step: draw, forward, losses, backward, update."""

import contextlib
import copy
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from wgan._runtime.errors import WganError
from wgan._training import limits
from wgan._training.batches import Batches, Draw, Drawn
from wgan._training.replay import Replays, Statistics, Update
from wgan._training.state import State
from wgan._training.whole_batch import Penalty, WholeBatch
from wgan.models._base import HasLearnedPrior
from wgan.objectives import Batch
from wgan.objectives._base import Phase
from wgan.objectives._loss import solve_together, weighted_sum
from wgan.objectives._weighted_sum import Part

_REHEARSED = 128  # Samples from which the memory of a much larger batch is judged.


class Step:
    def __init__(self, state: State) -> None:
        self.state, self.device, self.processes = state, state.device, state.processes
        self.objective, self.options = state.settings.objective, state.settings.train
        self.augment = state.kind.augmentation(self.options.augment, self.options.chroma_noise)
        size, copies = self.options.batch_size, self.objective.batches
        if size * copies < self.processes.size:
            raise WganError(
                f"train.batch_size must be at least the {self.processes.size} processes."
            )
        seed, share = state.settings.seed, self.processes.share(size * copies)
        data, noise_size = state.data, state.generator.noise_size
        at_once = min(share.stop - share.start, self.options.chunk_size or share.stop)
        if at_once >= 16 * _REHEARSED:
            few = Batches(data, seed, _REHEARSED, 1, noise_size, slice(0, _REHEARSED), self.device)
            with contextlib.closing(few):
                limits.check_activations(state.networks, few.encoded(few.drawn(0, 0)), at_once)
        self.batches = Batches(data, seed, size, copies, noise_size, share, self.device)
        self.networks: dict[str, Callable[..., Any]] = {
            name: torch.compile(network) if self.options.compile else network
            for name, network in state.networks.items()
        }
        self.learned_prior = (
            state.generator if isinstance(state.generator, HasLearnedPrior) else None
        )
        mixed = self.options.precision == "bfloat16"
        self.autocast = functools.partial(torch.autocast, self.device.type, torch.bfloat16, mixed)
        self.update: Update = self._update
        if state.replays:
            self.update = Replays(self._update, self.device, state.drop_gradients)

    def close(self) -> None:
        self.batches.close()
        # Left to the garbage collector, a graph could be freed while the next run records its own.
        del self.update

    def __call__(self, progress: float) -> Statistics:
        statistics: Statistics = {"optimizer/lr": self.state.set_progress(progress)}
        for index, phase in enumerate(self.objective.phases(self.state.step)):
            statistics |= self.update(phase, self.batches.drawn(self.state.step, index))
        self.state.finish_step()
        return statistics

    def _update(self, phase: Phase, drawn: Drawn) -> Statistics:
        draw = self.batches.encoded(drawn)
        state, forward = self.state, functools.partial(self._forward, phase)
        batch = WholeBatch(forward, draw, self.options.chunk_size, self.processes)

        draw.seed_torch(0)  # Every process draws alike in the objective.
        parts = self.objective.parts(phase, batch.real, batch.fake)
        iterations = self.options.iterations_on(self.device)
        values, statistics = solve_together(
            [part.loss for part in parts], self.processes, iterations
        )
        losses = _by_network(parts, values)

        state.set_objective_gradients(losses)
        penalties = {
            index: Penalty(part.network, part.weight, functools.partial(self._penalty, part))
            for index, part in enumerate(parts)
            if part.loss.penalty is not None
        }
        paid = batch.backward(losses, list(penalties.values()), state.parameters)

        values = [*map(_detached, values)]
        for index, penalty in zip(penalties, paid, strict=True):
            values[index] = values[index] + penalty
        statistics = {key: _detached(number) for key, number in statistics.items()}
        for part, value in zip(parts, values, strict=True):
            if part.network == "generator":
                statistics[f"loss/{part.name}"] = value
        for network, loss in _by_network(parts, values).items():
            statistics[f"loss/{network}"] = loss
            statistics[f"gradient_norm/{network}"] = state.descend(network)
        if state.objective_parameters:
            statistics = copy.deepcopy(statistics)  # One may be a view of such a parameter.
            state.descend_objective()
        return statistics

    def _forward(self, phase: Phase, draw: Draw) -> tuple[Batch, Batch]:
        if phase == "real":
            return Batch(draw.real, draw.labels), Batch(draw.real, draw.labels)
        # The same seed in a replay gives layers such as dropout the same draws.
        draw.seed_torch(1 + draw.rows.start)
        with torch.set_grad_enabled(torch.is_grad_enabled() and phase != "critic"):
            noise = self.state.generator.paired_noise(draw.noise, draw.real, draw.labels)
            with self.autocast():
                samples = self.networks["generator"](noise, draw.labels).float()
            weights = self._prior_weights(noise, draw.labels)
        if samples.shape != draw.real.shape:
            made, wanted = tuple(samples.shape[1:]), tuple(draw.real.shape[1:])
            raise WganError(f"The generator gives samples of shape {made}, not {wanted}.")
        real = Batch(self.augment(draw.real, draw.augmentation[:, 0]), draw.labels)
        fake = Batch(self.augment(samples, draw.augmentation[:, 1]), draw.labels, weights)
        if "critic" not in self.networks:
            return real, fake
        if phase != "generator":
            real = self._judged(real)
        elif self.objective.generator_needs_real:
            with torch.no_grad():
                real = self._judged(real)
        return real, self._judged(fake)

    def _prior_weights(self, noise: Tensor, labels: Tensor | None) -> Tensor | None:
        """Ones, through which a gradient reaches the probabilities of a learned prior."""
        if self.learned_prior is None:
            return None
        log_prior = self.learned_prior.log_prior(noise, labels)
        return (log_prior - log_prior.detach()).exp()

    def _judged(self, batch: Batch) -> Batch:
        with self.autocast():
            score, features, hidden = self.networks["critic"](batch.samples, batch.labels)
        shown = tuple(layer.float() for layer in hidden) if self.objective.reads_hidden else ()
        return replace(batch, score=score.float(), features=features.float(), hidden=shown)

    def _penalty(self, part: Part, chunk: Draw) -> Tensor:
        assert part.loss.penalty is not None
        network, real = self.state.networks[part.network], Batch(chunk.real, chunk.labels)
        with self.autocast():
            total = part.loss.penalty.chunk_sum(network, real, chunk.rows)
        return total.float() / chunk.total


def _by_network(parts: list[Part], values: list[Tensor | float]) -> dict[str, Tensor | float]:
    """Each network's weighted sum of the parts' `values`; the generator's comes first."""
    terms: dict[str, list[tuple[float, Tensor | float]]] = {"generator": [], "critic": []}
    for part, value in zip(parts, values, strict=True):
        terms[part.network].append((part.weight, value))
    return {network: weighted_sum(own) for network, own in terms.items() if own}


def _detached(number: Tensor | float) -> Tensor | float:
    return number.detach() if isinstance(number, Tensor) else number
