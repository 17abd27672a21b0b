"""One whole batch for the terms, where its rows are spread over chunks or processes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from wgan._training.batches import Draw
from wgan._training.state import State
from wgan.objectives import Batch, Part, gradients_of

Sides = Sequence[Batch]
Key = tuple[int, str]  # The side, 0 for real and 1 for generated, and an output's name.
_GENERATED = "samples", "plain", "given", "weights"
_FIELDS = *_GENERATED, "score", "features"


class WholeBatch:
    """Gathers the networks' outputs, and later sends each row's gradient back through them.

    Chunks first pass without a graph. They pass again one by one for the way back, through the
    critic and then through the generator.
    """

    def __init__(
        self,
        generate: Callable[[Draw], Sides],
        judge: Callable[[Draw, Sides], Sides],
        draw: Draw,
        state: State,
    ) -> None:
        self.generate, self.judge = generate, judge
        self.state, self.processes = state, state.processes
        size = state.settings.train.chunk_size or len(draw.real)
        self.chunks = [draw.part(start, size) for start in range(0, len(draw.real), size)]
        with torch.set_grad_enabled(len(self.chunks) == 1):
            self.generated = [generate(chunk) for chunk in self.chunks]
            passes = [*map(self._judged, self.chunks, self.generated)]
        self.graph = passes[0] if len(passes) == 1 else None
        own = [torch.cat([one[key].detach() for one in passes]) for key in passes[0]]
        if not state.objective.reads_samples:
            own = [
                rows[:, :0] if key[1] == "samples" else rows
                for key, rows in zip(passes[0], own, strict=True)
            ]
        self.leaves = dict(zip(passes[0], self.processes.gather(own, draw.total), strict=True))
        self.sides = []
        for side in range(len(self.generated[0])):
            named = {name: leaf for (own, name), leaf in self.leaves.items() if own == side}
            for name, leaf in named.items():
                leaf.requires_grad_(name != "given" and (side == 1 or name not in _GENERATED))
            hidden = tuple(named.pop(name) for name in list(named) if name not in _FIELDS)
            self.sides.append(Batch(**named, hidden=hidden, labels=draw.whole_condition.labels))

    def _judged(self, chunk: Draw, sides: Sides) -> dict[Key, Tensor]:
        """All outputs for a chunk. The critic's graph starts at its generated samples."""
        cut = [replace(fake, samples=fake.samples.detach().requires_grad_()) for fake in sides[1:]]
        outputs: dict[Key, Tensor] = {}
        for side, batch in enumerate(self.judge(chunk, [sides[0], *cut])):
            named = {name: getattr(batch, name) for name in _FIELDS}
            named |= {f"hidden {depth}": layer for depth, layer in enumerate(batch.hidden)}
            outputs |= {(side, name): rows for name, rows in named.items() if rows is not None}
        return outputs

    def differentiate(self, share: Callable[[Draw], Tensor], part: Part) -> Tensor:
        """The sum of all chunks' shares of a `part`. Their gradients go to its network at once."""
        shares = []
        for chunk in self.chunks:
            value = share(chunk)
            (part.weight * value).backward(inputs=self.state.parameters[part.network])
            shares.append(value.detach())
        own = [torch.stack(shares).sum()]
        return cast(Tensor, self.processes.add_up(own, like=own)[0])

    def backward(self, losses: Mapping[str, Tensor | float]) -> None:
        """Give each named network its gradients, summed over the processes."""
        leaves = {key: leaf for key, leaf in self.leaves.items() if leaf.requires_grad}
        found = [g for loss in losses.values() for g in gradients_of(loss, [*leaves.values()])]
        sums = iter(self.processes.add_up(found, like=[*leaves.values()] * len(losses)))
        seeds = {
            name: {key: g for key in leaves if (g := next(sums)) is not None} for name in losses
        }
        through_critic = [
            self._back_through_critic(index, seeds) for index in range(len(self.chunks))
        ]
        if self.state.objective.pull:
            through_critic = self._at_the_pulls_length(cast(Any, through_critic))
        for index, rows in enumerate(through_critic if "generator" in losses else ()):
            self._back_through_generator(index, seeds["generator"], rows)
        weights = [weight for network in losses for weight in self.state.parameters[network]]
        totals = self.processes.add_up([weight.grad for weight in weights], like=weights)
        for weight, gradient in zip(weights, totals, strict=True):
            weight.grad = gradient

    def _at_the_pulls_length(self, gradients: list[Tensor]) -> list[Tensor | None]:
        own = [torch.cat(gradients).square().sum()]
        length = cast(Tensor, self.processes.add_up(own, like=own)[0]).sqrt()
        return [rows * (self.state.objective.pull / (length + 1e-20)) for rows in gradients]

    def _back_through_critic(
        self, index: int, seeds: Mapping[str, dict[Key, Tensor]]
    ) -> Tensor | None:
        """To its weights; and to a chunk's generated samples, whose gradient is returned."""
        if all(name in _GENERATED for own in seeds.values() for _, name in own):
            return None
        chunk = self.chunks[index]
        outputs = self.graph or self._judged(chunk, self.generated[index])
        targets: dict[str, Any] = {
            "generator": [outputs[1, "samples"]],
            "critic": self.state.parameters["critic"],
        }
        for place, (network, own) in enumerate(seeds.items(), 1):
            keys = [key for key in own if key[1] not in _GENERATED and outputs[key].requires_grad]
            roots = [outputs[key] for key in keys]
            gradients = [own[key][chunk.rows] for key in keys]
            torch.autograd.backward(roots, gradients, place < len(seeds), inputs=targets[network])
        return outputs[1, "samples"].grad

    def _back_through_generator(
        self, index: int, seeds: dict[Key, Tensor], through_critic: Tensor | None
    ) -> None:
        chunk = self.chunks[index]
        own = [(name, rows[chunk.rows]) for (_, name), rows in seeds.items() if name in _GENERATED]
        own += [] if through_critic is None else [("samples", through_critic)]
        if own:
            fake = (self.generated[index] if self.graph else self.generate(chunk))[1]
            roots, gradients = [getattr(fake, name) for name, _ in own], [rows for _, rows in own]
            torch.autograd.backward(roots, gradients, inputs=self.state.parameters["generator"])
