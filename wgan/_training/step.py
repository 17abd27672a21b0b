"""One training step, as one transport problem however its samples are spread.

Each update passes this process's rows through the networks, gathers everyone's outputs, takes the
loss and its gradient in those outputs, and sends this process's part back through the networks.
With chunks, the first pass keeps no graph, and the way back replays one chunk at a time.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from wgan import _rng
from wgan._distributed import Team
from wgan._errors import WganError
from wgan._training.augment import augment
from wgan._training.batches import Batches, Draw
from wgan._training.state import State
from wgan.data import Data
from wgan.objectives import Batch, GradientPenalty, Loss
from wgan.objectives._base import Phase
from wgan.objectives._problems import shared_by

Outputs = dict[tuple[str, str], Tensor]  # By side ("real" or "fake") and field of `Batch`.
Statistics = dict[str, Tensor | float]


class Stepper:
    def __init__(self, state: State, data: Data, device: torch.device, team: Team) -> None:
        self.state, self.device, self.team, self.shape = state, device, team, data.spec.shape
        self.objective, self.options = state.settings.objective, state.settings.train
        size, copies = self.options.batch_size, self.objective.batches
        self.total, self.share = size * copies, team.share(size * copies)
        self._check_options(data)
        seed, noise_size = state.settings.seed, state.generator.noise_size
        self.batches = Batches(data, seed, size, copies, noise_size, self.share)
        local = self.share.stop - self.share.start
        height = self.options.chunk_size or local
        self.chunks = [
            slice(start, min(start + height, local)) for start in range(0, local, height)
        ]
        self.call: dict[str, Callable[..., Any]] = {
            name: torch.compile(network) if self.options.compile else network
            for name, network in state.networks.items()
        }
        if self.options.compile:  # A shared pass goes back through the critic twice.
            torch._functorch.config.donated_buffer = False

    def _check_options(self, data: Data) -> None:
        if self.total < self.team.size:
            raise WganError(f"train.batch_size must be at least the {self.team.size} processes.")
        if self.options.augment and data.spec.kind != "images":
            raise WganError("train.augment is for images only. Leave it out.")

    def __call__(self, progress: float) -> Statistics:
        statistics: Statistics = {"optimizer/lr": self.state.set_rates(progress)}
        for index, phase in enumerate(self.objective.phases(self.state.step)):
            statistics |= self._update(phase, self.batches.get(self.state.step, index))
        self.state.step += 1
        self.state.update_average()
        return statistics

    def _update(self, phase: Phase, draw: Draw) -> Statistics:
        moved = (
            each.to(self.device, non_blocking=True) if isinstance(each, Tensor) else each
            for each in draw
        )
        draw, replay = Draw._make(moved), len(self.chunks) > 1
        with torch.set_grad_enabled(not replay):
            passes = [self._forward(phase, draw, chunk) for chunk in self.chunks]
        leaves = self._gather(passes)
        kept = None if replay else passes[0]
        del passes
        with shared_by(self.team):
            losses = self._losses(phase, leaves, draw)
        slopes = {name: _slopes(name, loss.value, leaves) for name, loss in losses.items()}
        extras = {name: torch.zeros((), device=self.device) for name in losses}

        # A function, so that a chunk's graph is freed before the next one is built.
        def send_back(chunk: slice, outputs: Outputs) -> None:
            rows = slice(self.share.start + chunk.start, self.share.start + chunk.stop)
            for name, loss in losses.items():
                keys = [key for key in slopes[name] if outputs[key].requires_grad]
                roots, grads = (
                    [outputs[key] for key in keys],
                    [slopes[name][key][rows] for key in keys],
                )
                if (extra := self._sample_terms(name, loss, draw, chunk, rows)) is not None:
                    roots, grads = [*roots, extra], [*grads, torch.ones_like(extra)]
                    extras[name] += extra.detach()
                shared = phase == "both" and name == "generator"
                torch.autograd.backward(roots, grads, shared, inputs=self.state.parameters[name])

        for chunk in self.chunks:
            send_back(chunk, kept or self._forward(phase, draw, chunk))
        return self._descend(losses, extras)

    def _forward(self, phase: Phase, draw: Draw, chunk: slice) -> Outputs:
        # The same seed in the replay gives layers such as dropout the same draws.
        _rng.seed_torch(draw.seed + 1 + self.share.start + chunk.start, self.device)
        labels = None if draw.all_labels is None else draw.all_labels[self.share][chunk]
        real, noise, outputs = draw.real[chunk], draw.noise[chunk], {}
        with torch.set_grad_enabled(torch.is_grad_enabled() and phase != "critic"):
            with self._autocast():
                fake = self.call["generator"](noise, labels).float()
            if (log_prior := self.state.generator.log_prior(noise, labels)) is not None:
                outputs["fake", "weights"] = (log_prior - log_prior.detach()).exp()
        if fake.shape != real.shape:
            raise WganError(
                f"The generator gives samples of shape {tuple(fake.shape[1:])}, not {self.shape}."
            )
        for index, (side, samples) in enumerate((("real", real), ("fake", fake))):
            if self.options.augment:
                samples = augment(samples, draw.augmentation[chunk, index], self.options.augment)
            outputs[side, "samples"] = samples
            idle = side == "real" and phase == "generator"
            if self.state.critic is None or (idle and not self.objective.generator_needs_real):
                continue
            with torch.set_grad_enabled(torch.is_grad_enabled() and not idle), self._autocast():
                score, features, hidden = self.call["critic"](samples, labels)
            outputs[side, "score"], outputs[side, "features"] = score.float(), features.float()
            if self.objective.critic == "features":
                outputs |= {(side, f"hidden{i}"): layer.float() for i, layer in enumerate(hidden)}
        return outputs

    def _gather(self, passes: list[Outputs]) -> Outputs:
        local = [_join([outputs[key].detach() for outputs in passes]) for key in passes[0]]
        return dict(zip(passes[0], self.team.gather(local, self.total), strict=True))

    def _autocast(self) -> Any:
        if self.options.precision == "float32":
            return contextlib.nullcontext()
        return torch.autocast(self.device.type, torch.bfloat16)

    def _losses(self, phase: Phase, leaves: Outputs, draw: Draw) -> dict[str, Loss]:
        for (side, field), leaf in leaves.items():
            leaf.requires_grad_((side, field) != ("real", "samples"))
        real, fake = (_batch(leaves, side, draw.all_labels) for side in ("real", "fake"))
        _rng.seed_torch(draw.seed, self.device)  # Every process draws alike in the objective.
        if phase == "both":
            return dict(
                zip(("generator", "critic"), self.objective.both_losses(real, fake), strict=True)
            )
        loss_of = self.objective.critic_loss if phase == "critic" else self.objective.generator_loss
        return {phase: loss_of(real, fake)}

    def _sample_terms(
        self, name: str, loss: Loss, draw: Draw, chunk: slice, rows: slice
    ) -> Tensor | None:
        """This chunk's part of the terms that are means over samples."""
        labels = None if draw.all_labels is None else draw.all_labels[rows]
        if name == "critic" and loss.penalty is not None:
            assert self.state.critic is not None
            return penalty_sum(self.state.critic, loss.penalty, rows, labels) / self.total
        if name == "generator" and self.options.likelihood_weight:
            with self._autocast():
                log_likelihood = self.state.generator.log_likelihood(draw.real[chunk], labels)
            if log_likelihood is not None:
                return -self.options.likelihood_weight * log_likelihood.sum() / self.total
        return None

    @torch.no_grad()
    def _descend(self, losses: dict[str, Loss], extras: dict[str, Tensor]) -> Statistics:
        grads = {
            name: [each.grad for each in self.state.parameters[name] if each.grad is not None]
            for name in losses
        }
        self.team.add_up([*extras.values(), *(grad for each in grads.values() for grad in each)])
        statistics: Statistics = {}
        for name, loss in losses.items():
            if not grads[name]:
                raise WganError(
                    f"The {name}'s loss does not depend on the {name}. Check the objective."
                )
            statistics |= loss.statistics
            statistics[f"loss/{name}"] = loss.value + extras[name]
            statistics[f"gradient_norm/{name}"] = torch.stack(
                torch._foreach_norm(grads[name])
            ).norm()
            self.state.optimizers[name].step()
            for parameter in self.state.parameters[name]:
                parameter.grad = None
        if "critic" in losses:
            self.objective.constrain(self.state.networks["critic"])
        return {key: v.detach() if isinstance(v, Tensor) else v for key, v in statistics.items()}


