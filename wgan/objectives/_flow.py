"""The terms of `generator=warp`: a flow along transport's pairs, and one pass to where it ends."""

import functools
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from wgan._runtime.device import upload
from wgan._runtime.errors import WganError
from wgan._runtime.ranges import Count
from wgan.data._condition import Condition
from wgan.objectives._base import Objective
from wgan.objectives._batch import Batch
from wgan.objectives._loss import Loss

_ROWS_IN_A_PROBLEM = 64
_CONDITION_GAIN = 3.0  # How much more a step in the condition counts than one in a column.


@dataclass
class CoupledFlow(Objective):
    """Flow matching (Lipman et al. 2023), on pairs of noise and data that exact transport chooses.

    Such pairs give short paths that seldom cross (Tong et al. 2023), so the regression has little
    noise. A path is an arc, along which data that is Gaussian already needs no flow at all.

    Args:
        group: At most so many rows of one Gaussian form a transport problem; 1 pairs at random.
            "auto" is 64 on a CPU. Elsewhere it is 1, since the device would wait for each solve.
    """

    group: Count | Literal["auto"] = "auto"
    _needs_samples = False

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        usual = _ROWS_IN_A_PROBLEM if real.samples.is_cpu else 1
        return Loss([], penalty=_Paths(real, usual if self.group == "auto" else self.group))


class _Paths:
    def __init__(self, whole: Batch, group: int) -> None:
        self.whole, self.group, like = whole, group, whole.samples
        self.noise, self.pick = torch.randn_like(like), torch.randn_like(like[:, 0])
        self.times = torch.rand_like(like[:, :1])
        self.pairs = functools.cache(self._pairs)  # Every chunk needs those of the whole batch.

    @torch.no_grad()
    def _pairs(self, generator: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's noise, its own place, and its Gaussian."""
        with torch.autocast(self.noise.device.type, enabled=False):
            ends, slots = generator._locate(self.whole.samples, self.whole.labels, self.pick)
        if self.group == 1:
            return self.noise, ends, slots
        from wgan.transport._solvers.assignment import assign_in_groups  # numba loads slowly.

        vectors = Condition.of(self.whole.labels).vectors
        shared = [] if vectors is None else [_CONDITION_GAIN * vectors]
        sides = [torch.cat([side, *shared], 1) for side in (ends, self.noise)]
        on_host = torch.cat([slots[:, None], *sides], 1).cpu().double().numpy()
        if not np.isfinite(on_host).all():
            raise FloatingPointError
        x, y = np.hsplit(on_host[:, 1:], 2)
        partners = assign_in_groups(x, y, on_host[:, 0], self.group)
        return self.noise[upload(torch.from_numpy(partners), ends.device)], ends, slots

    def chunk_sum(self, network: Any, real: Batch, rows: slice) -> Tensor:
        starts, ends, slots = self.pairs(_with_a_flow(network))
        # An arc over the pairs' usual angle keeps the variance at 1 all along the way.
        angle = torch.cosine_similarity(starts.flatten(), ends.flatten(), 0).clamp(0, 0.999).acos()
        starts, ends, times = starts[rows] / angle.sin(), ends[rows] / angle.sin(), self.times[rows]
        behind, ahead = times * angle, (1 - times) * angle
        places = ahead.sin() * starts + behind.sin() * ends
        velocities = angle * (behind.cos() * ends - ahead.cos() * starts)
        found: Tensor = network._velocity(places, network._origins(slots[rows], real.labels), times)
        return (found - velocities).square().mean(1).sum()


@dataclass
class OnePass(Objective):
    """The distance from where the generator's one pass ends to where its flow ends.

    Args:
        steps: Those that follow the flow.
        every: There is one draw for so many rows of the batch, since each takes all those steps.
    """

    steps: Count = 5
    every: Count = 3
    _needs_samples = False

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        count, columns = real.samples.shape
        noise = torch.randn(-(-count // self.every), 1 + columns, device=real.samples.device)
        return Loss([], penalty=_Leaps(noise, self.steps, self.every))


@dataclass(frozen=True)
class _Leaps:
    noise: Tensor
    steps: int
    every: int

    def chunk_sum(self, network: Any, real: Batch, rows: slice) -> Tensor:
        noise = self.noise[-(-rows.start // self.every) : -(-rows.stop // self.every)]
        labels = Condition.of(real.labels)[-rows.start % self.every :: self.every].labels
        local, origins = _with_a_flow(network)._start(noise, labels)
        with torch.no_grad():
            ends = network._flowed(local, origins, self.steps)
        leaps: Tensor = network._leaped(local, origins)
        # Not squared: where the flow splits, a draw should go to one side, and not between them.
        misses = ((leaps - ends).square().sum(1) + 0.3).sqrt()
        # A regression that misses some detail falls short, and its samples would be too narrow.
        shortfalls = (leaps.norm(dim=1) - ends.norm(dim=1)).square()
        return self.every * (misses + 2 * shortfalls).sum()


def _with_a_flow(generator: Any) -> Any:
    if not hasattr(generator, "_flowed"):
        raise WganError("CoupledFlow and OnePass need generator=warp. Use it, or other terms.")
    return generator
