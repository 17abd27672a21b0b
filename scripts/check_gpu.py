"""Check a CUDA machine in a few minutes.

tests       those that need a GPU; in four processes, if pytest-xdist is installed
steps       each default's step, beside the same without a graph, or beside the checkout --release
bare        the bare command, from its start to its gallery
divergence  value and gradient, beside torch's path, and GeomLoss and flash-sinkhorn if installed

`--device cpu` rehearses it, on fewer steps and points.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path

import _step_times
import torch
from _shared import ROOT, meta, show, train
from benchmark_transport import Loss, against_peers, geomloss, reference_gradient, report, ring
from torch import Tensor

from wgan.transport import sinkhorn_divergence

# Points and dimensions; in two, they lie on a ring.
CLOUDS = (256, 2), (1024, 2), (4096, 2), (1024, 64), (1024, 1024), (10_000, 64), (8192, 1024)


def tests() -> None:
    workers = ["-n", "4"] * bool(importlib.util.find_spec("xdist") and not rehearsing)
    words = [sys.executable, "-m", "pytest", "-q", *workers, "tests/test_gpu.py"]
    subprocess.run(words, cwd=ROOT, check=True, env=os.environ | {"OMP_NUM_THREADS": "2"})


def steps() -> None:
    device, (few, many) = f"device={options.device}", (1, 1) if rehearsing else (20, 200)
    if options.release:
        words = [sys.executable, _step_times.__file__, str(few), device]
        printed = subprocess.check_output(words, env=os.environ | {"PYTHONPATH": options.release})
        other, others = "release", json.loads(printed)
    else:
        other, others = "no graph", _step_times.of_all(few, device, "train.cuda_graph=false")
    rows = {
        name: {f"{other} ms": others[name], "default ms": ms, "times faster": others[name] / ms}
        for name, ms in _step_times.of_all(many, device).items()
    }
    report("A step", rows)


def bare() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        run = train(Path(scratch), f"device={options.device}")
        seconds = {"seconds": time.perf_counter() - start, "in the loop": meta(run)["seconds"]}
    show("The bare command", seconds)


def divergence() -> None:
    rows = {}
    for n, d in CLOUDS:
        torch.manual_seed(0)
        x, y = (_cloud(n // 16 if rehearsing else n, d).to(options.device) for _ in range(2))
        for share in (0.05, 0.01):
            epsilon = share * float(torch.cdist(x, y).square().mean())
            truth = reference_gradient(x, y, epsilon)
            name = f"{len(x):,} in {d}, {share:.0%}"
            rows[name] = against_peers(_losses(epsilon), x, y, truth, turns=5)
    report("The divergence", rows)
    if max(row["wgan error %"] for row in rows.values()) > 0.2:
        raise RuntimeError("A gradient is over 0.2% off.")


def _cloud(n: int, d: int) -> Tensor:
    return ring(n) if d == 2 else torch.randn(n, d)


def _losses(epsilon: float) -> dict[str, Loss]:
    """Ours insists on the kernels, so that a machine which lacks them is not timed unawares."""
    ours = partial(sinkhorn_divergence, epsilon=epsilon)
    losses: dict[str, Loss] = {
        "wgan": partial(ours, backend="auto" if rehearsing else "triton"),
        "torch": partial(ours, backend="torch"),
    }
    if importlib.util.find_spec("geomloss"):
        losses["GeomLoss"] = geomloss(epsilon)
    if importlib.util.find_spec("flash_sinkhorn") and not rehearsing:
        from flash_sinkhorn import SamplesLoss

        losses["flash"] = SamplesLoss(blur=epsilon**0.5, debias=True)
    return losses


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tests, steps, bare, divergence)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--release", help="a checkout to compare the steps with")
    parser.add_argument("--device", default="cuda")
    options, failed = parser.parse_args(), []
    rehearsing, began = options.device == "cpu", time.perf_counter()
    if not rehearsing and not torch.cuda.is_available():
        sys.exit("torch sees no CUDA device. Rehearse with --device cpu.")
    print(f"{'CPU' if rehearsing else torch.cuda.get_device_name()}, torch {torch.__version__}")
    for name in options.only:
        try:
            parts[name]()
        except Exception:  # The other parts still have something to tell.
            traceback.print_exc()
            failed.append(name)
        print(f"== {name} ended after {time.perf_counter() - began:.0f} s", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
