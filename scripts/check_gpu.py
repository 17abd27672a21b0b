"""Check a CUDA machine.

tests    those that need a GPU
solvers  torch and the Triton kernel beside GeomLoss, and flash-sinkhorn if it is installed
steps    the default image step, as a CUDA graph, and in the checkout --release; flat GPU memory
kinds    a step of every kind of data, with its time and peak memory, and its evaluation
volume   volumes from one made-up section, for --minutes
cifar    experiment=gpu_images beside wgan_gp, for --minutes each (needs --cifar)
"""

import argparse
import importlib.util
import subprocess
import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path

import numpy as np
import torch
from _shared import ROOT, logged, meta, show, step_seconds, timed_run, train
from scipy.ndimage import gaussian_filter

import wgan
from wgan._app.run import DEFAULT_NETWORK
from wgan.transport import sinkhorn_divergence


def tests(options: argparse.Namespace, scratch: Path) -> None:
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "tests/test_gpu.py"], cwd=ROOT, check=True
    )


def solvers(options: argparse.Namespace, scratch: Path) -> None:
    from benchmark_transport import Loss, against_peers, geomloss, reference_gradient

    for n in options.sizes:
        x, y = torch.randn(2, n, 64, device=options.device)
        epsilon = 0.05 * 2 * 64
        ours = partial(sinkhorn_divergence, epsilon=epsilon)
        losses: dict[str, Loss] = {"wgan": ours, "GeomLoss": geomloss(epsilon)}
        if x.is_cuda:
            losses["wgan, triton"] = partial(ours, backend="triton")
        if x.is_cuda and importlib.util.find_spec("flash_sinkhorn"):
            from flash_sinkhorn import SamplesLoss

            losses["flash-sinkhorn"] = SamplesLoss(blur=epsilon**0.5, debias=True)
        truth = reference_gradient(x, y, epsilon)
        show(f"{n:,} points", against_peers(losses, x, y, truth, turns=5))


def steps(options: argparse.Namespace, scratch: Path) -> None:
    pixels = np.random.default_rng(0).integers(0, 256, (20_000, 28, 28), np.uint8)
    np.save(scratch / "noise.npy", pixels)
    data = "data=images", f"data.path={scratch / 'noise.npy'}", f"device={options.device}"
    runs = {
        "default": timed_run(ROOT, scratch / "default", *data),
        "graph": timed_run(ROOT, scratch / "graph", *data, "train.cuda_graph=true"),
    }
    if options.release:
        runs["release"] = timed_run(options.release, scratch / "release", *data)
    show("ms a step", {name: 1e3 * step_seconds(run) for name, run in runs.items()})
    key = "memory/rss_bytes" if options.device == "cpu" else "memory/gpu_allocated_bytes"
    for name in ("default", "graph"):
        _, early, *_, late = map(max, np.array_split(logged(runs[name], key), 4))
        show(f"{key}, {name}", {"second quarter": early, "last quarter": late})
        if late > 1.02 * early:
            raise RuntimeError("Memory grows.")


def kinds(options: argparse.Namespace, scratch: Path) -> None:
    from count_launches import defaults

    key = "memory/rss_bytes" if options.device == "cpu" else "memory/gpu_peak_bytes"
    with defaults() as cases:
        for index, (name, data) in enumerate(cases.items()):
            run = train(
                scratch / str(index),
                *data,
                f"device={options.device}",
                "train.steps=30",
                "log.gallery=false",
            )
            wgan.load(run, device=options.device).evaluate(16, network=None)
            show(
                name, {"ms a step": 1e3 * step_seconds(run), "peak MB": max(logged(run, key)) / 1e6}
            )


def volume(options: argparse.Namespace, scratch: Path) -> None:
    noise = np.random.default_rng(0).normal(size=(3, 400, 400))
    np.save(scratch / "section.npy", gaussian_filter(noise, (0, 2, 2)).argmax(0))
    data = (
        "data=fields",
        f"data.path={scratch / 'section.npy'}",
        "data.window=32",
        "data.volume=true",
    )
    run = train(
        scratch / "run", *data, f"device={options.device}", f"train.minutes={options.minutes}"
    )
    metrics = wgan.load(run, device=options.device).evaluate(64)["metrics"]
    show("volume", {"steps": meta(run)["steps"]} | {k: v["value"] for k, v in metrics.items()})


def cifar(options: argparse.Namespace, scratch: Path) -> None:
    if not options.cifar:
        print("Left out, without --cifar.")
        return
    source, test = options.cifar
    shared = ["experiment=gpu_images", f"data.path={source.resolve()}", f"device={options.device}"]
    shared += [f"train.minutes={options.minutes}", "log.gallery=false", *options.overrides]
    for objective in ("critic_drift", "wgan_gp"):
        rival = ["generator=resnet", "train.batch_size=64"] * (objective == "wgan_gp")
        run = train(scratch / objective, f"objective={objective}", *rival, *shared)
        loaded = wgan.load(run, device=options.device)
        metrics = loaded.evaluate(2000, against=test, network=options.network)["metrics"]
        show(objective, {"steps": meta(run)["steps"]} | {k: v["value"] for k, v in metrics.items()})


def main() -> None:
    parts = {part.__name__: part for part in (tests, solvers, steps, kinds, volume, cifar)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--release", type=Path, help="a checkout to compare the step with")
    parser.add_argument("--cifar", type=Path, nargs=2, metavar=("TRAIN", "TEST"))
    parser.add_argument("--network", default=DEFAULT_NETWORK, help="that scores CIFAR-10")
    parser.add_argument("--overrides", nargs="+", default=[], help="for the runs on CIFAR-10")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1024, 10_000])
    parser.add_argument("--device", default="cuda", help="cpu rehearses the script")
    options, failed = parser.parse_args(), []
    if options.device != "cpu" and not torch.cuda.is_available():
        sys.exit("torch sees no CUDA device.")
    machine = "CPU" if options.device == "cpu" else torch.cuda.get_device_name()
    for name in options.only:
        print(f"== {name}: {machine}, torch {torch.__version__}", flush=True)
        try:
            with tempfile.TemporaryDirectory() as scratch:
                parts[name](options, Path(scratch))
        except Exception:  # The other parts still have something to tell.
            traceback.print_exc()
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
