"""Sinkhorn on a batch of dense costs, in units of ε, with one Triton launch for an iteration.

A sweep reads the costs once: each program normalises whole rows, and adds its share to the columns'
sums. Those are integers, so the order of the programs changes no bit. The last program to arrive
updates g. A small problem has one program, which iterates to the end within one launch.

Triton's interpreter runs the programs one after another, so it shows no race: change a barrier or
an atomic only where you can run the result on a GPU. Import this lazily.
"""

import math
import sys
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from wgan.transport._problem import Problem
from wgan.transport._solvers.dense import DenseKernel
from wgan.transport._solvers.drivers import STALLED_AFTER, Iterate
from wgan.transport._solvers.plans import Factored

_BITS = tl.constexpr(1 / math.log(2))  # In a natural unit; `exp2` is the GPU's own instruction.
_ONE = tl.constexpr(2.0**36)  # Of the sums, which are in fixed point.
_MOST_EXCESS = tl.constexpr(2.0**16)  # Of a column's mass over its due. More would overflow.
_LEAST_WEIGHT = tl.constexpr(2.0**-100)  # A lighter column is left out, and keeps its first g.
_MEMORY = tl.constexpr(8)  # Past iterates that an Anderson step combines.
# A problem's state, which ends with the Gram matrix of Anderson's steps.
_COUNT, _DONE, _RESIDUAL, _DUAL, _USED_SLOTS, _GRAM = map(tl.constexpr, (0, 1, 2, 3, 4, 8))
_STATE_SIZE = tl.constexpr(80)
_SPARE_SUMS = tl.constexpr(16)  # After the columns' come the sum of f and the count of arrivals.
_WORK_ROWS = tl.constexpr(20)  # The last two steps and targets, and the past changes of both.
_READ_EVERY = 8  # Launches.
_MARGIN = 0.5  # Of the tolerance, which keeps the gradients as exact as a CPU's.
_LEAST_RESIDUAL = 2e-6  # That float32 reaches here.


