"""The generator for images: it draws a coarse sketch, and a convolutional network paints it."""

import math

import torch
from torch import Tensor

from wgan._runtime import Count, Natural, Positive
from wgan._statistics.gaussians import principal_axes
from wgan.data import Condition, Spec
from wgan.models._base import Generator, Source
from wgan.models._images.conv import ConvGenerator
from wgan.models._prior import GaussianPrior

_IMAGES_PER_AXIS = 50  # With fewer, a sketch would name its image, and the network memorise it.


class SketchGenerator(Generator):
    """A sketch is an image's place along the data's first principal axes, with some noise.

    Samples are painted from sketches that a Gaussian mixture draws. In training they are painted
    from those of the real batch, so both batches hold the same kinds of images in the same
    numbers, and the transport between them is about their detail.

    Args:
        spec: What the network needs to know about the data.
        rank: At most so many axes; small data sets get fewer.
        blur: The noise in a sketch, relative to its spread.
        components: At most so many Gaussians, shared among the classes.
        noise_size: The network's random inputs beside the sketch.
        width: The channels of the first map; None gives 64 for grey and 128 for colour.
        depth: Residual layers in the MLP; None gives 4 for grey, and 0 for colour.
        hidden: The MLP's hidden units.
        blocks: Residual blocks after each stage.
        normalise: Whether each stage has a GroupNorm.
    """

    _is_fitted_to_data = True
    mean: Tensor
    axes: Tensor
    blurs: Tensor

    def __init__(
        self,
        spec: Spec,
        rank: Count = 32,
        blur: Positive = 0.25,
        components: Count = 64,
        noise_size: Count = 32,
        width: Count | None = None,
        depth: Natural | None = None,
        hidden: Count = 128,
        blocks: Natural = 0,
        normalise: bool = False,
    ) -> None:
        super().__init__()
        self.rank = rank
        self.prior = GaussianPrior(spec, components, self.rank)
        # On colour images, depth costs variety.
        usual_width, usual_depth = (64, 4) if spec.shape[0] == 1 else (128, 0)
        width, depth = width or usual_width, usual_depth if depth is None else depth
        inputs = rank + noise_size
        self.painter = ConvGenerator(spec, inputs, width, hidden, blocks, normalise, depth)
        # The noise picks a component and a place in it, and feeds the network.
        self.noise_parts, self.noise_size, self.blur = [1, rank, noise_size], 1 + inputs, blur
        self.register_buffer("mean", torch.zeros(math.prod(spec.shape)))
        self.register_buffer("axes", torch.zeros(rank, len(self.mean)))
        self.register_buffer("blurs", torch.ones(rank))  # An axis that is not in use is all noise.

    @torch.no_grad()
    def initialise(self, samples: Tensor, labels: Tensor | None) -> None:
        rank = min(self.rank, len(samples) // (_IMAGES_PER_AXIS * len(self.prior.shares)))
        if not rank and not self.axes.any():
            return
        # With `init=`, the axes stay those that the network has learned to paint from.
        used = int(self.axes.any(1).sum()) or self._fit_axes(samples, rank)
        sketches = self._sketch(samples, torch.randn(len(samples), self.rank))
        self.prior.fit(sketches[:, :used].double(), labels)

    def _fit_axes(self, samples: Tensor, rank: int) -> int:
        self.mean.copy_(samples.flatten(1).mean(0))
        centred = samples.flatten(1) - self.mean
        axes = principal_axes(centred, rank)
        lengths = (centred @ axes.T).std(0).clamp(min=1e-3)
        # Halfway to white, with a mean variance of 1: the long axes still count the most.
        self.axes[: len(axes)] = axes / (lengths * lengths.mean()).sqrt()[:, None]
        self.blurs[: len(axes)] = self.blur
        return len(axes)

    def _sketch(self, samples: Tensor, noise: Tensor) -> Tensor:
        return (samples.flatten(1) - self.mean) @ self.axes.T + self.blurs * noise

    def _for_training(self, source: Source, real: Tensor) -> Source:
        return source._replace(given=self._sketch(real, source.noise[:, 1 : 1 + self.rank]))

    def forward(
        self, noise: Tensor, labels: Tensor | None, sketches: Tensor | None = None
    ) -> Tensor:
        pick, local, free = noise.split(self.noise_parts, 1)
        if sketches is None:
            sketches = self.prior(pick, Condition.of(labels)).draw(local)
        images: Tensor = self.painter(torch.cat([sketches, free], 1), labels)
        return images
