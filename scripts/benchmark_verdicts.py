"""The gallery's verdict on generators that are known to be bad, and on the default runs.

faults    for each kind: three steps from random weights, a collapsed generator, one that copies
          and, for pairs, inputs that have nothing to do with the outcomes
tiny      the default on 64×64 pixels of gravel: its last weights, and those that are sampled
defaults  each of --sets with default settings. Runs that are in --runs already are used.

--data is a folder with the files that the other benchmarks name.
"""

import contextlib
import io
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import _paired_tasks
import _texture_sets
import numpy as np
import torch
from _shared import meta, parser

import wgan
from wgan._app import evaluation
from wgan._app.trained import Trained
from wgan._app.verdict import verdict
from wgan._kinds._pairs.cases import Cases
from wgan._runs.ensembles import PairSampler
from wgan._runs.sampler import Sampler
from wgan.data import Array

TEXTURES = "gravel", "berea", "rain", "sofc", "bearing", "ecg_long"
TOYS = "ring", "gaussians25"
VECTORS = "magic", "cytometry", "texture"
SETS = *TOYS, *VECTORS, "adult", "taxis", "fashion", "cifar", "beats", *TEXTURES
SETS += _paired_tasks.NAMES


class Case(NamedTuple):
    data: Any
    options: tuple[str, ...]


def case(name: str) -> Case:
    folder = options.data
    if name in TEXTURES:
        return Case(*_texture_sets.task(name, folder)[:2])
    if name in _paired_tasks.NAMES:
        return Case(*_paired_tasks.task(name, folder, tuning=False)[:2])
    if name in VECTORS:
        return Case(folder / f"{name}-train.npy", ())
    if name == "volume":
        section = case("sofc")
        return Case(section.data, (*section.options, "data.volume=true"))
    if name == "beats":
        return Case(np.load(folder / "ecg5000.npz")["signals"][:4000], ("data=signals",))
    files = {"adult": "adult-train.csv", "taxis": "taxis.csv", "cifar": "cifar10-train.zip"}
    if name in files:
        return Case(folder / files[name], ())
    return Case(None, ("data=fashion_mnist" if name == "fashion" else f"data={name}",))


def trained(name: str, own: Case, *overrides: str) -> Trained:
    folder = options.runs / name
    if meta(folder).get("status") == "finished":
        return wgan.load(folder, data=own.data)._trained
    shutil.rmtree(folder, ignore_errors=True)
    with contextlib.redirect_stdout(io.StringIO()):
        fixed = f"run={folder}", "log.gallery=false", "log.pictures=0"
        return wgan.fit(own.data, [*own.options, *fixed, *overrides])._trained


def report(name: str, run: Trained) -> None:
    found = evaluation.quick(run, start=run.at_the_start())
    print(f"{name}: {verdict(found, run.kind)}", flush=True)


@contextlib.contextmanager
def repeating(run: Trained, values: Array) -> Iterator[None]:
    """The generator gives nothing but these `values`."""
    rng, paired = np.random.default_rng(0), isinstance(run.sampler, PairSampler)

    def drawn(given: Any, *_: Any) -> Any:
        rows = values[rng.integers(len(values), size=len(given if paired else given.noise))]
        return torch.from_numpy(rows).double() if paired else rows

    def as_data(samples: Array, usual: Any = run.kind.as_data) -> Array:
        """These are slices already, and the start's volumes are not."""
        return samples if samples.shape[1:] == values.shape[1:] else usual(samples)

    with (
        mock.patch.object(run.sampler, "forward" if paired else "generate", drawn),
        mock.patch.object(run.kind, "as_data", as_data),
    ):
        yield


def outcomes(sampler: Sampler, split: Any, count: int) -> Array:
    if isinstance(sampler, PairSampler):
        return Cases.of(sampler, split, slice(count)).outcomes
    return split.values(slice(count))


def faults() -> None:
    random_weights = {"magic": "generator=mlp", "beats": "data.aligned=false"}
    kinds = "volume", "gravel", "bearing", "ring", "magic", "adult", "cifar", "beats"
    for name in (*kinds, "downscale", "hole", "forecast"):
        own, start = case(name), [random_weights[name]] if name in random_weights else []
        run = trained(f"{name}-three-steps", own, "train.steps=3", *start)
        report(f"{name}, three steps", run)
        # Held-out samples are real and no copies, so only their variety can be at fault.
        few = 1 if isinstance(run.sampler, PairSampler) else 3
        with repeating(run, outcomes(run.sampler, run.data.validation, few)):
            report(f"{name}, collapsed", run)
        with repeating(run, outcomes(run.sampler, run.data.train, 5000)):
            report(f"{name}, copying", run)
    rng, (fine, coarse), forecast = (
        np.random.default_rng(0),
        case("downscale").data,
        case("forecast"),
    )
    unrelated = {
        "shuffled inputs": Case((fine, rng.permutation(coarse)), case("downscale").options),
        "pairs of noise": Case(
            tuple(rng.normal(size=(2, 2000, 16, 16))), case("downscale").options
        ),
        "a forecast of noise": Case(rng.normal(size=(8000, 2)), forecast.options),
        "holes in noise": Case(rng.normal(size=(2000, 16, 16)), case("hole").options),
    }
    for name, own in unrelated.items():
        report(name, trained(name.replace(" ", "-"), own, "train.steps=300"))


def tiny() -> None:
    own = case("gravel")
    run = trained("tiny-default-0", own._replace(data=own.data[:64, :64]))
    last = wgan.load(run.folder.path, checkpoint="last", data=own.data[:64, :64])._trained
    for weights in (last, run):
        report(f"64×64 pixels, step {weights.step:,}", weights)


def defaults() -> None:
    for name in options.sets:
        report(name, trained(f"{name}-default-0", case(name)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (faults, tiny, defaults)}
    arguments = parser(__doc__, list(parts))
    arguments.add_argument("--data", type=Path, required=True)
    arguments.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options = arguments.parse_args()
    for part in options.parts:
        parts[part]()
