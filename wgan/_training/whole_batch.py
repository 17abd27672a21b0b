"""One whole batch for the objective, however its rows are spread over chunks and processes.

The networks' outputs are gathered, the losses are differentiated in those, and each process sends
its rows' gradients back. Chunks first pass without a graph, and are replayed one by one for that.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wgan._runtime.processes import Processes
from wgan._training.batches import Draw
from wgan.objectives import Batch

Forward = Callable[[Draw], tuple[Batch, Batch]]


class Penalty(NamedTuple):
    """A mean over samples that calls its network, so each chunk gives its own share."""

    network: str
    weight: float
    share: Callable[[Draw], Tensor]


class WholeBatch:
    def __init__(
        self, forward: Forward, draw: Draw, chunk_size: int | None, processes: Processes
    ) -> None:
        self.forward, self.processes = forward, processes
        size = chunk_size or len(draw.real)
        self.chunks = [draw.part(start, size) for start in range(0, len(draw.real), size)]
        with torch.set_grad_enabled(len(self.chunks) == 1):
            passes = [forward(chunk) for chunk in self.chunks]
        self.graph = passes[0] if len(passes) == 1 else None
        by_output = zip(*(_outputs(real) + _outputs(fake) for real, fake in passes), strict=True)
        own = [torch.cat(parts) if len(parts) > 1 else parts[0].detach() for parts in by_output]
        real_samples, *others = processes.gather(own, draw.total)
        leaves = iter([real_samples, *(output.requires_grad_() for output in others)])
        labels = draw.whole_condition.labels
        self.real, self.fake = (_refilled(side, leaves, labels) for side in passes[0])

    def backward(
        self,
        losses: Mapping[str, Tensor | float],
        penalties: list[Penalty],
        parameters: Mapping[str, list[nn.Parameter]],
    ) -> list[Tensor]:
        """Set each named network's gradients, and return the values of the `penalties`."""
        gradients = {network: self._in_outputs(network, loss) for network, loss in losses.items()}
        shares = [self._send_back(chunk, gradients, penalties, parameters) for chunk in self.chunks]
        own = [sum(by_chunk[1:], by_chunk[0]) for by_chunk in zip(*shares, strict=True)]
        weights = [weight for network in losses for weight in parameters[network]]
        sums = self.processes.add_up(
            [*own, *(weight.grad for weight in weights)], like=[*own, *weights]
        )
        for weight, gradient in zip(weights, sums[len(own) :], strict=True):
            weight.grad = gradient
        return [total for total in sums[: len(own)] if total is not None]

    def _in_outputs(self, network: str, loss: Tensor | float) -> list[Tensor | None]:
        leaves = _leading_to(network, self.real, self.fake)
        return self.processes.add_up(gradients_of(loss, leaves), like=leaves)

    def _send_back(
        self,
        chunk: Draw,
        gradients: Mapping[str, list[Tensor | None]],
        penalties: list[Penalty],
        parameters: Mapping[str, list[nn.Parameter]],
    ) -> list[Tensor]:
        real, fake = self.graph or self.forward(chunk)
        shares = [penalty.share(chunk) for penalty in penalties]
        for place, (network, whole) in enumerate(gradients.items(), 1):
            pairs = [
                (share, torch.full_like(share, penalty.weight))
                for penalty, share in zip(penalties, shares, strict=True)
                if penalty.network == network
            ]
            outputs = zip(_leading_to(network, real, fake), whole, strict=True)
            pairs += [(output, rows[chunk.rows]) for output, rows in outputs if rows is not None]
            if pairs := [pair for pair in pairs if pair[0].requires_grad]:
                roots, seeds = zip(*pairs, strict=True)
                another_follows = place < len(gradients)
                torch.autograd.backward(roots, seeds, another_follows, inputs=parameters[network])
        return [share.detach() for share in shares]


def gradients_of(loss: Tensor | float, inputs: Sequence[Tensor]) -> Sequence[Tensor | None]:
    """None for the inputs that the loss does not depend on, in this process."""
    if not (isinstance(loss, Tensor) and loss.requires_grad):
        return [None] * len(inputs)
    return torch.autograd.grad(loss, inputs, retain_graph=True, allow_unused=True)


def _verdict(batch: Batch) -> list[Tensor]:
    return [output for output in (batch.score, batch.features, *batch.hidden) if output is not None]


def _outputs(batch: Batch) -> list[Tensor]:
    return [output for output in (batch.samples, batch.weights) if output is not None] + _verdict(
        batch
    )


def _leading_to(network: str, real: Batch, fake: Batch) -> list[Tensor]:
    return _outputs(fake) if network == "generator" else _verdict(real) + _verdict(fake)


def _refilled(like: Batch, outputs: Iterator[Tensor], labels: Tensor | None) -> Batch:
    names = "samples", "weights", "score", "features"
    fields = {name: next(outputs) for name in names if getattr(like, name) is not None}
    return Batch(**fields, hidden=tuple(next(outputs) for _ in like.hidden), labels=labels)
