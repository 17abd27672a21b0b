"""Kill runs with SIGKILL at random moments, resume each, and compare with an unbroken run.

Every second kill waits until a checkpoint is being written. Each run is a forked child, so that
torch is imported once. Exits non-zero if any final weight or logged step differs.
"""

import argparse
import contextlib
import io
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch._dynamo  # The optimisers import it, slowly; the children inherit it.
from _shared import logged

from wgan import fit

STEPS = 30
OPTIONS = [f"train.steps={STEPS}", "checkpoint.every=2", "train.batch_size=32", "log.gallery=false"]


def train(run: Path) -> None:
    resume = f"resume={(run / 'config.yaml').exists()}"
    with contextlib.redirect_stdout(io.StringIO()):
        fit(None, [f"run={run}", resume, "generator=mlp", "device=cpu", *OPTIONS])


def start(run: Path) -> multiprocessing.Process:
    child = multiprocessing.get_context("fork").Process(target=train, args=(run,))
    child.start()
    return child


def outcome(run: Path) -> tuple[list, list[float], list[float]]:
    saved = torch.load(max((run / "checkpoints").glob("step-*.pt")), weights_only=True)
    networks = [saved["average"], *saved["networks"].values()]
    weights = [tensor.tolist() for network in networks for tensor in network.values()]
    return weights, logged(run, "step"), logged(run, "loss/generator")


def writing(run: Path) -> bool:
    return any((run / "checkpoints").glob(".*.partial"))


def kill(run: Path, rng: random.Random, inside_write: bool) -> bool:
    """Whether the child was still running when the signal came."""
    child, step, log = start(run), rng.randrange(STEPS - 6), run / "metrics.jsonl"
    while child.is_alive() and not (log.exists() and log.read_bytes().count(b"\n") >= step):
        time.sleep(0.002)
    time.sleep(rng.uniform(0, 0.02))
    while inside_write and child.is_alive() and not writing(run):
        pass
    child.kill()
    child.join()
    return child.exitcode != 0


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--kills", type=int, default=50)
    count, rng = arguments.parse_args().kills, random.Random(0)
    torch.set_num_threads(1)  # A thread pool does not survive a fork.
    with tempfile.TemporaryDirectory() as scratch:
        train(Path(scratch, "unbroken"))
        expected, killed, torn, wrong = outcome(Path(scratch, "unbroken")), 0, 0, 0
        while killed < count:
            run = Path(tempfile.mkdtemp(dir=scratch))
            killed += kill(run, rng, inside_write=killed % 2 == 0)
            torn += writing(run)
            child = start(run)
            child.join()
            wrong += child.exitcode != 0 or outcome(run) != expected
    print(f"{killed} kills, {torn} inside a checkpoint write; {wrong} runs ended differently")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
