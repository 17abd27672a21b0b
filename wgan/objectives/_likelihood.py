"""The term for generators that know each real sample's probability."""

from typing import Any

from torch import Tensor

from wgan.objectives._base import Objective
from wgan.objectives._batch import Batch
from wgan.objectives._loss import Loss


class Likelihood(Objective):
    """The real samples' negative log-likelihood. It is left out where the generator has none."""

    _needs_samples = False

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss([], penalty=_NegativeLogLikelihood())


class _NegativeLogLikelihood:
    def chunk_sum(self, network: Any, real: Batch, rows: slice) -> Tensor:
        return -network.log_likelihood(real.samples, real.labels).sum()
