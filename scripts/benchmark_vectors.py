"""Vectors after one minute.

quality     each pair of --data files with each of --settings, scored by --judge
identities  how well samples of those files keep their exact linear identities
outliers    how well run.score finds their test rows with shuffled columns, or with one far out
wide        two-peaked columns with a near copy of each: 200 columns, and 2,000
condition   two peaks that move with a condition, along which their spread grows fivefold

--judge names a file with a function judge(samples, test, train) that returns figures.
"""

import runpy
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from _shared import meta, parser, show
from _vector_rivals import flow_matching, gaussian_mixture, whitened
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import wgan
from wgan.data import Array, ArraySource

SETTINGS = {
    "default": [],
    "one-step": ["train.steps=1"],
    "no-transport": ["objective.terms.flow.group=1"],
    "with-critic": [
        "objective.terms.score={_target_:wgan.objectives.ScoreGap,weight:0.1,critic_weight:1}"
    ],
}
RIVALS = {"mixture": gaussian_mixture, "flow": flow_matching}
Sample = Callable[[int], Array]


def trained(name: str, data: object, setting: str = "default", *overrides: str) -> wgan.Run:
    folder = options.runs / f"{name}-{setting}-{options.seed}"
    if meta(folder).get("status") == "finished":
        return wgan.load(folder)
    budget = [] if setting == "one-step" else [f"train.minutes={options.minutes}"]
    fixed = "data=array", f"run={folder}", f"seed={options.seed}", "log.gallery=false"
    return wgan.fit(data, [*fixed, *budget, *SETTINGS[setting], *overrides])


def rival(name: str, source: Path) -> Sample:
    """On the default's own scales and splits."""
    torch.manual_seed(options.seed)
    data = ArraySource(str(source)).load()
    splits = [data.codec.encode(split.values()) for split in (data.train, data.validation)]
    sample = whitened(RIVALS[name], *splits, 60 * options.minutes)
    return lambda count: data.codec(sample(count), torch.empty(count, 0), None).numpy()


def quality() -> None:
    judge = runpy.run_path(str(options.judge))["judge"]
    for source, held_out in options.data:
        train, test = np.load(source), np.load(held_out)
        for setting in options.settings:
            sample = (
                rival(setting, source)
                if setting in RIVALS
                else trained(source.stem, source, setting).sample
            )
            sample(100)
            start, count = time.perf_counter(), 8192 if setting == "flow" else 32_768
            samples = sample(count)
            rate = count / (time.perf_counter() - start)
            # A small test file gives a noisy figure, which more draws steady.
            draws = (
                samples[: count // len(test) * len(test)].reshape(-1, *test.shape)
                if len(test) < 4000
                else [samples]
            )
            found = [judge(draw, test, train) for draw in draws[:3]]
            means = {key: np.mean([one[key] for one in found]) for key in found[0]}
            show(f"{source.stem}, {setting}, seed {options.seed}", means | {"rows a second": rate})


def identities() -> None:
    for source, _ in options.data:
        train = np.load(source).astype(float)
        mean, spread = train.mean(0), train.std(0)
        _, sizes, axes = np.linalg.svd((train - mean) / spread, full_matrices=False)
        exact = axes[sizes < 1e-6 * sizes[0]]
        samples = trained(source.stem, source).sample(20_000)
        error = np.abs((samples - mean) / spread @ exact.T).max(initial=0)
        show(source.stem, {"identities": len(exact), "largest error": error})


def outliers() -> None:
    for source, held_out in options.data:
        run, test, rng = trained(source.stem, source), np.load(held_out), np.random.default_rng(0)
        cells = np.arange(len(test)), rng.integers(test.shape[1], size=len(test))
        moved = test.copy()
        moved[cells] += 10 * test.std(0)[cells[1]]
        is_real = np.repeat([1, 0], len(test))
        odd = {"shuffled": rng.permuted(test, axis=0), "ten deviations out": moved}
        aucs = {
            name: roc_auc_score(is_real, run.score(np.r_[test, rows])) for name, rows in odd.items()
        }
        show(source.stem, aucs)


def wide() -> None:
    for pairs, setting in (100, "default"), (1000, "one-step"):
        rng = np.random.default_rng(0)
        first = rng.choice([-1, 1], (6000, pairs)) + 0.3 * rng.normal(size=(6000, pairs))
        rows, start = np.c_[first, first + 0.05 * rng.normal(size=first.shape)], time.perf_counter()
        samples = trained(f"wide-{pairs}", rows, setting).sample(6000)
        figures = {
            "least correlation of copies": np.corrcoef(samples.T).diagonal(pairs).min(),
            "largest KS": ks_2samp(samples, rows, method="asymp").statistic.max(),
            "seconds": time.perf_counter() - start,
        }
        show(f"{2 * pairs} columns, {setting}", figures)


def condition() -> None:
    def law(at: Array) -> tuple[Array, Array, Array]:
        """The peaks' places, their width, and the upper one's share."""
        return np.stack([-1 - 2 * at, 1.5 + np.sin(3 * at)]), 0.1 + 0.4 * at, 0.75 - 0.5 * at

    rng = np.random.default_rng(0)
    conditions = rng.random(10_000)
    places, width, share = law(conditions)
    peak = rng.normal(np.where(rng.random(len(share)) < share, places[1], places[0]), width)
    rows = np.c_[peak, rng.normal(np.sin(6 * conditions), width)]
    for setting in ("default", "one-step"):
        run, errors = trained("condition", (rows, conditions), setting, "data.condition=true"), []
        for at in np.linspace(0.05, 0.95, 7):
            (peak, other), (places, width, share) = run.sample(20_000, condition=[at]).T, law(at)
            parts = peak[peak < 0], peak[peak >= 0], other
            due = *places, np.sin(6 * at)
            means = [abs(part.mean() - mean) / width for part, mean in zip(parts, due, strict=True)]
            spreads = [abs(part.std() / width - 1) for part in parts]
            errors.append([max(means), max(spreads), abs((peak >= 0).mean() - share)])
        names = "worst mean, in widths", "worst spread", "worst share"
        show(
            f"condition, {setting}, seed {options.seed}",
            dict(zip(names, np.max(errors, 0), strict=True)),
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, identities, outliers, wide, condition)}
    arguments = parser(__doc__, list(parts))
    arguments.add_argument(
        "--data", type=Path, nargs=2, action="append", default=[], metavar=("TRAIN", "TEST")
    )
    arguments.add_argument("--judge", type=Path)
    arguments.add_argument(
        "--settings", nargs="+", choices=[*SETTINGS, *RIVALS], default=[*SETTINGS, *RIVALS]
    )
    arguments.add_argument("--minutes", type=float, default=1.0)
    arguments.add_argument("--seed", type=int, default=0)
    options = arguments.parse_args()
    if "quality" in options.parts and not options.judge:
        arguments.error("quality needs --judge")
    warnings.filterwarnings("ignore", ".*did not converge")  # The mixture's time is bounded.
    for name in options.parts:
        parts[name]()
