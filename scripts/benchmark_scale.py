"""Large problems and long runs.

chunks     a batch of 4,096 images, whole and in chunks of 256: time and peak memory
processes  two processes of one thread against one, on the image default
streaming  Sinkhorn between 20,000 and 20,000 points in 64 dimensions: memory beyond the inputs
long       growth of process memory over 20,000 steps, with pictures and validation
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from _shared import command, cost_of, logged, parser, show, train

IMAGES = "data=fashion_mnist", "log.gallery=false", "log.pictures=0", "evaluation.count=0"
STREAMING = """
import torch
from wgan.transport import sinkhorn_divergence
x, y = torch.randn(20_000, 64, requires_grad=True), torch.randn(20_000, 64)
"""
SOLVE = "sinkhorn_divergence(x, y, epsilon=6.4).backward()"


def step_seconds(run: Path) -> float:
    return statistics.median(logged(run, "time/step_seconds")[1:])


def chunks(scratch: Path) -> None:
    for size in ("null", "256"):
        options = "train.batch_size=4096", f"train.chunk_size={size}", "train.steps=3"
        peak = cost_of(command(scratch / size, *IMAGES, *options))["peak MB"]
        show(f"chunk_size={size}", {"step seconds": step_seconds(scratch / size), "peak MB": peak})


def processes(scratch: Path) -> None:
    times = []
    for count in (1, 2):
        run = scratch / f"processes-{count}"
        torchrun = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--standalone",
            "--local-addr=127.0.0.1",
        ]
        arguments = [f"--nproc-per-node={count}", *command(run, *IMAGES, "train.steps=150")[1:]]
        one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run(torchrun + arguments, check=True, env=one_thread, stdout=subprocess.DEVNULL)
        times.append(step_seconds(run))
    show("step seconds", {"one": times[0], "two": times[1], "speed-up": times[0] / times[1]})


def streaming(scratch: Path) -> None:
    small, large = (cost_of([sys.executable, "-c", STREAMING + code]) for code in ("", SOLVE))
    show("beyond the inputs", {key: large[key] - small[key] for key in large})


def long(run: Path) -> None:
    memory = logged(
        train(run, "train.steps=20000", "log.gallery=false"),
        "memory/rss_bytes",
    )
    early, late = statistics.median(memory[1000:2000]), statistics.median(memory[-1000:])
    show(
        "process memory",
        {"MB early": early / 1e6, "MB late": late / 1e6, "% growth": 100 * (late / early - 1)},
    )


def main() -> None:
    quick = {"chunks": chunks, "processes": processes, "streaming": streaming}
    options = parser(__doc__, [*quick, "long"]).parse_args()
    for part in options.parts:
        if part == "long":
            long(options.runs / "long")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            quick[part](Path(scratch))


if __name__ == "__main__":
    main()
