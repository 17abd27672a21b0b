"""Sinkhorn on dense costs, in units of ε: annealing, absorption and a Newton finish."""

import math

import torch
from torch import Tensor

from wgan._runtime.device import float64_device
from wgan.transport._problem import Problem
from wgan.transport._solvers.plans import Factored
from wgan.transport._solvers.scaling import (
    ABSORB_EVERY,
    EXPONENT_LIMIT,
    NEWTON_AFTER,
    Iterate,
    annealing,
    dense_sweep,
    iterate,
)

_CACHED_ENTRIES = 512 * 512  # A larger kernel is worth all threads, which torch has at hand.
_NEWTON_MAX_COLUMNS = 2048
_GPU_MARGIN = 0.5  # Of the tolerance, which keeps the kernel's gradients as exact as a CPU's.
_GPU_FLOOR = 2e-6  # The least residual that it reaches.


def solve_dense(
    costs: Tensor, a: Tensor, b: Tensor, tolerance: float, budget: int, spread: float, on_gpu: bool
) -> tuple[Iterate, Factored]:
    """Iterate at most `budget` times. `spread` bounds the range of the costs."""
    run = _run_on_gpu if on_gpu else _run
    kernel, used, unit = costs.new_empty(costs.shape), 0, 1.0
    held: tuple[Tensor, Tensor] | None = None  # The potentials, over `unit`.
    for scale, goal in annealing(spread, tolerance):
        if held is not None:
            held = held[0] * (unit / scale), held[1] * (unit / scale)
        stage_start, unit = used, scale
        while True:
            allowed = max(1, min(budget - used, NEWTON_AFTER))
            found, f, absorbed = run(costs, kernel, held, scale, a, b, False, goal, allowed)
            used += found.iterations
            held = f, g = f + found.log_u, absorbed + found.log_v
            if (found.settled and found.residual <= goal) or used >= budget:
                break
            stalled = used - stage_start >= NEWTON_AFTER
            if stalled and costs.shape[-1] <= _NEWTON_MAX_COLUMNS:
                columns = (a * found.log_u.exp()).unsqueeze(1).bmm(kernel).squeeze(1)
                errors = (b * (columns * found.log_v.exp() - 1).abs()).sum(1)
                slow = ~(errors <= goal / 2) | (errors == errors.max())
                f[slow], g[slow], steps = _newton(
                    costs[slow], a[slow], b[slow], g[slow], scale, goal / 2
                )
                used += steps
        if used >= budget:
            break
    plan = Factored(a * found.log_u.exp(), kernel, b * found.log_v.exp())
    # The residual hardly sees a column of little weight, so its potential is set exactly.
    g = absorbed - plan.left.unsqueeze(1).bmm(kernel).squeeze(1).log()
    if unit != 1:
        return Iterate(f * unit, g * unit, used, found.residual, settled=False), plan
    return Iterate(f, g, used, found.residual, found.settled), plan


def solve_fixed(costs: Tensor, a: Tensor, b: Tensor, iterations: int) -> tuple[Iterate, Factored]:
    """Scale the rows so many times, and the columns in between. Nothing is read from the device."""
    if _compiles(costs) and costs[0].numel() <= _CACHED_ENTRIES:
        from wgan.transport._solvers.sweeps_cpu import count_compiled

        f, g, *factors = count_compiled(costs, a, b, iterations)
        return Iterate(f, g, iterations, math.nan, settled=True), Factored(*factors)
    kernel, f = torch.empty_like(costs), costs.amin(2)
    g = _fill_kernel(kernel, costs, f, None, 1.0)
    a, b = a.unsqueeze(1), b.unsqueeze(1)
    right, columns = b, torch.ones_like(b)
    for iteration in range(1, iterations + 1):
        rows = right.bmm(kernel.mT)
        left = a / rows
        if iteration == iterations:
            break
        columns = left.bmm(kernel)
        right = b / columns
        if iteration % ABSORB_EVERY == 0:
            f, g = f - rows.log().squeeze(1), g - columns.log().squeeze(1)
            _fill_kernel(kernel, costs, f, g, 1.0)
            right, columns = b, torch.ones_like(b)
    f, g = f - rows.log().squeeze(1), g - columns.log().squeeze(1)
    plan = Factored(left.squeeze(1), kernel, right.squeeze(1))
    return Iterate(f, g, iterations, math.nan, settled=True), plan


