"""Time value plus gradient in float32 beside GeomLoss and POT, and measure each one's error.

Needs the `benchmark` extra and Fashion-MNIST. Contenders take turns, and the fastest turn counts.
"""

import argparse
import gzip
import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import ot
import torch
from torch import Tensor

from wgan.transport import emd, sinkhorn_divergence

Loss = Callable[[Tensor, Tensor], Tensor]


def ring(n: int) -> Tensor:
    angle = 2 * math.pi * torch.rand(n)
    return torch.stack([angle.cos(), angle.sin()], 1) + 0.1 * torch.randn(n, 2)


def clouds(n: int, fashion: Path) -> dict[str, tuple[Tensor, Tensor]]:
    torch.manual_seed(n)
    pairs = {
        "ring-ring": (ring(n), ring(n)),
        "blob-ring": (0.1 * torch.randn(n, 2), ring(n)),
        "gauss-64": (torch.randn(n, 64), torch.randn(n, 64)),
    }
    if fashion.exists():
        with gzip.open(fashion) as file:
            pixels = np.frombuffer(file.read(16 + 2 * n * 784), np.uint8, offset=16)
        x, y = torch.tensor(pixels / 255, dtype=torch.float32).view(2, n, 784)
        pairs["fashion"] = x, y
    else:
        print(f"{fashion} is missing, so the Fashion-MNIST cases are left out.")
    return pairs


def differentiate(loss: Loss, x: Tensor, y: Tensor) -> tuple[float, Tensor]:
    x = x.detach().requires_grad_()
    value = loss(x, y)
    grad = torch.autograd.grad(value, x)[0].cpu() if value.requires_grad else x
    return float(value.detach()), grad


def race(losses: dict[str, Loss], x: Tensor, y: Tensor, turns: int) -> dict[str, float]:
    best = dict.fromkeys(losses, math.inf)
    for _ in range(turns):
        for name, loss in losses.items():
            start = time.perf_counter()
            differentiate(loss, x, y)
            best[name] = min(best[name], 1e3 * (time.perf_counter() - start))
    return best


def reference_gradient(x: Tensor, y: Tensor, epsilon: float) -> Tensor:
    """L-BFGS on the float64 semi-dual, to a marginal error of 1e-6. It shares no code with wgan."""

    def barycentres(y: Tensor) -> Tensor:
        kernel = (-torch.cdist(x, y).square() / epsilon).softmax(1)
        log_v = -kernel.sum(0).log()
        optimiser = torch.optim.LBFGS([log_v], 1, 50, None, 0, 0, 20, "strong_wolfe")

        def negative_dual() -> Tensor:
            sums = kernel @ log_v.exp()
            log_v.grad = log_v.exp() * (sums.reciprocal() @ kernel) - 1
            return sums.log().sum() - log_v.sum()

        for _ in range(40):
            optimiser.step(negative_dual)
            plan = (kernel.log() + log_v).softmax(1)
            if (plan.sum(0) - 1).abs().mean() < 1e-6:
                return plan @ y
        raise RuntimeError("The reference did not converge.")

    x, y = x.double(), y.double()
    return (2 * (barycentres(x) - barycentres(y)) / len(x)).cpu()


def geomloss(epsilon: float) -> Loss:
    """It halves the cost, so its ε = blur² is half of ours, and so is its value."""
    from geomloss import SamplesLoss

    peer = SamplesLoss(blur=(epsilon / 2) ** 0.5, backend="tensorized")
    return lambda x, y: 2 * peer(x, y).sum()


def pot_divergence(x: Tensor, y: Tensor, epsilon: float) -> Tensor:
    def term(x: Tensor, y: Tensor) -> Tensor:
        costs, weights = ot.dist(x, y), torch.full_like(x[:, 0], 1 / len(x))
        with torch.no_grad():  # POT's fastest route: a fixed plan, at a reachable tolerance.
            plan = ot.sinkhorn(weights, weights, costs, epsilon, stopThr=1e-4 / len(x) ** 0.5)
        return (plan * costs).sum()

    return term(x, y) - (term(x, x) + term(y, y)) / 2


def cost_matrices(x: Tensor, y: Tensor) -> Tensor:
    with torch.no_grad():
        pairs = (x, y), (x, x), (y, y)
        return sum((ot.dist(left, right)[0, 0] for left, right in pairs), x.new_zeros(()))


def sinkhorn_case(x: Tensor, y: Tensor, share: float, turns: int) -> dict[str, float]:
    epsilon = share * float(torch.cdist(x, y).square().mean())
    losses: dict[str, Loss] = {
        "wgan": partial(sinkhorn_divergence, epsilon=epsilon),
        "GeomLoss": geomloss(epsilon),
        "POT": partial(pot_divergence, epsilon=epsilon),
    }
    figures = against_peers(losses, x, y, reference_gradient(x, y, epsilon), turns)
    times = race({"wgan": losses["wgan"], "costs": cost_matrices}, x, y, turns)
    return figures | {"wgan / costs": times["wgan"] / times["costs"]}