@triton.jit
def _row_terms(
    costs: tl.tensor, offsets: tl.tensor, rows: tl.tensor, last: int, m: int, WIDTH: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """These rows of the plan, each scaled to peak at 1; their sums; and their potentials f."""
    columns = tl.arange(0, WIDTH)[None, :]
    inside = (rows < last)[:, None] & (columns < m)
    logits = offsets[None, :] - tl.load(costs + rows[:, None] * m + columns, inside, 0.0) * _BITS
    peak = tl.max(logits, 1)
    terms = tl.exp2(logits - peak[:, None])
    total = tl.sum(terms, 1)
    return terms, total, (peak + tl.log2(total)) / -_BITS


@triton.jit
def _offsets(b: tl.tensor, g: tl.tensor, m: int, WIDTH: tl.constexpr) -> tl.tensor:
    """log₂(b · exp g), and −∞ beyond the last column."""
    columns = tl.arange(0, WIDTH)
    weights, potentials = tl.load(b + columns, columns < m, 0.0), tl.load(g + columns, columns < m)
    return tl.where(weights > _LEAST_WEIGHT, potentials * _BITS + tl.log2(weights), float("-inf"))


@triton.jit
def _sweep(
    costs: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    g: tl.tensor,
    sums: tl.tensor,
    first: int,
    last: int,
    m: int,
    symmetric: tl.tensor,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """For these rows, add each column's mass over its due to sums[:m], and ⟨a, f⟩ to sums[m]."""
    columns, offsets = tl.arange(0, WIDTH), _offsets(b, g, m, WIDTH)
    masses, levels = tl.zeros([ROWS, WIDTH], tl.float32), tl.zeros([ROWS], tl.float32)
    for start in range(first, last, ROWS):
        rows = start + tl.arange(0, ROWS)
        inside = rows < last
        weights = tl.load(a + rows, inside, 0.0)
        terms, total, f = _row_terms(costs, offsets, rows, last, m, WIDTH)
        masses += terms * (weights / total)[:, None]
        levels += weights * f
        if symmetric:  # A row then tells all about its column.
            ratio = tl.minimum(tl.exp(tl.load(g + rows, inside, 0.0) - f), _MOST_EXCESS)
            tl.store(sums + rows, (ratio * _ONE).to(tl.int64), inside)
    if symmetric == 0:
        due = tl.maximum(tl.load(b + columns, columns < m, 0.0), _LEAST_WEIGHT)
        shares = tl.minimum(tl.sum(masses, 0) / due, _MOST_EXCESS)
        tl.atomic_add(sums + columns, (shares * _ONE).to(tl.int64), columns < m, sem="relaxed")
        tl.atomic_add(sums + m, (tl.sum(levels, 0) * _ONE).to(tl.int64), sem="relaxed")


@triton.jit
def _anderson_mix(gram: tl.tensor, pulls: tl.tensor, valid: tl.tensor) -> tl.tensor:
    """The combination of the `valid` past changes that is closest to the step, by Gauss-Jordan."""
    slots = tl.arange(0, _MEMORY)
    diagonal = slots[:, None] == slots[None, :]
    ridged = tl.where(diagonal, gram * (1 + 1e-4) + 1e-30, gram)
    system = tl.where(valid[:, None] & valid[None, :], ridged, tl.where(diagonal, 1.0, 0.0))
    mix = tl.where(valid, pulls, 0.0)
    for k in range(_MEMORY):
        line = tl.sum(tl.where(slots[:, None] == k, system, 0.0), 0)
        pivot = tl.sum(tl.where(slots == k, line, 0.0), 0)
        column = tl.sum(tl.where(slots[None, :] == k, system, 0.0), 1)
        column = (column - tl.where(slots == k, 1.0, 0.0)) / pivot
        mix -= column * tl.sum(tl.where(slots == k, mix, 0.0), 0)
        system -= column[:, None] * line[None, :]
    return tl.where(tl.abs(mix) < 1e6, mix, 0.0)


@triton.jit
def _update(
    b: tl.tensor,
    g: tl.tensor,
    next_g: tl.tensor,
    sums: tl.tensor,
    work: tl.tensor,
    state: tl.tensor,
    m: int,
    symmetric: tl.tensor,
    tolerance: float,
    budget: int,
    CHUNK: tl.constexpr,
    ACCELERATED: tl.constexpr,
) -> None:
    """From the columns' sums to the next g. `next_g` gets that of the plain iteration."""
    slots, count = tl.arange(0, _MEMORY), tl.load(state + _COUNT).to(tl.int32)
    used = tl.load(state + _USED_SLOTS).to(tl.int32)
    slot, valid = (used + _MEMORY - 1) % _MEMORY, slots < used
    now, before = work + (count % 2) * 2 * m, work + (1 - count % 2) * 2 * m
    steps, targets = work + 4 * m, work + m * (4 + _MEMORY)
    errors, levels = tl.zeros([CHUNK], tl.float32), tl.zeros([CHUNK], tl.float32)
    longest = tl.zeros([CHUNK], tl.float32)
    products, pulls = tl.zeros([_MEMORY, CHUNK], tl.float32), tl.zeros([_MEMORY, CHUNK], tl.float32)
    for start in range(0, m, CHUNK):
        j = start + tl.arange(0, CHUNK)
        inside = j < m
        ratio = tl.maximum(tl.load(sums + j, inside, 0, volatile=True), 1).to(tl.float32) / _ONE
        weights, old = tl.load(b + j, inside, 0.0), tl.load(g + j, inside, 0.0)
        ratio = tl.where(weights > _LEAST_WEIGHT, ratio, 1.0)
        # Averaging damps the oscillation of a symmetric problem.
        step = -tl.log(ratio) * tl.where(symmetric, 0.5, 1.0)
        errors += weights * tl.abs(ratio - 1)
        levels += weights * old
        longest = tl.maximum(longest, tl.abs(step))
        if ACCELERATED:
            change = step - tl.load(before + j, inside, 0.0)
            moved = old + step - tl.load(before + m + j, inside, 0.0)
            tl.store(steps + slot * m + j, change, inside)
            tl.store(targets + slot * m + j, moved, inside)
            others = (valid & (slots != slot))[:, None] & inside[None, :]
            past = tl.load(steps + slots[:, None] * m + j[None, :], others, 0.0)
            past = tl.where((slots == slot)[:, None], change[None, :], past)
            products += past * (weights * change)[None, :]
            pulls += past * (weights * step)[None, :]
        tl.store(now + j, step, inside)
        tl.store(now + m + j, old + step, inside)
    residual = tl.sum(errors, 0)
    dual = tl.sum(levels, 0) + tl.load(sums + m, volatile=True).to(tl.float32) / _ONE
    # The residual hardly sees a column of little weight. A plain step sets its potential once the
    # sums resolve it, but a symmetric one goes only half the way.
    is_far = tl.max(longest, 0) > tl.where(symmetric, 10 * tolerance, 4.0)
    goes_on = ((residual > tolerance) | is_far) & (count + 1 < budget)
    if ACCELERATED:
        # A plain step never lowers the dual, so an extrapolation that did is taken back.
        worse = (used > 1) & (symmetric == 0) & (dual < tl.load(state + _DUAL) - 1e-3)
        square, row = slots[:, None] * _MEMORY + slots[None, :] + _GRAM, tl.sum(products, 1)
        gram = tl.where(slots[None, :] == slot, row[:, None], tl.load(state + square))
        gram = tl.where(slots[:, None] == slot, row[None, :], gram)
        mix = _anderson_mix(gram, tl.sum(pulls, 1), valid)
    tl.debug_barrier()
    for start in range(0, m, CHUNK):
        j = start + tl.arange(0, CHUNK)
        inside = j < m
        new = tl.load(now + m + j, inside, 0.0)
        tl.store(next_g + j, new, inside)
        if ACCELERATED:
            known = valid[:, None] & inside[None, :]
            past = tl.load(targets + slots[:, None] * m + j[None, :], known, 0.0)
            leap = tl.minimum(tl.maximum(tl.sum(mix[:, None] * past, 0), -3.0), 3.0)
            new = tl.where(worse, tl.load(before + m + j, inside, 0.0), new - leap)
        if goes_on:
            tl.store(g + j, new, inside)
        tl.store(sums + j, tl.zeros([CHUNK], tl.int64), inside)
    tl.store(sums + m, 0)
    tl.store(state + _COUNT, count + 1.0)
    tl.store(state + _DONE, tl.where(goes_on, 0.0, 1.0))
    tl.store(state + _RESIDUAL, residual)
    if ACCELERATED:
        tl.store(state + square, gram)
        tl.store(state + _DUAL, dual)
        tl.store(state + _USED_SLOTS, tl.where(worse, 0.0, used + 1.0))


@triton.jit(do_not_specialize=["symmetric_from", "rounds", "budget"])
def _iterate(
    costs: tl.tensor,  # (B, n, m)
    a: tl.tensor,
    b: tl.tensor,
    g: tl.tensor,
    next_g: tl.tensor,
    sums: tl.tensor,
    work: tl.tensor,
    state: tl.tensor,
    n: int,
    m: int,
    rows_each: int,
    symmetric_from: int,
    rounds: int,  # Iterations in this launch; above 1 only where a problem has one program.
    budget: int,
    tolerance: float,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    CHUNK: tl.constexpr,
    ACCELERATED: tl.constexpr,
) -> None:
    problem, first = tl.program_id(1).to(tl.int64), tl.program_id(0) * rows_each
    costs, a, b = costs + problem * n * m, a + problem * n, b + problem * m
    g, next_g, sums = g + problem * m, next_g + problem * m, sums + problem * (m + _SPARE_SUMS)
    work, state = work + problem * _WORK_ROWS * m, state + problem * _STATE_SIZE
    symmetric, last = problem >= symmetric_from, tl.minimum(first + rows_each, n)
    left = tl.where(tl.load(state + _DONE) == 0, rounds, 0)
    while left > 0:
        _sweep(costs, a, b, g, sums, first, last, m, symmetric, ROWS, WIDTH)
        tl.debug_barrier()
        arrived = tl.atomic_add(sums + m + 1, 1) + 1
        if arrived % tl.num_programs(0) == 0:
            _update(
                b, g, next_g, sums, work, state, m, symmetric, tolerance, budget, CHUNK, ACCELERATED
            )
        tl.debug_barrier()
        left = tl.where(tl.load(state + _DONE, volatile=True) == 0, left - 1, 0)


@triton.jit(do_not_specialize=["symmetric_from"])
def _finish(
    costs: tl.tensor,
    b: tl.tensor,
    g: tl.tensor,
    f: tl.tensor,
    shares: tl.tensor,  # (B, n, m): gets the plans' rows, each of which sums to 1.
    n: int,
    m: int,
    symmetric_from: int,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    problem, rows = tl.program_id(1).to(tl.int64), tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    costs, shares, g = costs + problem * n * m, shares + problem * n * m, g + problem * m
    columns, offsets = tl.arange(0, WIDTH)[None, :], _offsets(b + problem * m, g, m, WIDTH)
    terms, total, own = _row_terms(costs, offsets, rows, n, m, WIDTH)
    inside = (rows < n)[:, None] & (columns < m)
    tl.store(shares + rows[:, None] * m + columns, terms / total[:, None], inside)
    if problem >= symmetric_from:
        takes_part = tl.load(b + problem * m + rows, rows < n, 0.0) > _LEAST_WEIGHT
        own = tl.where(takes_part, (own + tl.load(g + rows, rows < n, 0.0)) / 2, own)
    tl.store(f + problem * n + rows, own, rows < n)


class GpuKernel(DenseKernel):
    """`resolves` says that float32 holds whole potentials finely enough for the tolerance."""

    steps_at_once = sys.maxsize

    def __init__(self, costs: Tensor, problem: Problem, resolves: bool) -> None:
        super().__init__(costs, problem)
        self.resolves = resolves

    def accelerate(
        self, start: Iterate | None, scale: float, tolerance: float, budget: int
    ) -> Iterate:
        if self.resolves and start is None and scale == 1:
            allowed = min(budget, STALLED_AFTER)
            found = self._whole(self.costs.amin(1), allowed, tolerance * _MARGIN, reads=True)
            if found.residual <= tolerance or self.may_restart:
                return found
        return super().accelerate(start, scale, tolerance, budget)

    def alternate(self, start: Iterate | None, steps: int, ends_on_rows: bool) -> Iterate:
        # From each of these starts every column gets some mass, as the sums need.
        costs, problem = self.costs, self.problem
        if problem.may_stop:
            assert problem.tolerance is not None
            return self._whole(costs.amin(1), steps, problem.tolerance * _MARGIN, reads=False)
        if start is not None:
            g = start.g
        elif problem.dense:  # A count's result depends on its start: here that of `DenseKernel`,
            g = (costs - costs.amin(2, keepdim=True)).amin(1)
        else:  # and here that of `SoftminKernel`.
            g = -(problem.a.log().unsqueeze(2) - costs).logsumexp(1)
        return self._whole(g, steps, None, reads=False)

    def _whole(self, g: Tensor, budget: int, tolerance: float | None, reads: bool) -> Iterate:
        """The whole solve in float32, from the potentials `g`."""
        given = self.costs.float(), self.problem.a.float(), self.problem.b.float()
        symmetric_from = self.symmetric_from if reads else len(g)
        solved = iterate(*given, g.float(), budget, tolerance, symmetric_from, reads)
        # In training, every point has weight.
        if not self.problem.dense and not (reads and self.problem.b.all()):
            solved = _with_weightless_columns(solved, *given)
        f, g, shares = (tensor.to(self.costs.dtype) for tensor in solved[:3])
        self.plan = Factored(self.problem.a, shares, torch.ones_like(g))
        return Iterate(f, g, solved.iterations, solved.residual)

    def _scalings(
        self, start: Iterate | None, scale: float, tolerance: float, budget: int
    ) -> tuple[Iterate, Tensor, Tensor]:
        """The launches get what the potentials leave of the costs, which is small where mass is.

        torch then checks their result in the costs' own type, and goes on if need be.
        """
        g = start.g if start else self.costs.amin(1) / scale
        g[self.symmetric_from :] = 0
        left = torch.add(g.neg().unsqueeze(1), self.costs, alpha=1 / scale)
        f = left.amin(2)
        given = left.sub_(f.unsqueeze(2)).float(), self.problem.a.float(), self.problem.b.float()
        del left
        limits = min(budget, STALLED_AFTER), max(tolerance * _MARGIN, _LEAST_RESIDUAL)
        solved = iterate(*given, torch.zeros_like(given[2]), *limits, self.symmetric_from, True)
        solved = _with_weightless_columns(solved, *given)
        near = Iterate(f + solved.f, g + solved.g, solved.iterations, solved.residual)
        del given, solved
        held = self._fill(near, scale)
        found = self._iterate(tolerance, max(1, budget - near.iterations), read_every=1)
        return found._replace(iterations=near.iterations + found.iterations - 1), *held


class Solved(NamedTuple):
    """What the launches give."""

    f: Tensor
    g: Tensor
    shares: Tensor  # (B, n, m): where each row's mass goes.
    iterations: int
    residual: float  # NaN unless it was read.


def iterate(
    costs: Tensor,
    a: Tensor,
    b: Tensor,
    g: Tensor,
    budget: int,
    tolerance: float | None,
    symmetric_from: int,
    reads: bool,
) -> Solved:
    """Scale the rows of float32 problems at most `budget` times, and the columns in between.

    Args:
        costs: (B, n, m).
        a: The rows' weights, (B, n).
        b: The columns' weights, (B, m).
        g: The columns' potentials to start from, which are overwritten.
        budget: The most iterations.
        tolerance: The residual at which a problem stops. None makes all the iterations, and
            without Anderson's acceleration.
        symmetric_from: The problems from this one on are of a cloud against itself.
        reads: Whether the host may ask the device if all have stopped.
    """
    costs, a, b, g = (tensor.contiguous() for tensor in (costs, a, b, g))
    count, n, m = costs.shape
    width = max(16, triton.next_power_of_2(m))
    rows, warps = max(1, 4096 // width), min(16, max(4, width // 512))
    each = _rows_for_a_program(min(count, symmetric_from) or count, n, m, rows)
    sums = costs.new_zeros(count, m + _SPARE_SUMS.value, dtype=torch.int64)
    work = costs.new_empty(count, _WORK_ROWS.value, m)
    state = costs.new_zeros(count, _STATE_SIZE.value)
    f, next_g, shares = torch.empty_like(a), torch.empty_like(b), torch.empty_like(costs)

    accelerated = tolerance is not None
    sweeps = budget if accelerated else budget - 1  # `_finish` scales the rows once more.
    launches, rounds = (min(1, sweeps), sweeps) if each >= n else (sweeps, 1)
    tensors = costs, a, b, g, next_g, sums, work, state
    goal = -1.0 if tolerance is None else float(tolerance)
    numbers = n, m, each, symmetric_from, rounds, budget, goal
    constants = rows, width, min(width, 64 * warps), accelerated
    options = {"num_warps": warps, "enable_fp_fusion": True}
    iterations, residual = budget, math.nan
    with torch.cuda.device_of(costs):
        launch = _iterate[triton.cdiv(n, each), count]
        for done in range(1, launches + 1):
            launch(*tensors, *numbers, *constants, **options)
            if reads and (done % _READ_EVERY == 0 or done == launches):
                report = state.cpu().numpy()
                iterations = int(report[:, _COUNT.value].max())
                residual = float(report[:, _RESIDUAL.value].max())
                if report[:, _DONE.value].all():
                    break
        finish = _finish[triton.cdiv(n, rows), count]
        finish(costs, b, g, f, shares, n, m, symmetric_from, rows, width, **options)
    return Solved(f, next_g if accelerated else g, shares, iterations, residual)


def _rows_for_a_program(problems: int, n: int, m: int, rows_at_once: int) -> int:
    """Enough programs to fill an H100, but none with so few rows that the atomics would count."""
    if n * m <= 128 * 128 or (problems >= 96 and n * m <= 512 * 512):
        return n
    programs = max(1, (528 if m <= 2048 else 264) // problems)
    return max(min(n, 16), rows_at_once * triton.cdiv(triton.cdiv(n, rows_at_once), programs))


def _with_weightless_columns(solved: Solved, costs: Tensor, a: Tensor, b: Tensor) -> Solved:
    """They get the potential at which a little weight would be served."""
    prices = -((a.log() + solved.f).unsqueeze(2) - costs).logsumexp(1)
    return solved._replace(g=torch.where(b > _LEAST_WEIGHT.value, solved.g, prices))


def try_out(device: torch.device) -> None:
    """Compile and launch the kernels, in a size that several defaults need anyway."""
    costs = torch.zeros(1, 256, 256, dtype=torch.float32, device=device)
    weights = torch.full_like(costs[:, 0], 1 / 256)
    iterate(costs, weights, weights, torch.zeros_like(weights), 2, None, 1, reads=False)
