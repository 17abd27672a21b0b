"""The default settings on points.

ring      the bare command: its wall time, and its samples against the true law
mixtures  gaussians8 and gaussians25 over three seeds and after one step, and an array of clusters
pot       the setting of POT's gallery example, scored like the ring
"""

import shutil
import time
from pathlib import Path

import numpy as np
from _shared import meta, parser, show, train
from scipy import stats

import wgan
from wgan._kinds._points import mode_metrics
from wgan.data import Toy


def ring(run: Path, *overrides: str) -> None:
    shutil.rmtree(run, ignore_errors=True)
    start = time.perf_counter()
    train(run, *overrides)
    seconds, (x, y) = time.perf_counter() - start, wgan.load(run).sample(20_000).T
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    figures = {
        "wall seconds": seconds,
        "% at radius < 0.6": 100 * (radius < 0.6).mean(),
        "KS radius": stats.kstest(radius, stats.rice(10, scale=0.1).cdf).statistic,
        "KS angle": stats.kstest(angle, stats.uniform(-np.pi, 2 * np.pi).cdf).statistic,
    }
    show(run.name, figures)


def mixtures(runs: Path) -> None:
    for name in ("gaussians8", "gaussians25"):
        modes = Toy(name).load().modes
        for seed in range(3):
            run = train(
                runs / f"{name}-{seed}", f"data={name}", f"seed={seed}", "log.gallery=false"
            )
            figures = mode_metrics(wgan.load(run).sample(20_000), *modes)
            show(run.name, figures | {"seconds": meta(run)["seconds"]})
        run = train(runs / f"{name}-one-step", f"data={name}", "train.steps=1", "log.gallery=false")
        show(run.name, mode_metrics(wgan.load(run).sample(20_000), *modes))
    rng, sigma = np.random.default_rng(0), 3.0
    centres, due = rng.uniform(-200, 200, (12, 2)) + 5000, np.geomspace(1, 0.01, 12)
    due /= due.sum()
    points = centres[rng.choice(12, 20_000, p=due)] + sigma * rng.standard_normal((20_000, 2))
    np.save(runs / "clusters.npy", points)
    run = train(
        runs / "clusters", "data=array", f"data.path={runs / 'clusters.npy'}", "log.gallery=false"
    )
    figures = mode_metrics(wgan.load(run).sample(50_000), centres, sigma, due)
    show(f"12 clusters, the rarest {due[-1]:.2%}", figures | {"seconds": meta(run)["seconds"]})


def main() -> None:
    options = parser(__doc__, ["ring", "mixtures", "pot"]).parse_args()
    if "ring" in options.parts:
        ring(options.runs / "ring")
        ring(options.runs / "ring-after-one-step", "train.steps=1", "log.gallery=false")
    if "pot" in options.parts:
        ring(options.runs / "pot-example", "experiment=pot_example", "log.gallery=false")
    if "mixtures" in options.parts:
        mixtures(options.runs)


if __name__ == "__main__":
    main()