def against_peers(
    losses: dict[str, Loss], x: Tensor, y: Tensor, truth: Tensor, turns: int
) -> dict[str, float]:
    errors, first_times = {}, {}
    for name, loss in losses.items():
        start = time.perf_counter()
        grad = differentiate(loss, x, y)[1]
        first_times[name] = 1e3 * (time.perf_counter() - start)
        errors[f"{name} error %"] = float(100 * (grad - truth).norm() / truth.norm())
    if first_times.get("POT", 0) > 200:  # One turn tells enough.
        losses = {name: loss for name, loss in losses.items() if name != "POT"}
    times = first_times | race(losses, x, y, turns)
    ratios = {f"{name} / wgan": times[name] / times["wgan"] for name in times if name != "wgan"}
    return {"wgan ms": times["wgan"], **ratios, **errors}


def emd_case(x: Tensor, y: Tensor, turns: int) -> dict[str, float]:
    def peer(x: Tensor, y: Tensor) -> Tensor:
        weights = torch.full_like(x[:, 0], 1 / len(x))
        return ot.emd2(weights, weights, ot.dist(x, y), numItermax=10**8)

    truth = float(peer(x.double(), y.double()))
    error = abs(float(emd(x.double(), y.double())) / truth - 1)
    times = race({"wgan": emd, "POT": peer}, x, y, turns)
    return {"wgan ms": times["wgan"], "POT / wgan": times["POT"] / times["wgan"], "error": error}


def batch_case(x: Tensor, y: Tensor, share: float, turns: int) -> dict[str, float]:
    epsilon = share * float(torch.cdist(x, y).square().mean())

    def pot(x: Tensor, y: Tensor) -> Tensor:
        def term(x: Tensor, y: Tensor) -> Tensor:
            tolerance = 1e-4 / x.shape[1] ** 0.5
            costs = ot.batch.dist_batch(x, y)
            with torch.no_grad():  # As for a single problem.
                plan = ot.batch.solve_batch(costs, epsilon, tol=tolerance, method="sinkhorn").plan
            return (plan * costs).sum()

        return term(x, y) - (term(x, x) + term(y, y)) / 2

    losses: dict[str, Loss] = {
        "wgan": lambda x, y: sinkhorn_divergence(x, y, epsilon=epsilon).sum(),
        "GeomLoss": geomloss(epsilon),
        "POT": pot,
    }
    truth = torch.stack([reference_gradient(*pair, epsilon) for pair in zip(x, y, strict=True)])
    return against_peers(losses, x, y, truth, turns)


def exact_batch_case(x: Tensor, y: Tensor, turns: int) -> dict[str, float]:
    losses: dict[str, Loss] = {
        "batch": lambda x, y: emd(x, y).sum(),
        "loop": lambda x, y: sum(map(emd, x, y), x.new_zeros(())),
    }
    times = race(losses, x, y, turns)
    return {"wgan ms": times["batch"], "loop / batch": times["loop"] / times["batch"]}


def report(title: str, rows: dict[str, dict[str, float]]) -> None:
    columns = list(next(iter(rows.values())))
    summaries = {"geometric mean": geometric_mean, "lowest": min, "highest": max}
    values = {key: [max(row[key], 1e-18) for row in rows.values()] for key in columns}
    rows = rows | {
        name: {key: of(values[key]) for key in columns} for name, of in summaries.items()
    }
    print(f"\n{title:28}" + "".join(f"{key:>18}" for key in columns))
    for name, row in rows.items():
        print(f"{name:28}" + "".join(f"{row[key]:18.3g}" for key in columns), flush=True)


def single_problems(options: argparse.Namespace) -> None:
    entropic, exact = {}, {}
    for n in options.sizes:
        turns = max(3, 2048 // n)
        for name, pair in clouds(n, options.fashion).items():
            x, y = (points.to(options.device) for points in pair)
            for share in (0.05, 0.01) if "sinkhorn" in options.only else ():
                entropic[f"{name} {n} {share:.0%}"] = sinkhorn_case(x, y, share, turns)
            if "emd" in options.only:
                exact[f"{name} {n}"] = emd_case(x, y, turns)
    for title, rows in (("sinkhorn_divergence", entropic), ("emd", exact)):
        if rows:
            report(title, rows)


def batches(options: argparse.Namespace) -> None:
    for count, n in ((48, 96), (8, 1024)):
        entropic, exact, turns = {}, {}, max(3, 1024 // n)
        for name, pair in clouds(count * n, options.fashion).items():
            x, y = (points.to(options.device).view(count, n, -1) for points in pair)
            for share in (0.05, 0.01):
                entropic[f"{name} {share:.0%}"] = batch_case(x, y, share, turns)
            exact[name] = exact_batch_case(x, y, turns)
        report(f"divergence, {count}×{n}", entropic)
        report(f"emd, {count}×{n}", exact)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[256, 512, 1024, 2048])
    parts = ["sinkhorn", "emd", "batches"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--device", default="cpu")
    default = "/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz"
    parser.add_argument("--fashion", type=Path, default=Path(default))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    single_problems(options)
    if "batches" in options.only:
        batches(options)


if __name__ == "__main__":
    main()
