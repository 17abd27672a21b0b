"""One training step: draw, generate, judge, state the problems, solve, inject, update."""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from wgan._runtime import WganError, randomness
from wgan._training import limits
from wgan._training.batches import Draw, Picked
from wgan._training.replay import Replays, Update
from wgan._training.state import State
from wgan._training.whole_batch import WholeBatch
from wgan.models import HasLearnedPrior
from wgan.objectives import Batch, ChunkSum, Phase, Statistics, solve_together, weighted_sum


class Step:
    """Trains the networks of a `State` by one step each time that it is called."""

    def __init__(self, state: State) -> None:
        self.state, self.device, self.processes = state, state.device, state.processes
        self.objective, self.options = state.settings.objective, state.settings.train
        self.augment = state.kind.augmentation(self.options.augment, self.options.chroma_noise)
        self.batches = limits.batches_that_fit(state)
        self.pick = self.batches.read_ahead if self.batches.reader else self.batches.pick
        self.networks: dict[str, Callable[..., Any]] = {
            name: torch.compile(network) if self.options.compile else network
            for name, network in state.networks.items()
        }
        self.learns_a_prior = isinstance(state.generator, HasLearnedPrior)
        self.is_spread = self.options.chunk_size is not None or self.processes.size > 1
        self.iterations = self.options.iterations_on(self.device)
        mixed = self.options.precision == "bfloat16"
        self.autocast = functools.partial(torch.autocast, self.device.type, torch.bfloat16, mixed)
        self.update: Update = self._update
        if state.replays:
            self.update = Replays(self._update, self.device, state.drop_gradients)

    def __call__(self, progress: float) -> Statistics:
        """Make the step's updates, at this share of the budget, and return what is logged."""
        statistics: Statistics = {"optimizer/lr": self.state.set_progress(progress)}
        for index, phase in enumerate(self.objective.phases(self.state.step)):
            statistics |= self.update(phase, self.pick(self.state.step, index))
        self.state.finish_step()
        return statistics

    def _update(self, phase: Phase, picked: Picked) -> Statistics:
        # Draw, generate and judge. `whole` joins the rows of all chunks and processes.
        state, draw = self.state, self.batches.draw(picked)
        generate = functools.partial(self._generate, phase)
        judge = functools.partial(self._judge, phase)
        whole = WholeBatch(generate, judge, draw, state) if self.is_spread else None
        sides = whole.sides if whole else judge(draw, generate(draw))

        # Each term states its problems. They are solved together, and their gradients injected.
        if draw.seed is not None:  # Every process draws alike in the terms.
            randomness.seed_torch(draw.seed, self.device)
        parts = self.objective.parts(phase, state.networks, *sides)
        losses = [part.loss for part in parts]
        values, statistics = solve_together(losses, self.processes, self.iterations)

        # Each network's loss is the weighted sum of its parts.
        terms: dict[str, list[tuple[float, Tensor | float]]] = {"generator": [], "critic": []}
        for part, value in zip(parts, values, strict=True):
            if part.chunk_sum is not None:
                mean = functools.partial(self._mean_over_samples, part.chunk_sum)
                value = value + (whole.differentiate(mean, part) if whole else mean(draw))
            terms[part.network].append((part.weight, value))
            if part.network == "generator":
                statistics[f"loss/{part.name}"] = value
        totals = {network: weighted_sum(own) for network, own in terms.items() if own}
        statistics |= {f"loss/{network}": total for network, total in totals.items()}
        statistics = {k: v.detach() if isinstance(v, Tensor) else v for k, v in statistics.items()}

        # Go back from each loss to its own network, and then update them all.
        if state.objective_parameters:
            statistics = copy.deepcopy(statistics)  # One may be a view of such a parameter.
            state.set_objective_gradients(totals)
        if whole:
            whole.backward(totals)
        else:
            for place, (network, total) in enumerate(totals.items(), 1):
                if isinstance(total, Tensor) and total.requires_grad:
                    total.backward(
                        retain_graph=place < len(totals), inputs=state.parameters[network]
                    )
        return statistics | state.descend(totals)

    def _generate(self, phase: Phase, draw: Draw) -> tuple[Batch, ...]:
        """The real batch; and unless the generator learns from that alone, the generated one."""
        generator, labels = self.state.generator, draw.source.condition.labels
        if phase == "real":
            return (Batch(draw.real, labels),)
        if draw.seed is not None:  # A chunk's second pass gives layers such as dropout the same.
            randomness.seed_torch(draw.seed + 1 + draw.rows.start, self.device)
        with torch.set_grad_enabled(torch.is_grad_enabled() and phase != "critic"):
            source = generator._for_training(draw.source, draw.real)
            with self.autocast():
                samples = source.through(self.networks["generator"]).float()
            weights = None
            if self.learns_a_prior:  # Ones, through which a gradient reaches its probabilities.
                log_prior = cast(HasLearnedPrior, generator).log_prior(source.noise, labels)
                weights = (log_prior - log_prior.detach()).exp()
        if samples.shape != draw.real.shape:
            made, wanted = tuple(samples.shape[1:]), tuple(draw.real.shape[1:])
            raise WganError(f"The generator gives samples of shape {made}, not {wanted}.")
        real = Batch(self.augment(draw.real, draw.augmentation[:, 0]), labels)
        fake = Batch(
            self.augment(samples, draw.augmentation[:, 1]), labels, weights, given=draw.source.given
        )
        if self.objective.reads_plain:
            return replace(real, plain=draw.real), replace(fake, plain=samples)
        return real, fake

    def _judge(self, phase: Phase, draw: Draw, sides: Sequence[Batch]) -> Sequence[Batch]:
        """The same batches, with what the critic makes of them."""
        if phase == "real" or "critic" not in self.networks:
            return sides
        if draw.seed is not None:
            randomness.seed_torch(draw.seed - 2 - draw.rows.start, self.device)
        real, fake = sides
        if phase != "generator" or self.objective.generator_needs_real:
            with torch.set_grad_enabled(torch.is_grad_enabled() and phase != "generator"):
                real = self._with_verdict(real, real.samples)
        if not (pull := self.objective.pull):
            return real, self._with_verdict(fake, fake.samples)
        shown = fake.samples.view_as(fake.samples)
        if shown.requires_grad and not self.is_spread:  # `WholeBatch` does so over all its rows.
            shown.register_hook(lambda gradient: gradient * (pull / (gradient.norm() + 1e-20)))
        return real, self._with_verdict(fake, shown, with_slopes=True)

    def _with_verdict(self, batch: Batch, shown: Tensor, **options: bool) -> Batch:
        with self.autocast():
            score, features, hidden = self.networks["critic"](shown, batch.labels, **options)
        layers = tuple(layer.float() for layer in hidden) if self.objective.reads_hidden else ()
        return replace(batch, score=score.float(), features=features.float(), hidden=layers)

    def _mean_over_samples(self, chunk_sum: ChunkSum, chunk: Draw) -> Tensor:
        """A chunk's share of a loss that calls its network itself."""
        with self.autocast():
            total = chunk_sum(Batch(chunk.real, chunk.source.condition.labels), chunk.rows)
        return total.float() / chunk.total

    def close(self) -> None:
        self.batches.close()
        # Left to the garbage collector, a graph could be freed while the next run records its own.
        del self.update