def solve_symmetric(
    costs: Tensor, a: Tensor, tolerance: float, budget: int, on_gpu: bool
) -> tuple[Iterate, Factored]:
    """Clouds against themselves, for symmetric costs. Overwrites `costs`.

    The zero diagonal keeps the scalings within the range of the weights, so nothing is absorbed.
    """
    costs.diagonal(dim1=1, dim2=2).zero_()
    kernel = costs = costs.contiguous()
    run = _run_on_gpu if on_gpu else _run
    found, held, _ = run(costs, kernel, None, 1.0, a, a, True, tolerance, budget)
    f = (found.log_u + found.log_v).div_(2).add_(held)
    plan = Factored(a * found.log_u.exp(), kernel, a * found.log_v.exp())
    return found._replace(log_u=f, log_v=f), plan


def solve_on_gpu(costs: Tensor, problem: Problem, symmetric_from: int) -> tuple[Iterate, Factored]:
    """The whole solve in the GPU's kernel, in float32."""
    from wgan.transport._solvers import dense_gpu

    assert problem.tolerance is not None
    single, a, b = costs.float(), problem.a.float(), problem.b.float()
    budget = problem.iterations or min(problem.max_iterations, NEWTON_AFTER)
    # From each of these starts every column gets some mass, as the kernel's sums need.
    if problem.iterations is None or problem.may_stop:
        tolerance, g = problem.tolerance * _GPU_MARGIN, single.amin(1)
    elif problem.dense:  # A count's result depends on its start: here that of `solve_fixed`,
        tolerance, g = None, (single - single.amin(2, keepdim=True)).amin(1)
    else:  # and here that of `solve_counted`.
        tolerance, g = None, -(a.log().unsqueeze(2) - single).logsumexp(1)
    reads = problem.iterations is None
    symmetric_from = symmetric_from if reads else len(costs)
    solved = dense_gpu.iterate(single, a, b, g, budget, tolerance, symmetric_from, reads)
    if not problem.dense and not (reads and b.all()):  # In training, every point has weight.
        solved = dense_gpu.with_weightless_columns(solved, single, a, b)
    f, g, shares = (tensor.to(costs.dtype) for tensor in solved[:3])
    found = Iterate(f, g, solved.iterations, solved.residual, settled=True)
    return found, Factored(problem.a, shares, torch.ones_like(g))


def _compiles(costs: Tensor) -> bool:
    return costs.is_cpu


def _fill_kernel(
    kernel: Tensor, costs: Tensor, f: Tensor, g: Tensor | None, scale: float
) -> Tensor:
    """Write exp(f ⊕ g − C / scale). A missing g is chosen so that each column peaks at 1."""
    torch.add(f.unsqueeze(2), costs, alpha=-1 / scale, out=kernel)
    g = kernel.amax(1).neg_() if g is None else g
    kernel.add_(g.unsqueeze(1)).clamp_(-EXPONENT_LIMIT, EXPONENT_LIMIT).exp_()
    return g


