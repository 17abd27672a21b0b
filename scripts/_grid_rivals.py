"""Flow matching for grids and images: a small U-Net, in the units that `wgan` trains in."""

import itertools
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime.machine import keep_freed_memory
from wgan._training.muon import Muon
from wgan.data import Array, Data


class Design(NamedTuple):
    widths: tuple[int, ...] = 32, 64, 96  # Each level has half the sides of the one before.
    blocks: int = 1
    places_in_a_batch: int = 16_384
    rate: float = 0.002


class _Block(nn.Module):
    def __init__(self, width: int, kernel: tuple[int, int]) -> None:
        super().__init__()
        self.clock, self.norm = nn.Linear(16, width), nn.GroupNorm(4, width)
        self.convolution = nn.Conv2d(width, width, kernel, padding="same")

    def forward(self, maps: Tensor, times: Tensor) -> Tensor:
        hidden = self.norm(maps) + self.clock(times)[:, :, None, None]
        return maps + self.convolution(functional.silu(hidden))


class _Blocks(nn.ModuleList):
    def forward(self, maps: Tensor, times: Tensor) -> Tensor:
        for block in self:
            maps = block(maps, times)
        return maps


class _Velocity(nn.Module):
    """A signal is a field of one row, and shrinks by four at a time."""

    def __init__(self, channels: int, is_signal: bool, design: Design) -> None:
        super().__init__()
        kernel, step = ((1, 7), (1, 4)) if is_signal else ((3, 3), (2, 2))
        resampling = {"kernel_size": (1, 8) if is_signal else 4, "stride": step}
        resampling["padding"] = (0, 2) if is_signal else 1
        pairs = list(itertools.pairwise([channels, *design.widths]))
        self.downs = nn.ModuleList(nn.Conv2d(a, b, **resampling) for a, b in pairs)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(b, a, **resampling) for a, b in pairs)
        self.before, self.after = (
            nn.ModuleList(
                _Blocks(_Block(width, kernel) for _ in range(design.blocks))
                for width in design.widths
            )
            for _ in range(2)
        )
        self.direct = nn.Linear(16, channels)

    def forward(self, points: Tensor, times: Tensor) -> Tensor:
        angles = times[:, None] * torch.arange(1, 9) * torch.pi / 2
        times, levels = torch.cat([angles.sin(), angles.cos()], 1), [points]
        for down, block in zip(self.downs, self.before, strict=True):
            levels.append(block(down(levels[-1]), times))
        levels[0] = points * self.direct(times)[:, :, None, None]
        maps = levels.pop()
        for up, block in zip(reversed(self.ups), reversed(self.after), strict=True):
            maps = up(block(maps, times)) + levels.pop()
        return maps


def flow_matching(
    data: Data, seconds: float, seed: int, design: Design
) -> tuple[Callable[[int, int], Array], int]:
    """Straight paths (Lipman et al. 2023): samples by their count and passes; the updates."""
    torch.manual_seed(seed)
    keep_freed_memory()  # As `wgan` does.
    channels, *grid = data.spec.shape
    shape, rng = (channels, *[1, *grid][-2:]), np.random.default_rng(seed)
    network = _Velocity(channels, len(grid) == 1, design).to(memory_format=torch.channels_last)
    optimiser = Muon(list(network.parameters()), betas=(0.9, 0.99), eps=1e-8, weight_decay=0.1)
    size, steps, start = design.places_in_a_batch // np.prod(grid), 0, time.perf_counter()
    while (progress := (time.perf_counter() - start) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = design.rate * min(
            1, (steps + 1) / 20, 1.5 * (1 - progress)
        )
        real = data.codec.encode(data.train.values(rng.integers(len(data.train), size=size)))
        real, times = real.reshape(size, *shape), torch.rand(size)
        noise = torch.randn_like(real)
        optimiser.zero_grad()
        moved = network(noise.lerp(real, times[:, None, None, None]), times)
        (moved - (real - noise)).square().mean().backward()
        optimiser.step()
        steps += 1

    @torch.no_grad()
    def block(count: int, passes: int) -> Tensor:
        """Adams and Bashforth's steps, which get more from few passes than Euler's."""
        points, earlier = torch.randn(count, *shape), None
        for step in range(passes):
            velocity = network(points, torch.full((count,), step / passes))
            mean = velocity if earlier is None else 1.5 * velocity - 0.5 * earlier
            points, earlier = points + mean / passes, velocity
        return data.codec(points.reshape(count, *data.spec.shape), None, None)

    def sample(count: int, passes: int) -> Array:
        return torch.cat([block(50, passes) for _ in range(count // 50)]).numpy()

    return sample, steps
