"""One whole batch for the objective, however its rows are spread over chunks and processes.

The networks' outputs are gathered, the losses are differentiated in those, and each process sends
its rows' gradients back. Chunks first pass without a graph, and are replayed one by one for that.
"""

from collections.abc import Callable, Iterator, Mapping

import torch
from torch import Tensor, nn

from wgan._runtime.team import Team
from wgan._training.batches import Draw
from wgan.objectives import Batch

Forward = Callable[[Draw], tuple[Batch, Batch]]
SampleTerms = Callable[[str, Draw], Tensor]  # A chunk's part of a network's per-sample terms.


def chunks_of(draw: Draw, size: int | None) -> list[Draw]:
    return [draw.part(at, size) for at in range(0, len(draw.real), size)] if size else [draw]


def add_up_gradients(own_terms: Tensor, weights: list[nn.Parameter], team: Team) -> Tensor:
    """Over the processes, in one message with their terms, whose sum is returned."""
    terms, *sums = team.add_up([own_terms, *(w.grad for w in weights)], like=[own_terms, *weights])
    for weight, gradient in zip(weights, sums, strict=True):
        weight.grad = gradient
    assert terms is not None
    return terms


class WholeBatch:
    def __init__(self, forward: Forward, draw: Draw, chunk_size: int | None, team: Team) -> None:
        self.forward, self.team = forward, team
        self.chunks = chunks_of(draw, chunk_size)
        with torch.set_grad_enabled(len(self.chunks) == 1):
            passes = [forward(chunk) for chunk in self.chunks]
        self.graph = passes[0] if len(passes) == 1 else None
        by_output = zip(*(_outputs(real) + _outputs(fake) for real, fake in passes), strict=True)
        own = [torch.cat(parts) if len(parts) > 1 else parts[0].detach() for parts in by_output]
        real_samples, *others = team.gather(own, draw.total)
        leaves = iter([real_samples, *(each.requires_grad_() for each in others)])
        labels = draw.whole_condition.labels
        self.real, self.fake = (_refilled(side, leaves, labels) for side in passes[0])

    def backward(
        self,
        losses: Mapping[str, Tensor],
        sample_terms: SampleTerms,
        parameters: Mapping[str, list[nn.Parameter]],
    ) -> dict[str, Tensor]:
        """Set each named network's gradients, and return its loss with the per-sample terms."""
        gradients = {name: self._in_outputs(name, loss) for name, loss in losses.items()}
        parts = [
            self._send_back(chunk, gradients, sample_terms, parameters) for chunk in self.chunks
        ]
        weights = [weight for name in losses for weight in parameters[name]]
        terms = add_up_gradients(torch.stack(parts).sum(0), weights, self.team)
        return {
            name: losses[name].detach() + term for name, term in zip(losses, terms, strict=True)
        }

    def _in_outputs(self, network: str, loss: Tensor) -> list[Tensor | None]:
        leaves = _leading_to(network, self.real, self.fake)
        if not loss.requires_grad:
            return self.team.add_up([None] * len(leaves), like=leaves)
        own = torch.autograd.grad(loss, leaves, retain_graph=True, allow_unused=True)
        return self.team.add_up(own, like=leaves)

    def _send_back(
        self,
        chunk: Draw,
        gradients: Mapping[str, list[Tensor | None]],
        sample_terms: SampleTerms,
        parameters: Mapping[str, list[nn.Parameter]],
    ) -> Tensor:
        real, fake = self.graph or self.forward(chunk)
        terms: list[Tensor] = []
        for network, whole in gradients.items():
            term = sample_terms(network, chunk)
            terms.append(term.detach())
            roots, seeds = ([term], [torch.ones_like(term)]) if term.requires_grad else ([], [])
            for output, gradient in zip(_leading_to(network, real, fake), whole, strict=True):
                if gradient is not None and output.requires_grad:
                    roots.append(output)
                    seeds.append(gradient[chunk.rows])
            another_follows = len(terms) < len(gradients)
            torch.autograd.backward(
                roots, seeds, retain_graph=another_follows, inputs=parameters[network]
            )
        return torch.stack(terms)


def _verdict(batch: Batch) -> list[Tensor]:
    return [each for each in (batch.score, batch.features, *batch.hidden) if each is not None]


def _outputs(batch: Batch) -> list[Tensor]:
    return [each for each in (batch.samples, batch.weights) if each is not None] + _verdict(batch)


def _leading_to(network: str, real: Batch, fake: Batch) -> list[Tensor]:
    return _outputs(fake) if network == "generator" else _verdict(real) + _verdict(fake)


def _refilled(like: Batch, outputs: Iterator[Tensor], labels: Tensor | None) -> Batch:
    names = "samples", "weights", "score", "features"
    fields = {name: next(outputs) for name in names if getattr(like, name) is not None}
    return Batch(**fields, hidden=tuple(next(outputs) for _ in like.hidden), labels=labels)
