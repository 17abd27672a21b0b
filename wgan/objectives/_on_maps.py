"""The terms for photographs: transport at each place of frozen maps, and of the pixels.

Their gradients are scaled to fixed lengths, so a term's weight says how hard it pulls.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from wgan._runtime import Count, Positive, WganError
from wgan.data import Condition, Spec
from wgan.objectives._base import LearnedCost, Objective, TransportObjective
from wgan.objectives._batch import Batch, Cloud
from wgan.objectives._estimators import as_one_batch
from wgan.objectives._loss import Loss, Rescaled, Terms, scaled
from wgan.transport import set_gradients

_POOLED_SIDE, _SMALL_SIDE = 4, 16


@dataclass
class MapDrift(LearnedCost):
    """`Drift` at each place of the critic's frozen maps, and in its class token.

    Args:
        epsilon: The weight of the entropy, relative to the typical cost in each map.
        iterations: Sinkhorn stops after so many.
    """

    epsilon: Positive = 0.05
    iterations: Count = 10
    _teaches_critic = False
    _pulls_maps = True

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        assert real.features is not None and fake.features is not None
        seen, made = [real.features, *_maps(real)], [fake.features, *_maps(fake)]
        terms = [
            term
            for x, y in zip(seen, made, strict=True)
            for term in _drift(real, _clouds(x), _clouds(y), self.epsilon, self.iterations)[0]
        ]
        return Rescaled(
            scaled(1 / len(made), terms), made, lambda found: (made, _pulls(found, made))
        )


class MapScore(Objective):
    """The critic's heads learn a hinge at each place, and the generator raises their scores."""

    critic = "score"
    _reads_hidden = _shares_a_pass = _pulls_maps = True

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        maps = _maps(fake)
        downhill = _pulls([-slope.detach() for slope in fake.hidden[-len(maps) :]], maps)
        return Loss(set_gradients(real.mean_score() - fake.mean_score(), maps, downhill))

    def critic_loss(self, real: Batch, fake: Batch) -> Loss:
        scores = ([layer for layer in side.hidden if layer.ndim == 2] for side in (real, fake))
        hinges = [
            (1 - x).relu().mean() + (1 + y).relu().mean() for x, y in zip(*scores, strict=True)
        ]
        return Loss(torch.stack(hinges).sum())


@dataclass
class ColourDrift(TransportObjective):
    """`Drift` of the mean colour, and of the 4×4 patches of a copy of about 16×16 pixels.

    A pretrained network hardly sees colour, and without this term samples look washed out.

    Args:
        epsilon: The weight of the entropy, relative to the typical cost.
        iterations: Sinkhorn stops after so many.
    """

    epsilon: Positive = 0.05
    iterations: Count = 10

    def prepare(self, spec: Spec) -> None:
        if spec.kind != "images":
            raise WganError("The term ColourDrift is for images. Leave it out.")

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        seen, made = _colours(real.samples), _colours(fake.samples)
        drifts = [
            _drift(real, x, y, self.epsilon, self.iterations)
            for x, y in zip(seen, made, strict=True)
        ]

        def in_the_pixels(found: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            seeds = [_unit(part) / size for part, (_, size) in zip(found, drifts, strict=True)]
            (gradient,) = torch.autograd.grad(made, fake.samples, seeds, retain_graph=True)
            return [fake.samples], [_unit(gradient)]

        return Rescaled(
            [term for terms, _ in drifts for term in scaled(0.5, terms)], made, in_the_pixels
        )


def _maps(batch: Batch) -> list[Tensor]:
    """Each has a score for its places, and a generated batch ends with their slopes."""
    return list(batch.hidden[: sum(layer.ndim == 2 for layer in batch.hidden)])


def _clouds(layer: Tensor) -> Tensor:
    """(problems, n, width): one for each place of a map, which is pooled from 8×8 on."""
    if layer.ndim == 2:
        return layer[None]
    kernel = [max(1, side // _POOLED_SIDE) for side in layer.shape[2:]]
    pooled = layer if kernel == [1, 1] else functional.avg_pool2d(layer, kernel)
    return pooled.flatten(2).permute(2, 0, 1)


def _colours(images: Tensor) -> list[Tensor]:
    small = functional.avg_pool2d(
        images, [max(1, side // _SMALL_SIDE) for side in images.shape[2:]]
    )
    height, width = (side // 4 * 4 for side in small.shape[2:])
    return [
        _clouds(images.mean((2, 3))),
        _clouds(functional.pixel_unshuffle(small[..., :height, :width], 4)),
    ]


def _drift(
    batch: Batch, real: Tensor, fake: Tensor, epsilon: float, iterations: int
) -> tuple[Terms, Tensor]:
    """W(Y, X) − W(Y, Y) at one ε for all problems; and the length of all points, once centred."""
    real, still, condition = real.detach(), fake.detach(), Condition.of(batch.labels)
    centres = real.mean(1, keepdim=True)
    lengths = [torch.linalg.vector_norm(side - centres) for side in (real, still)]
    length = torch.hypot(*lengths) + 1e-10
    scale = length.square() / real.shape[:2].numel()
    x, y, other_y = (Cloud(points, None, condition) for points in (real, fake, still))
    pairs, skipped = [(1.0, y, x), (-1.0, y, other_y)], (x.has_paired_conditions, True)
    options = {"scale": scale, "iterations": iterations, "from_zero": True}
    return as_one_batch(pairs, "sqeuclidean", epsilon, skipped, scale, **options), length


def _pulls(gradients: Sequence[Tensor], layers: Sequence[Tensor]) -> list[Tensor]:
    """Each changes its layer by the same share."""
    pairs = zip(gradients, layers, strict=True)
    return [_unit(gradient) / torch.linalg.vector_norm(layer.detach()) for gradient, layer in pairs]


def _unit(gradient: Tensor) -> Tensor:
    return gradient / (torch.linalg.vector_norm(gradient) + 1e-20)
