"""Large problems and long runs.

chunks     a batch of 4,096 images, whole and in chunks of 256: time and peak memory
processes  two processes of one thread against one, on the image default; the ceiling is the
           gain from two unrelated runs side by side, which is under 2 if the cores share hardware
streaming  Sinkhorn between 20,000 and 20,000 points in 64 dimensions, as on a machine of 8 GB:
           memory beyond the inputs
long       growth of process memory over 20,000 small steps, with pictures and validation, on the
           ring and on Fashion-MNIST at 14 pixels
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from _shared import command, cost_of, logged, parser, show, step_seconds, train

IMAGES = "data=fashion_mnist", "log.gallery=false", "log.pictures=0", "evaluation.count=0"
STREAMING = """
import torch
from wgan._runtime import device
from wgan.transport import sinkhorn_divergence
device.total_memory = lambda: 8e9
x, y = torch.randn(20_000, 64, requires_grad=True), torch.randn(20_000, 64)
"""
SOLVE = "sinkhorn_divergence(x, y, epsilon=6.4).backward()"


def chunks(scratch: Path) -> None:
    train(scratch / "warm", *IMAGES, "train.steps=1")  # Compiling the solvers takes memory too.
    for name, networks in ("default", ()), ("resnet", ("generator=resnet", "critic=resnet")):
        for batch, chunk in (16, "null"), (4096, "null"), (4096, 256):
            run = scratch / f"{name}-batch-{batch}-chunk-{chunk}"
            options = f"train.batch_size={batch}", f"train.chunk_size={chunk}", "train.steps=3"
            peak = cost_of(command(run, *IMAGES, *networks, *options))["peak MB"]
            show(run.name, {"step seconds": step_seconds(run), "peak MB": peak})


def side_by_side(scratch: Path, jobs: int, processes: int, *options: str) -> float:
    """The time of a step in `jobs` simultaneous runs of `processes` one-thread processes."""
    runs = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(jobs)]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    torchrun += ["--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
    children = [
        subprocess.Popen(
            torchrun + command(run, *IMAGES, *options)[1:],
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
        )
        for run in runs
    ]
    if {child.wait() for child in children} != {0}:
        sys.exit("A run failed.")
    return statistics.mean(map(step_seconds, runs))


def processes(scratch: Path) -> None:
    for batch, steps in (64, 150), (1024, 12):
        options, rounds = (f"train.batch_size={batch}", f"train.steps={steps}"), []
        for _ in range(3):
            one, two, apart = (
                side_by_side(scratch, *counts, *options) for counts in ((1, 1), (1, 2), (2, 1))
            )
            rounds.append({"seconds, one": one, "speed-up": one / two, "ceiling": 2 * one / apart})
            show(f"  batch {batch}", rounds[-1])
        medians = {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}
        show(f"batch {batch}, medians", medians)


def streaming(scratch: Path) -> None:
    small, large = (cost_of([sys.executable, "-c", STREAMING + code]) for code in ("", SOLVE))
    show("beyond the inputs", {key: large[key] - small[key] for key in large})


def long(runs: Path, data: str, *overrides: str) -> None:
    options = f"data={data}", "train.steps=20000", "train.batch_size=16", "log.gallery=false"
    memory = logged(train(runs / f"long-{data}", *options, *overrides), "memory/rss_bytes")
    early, late = statistics.median(memory[1000:2000]), statistics.median(memory[-1000:])
    sizes = {"steps": len(memory), "MB early": early / 1e6, "MB late": late / 1e6}
    show(data, sizes | {"% growth": 100 * (late / early - 1)})


def main() -> None:
    quick = {"chunks": chunks, "processes": processes, "streaming": streaming}
    options = parser(__doc__, [*quick, "long"]).parse_args()
    for part in options.parts:
        if part == "long":
            long(options.runs, "ring")
            long(options.runs, "fashion_mnist", "data.size=14")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            quick[part](Path(scratch))


if __name__ == "__main__":
    main()
