"""Muon: a matrix moves equally far in every direction of its gradient (Jordan et al. 2024).

`torch.optim.Muon` takes no kernels, and its bfloat16 is slow on most CPUs.
"""

from typing import Any

import torch
from torch import Tensor, nn

from wgan._training.matrix_optimizer import MatrixOptimizer, as_matrix, subtract_matrix

_LARGEST_MATRIX = 200_000  # Past this, orthogonalising costs more time than it saves.
_RATE_OVER_ADAMS = 10  # So one `optimizer.lr` suits both, and the weights that are left to Adam.
_QUINTIC = 3.4445, -4.775, 2.0315  # Jordan's: it lifts small singular values the fastest.
_ITERATIONS = 4


class Muon(MatrixOptimizer):
    """The first of `betas` is the momentum."""

    def takes(self, parameter: Tensor) -> bool:
        return super().takes(parameter) and (
            min(as_matrix(parameter).shape) > 1 and parameter.numel() <= _LARGEST_MATRIX
        )

    def matrix_step(self, parameter: nn.Parameter, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[parameter]
        if not state:
            state["mean"] = torch.zeros_like(gradient)
        direction = orthogonalised(state["mean"].lerp_(gradient, 1 - group["betas"][0]))
        subtract_matrix(parameter, direction, _RATE_OVER_ADAMS * group["lr"])


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with all but the faintest singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    if matrix.shape[1] < 2 * len(matrix):
        for _ in range(_ITERATIONS):
            matrix = _factor(matrix @ matrix.T) @ matrix
        return matrix
    # For a wide matrix, it is cheaper to gather the factors and apply them once.
    gram = matrix @ matrix.T
    product = factor = _factor(gram)
    for _ in range(_ITERATIONS - 1):
        gram = factor @ gram @ factor
        factor = _factor(gram)
        product = factor @ product
    return product @ matrix


def _factor(gram: Tensor) -> Tensor:
    constant, linear, quadratic = _QUINTIC
    factor = torch.addmm(gram, gram, gram, beta=linear, alpha=quadratic)
    factor.diagonal().add_(constant)
    return factor