def penalty_sum(
    critic: nn.Module, penalty: GradientPenalty, rows: slice, labels: Tensor | None
) -> Tensor:
    """In float32 and uncompiled, since it differentiates twice."""
    if any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in critic.modules()):
        raise WganError(
            "A gradient penalty is wrong for a critic with BatchNorm, which couples the samples. "
            "Use GroupNorm or LayerNorm."
        )
    points = penalty.points[rows].detach().requires_grad_()
    (slope,) = torch.autograd.grad(critic(points, labels).score.sum(), points, create_graph=True)
    norms = (slope.square().sum(tuple(range(1, slope.ndim))) + 1e-12).sqrt()
    return penalty.weight * (norms - penalty.norms[rows].detach()).square().sum()


def _join(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


def _batch(leaves: Outputs, side: str, labels: Tensor | None) -> Batch:
    fields = {field: leaf for (owner, field), leaf in leaves.items() if owner == side}
    hidden = tuple(fields.pop(field) for field in list(fields) if field.startswith("hidden"))
    return Batch(labels=labels, hidden=hidden, **fields)


def _slopes(name: str, value: Tensor, leaves: Outputs) -> Outputs:
    """The loss's gradient in the outputs through which it reaches the network `name`."""
    if not value.requires_grad:
        return {}
    keys = [
        (side, field)
        for side, field in leaves
        if (side == "fake" if name == "generator" else field not in ("samples", "weights"))
    ]
    grads = torch.autograd.grad(
        value, [leaves[key] for key in keys], retain_graph=True, allow_unused=True
    )
    return {key: grad for key, grad in zip(keys, grads, strict=True) if grad is not None}
