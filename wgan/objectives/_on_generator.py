"""Terms that call the generator itself: its likelihood, its flow, and its pass along that flow."""

import itertools
import math
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from wgan._runtime import Count
from wgan._runtime.device import upload
from wgan.data import Condition
from wgan.objectives._base import ChunkSum, GeneratorTerm
from wgan.objectives._batch import Batch

_ROWS_IN_A_PROBLEM = 64
_CONDITION_GAIN = 3.0  # How much more a step in the condition counts than one in a column.


@runtime_checkable
class HasLikelihood(Protocol):
    """A generator that knows how probable a real sample is."""

    def log_likelihood(self, samples: Tensor, labels: Tensor | None) -> Tensor: ...


class Flow(Protocol):
    """From Gaussians to the data, for n rows that each start in one of them.

    Places are (n, columns), in the coordinates in which a row's Gaussian is standard normal.
    """

    slots: Tensor  # (n,): each row's Gaussian.

    def of_rows(self, rows: slice) -> "Flow": ...

    def velocity(self, places: Tensor, times: Tensor) -> Tensor:
        """At (n, 1) `times` from 0 to 1."""

    def leap(self, places: Tensor) -> Tensor:
        """Where the generator's one pass ends."""


@runtime_checkable
class HasFlow(Protocol):
    """A generator that learns a flow, and one pass to where that ends."""

    def flow_from(self, noise: Tensor, condition: Condition) -> tuple[Tensor, Flow]:
        """The places that the generator's `noise` stands for, and their flow."""

    def flow_to(self, samples: Tensor, condition: Condition, pick: Tensor) -> tuple[Tensor, Flow]:
        """The places of real `samples`. (n,) normal numbers `pick` a likely Gaussian for each."""


class Likelihood(GeneratorTerm):
    """The real samples' negative log-likelihood. It is left out where the generator has none."""

    def sample_losses(self, generator: HasLikelihood, real: Batch) -> ChunkSum:
        return lambda chunk, rows: -generator.log_likelihood(chunk.samples, chunk.labels).sum()


@dataclass
class CoupledFlow(GeneratorTerm):
    """Flow matching (Lipman et al. 2023), on pairs of noise and data that exact transport chooses.

    Such pairs give short paths that seldom cross (Tong et al. 2023), so the regression has little
    noise. A path is an arc, along which data that is Gaussian already needs no flow at all.

    Args:
        group: At most so many rows of one Gaussian form a transport problem; 1 pairs at random.
            "auto" is 64 on a CPU. Elsewhere it is 1, since the device would wait for each solve.
    """

    group: Count | Literal["auto"] = "auto"

    def sample_losses(self, generator: HasFlow, real: Batch) -> ChunkSum:
        like, condition = real.samples, Condition.of(real.labels)
        starts, pick = torch.randn_like(like), torch.randn_like(like[:, 0])
        times = torch.rand_like(like[:, :1])
        with torch.no_grad():
            ends, flow = generator.flow_to(like, condition, pick)
        usual = _ROWS_IN_A_PROBLEM if like.is_cpu else 1
        if (group := usual if self.group == "auto" else self.group) > 1:
            starts = starts[_partners(ends, starts, flow.slots, condition, group)]
        # An arc over the pairs' usual angle keeps the variance at 1 all along the way.
        angle = torch.cosine_similarity(starts.flatten(), ends.flatten(), 0).clamp(0, 0.999).acos()
        starts, ends = starts / angle.sin(), ends / angle.sin()
        behind, ahead = times * angle, (1 - times) * angle
        places = ahead.sin() * starts + behind.sin() * ends
        velocities = angle * (behind.cos() * ends - ahead.cos() * starts)

        def errors(chunk: Batch, rows: slice) -> Tensor:
            found = flow.of_rows(rows).velocity(places[rows], times[rows])
            return (found - velocities[rows]).square().mean(1).sum()

        return errors


def _partners(
    ends: Tensor, starts: Tensor, slots: Tensor, condition: Condition, group: int
) -> Tensor:
    """For each end, its start by exact transport among at most `group` rows of one Gaussian."""
    from wgan.transport._solvers.assignment import assign_in_groups  # numba loads slowly.

    shared = [] if condition.vectors is None else [_CONDITION_GAIN * condition.vectors]
    on_host = torch.cat([slots[:, None], ends, *shared, starts, *shared], 1).cpu().double().numpy()
    if not np.isfinite(on_host).all():
        raise FloatingPointError
    x, y = np.hsplit(on_host[:, 1:], 2)
    return upload(torch.from_numpy(assign_in_groups(x, y, on_host[:, 0], group)), ends.device)


@dataclass
class OnePass(GeneratorTerm):
    """The distance from where the generator's one pass ends to where its flow ends.

    Args:
        steps: The flow is followed in so many.
        every: There is one draw for so many rows of the batch, since each takes all those steps.
    """

    steps: Count = 5
    every: Count = 3

    def sample_losses(self, generator: HasFlow, real: Batch) -> ChunkSum:
        (count, columns), every = real.samples.shape, self.every
        noise = torch.randn(math.ceil(count / every), 1 + columns, device=real.samples.device)

        def distances(chunk: Batch, rows: slice) -> Tensor:
            own = noise[math.ceil(rows.start / every) : math.ceil(rows.stop / every)]
            condition = Condition.of(chunk.labels)[-rows.start % every :: every]
            places, flow = generator.flow_from(own, condition)
            ends, leaps = _followed(flow, places, self.steps), flow.leap(places)
            # Not squared: where the flow splits, a draw should go to one side, not between them.
            misses = ((leaps - ends).square().sum(1) + 0.3).sqrt()
            # A regression that misses some detail falls short, and its samples would be too narrow.
            shortfalls = (leaps.norm(dim=1) - ends.norm(dim=1)).square()
            return every * (misses + 2 * shortfalls).sum()

        return distances


@torch.no_grad()
def _followed(flow: Flow, places: Tensor, steps: int) -> Tensor:
    """Where the flow ends, by Adams and Bashforth's steps. They shorten towards the data."""
    times = [1 - (1 - step / steps) ** 1.5 for step in range(steps + 1)]
    earlier: tuple[Tensor, float] | None = None
    for now, later in itertools.pairwise(times):
        velocity = mean = flow.velocity(places, places.new_full((len(places), 1), now))
        if earlier is not None:
            mean = velocity.lerp(earlier[0], (now - later) / (2 * earlier[1]))
        places, earlier = places.add(mean, alpha=later - now), (velocity, later - now)
    return places
