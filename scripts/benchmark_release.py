"""Time this code beside another checkout of the project, such as a release. They take turns.

cold    the bare command, with nothing compiled yet
step    a default step on Fashion-MNIST
busy    the bare command's steps beside one busy process, over its steps on one thread, alone
large   time and memory of steps on 200 fields of 256×256, and on 20 signals of 65,536
wide    default steps on a table of 300 columns, as seconds for 1,000 rows
losses  value and gradient of single transport problems
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from _shared import PLAIN, ROOT, command, cost_of, parser, show, step_seconds, timed_run, wide_table

LOSSES = """
import timeit, torch
from functools import partial
from wgan.transport import emd, sinkhorn_divergence
for n, d in (32, 2), (256, 2), (256, 64), (1024, 64):
    torch.manual_seed(0)
    x, y = torch.randn(n, d, requires_grad=True), torch.randn(n, d)
    for name, loss in ("emd", emd), ("sinkhorn", partial(sinkhorn_divergence, epsilon=0.1 * d)):
        times = timeit.repeat(lambda: loss(x, y).backward(), number=1, repeat=8192 // n)
        print(f"{name}-{n}x{d}", min(times))
"""
Seconds = dict[str, float]


def cold(checkout: Path, scratch: Path) -> Seconds:
    start, empty = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": str(scratch / "cache")}
    subprocess.check_output(command(scratch / "run"), cwd=checkout, env=empty)
    return {"the bare command": time.perf_counter() - start}


def step(other: Path, rounds: int) -> None:
    """Two runs take turns of five seconds, so that the machine's changing speed hits both."""
    options = "data=fashion_mnist", "device=cpu", "train.minutes=600", *PLAIN
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        runs = {}
        for checkout in ROOT, other:
            run = Path(scratch, str(len(runs)))
            process = psutil.Popen(command(run, *options), cwd=checkout, stdout=subprocess.DEVNULL)
            stack.callback(process.kill)
            while _logged_steps(run) < 10:
                assert process.poll() is None
                time.sleep(0.1)
            process.suspend()
            runs[process] = run, _logged_steps(run)
        for process in [*runs] * 3 * rounds:
            process.resume()
            time.sleep(5)
            process.suspend()
        here, there = (15 * rounds / (_logged_steps(run) - start) for run, start in runs.values())
    show("a step", {"here": here, "there": there, "there / here": there / here})


def _logged_steps(run: Path) -> int:
    log = run / "metrics.jsonl"
    return log.read_bytes().count(b"\n") if log.exists() else 0


def busy(checkout: Path, scratch: Path) -> Seconds:
    def seconds(name: str, **variables: str) -> float:
        plain = "train.steps=600", *PLAIN
        own = {key: value for key, value in os.environ.items() if "NUM_THREADS" not in key}
        subprocess.check_output(command(scratch / name, *plain), cwd=checkout, env=own | variables)
        return step_seconds(scratch / name)

    alone = seconds("alone", OMP_NUM_THREADS="1")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            return {"beside a busy process, over one thread alone": seconds("busy") / alone}
        finally:
            neighbour.kill()


def large(checkout: Path, scratch: Path) -> Seconds:
    found = {}
    for kind, shape in ("fields", (200, 256, 256)), ("signals", (20, 65_536)):
        np.save(
            file := scratch / f"{kind}.npy",
            np.random.default_rng(0).normal(size=shape).astype("f4"),
        )
        options = f"data={kind}", f"data.path={file}", "train.steps=3", "log.gallery=false"
        with contextlib.chdir(checkout):
            found[f"{kind}, peak GB"] = cost_of(command(scratch / kind, *options))["peak MB"] / 1000
        found[f"{kind}, a step"] = step_seconds(scratch / kind)
    return found


def wide(checkout: Path, scratch: Path) -> Seconds:
    wide_table().to_csv(scratch / "wide.csv", index=False)
    options = (
        "data=table",
        f"data.path={scratch / 'wide.csv'}",
        "device=cpu",
        "train.minutes=1",
        "evaluation.use=last",
    )
    run = timed_run(checkout, scratch / "run", *options)
    return {"1,000 rows of 300 columns": 1000 * step_seconds(run) / 256}


def losses(checkout: Path, scratch: Path) -> Seconds:
    lines = subprocess.check_output([sys.executable, "-c", LOSSES], cwd=checkout, text=True)
    return {name: float(seconds) for name, seconds in map(str.split, lines.splitlines())}


def compare(measure: Callable[[Path, Path], Seconds], other: Path, rounds: int) -> None:
    found: dict[Path, list[Seconds]] = {ROOT: [], other: []}
    for checkout in [ROOT, other] * rounds:
        with tempfile.TemporaryDirectory() as scratch:
            found[checkout].append(measure(checkout, Path(scratch)))
    for key in found[ROOT][0]:
        here, there = (median(each[key] for each in turns) for turns in found.values())
        show(key, {"here": here, "there": there, "there / here": there / here})


def main() -> None:
    measures = {part.__name__: part for part in (cold, busy, large, wide, losses)}
    arguments = parser(__doc__, ["step", *measures])
    arguments.add_argument("--other", type=Path, required=True)
    arguments.add_argument("--rounds", type=int, default=3)
    options = arguments.parse_args()
    for part in options.parts:
        if part == "step":
            step(options.other, options.rounds)
        else:
            compare(measures[part], options.other, options.rounds)


if __name__ == "__main__":
    main()
