"""Unbalanced problems whose weights do not sum to 1, from the same problems with weights that do.

If a and b sum to α and β, the optimal plan is the other's times (αβ)^((ρ + ε) / (2ρ + ε)), and the
optimum is ρ(α + β) + εαβ − (2ρ + ε) times the plan's mass.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from wgan.transport._problem import Coupling, Problem, Solution


class Masses:
    def __init__(self, a: Tensor | None, b: Tensor | None, problem: Problem) -> None:
        assert problem.rho is not None and isinstance(problem.epsilon, float)
        self.rho, self.epsilon, x = problem.rho, problem.epsilon, problem.x
        # In float64 where there is one: a large ρ multiplies the rounding of these sums.
        self.dtype, wide = x.dtype, x.dtype if x.is_mps else torch.float64
        self.log_a, self.log_b = (
            x.new_zeros(len(x), dtype=wide) if side is None else side.sum(1, dtype=wide).log()
            for side in (a, b)
        )
        exponent = (self.rho + self.epsilon) / (2 * self.rho + self.epsilon)
        self.log_growth = exponent * (self.log_a + self.log_b)

    def value(self, of_shares: Tensor) -> Tensor:
        price = 2 * self.rho + self.epsilon
        rest = (
            self.rho * (self.log_a.expm1() + self.log_b.expm1())
            + self.epsilon * (self.log_a + self.log_b).expm1()
            - price * self.log_growth.expm1()
        )
        return (self.log_growth.exp() * of_shares + rest).to(self.dtype)

    def gap_cost(self) -> Tensor:
        """What the divergence adds: ε/2 (α − β)²."""
        return self.epsilon / 2 * (self.log_a.exp() - self.log_b.exp()).square().to(self.dtype)

    def solution(self, of_shares: Solution) -> Solution:
        f, g = (
            potential + (self.rho * (log_mass - self.log_growth)).to(self.dtype).unsqueeze(1)
            for potential, log_mass in ((of_shares.f, self.log_a), (of_shares.g, self.log_b))
        )
        grown = _Grown(of_shares.coupling, self.log_growth.exp())
        return replace(of_shares, value=self.value(of_shares.value), f=f, g=g, coupling=grown)


class _Grown(NamedTuple):
    plans: Coupling
    growth: Tensor

    def dense(self) -> Tensor:
        plans = self.plans.dense()
        return plans * self.growth.to(plans)[:, None, None]
