"""Check a CUDA machine: the GPU tests, the solver benchmark, and flat GPU memory over a run."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from _shared import logged, show, train

ROOT = Path(__file__).resolve().parents[1]


def flat_memory() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        run = train(Path(scratch), "device=cuda", "train.steps=1000", "log.gallery=false")
        memory, seconds = (
            logged(run, "memory/gpu_allocated_bytes"),
            logged(run, "time/step_seconds"),
        )
    early, late = max(memory[100:200]), max(memory[-100:])
    show(
        "allocated bytes",
        {"early": early, "late": late, "step ms": 1e3 * statistics.median(seconds)},
    )
    return late <= 1.02 * early


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("torch sees no CUDA device.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    benchmark = ["scripts/benchmark_transport.py", "--device=cuda", "--sizes", "2048"]
    commands = {"tests": ["-m", "pytest", "-q", "-m", "gpu"], "benchmark": benchmark}
    passed = {
        name: not subprocess.call([sys.executable, *words], cwd=ROOT)
        for name, words in commands.items()
    }
    passed["flat memory"] = flat_memory()
    print(passed)
    sys.exit(not all(passed.values()))


if __name__ == "__main__":
    main()
