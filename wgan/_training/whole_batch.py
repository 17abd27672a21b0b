"""One whole batch for the terms, where its rows are spread over chunks or processes."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import torch
from torch import Tensor

from wgan._training.batches import Draw
from wgan._training.state import State, gradients_of
from wgan.objectives import Batch, Part

Outputs = dict[tuple[int, str], Tensor]  # By the side, 0 for real and 1 for generated, and a name.
_FIELDS = "samples", "given", "weights", "score", "features"


class WholeBatch:
    """Gathers the networks' outputs, and later sends each row's gradient back through them.

    Chunks first pass without a graph, and pass again one by one for the way back.
    """

    def __init__(
        self, forward: Callable[[Draw], Sequence[Batch]], draw: Draw, state: State
    ) -> None:
        self.forward, self.state, self.processes = forward, state, state.processes
        size = state.settings.train.chunk_size or len(draw.real)
        self.chunks = [draw.part(start, size) for start in range(0, len(draw.real), size)]
        with torch.set_grad_enabled(len(self.chunks) == 1):
            passes = [self._outputs(chunk) for chunk in self.chunks]
        self.graph = passes[0] if len(passes) == 1 else None
        own = [torch.cat([one[key].detach() for one in passes]) for key in passes[0]]
        self.leaves = dict(zip(passes[0], self.processes.gather(own, draw.total), strict=True))
        self.sides = []
        for side in sorted({side for side, _ in self.leaves}):
            named = {name: leaf for (own, name), leaf in self.leaves.items() if own == side}
            for name, leaf in named.items():
                leaf.requires_grad_(name != "given" and (side, name) != (0, "samples"))
            hidden = tuple(named.pop(name) for name in list(named) if name not in _FIELDS)
            self.sides.append(Batch(**named, hidden=hidden, labels=draw.whole_condition.labels))

    def _outputs(self, chunk: Draw) -> Outputs:
        outputs: Outputs = {}
        for side, batch in enumerate(self.forward(chunk)):
            named = {name: getattr(batch, name) for name in _FIELDS}
            named |= {f"hidden {depth}": layer for depth, layer in enumerate(batch.hidden)}
            if not self.state.objective.reads_samples:
                named |= {"samples": batch.samples.flatten(1)[:, :0], "given": None}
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
        keys = {network: [k for k in self.leaves if _leads_to(network, *k)] for network in losses}
        leaves = [[self.leaves[key] for key in own] for own in keys.values()]
        found = itertools.chain(*map(gradients_of, losses.values(), leaves))
        sums = iter(self.processes.add_up(list(found), like=list(itertools.chain(*leaves))))
        seeds = {network: {key: next(sums) for key in own} for network, own in keys.items()}
        for chunk in self.chunks if any(keys.values()) else ():
            outputs = self.graph or self._outputs(chunk)
            for place, (network, own) in enumerate(seeds.items(), 1):
                wanted = {k: rows for k, rows in own.items() if outputs[k].requires_grad}
                pairs = [(outputs[k], v[chunk.rows]) for k, v in wanted.items() if v is not None]
                if pairs:
                    roots, gradients = zip(*pairs, strict=True)
                    inputs, another_follows = self.state.parameters[network], place < len(seeds)
                    torch.autograd.backward(roots, gradients, another_follows, inputs=inputs)
        weights = [weight for network in losses for weight in self.state.parameters[network]]
        totals = self.processes.add_up([weight.grad for weight in weights], like=weights)
        for weight, gradient in zip(weights, totals, strict=True):
            weight.grad = gradient


def _leads_to(network: str, side: int, name: str) -> bool:
    if network == "generator":
        return side == 1 and name != "given"
    return name not in ("samples", "given", "weights")
