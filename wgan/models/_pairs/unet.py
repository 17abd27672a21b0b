"""The generator for `data.given` and `data.gaps`: an interpolation, and a U-Net for its detail."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Count
from wgan._statistics import block_means
from wgan.data import Spec
from wgan.models._grids.convolutions import as_maps, cropped
from wgan.models._pairs.base import PairedGenerator, bounded

_STEEPNESS = 5.0
_QUIETEST = 0.2  # Of the usual roughness.
_ITERATIONS = 40  # Enough for a hole of about 16 places each way; wider ones stay smoother.
_TENSION = 0.1  # Keeps a wide hole from bulging.


def _surely(comparison: object) -> bool:
    """False for a size that an export leaves open. torch's own test would load SymPy."""
    return comparison is True


def _folded(maps: Tensor, step: tuple[int, int]) -> Tensor:
    """Each block of places becomes one place, with that many times the channels."""
    blocks = block_means.as_blocks(maps, step).permute(0, 2, 3, 1, 4).flatten(3)
    return blocks.permute(0, 3, 1, 2)


def _unfolded(maps: Tensor, step: tuple[int, int]) -> Tensor:
    blocks = maps.unflatten(1, (-1, math.prod(step))).movedim(2, -1)
    return block_means.from_blocks(blocks, step)


def _mirrored(maps: Tensor, chosen: Tensor, axes: range) -> Tensor:
    """Each sample along those of the `axes` that are `chosen` for it. Axis 2 is the diagonal."""
    for axis in axes:
        other = maps.mT if axis == 2 else maps.flip(2 + axis)
        maps = torch.where(chosen[:, axis, None, None, None], other, maps)
    return maps


