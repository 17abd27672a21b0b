"""Maps with default settings, beside POT's linear and entropic ones, on rows that none has seen.

known     cells of cytometry, moved by two optimal maps whose formulas are known
two_days  one person's blood on two days
groups    three groups whose shares go from 60/30/10 to 30/30/40
few       the first known map, from 100, 300 and 1,000 cells a side

--data is a folder with cytometry-train.npy and two_days.npz (day1, day2, cd8_day1, cd8_day2).
"""

import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import ot
from _shared import parser, show
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import wgan
from wgan.data import Array

Map = Callable[[Array], Array]
Score = Callable[[Map], dict[str, float]]


def ours(source: Array, target: Array, *options: str) -> Map:
    with tempfile.TemporaryDirectory() as folder:
        settings = "data.source=true", f"run={folder}/run", "log.gallery=false", *options
        with contextlib.redirect_stdout(io.StringIO()):
            return wgan.fit((target, source), settings).transform


def with_curves(move: Map, source: Array, target: Array) -> Map:
    """Each column then has the target's law, exact zeros included, as ours has."""
    knots, shares = np.sort(move(source), 0), np.linspace(0, 1, len(source))

    def curved(rows: Array) -> Array:
        columns = zip(move(rows).T, knots.T, target.T, strict=True)
        return np.stack([np.quantile(y, np.interp(x, at, shares)) for x, at, y in columns], 1)

    return curved


def linear(source: Array, target: Array) -> Map:
    return with_curves(ot.da.LinearTransport().fit(source, Xt=target).transform, source, target)


def entropic(source: Array, target: Array, share: float) -> Map:
    """Pooladian and Niles-Weed's (2021), from one plan. Its ε is this share of the mean cost."""
    costs = ot.dist(source, target)
    epsilon, weights = share * costs.mean(), (ot.unif(len(side)) for side in (source, target))
    _, log = ot.sinkhorn(*weights, costs, epsilon, stopThr=1e-5, log=True, warn=False)

    def move(rows: Array) -> Array:
        return softmax(np.log(log["v"]) - ot.dist(rows, target) / epsilon, 1) @ target

    return with_curves(move, source, target)


def auc(moved: Array, real: Array) -> float:
    trees = HistGradientBoostingClassifier(max_iter=60, random_state=0)
    is_real = np.arange(len(moved) + len(real)) >= len(moved)
    return cross_val_score(trees, np.r_[moved, real], is_real, cv=5, scoring="roc_auc").mean()


def compare(source: Array, target: Array, score: Score, *options: str) -> None:
    def report(name: str, make: Callable[..., Map], *settings: object) -> None:
        start = time.perf_counter()
        move = make(source, target, *settings)
        show(name, {"seconds": time.perf_counter() - start} | score(move))

    for seed in range(3):
        report(f"wgan, seed {seed}", ours, f"seed={seed}", *options)
    report("wgan, after one step", ours, "train.steps=1", *options)
    show("no map", score(lambda rows: rows))
    report("POT, linear", linear)
    for share in 0.005, 0.01, 0.02, 0.05:
        report(f"POT, entropic at {share}", entropic, share)


def known_task(folder: Path, form: str, count: int) -> tuple[Array, Array, Score]:
    """Each form is the gradient of a convex function. The first is one that our network has too."""
    rng, cells = np.random.default_rng(0), np.load(folder / "cytometry-train.npy")
    cells = rng.permutation(np.arcsinh(cells.astype(float) / 150))
    cells, axes = (cells - cells.mean(0)) / cells.std(0), rng.normal(0, 11**-0.5, (8, 11))
    forms: dict[str, Map] = {
        "tanh": lambda x: 0.7 * x + 0.3 + 1.2 * np.tanh(2 * x @ axes.T) @ axes,
        "softmax": lambda x: 0.6 * x + 2 * softmax(3 * x @ axes.T, 1) @ axes,
    }
    true, (new, other) = forms[form], np.split(cells[-4000:], 2)

    def score(move: Map) -> dict[str, float]:
        error = np.sqrt(np.mean((move(new) - true(new)) ** 2))
        return {"error": error, "AUC": auc(move(new), true(other))}

    return cells[:count], true(cells[count : 2 * count]), score


def known(folder: Path) -> None:
    for form in "tanh", "softmax":
        print(form)
        compare(*known_task(folder, form, 8000))


def few(folder: Path) -> None:
    for count in 100, 300, 1000:
        source, target, score = known_task(folder, "tanh", count)
        show(f"{count} cells", score(ours(source, target)))
        show("  the last weights", score(ours(source, target, "evaluation.use=last")))
        show("  POT, linear", score(linear(source, target)))


def two_days(folder: Path) -> None:
    """The label of a moved cell is that which a classifier gives it, from the second day's."""
    file, rng = np.load(folder / "two_days.npz"), np.random.default_rng(0)
    first, second = (
        rng.permutation(np.c_[file[day], file[f"cd8_{day}"]].astype(float))
        for day in ("day1", "day2")
    )
    labellers = {
        "trees": HistGradientBoostingClassifier(random_state=0),
        "neighbours": KNeighborsClassifier(15),
    }
    for labeller in labellers.values():
        labeller.fit(second[1000:, :-1], second[1000:, -1])

    def score(move: Map) -> dict[str, float]:
        moved = move(first[:1000, :-1])
        return {"AUC": auc(moved, second[:1000, :-1])} | {
            f"CD8 label kept, by {name}": labeller.score(moved, first[:1000, -1])
            for name, labeller in labellers.items()
        }

    compare(first[1000:, :-1], second[1000:, :-1], score)


def groups(folder: Path) -> None:
    """In five dimensions. The target's groups are wider, and each is shifted in its own way."""
    rng, centres = np.random.default_rng(0), 5 * np.eye(3, 5)
    shifted = centres + 0.7 + rng.normal(0, 0.4, centres.shape)
    old, new = rng.choice(3, 7000, p=[0.6, 0.3, 0.1]), rng.choice(3, 5000, p=[0.3, 0.3, 0.4])
    noise = rng.normal(size=(7000, 5))
    source, target = centres[old] + noise, shifted[new] + rng.normal(0, 1.2, (5000, 5))

    def score(move: Map) -> dict[str, float]:
        moved, own = move(source[5000:]), old[5000:]
        error = np.sqrt(np.mean((moved - shifted[own] - 1.2 * noise[5000:]) ** 2))
        return {"stay": np.mean(ot.dist(moved, shifted).argmin(1) == own), "error": error}

    compare(source[:5000], target, score, "data.unbalanced=true")
    show("wgan, balanced", score(ours(source[:5000], target)))


def main() -> None:
    parts = {part.__name__: part for part in (known, two_days, groups, few)}
    arguments = parser(__doc__, list(parts))
    arguments.add_argument("--data", type=Path, required=True)
    options = arguments.parse_args()
    for part in options.parts:
        print(f"== {part}", flush=True)
        parts[part](options.data)


if __name__ == "__main__":
    main()
