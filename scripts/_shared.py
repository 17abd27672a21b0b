"""What the benchmarks share."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
PLAIN = "log.gallery=false", "log.pictures=0", "evaluation.count=0"  # Steps, and nothing else.


def parser(description: str | None, parts: list[str]) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("parts", nargs="+", choices=parts)
    result.add_argument("--runs", type=Path, default=Path("runs/benchmarks"))
    return result


def command(run: Path, *overrides: str) -> list[str]:
    """Resumes the run if it exists, so that an interrupted benchmark loses nothing."""
    resume = ["resume=true"] * (run / "config.yaml").exists()
    return [sys.executable, "-m", "wgan.train", f"run={run}", *overrides, *resume]


def meta(run: Path) -> dict:
    file = run / "meta.json"
    return json.loads(file.read_text()) if file.exists() else {}


def train(run: Path, *overrides: str) -> Path:
    if meta(run).get("status") != "finished":
        subprocess.run(command(run, *overrides), check=True, stdout=subprocess.DEVNULL)
    return run


def wide_table(rows: int = 5000, columns: int = 300) -> pd.DataFrame:
    """Eight hidden factors and noise. Every third column is cut into five categories."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, 8)) @ rng.normal(size=(8, columns))
    values += 2 * rng.normal(size=values.shape)
    frame = pd.DataFrame(values.round(2)).add_prefix("c")
    for name in frame.columns[::3]:
        frame[name] = np.array(list("abcde"))[np.digitize(frame[name], [-3, -1, 1, 3])]
    return frame


def step_seconds(run: Path) -> float:
    """With the logs and checkpoints. A run's clock starts after its first step."""
    return meta(run)["seconds"] / (meta(run)["steps"] - 1)


def cost_of(arguments: list[str]) -> dict:
    """Wall time and peak memory of a command, through a small parent whose own peak is low."""
    probe = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    kilobytes = int(subprocess.check_output([sys.executable, "-c", probe, *arguments]))
    return {"seconds": time.perf_counter() - start, "peak MB": kilobytes / 1000}


def logged(run: Path, key: str) -> list[float]:
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [row[key] for row in rows if key in row]


def show(name: str, figures: Mapping[str, float]) -> None:
    cells = ", ".join(f"{key} {value:.5g}" for key, value in figures.items())
    print(f"{name}: {cells}", flush=True)