def _run(
    costs: Tensor,
    kernel: Tensor,
    potentials: tuple[Tensor, Tensor] | None,
    scale: float,
    a: Tensor,
    b: Tensor,
    symmetric: bool,
    tolerance: float,
    budget: int,
) -> tuple[Iterate, Tensor, Tensor]:
    """Fill the kernel and iterate. With the scalings come the potentials that the kernel holds."""
    if _compiles(costs):
        from wgan.transport._solvers.scaling_cpu import iterate_compiled

        return iterate_compiled(
            costs, kernel, potentials, scale, a, b, symmetric, tolerance, budget
        )
    if symmetric:
        potentials = torch.zeros_like(a), torch.zeros_like(b)
    f, g = potentials or (costs.amin(2) / scale, None)
    g = _fill_kernel(kernel, costs, f, g, scale)
    return iterate(dense_sweep(kernel, a, b, symmetric), a, b, symmetric, tolerance, budget), f, g


def _run_on_gpu(
    costs: Tensor,
    kernel: Tensor,
    potentials: tuple[Tensor, Tensor] | None,
    scale: float,
    a: Tensor,
    b: Tensor,
    symmetric: bool,
    tolerance: float,
    budget: int,
) -> tuple[Iterate, Tensor, Tensor]:
    """As `_run`, where whole potentials need more digits than the GPU's kernel has.

    It gets what the potentials leave of the costs, which is small wherever there is mass. torch
    then checks its result in the costs' own type, and goes on if need be.
    """
    from wgan.transport._solvers import dense_gpu

    g = costs.amin(1) / scale if potentials is None else potentials[1]
    left = torch.add(g.neg().unsqueeze(1), costs, alpha=1 / scale)
    f = left.amin(2)
    single = left.sub_(f.unsqueeze(2)).float()
    del left
    goal, symmetric_from = max(tolerance * _GPU_MARGIN, _GPU_FLOOR), 0 if symmetric else len(a)
    start, allowed = torch.zeros_like(single[:, 0]), min(budget, NEWTON_AFTER)
    given = single, a.float(), b.float()
    solved = dense_gpu.iterate(*given, start, allowed, goal, symmetric_from, reads=True)
    solved = dense_gpu.with_weightless_columns(solved, *given)
    f, g, used = f + solved.f, g + solved.g, solved.iterations
    del single, given, solved
    _fill_kernel(kernel, costs, f, g, scale)
    sweep, rest = dense_sweep(kernel, a, b, symmetric), max(1, budget - used)
    found = iterate(sweep, a, b, symmetric, tolerance, rest, sync_every=1)
    return found._replace(iterations=used + found.iterations - 1), f, g


def _newton(
    costs: Tensor, a: Tensor, b: Tensor, g: Tensor, scale: float, tolerance: float
) -> tuple[Tensor, Tensor, int]:
    """Damped Newton ascent of the semi-dual, for nearly sparse plans on which sweeps crawl."""
    like = costs
    device = float64_device(costs.device)
    costs, a, b, g = (tensor.to(device).double() for tensor in (costs, a, b, g))
    a, b = a / a.sum(-1, keepdim=True), b / b.sum(-1, keepdim=True)

    def evaluate(log_v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits = (log_v + b.log())[:, None] - costs / scale
        log_u = -logits.logsumexp(-1)
        rows = (logits + log_u[..., None]).clamp(min=-200).exp()
        return (a * log_u).sum() + (b * log_v).sum(), log_u, rows

    log_v, damping, steps = g, 1e-2, 0
    dual, log_u, rows = evaluate(log_v)
    while steps < 50:
        steps += 1
        plan = a[..., None] * rows
        gradient = b - plan.sum(-2)
        error = float(gradient.abs().sum(-1).max())
        if error <= tolerance:
            break
        diagonal = plan.sum(-2) + (damping * error + 1e-12) * (b + 1e-12)
        hessian = torch.diag_embed(diagonal) - rows.mT @ plan
        trial = log_v + torch.linalg.solve_ex(hessian, gradient)[0]
        outcome = evaluate(trial)
        if outcome[0] >= dual - 1e-14 * (1 + dual.abs()):
            log_v, (dual, log_u, rows), damping = trial, outcome, damping / 3
        else:
            damping *= 10
    return log_u.to(like), log_v.to(like), steps