class _Block(nn.Module):
    def __init__(self, width: int, kernel: tuple[int, int]) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(width, width, kernel, padding=(kernel[0] // 2, kernel[1] // 2))

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.convolution(functional.silu(maps))


class _Level(nn.Module):
    """One scale of the U. On the way back, noise both shifts and scales its maps."""

    def __init__(self, width: int, kernel: tuple[int, int], sources: int) -> None:
        super().__init__()
        self.before, self.after = _Block(width, kernel), _Block(width, kernel)
        self.noise = nn.Conv2d(sources, 2 * width, 1, bias=False)

    def forward(self, maps: Tensor, noise: Tensor) -> Tensor:
        shift, stretch = self.noise(0.3 * noise).chunk(2, 1)
        return self.after(torch.addcmul(maps + shift, maps, stretch))


class UNetGenerator(PairedGenerator):
    """A U-Net (Ronneberger and others, 2015) over the input's maps, with noise at every scale.

    Args:
        spec: What the network needs to know about the data.
        width: The channels of its finest map. Coarser ones have up to twice as many.
    """

    regression: Tensor  # From the input's channels to the outcome's, at the same place.
    roughness: Tensor  # For each of the input's channels.
    reach: Tensor  # The size of what the first guess misses, in each channel.
    lowest: Tensor
    highest: Tensor

    def __init__(self, spec: Spec, width: Count = 32) -> None:
        super().__init__(spec, ("given", "gaps"), "unet")
        spec, is_signal = self.spec, len(self.spec.window) == 1
        self.step, kernel = ((1, 4), (1, 7)) if is_signal else ((2, 2), (3, 3))
        self.factors = (1, *spec.factors)[-2], spec.factors[-1]
        depth = min(max(1, round(math.log(min(spec.window) / 4, self.step[1]))), 5)
        self.cell, inputs, fold = self.step[1] ** depth, spec.inputs, math.prod(self.step)
        self.sources = spec.outputs
        width = max(width, 2 * fold * spec.outputs)
        widths = [width * min(4, level + 2) // 2 for level in range(depth)]
        padding = kernel[0] // 2, kernel[1] // 2
        self.first = nn.Conv2d(5 * inputs * fold, width, kernel, padding=padding)
        self.mirrors = nn.Linear(3, width, bias=False)
        self.levels = nn.ModuleList(_Level(each, kernel, self.sources * fold) for each in widths)
        pairs = list(itertools.pairwise(widths))
        self.downs = nn.ModuleList(nn.Conv2d(a, b, self.step, self.step) for a, b in pairs)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(b, a, self.step, self.step) for a, b in pairs)
        self.odds = nn.Linear(widths[-1], self.sources * fold)
        self.shared = nn.Linear(2 * self.sources * fold, widths[-1], bias=False)
        self.middle = _Block(widths[-1], kernel)
        self.last = nn.Conv2d(width, 2 * spec.outputs * fold, kernel, padding=padding)
        with torch.no_grad():
            self.last.weight.mul_(0.1)
            self.mirrors.weight.mul_(0.1)
        places = math.prod(self.noise_shape(spec.window)[1:]) // fold
        self.position = None if spec.stationary else nn.Parameter(torch.zeros(places * width))
        self.register_buffer("regression", torch.eye(spec.outputs, inputs))
        self.register_buffer("roughness", torch.ones(inputs, 1, 1))
        self.register_buffer("reach", torch.ones(spec.outputs, 1, 1))
        self.register_buffer("lowest", torch.tensor(spec.lowest), persistent=False)
        self.register_buffer("highest", torch.tensor(spec.highest), persistent=False)

    def noise_shape(self, grid: tuple[int, ...]) -> tuple[int, ...]:
        return self.sources, *(-(-side // self.cell) * self.cell for side in grid)

    @torch.no_grad()
    def initialise(self, samples: Tensor, labels: Tensor | None) -> None:
        outputs, inputs = self.spec.outputs, self.spec.inputs
        outcomes, values, known, scored = as_maps(samples).split(
            [outputs, inputs, inputs, outputs], 1
        )
        smooth = self._interpolated(values, known)
        self.roughness.copy_(detail(smooth).std((0, 2, 3))[:, None, None] + 1e-4)
        if self.spec.job == "gaps":
            scored = scored * (1 - known)
        elif not self.spec.keeps_means:
            x, y = (side.movedim(1, -1).flatten(0, 2).double() for side in (smooth, outcomes))
            gram = x.T @ x + 1e-3 * len(x) * torch.eye(inputs)
            self.regression.copy_(torch.linalg.solve(gram, x.T @ y).T)
        misses = (outcomes - self._guess(smooth)).square() * scored
        self.reach.view(-1)[:] = (misses.sum((0, 2, 3)) / scored.sum((0, 2, 3)).clamp(min=1)).sqrt()

    def draw(self, noise: Tensor, maps: Tensor) -> Tensor:
        noise, maps, is_signal = as_maps(noise), as_maps(maps), maps.ndim == 3
        values, known = maps.chunk(2, 1)
        smooth = self._interpolated(values, known)
        views, loudness = self._views(smooth, known)
        # The network sees a field in a random mirror, so it memorises far less. It is told which,
        # so it can still learn a direction that matters.
        mirrors = 3 if _surely(views.shape[2] == views.shape[3]) else 2
        axes = range(0 if is_signal or self.position is not None else mirrors)
        chosen = noise.flatten(1)[:, :3] > 0
        told = functional.pad(chosen[:, : len(axes)].float(), (0, 3 - len(axes)))
        skips = self._read(_mirrored(views, chosen, axes), told, noise.shape[2:])
        found = cropped(self._paint(skips, noise).float(), values.shape[2:])
        change, gain = _mirrored(found, chosen, axes[::-1]).chunk(2, 1)
        guess = self._guess(smooth)
        outcomes = guess + self.reach * loudness * change * (3 * (gain / 3).tanh()).exp()
        outcomes = self._constrained(outcomes, values, known)
        return outcomes[:, :, 0] if is_signal else outcomes

    def _views(self, smooth: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """What the network sees, and the scale of its answer.

        Changes are shown in units of those around them, so a drizzle teaches it about a storm.
        """
        fine = detail(smooth) / self.roughness
        sums = around(torch.cat([fine.square() * known, known, smooth], 1), self.step[1] ** 2)
        squares, weights, level = sums.chunk(3, 1)
        loudness = (squares / (weights + 0.01) + _QUIETEST**2).sqrt()
        broad = (smooth - level) / (8 * self.roughness)
        views = (
            smooth.asinh(),
            fine / loudness,
            (broad / loudness).asinh(),
            loudness.log(),
            known - 1,
        )
        is_alike = self.spec.job == "gaps" or self.spec.keeps_means
        return torch.cat(views, 1), loudness if is_alike else torch.ones_like(loudness[:, :1])

    def _read(self, views: Tensor, mirrors: Tensor, size: torch.Size) -> list[Tensor]:
        """Each level's maps on the way down."""
        margins = 0, size[1] - views.shape[3], 0, size[0] - views.shape[2]
        maps = self.first(_folded(functional.pad(views, margins, "replicate"), self.step))
        maps, skips = maps + self.mirrors(mirrors)[:, :, None, None], []
        if self.position is not None:
            maps = maps + self.position.view(maps.shape[1:])
        for level, down in itertools.zip_longest(self.levels, self.downs):
            assert isinstance(level, _Level)
            skips.append(level.before(maps))
            maps = skips[-1] if down is None else down(skips[-1])
        return skips

    def _paint(self, skips: list[Tensor], noise: Tensor) -> Tensor:
        maps, noises = skips.pop(), [_folded(noise, self.step)]
        for _ in skips:
            noises.append(
                functional.avg_pool2d(noises[-1], self.step) * math.prod(self.step) ** 0.5
            )
        whole = noises[-1].sum((2, 3)) * torch.ones_like(noises[-1]).sum((2, 3)).rsqrt()
        # Nearly a coin toss for the whole outcome, by which it can choose between two peaks.
        sides = (_STEEPNESS * (whole + self.odds(maps.mean((2, 3))))).tanh()
        maps = self.middle(maps + self.shared(torch.cat([whole, 2 * sides], 1))[:, :, None, None])
        for level, up in itertools.zip_longest(reversed(self.levels), reversed(self.ups)):
            maps = level(maps, noises.pop())
            if up is not None:
                maps = up(maps) + skips.pop()
        return _unfolded(self.last(functional.silu(maps)), self.step)

    def _interpolated(self, values: Tensor, known: Tensor) -> Tensor:
        """The input without its holes, or without the edges of its blocks."""
        if self.spec.job == "gaps":
            return filled(values.contiguous(), known.contiguous())
        coarse = values[:, :, :: self.factors[0], :: self.factors[1]]
        if self.factors == (1, 1):
            return coarse
        return functional.interpolate(coarse, values.shape[2:], mode="bicubic")

    def _guess(self, smooth: Tensor) -> Tensor:
        with torch.autocast(smooth.device.type, enabled=False):
            return functional.linear(smooth.movedim(1, -1), self.regression).movedim(-1, 1)

    def _constrained(self, outcomes: Tensor, values: Tensor, known: Tensor) -> Tensor:
        if self.spec.keeps_means:
            blocks = block_means.as_blocks(outcomes, self.factors)
            means, has_mean = (
                part[:, :, :: self.factors[0], :: self.factors[1], None] for part in (values, known)
            )
            own = blocks.mean(4, keepdim=True)
            means = torch.where(has_mean > 0, means, own)
            kept = block_means.with_means(blocks + (means - own), means, self.lowest, self.highest)
            return block_means.from_blocks(kept, self.factors)
        outcomes = bounded(outcomes, self.lowest.view(-1, 1, 1), self.highest.view(-1, 1, 1))
        return torch.where(known > 0, values, outcomes) if self.spec.job == "gaps" else outcomes


def _window(maps: Tensor) -> tuple[list[int], list[int]]:
    """Three places along each axis, and the padding for that. A signal has one row."""
    return ([1, 3], [0, 1]) if _surely(maps.shape[2] == 1) else ([3, 3], [1, 1])


def detail(maps: Tensor) -> Tensor:
    """Each value less the mean around it."""
    kernel, padding = _window(maps)
    return maps - functional.avg_pool2d(maps, kernel, 1, padding, count_include_pad=False)


def around(maps: Tensor, step: int) -> Tensor:
    """The mean over about five times `step` places along each axis."""
    steps, (kernel, padding) = (1 if maps.shape[2] == 1 else step, step), _window(maps)
    coarse = functional.avg_pool2d(maps, steps, ceil_mode=True)
    for _ in range(2):
        coarse = functional.avg_pool2d(coarse, kernel, 1, padding, count_include_pad=False)
    return functional.interpolate(coarse, maps.shape[2:], mode="bilinear")


def filled(values: Tensor, known: Tensor) -> Tensor:
    """`known` is 1 or 0, and the `values` are 0 in the holes.

    In a field the filling bends as little as it can, so slopes run on into a hole.
    """
    guess = _from_coarser_means(values, known)
    return guess if values.shape[2] == 1 else _smoothed(guess, 1 - known)


def _from_coarser_means(sums: Tensor, weights: Tensor, halvings: int = 12) -> Tensor:
    """An export for any size cannot halve until one place is left, and counts its `halvings`."""
    places = sums.shape[2] * sums.shape[3]
    if places == 1 if isinstance(places, int) else not halvings:
        return sums / weights.clamp(min=1e-9)
    kernel, padding = _window(sums)
    both = functional.avg_pool2d(torch.cat([sums, weights], 1), kernel, 2, padding)
    pooled_sums, pooled = both.chunk(2, 1)
    trust = (2 * pooled).clamp(max=1)
    means = _from_coarser_means(pooled_sums * trust / pooled.clamp(min=1e-9), trust, halvings - 1)
    return sums + (1 - weights) * _doubled(means, sums)


def _doubled(coarse: Tensor, like: Tensor) -> Tensor:
    """From the even places of `like` to all."""
    size = 2 * coarse.shape[2] - 1, 2 * coarse.shape[3] - 1
    fine = functional.interpolate(coarse, size, mode="bilinear", align_corners=True)
    return functional.pad(
        fine, (0, like.shape[3] - size[1], 0, like.shape[2] - size[0]), "replicate"
    )


def _smoothed(maps: Tensor, free: Tensor) -> Tensor:
    """Some steps of conjugate gradients towards the biharmonic surface."""

    def bending(values: Tensor) -> Tensor:
        return free * _laplacian(_laplacian(values).add(values, alpha=_TENSION))

    def dot(first: Tensor, second: Tensor) -> Tensor:
        return (first * second).sum((2, 3), keepdim=True)

    residual = direction = -bending(maps)
    size = dot(residual, residual)
    for _ in range(_ITERATIONS):
        bent = bending(direction)
        step = size / (dot(direction, bent) + 1e-10)  # Once it has converged, it stands still.
        maps, residual = maps.addcmul(step, direction), residual.addcmul(step, bent, value=-1)
        earlier, size = size, dot(residual, residual)
        direction = residual.addcmul(size / (earlier + 1e-10), direction)
    return maps


def _laplacian(maps: Tensor) -> Tensor:
    wide = functional.pad(maps, (1, 1, 1, 1), "replicate")
    around = wide[..., 1:-1, 2:] + wide[..., 1:-1, :-2] + wide[..., 2:, 1:-1] + wide[..., :-2, 1:-1]
    return 4 * maps - around
