"""A smooth first guess for the holes of (n, channels, height, width) maps."""

import torch
from torch import Tensor
from torch.nn import functional

_ITERATIONS = 40  # Enough for a hole of about 16 places each way; wider ones stay smoother.
_TENSION = 0.1  # Keeps a wide hole from bulging.


def _window(maps: Tensor) -> tuple[list[int], list[int]]:
    """Three places along each axis, and the padding for that. A signal has one row."""
    return ([1, 3], [0, 1]) if maps.shape[2] == 1 else ([3, 3], [1, 1])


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


def _from_coarser_means(sums: Tensor, weights: Tensor) -> Tensor:
    if sums.shape[2:] == (1, 1):
        return sums / weights.clamp(min=1e-9)
    kernel, padding = _window(sums)
    both = functional.avg_pool2d(torch.cat([sums, weights], 1), kernel, 2, padding)
    pooled_sums, pooled = both.chunk(2, 1)
    trust = (2 * pooled).clamp(max=1)
    means = _from_coarser_means(pooled_sums * trust / pooled.clamp(min=1e-9), trust)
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
