"""Muon: a matrix moves equally far in every direction of its gradient (Jordan et al. 2024).

`torch.optim.Muon` takes no kernels, and its bfloat16 is slow on most CPUs.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from wgan._runtime.products import product
from wgan._training.matrix_optimizer import MatrixOptimizer, as_matrix, subtract_matrix

_LARGEST_MATRIX = 200_000  # Past this, orthogonalising costs more time than it saves.
_LARGEST_STACK = 2**24
_RATE_OVER_ADAMS = 10  # So one `optimizer.lr` suits both, and the weights that are left to Adam.
_QUINTIC = 3.4445, -4.775, 2.0315  # Jordan's: it lifts small singular values the fastest.
_ITERATIONS = 4


class Muon(MatrixOptimizer):
    """Moves each matrix along its orthogonalised momentum, whose decay is the first of `betas`."""

    def __init__(
        self, parameters: Sequence[Tensor], unit_rows: Sequence[Tensor] = (), **options: Any
    ) -> None:
        """If a network has weights with `unit_rows`, those are its matrices, of any size."""
        self.unit_rows = {id(weight) for weight in unit_rows}
        super().__init__(parameters, **options)

    def takes(self, parameter: Tensor) -> bool:
        if self.unit_rows:
            return id(parameter) in self.unit_rows
        return super().takes(parameter) and (
            min(as_matrix(parameter).shape) > 1 and parameter.numel() <= _LARGEST_MATRIX
        )

    def matrix_steps(
        self, parameters: list[Tensor], gradients: list[Tensor], group: dict[str, Any]
    ) -> None:
        for parameter, gradient in zip(parameters, gradients, strict=True):
            if not self.state[parameter]:
                self.state[parameter]["mean"] = torch.zeros_like(gradient)
        means = [self.state[parameter]["mean"] for parameter in parameters]
        torch._foreach_lerp_(means, gradients, 1 - group["betas"][0])
        rate, on_cpu = _RATE_OVER_ADAMS * group["lr"], means[0].is_cpu
        if self.unit_rows:
            halved = means if on_cpu else [mean.bfloat16() for mean in means]
            directions = orthogonalised(halved, iterations=_ITERATIONS + 1)
            # So every row moves by the same share of its length.
            tallness = [max(1, len(mean) / mean.shape[1]) ** 0.5 for mean in means]
            directions = [
                one.float() * tall for one, tall in zip(directions, tallness, strict=True)
            ]
        else:  # An accelerator pays for launches, and a CPU for the arithmetic that padding wastes.
            directions = orthogonalised(means, padded=not on_cpu)
        for parameter, direction in zip(parameters, directions, strict=True):
            subtract_matrix(parameter, direction, rate)


def orthogonalised(
    matrices: Sequence[Tensor], padded: bool = False, iterations: int = _ITERATIONS
) -> list[Tensor]:
    """Each with the same singular vectors, and all but the faintest singular values near 1.

    Those of one shape are worked on together; if `padded`, with zeros, all are.
    """
    tall = [len(matrix) > matrix.shape[1] for matrix in matrices]
    wide = [matrix.T if turned else matrix for matrix, turned in zip(matrices, tall, strict=True)]
    common = max(matrix.shape[0] for matrix in wide), max(matrix.shape[1] for matrix in wide)
    padded = padded and len(wide) * math.prod(common) <= _LARGEST_STACK
    groups: dict[tuple[int, ...], list[int]] = {}
    for index, matrix in enumerate(wide):
        groups.setdefault(common if padded else matrix.shape, []).append(index)
    for shape, members in groups.items():
        alike = [_padded(wide[index], shape) if padded else wide[index] for index in members]
        found = _newton_schulz(torch.stack(alike), iterations)
        for index, matrix in zip(members, found, strict=True):
            wide[index] = matrix[: wide[index].shape[0], : wide[index].shape[1]]
    return [matrix.T if turned else matrix for matrix, turned in zip(wide, tall, strict=True)]


def _padded(matrix: Tensor, shape: tuple[int, ...]) -> Tensor:
    below, beside = shape[0] - matrix.shape[0], shape[1] - matrix.shape[1]
    return nn.functional.pad(matrix, (0, beside, 0, below)) if below or beside else matrix


def _newton_schulz(matrices: Tensor, iterations: int) -> Tensor:
    """Overwrites the (B, rows, columns) `matrices`, which must not be tall."""
    _, rows, columns = matrices.shape
    matrices /= torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12
    if columns < 2 * rows or matrices.dtype == torch.bfloat16:  # The other way needs the digits.
        for _ in range(iterations):
            matrices = _factor(matrices.bmm(matrices.mT)).bmm(matrices)
        return matrices
    # For a wide matrix, it is cheaper to gather the factors and apply them once.
    gram = product(matrices, matrices.mT)
    gathered = factor = _factor(gram)
    for _ in range(iterations - 1):
        gram = factor.bmm(gram).bmm(factor)
        factor = _factor(gram)
        gathered = factor.bmm(gathered)
    return product(gathered, matrices)


def _factor(gram: Tensor) -> Tensor:
    constant, linear, quadratic = _QUINTIC
    factor = torch.baddbmm(gram, gram, gram, beta=linear, alpha=quadratic)
    factor.diagonal(dim1=1, dim2=2).add_(constant)
    return factor
