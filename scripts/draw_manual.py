"""Draw the pictures that open the manual's pages, from galleries of runs on made-up data."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _shared import ROOT, parser
from PIL import Image
from scipy.ndimage import gaussian_filter

import wgan

Job = tuple[Any, list[str], str]  # The data, the options, and the name of the gallery's figure.


def maps(rng: np.random.Generator) -> Job:
    centres = np.array([[0, 0], [4, 0.5], [1.5, 4]])
    source, other = (centres[rng.choice(3, 3000)] + rng.normal(0, 0.6, (3000, 2)) for _ in "ab")
    target = other * [1.3, 0.8] + [1.5, 1.5] + np.tanh(other - 2)
    frames = (pd.DataFrame(side, columns=["CD4", "CD8"]) for side in (target, source))
    return tuple(frames), ["data.source=true"], "moves"


def tables(rng: np.random.Generator) -> Job:
    age = rng.gamma(7, 6, 4000).clip(18, 90).round()
    job = rng.choice(["clerk", "nurse", "driver", "teacher"], 4000, p=[0.4, 0.3, 0.2, 0.1])
    people = {
        "age": age,
        "job": np.where(age > 66, "retired", job),
        "income": (600 * age * rng.lognormal(0, 0.4, 4000)).round(-1),
        "children": rng.poisson(age.clip(max=45) / 30),
        "member": rng.random(4000) < age / 100,
        "debt": np.where(rng.random(4000) < 0.6, 0, rng.lognormal(8, 0.7, 4000).round()),
    }
    return pd.DataFrame(people), [], "columns-1"


def signals(rng: np.random.Generator) -> Job:
    time, delay = np.linspace(0, 1, 96), rng.normal(0.3, 0.04, (2000, 1))
    spike, wave = (np.exp(-(((time - at) / wide) ** 2)) for at, wide in ((delay, 0.02), (0.7, 0.1)))
    beats = spike + rng.normal(0.3, 0.1, (2000, 1)) * wave + rng.normal(0, 0.01, spike.shape)
    return beats, ["data=signals", "train.minutes=0.5"], "samples"


def pairs(rng: np.random.Generator) -> Job:
    noise = rng.normal(size=(3000, 32, 32))
    layers = (side**1.4 * gaussian_filter(noise, (0, side, side), mode="wrap") for side in (1, 4))
    rain = sum(layers).clip(0).astype(np.float32)
    coarse = rain.reshape(-1, 8, 4, 8, 4).mean((2, 4))
    return (rain, coarse), ["data=fields", "data.given=true", "train.minutes=1"], "ensembles"


def conditions(rng: np.random.Generator) -> Job:
    opening = rng.uniform(0.3, 1, (6000, 1))
    angle = 2 * np.pi * opening * rng.random((6000, 1))
    arcs = np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.06, (6000, 2))
    return (arcs, opening), ["data=array", "data.condition=true"], "condition*"


def main() -> None:
    jobs = {job.__name__: job for job in (maps, tables, signals, pairs, conditions)}
    for name in parser(__doc__, list(jobs)).parse_args().parts:
        data, options, figure = jobs[name](np.random.default_rng(0))
        with tempfile.TemporaryDirectory() as scratch:
            wgan.fit(data, [*options, f"run={scratch}/run"])
            picture = Image.open(min(Path(scratch, "run/gallery").glob(f"*{figure}.png")))
            picture.convert("RGB").quantize(128).save(ROOT / f"docs/images/{name}.png")


if __name__ == "__main__":
    main()
