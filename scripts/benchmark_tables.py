"""The default settings on tables. The scoring here uses pandas and scikit-learn, not wgan.

adult     two minutes on Adult, three times, scoring 10,000 rows against its test file (--adult)
ablation  the same with transport and a critic too, with those alone, and after one step
taxis     durations and totals of the --taxis trips: with and without rules, and after one step
wide      300 columns: the default, and one step
peers     CTGAN and TVAE on the same task (needs the `benchmark` extra)
others    scikit-learn's diabetes and breast cancer tables, and any --more files, split 70/30
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from _shared import logged, meta, parser, show, train, wide_table
from scipy.stats import ks_2samp
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import NearestNeighbors

import wgan

ONE_STEP = "train.steps=1"


def withheld(fake: pd.Series, seen: pd.Series) -> bool:
    """Free text and identifiers are not imitated, on purpose, so they are not scored."""
    hidden = fake.isna().all() or fake.astype(str).str.startswith("synthetic-").all()
    return bool(hidden and seen.notna().any())


def score(fake: pd.DataFrame, seen: pd.DataFrame, test: pd.DataFrame, target: str | None) -> dict:
    whole = pd.concat([fake, seen, test], keys=["fake", "seen", "test"])
    for name in whole.select_dtypes(exclude="number"):
        if whole[name].astype(str).str.fullmatch(r"\d{4}-\d\d-\d\d").all():
            whole[name] = (pd.to_datetime(whole[name]) - pd.Timestamp(0)).dt.days
    numeric = list(whole.select_dtypes("number"))
    words = [name for name in whole if name not in numeric]
    whole[words] = whole[words].fillna("?").astype("category")
    whole[numeric] = whole[numeric].fillna(whole[numeric].min())
    fake, seen, test = (whole.loc[key] for key in ("fake", "seen", "test"))
    errors = [ks_2samp(fake[name], test[name]).statistic for name in numeric]
    shares = [[rows[name].value_counts(normalize=True) for rows in (fake, test)] for name in words]
    errors += [(ours - theirs).abs().sum() / 2 for ours, theirs in shares]
    real, trees = (
        test.sample(len(fake), random_state=0),
        HistGradientBoostingClassifier(random_state=0),
    )
    rows, is_fake = pd.concat([real, fake]), np.repeat([0, 1], len(fake))
    # With the seed of `real`, the folds would undo its shuffle, and bias a sorted table's AUC.
    folds = StratifiedKFold(5, shuffle=True, random_state=1)
    figures = {
        "column error": np.mean(errors),
        "real-or-fake AUC": cross_val_score(
            trees, rows, is_fake, cv=folds, scoring="roc_auc"
        ).mean(),
    }
    if target:
        trees.fit(fake.drop(columns=target), fake[target])
        chances = trees.predict_proba(test.drop(columns=target))[:, 1]
        figures["target AUC"] = roc_auc_score(test[target] == trees.classes_[1], chances)
    whole[numeric] = (whole[numeric] - seen[numeric].mean()) / seen[numeric].std()
    vectors = pd.get_dummies(whole).astype("float32")
    index = NearestNeighbors(n_neighbors=1).fit(vectors.loc["seen"])
    ours, held_out = (index.kneighbors(vectors.loc[key])[0] for key in ("fake", "test"))
    return figures | {"distance ratio": np.median(ours) / np.median(held_out)}


def ours(run: Path, source: Path, test: pd.DataFrame, target: str | None, *overrides: str) -> None:
    train(
        run, "data=table", f"data.path={source}", "train.minutes=2", "log.gallery=false", *overrides
    )
    count, seen = min(10_000, len(test)), pd.read_csv(source)
    model, generated, real = wgan.load(run), [], []
    for seed in range(1 if count > 1000 else 10):  # One small draw is mostly noise.
        model.write_samples(run / "samples.csv", count, seed, overwrite=True)
        fake = pd.read_csv(run / "samples.csv")
        kept = [name for name in fake if not withheld(fake[name], seen[name])]
        generated.append(score(fake[kept], seen[kept], test[kept], target))
        rows = seen.sample(count, random_state=seed)
        real.append(score(rows[kept], seen[kept], test[kept], target))
    show(run.name, {**pd.DataFrame(generated).mean(), "seconds": meta(run)["seconds"]})
    show("  real rows", {**pd.DataFrame(real).mean().drop("distance ratio")})


def peers(seen: pd.DataFrame, test: pd.DataFrame, epochs: int) -> None:
    from ctgan import CTGAN, TVAE

    discrete = list(seen.select_dtypes(exclude="number"))
    for kind in (TVAE, CTGAN):
        model, start = kind(epochs=epochs), time.perf_counter()
        model.set_random_state(0)
        model.fit(seen.astype(dict.fromkeys(discrete, object)), discrete)
        seconds = time.perf_counter() - start
        figures = score(model.sample(10_000), seen, test, "income")
        show(f"{kind.__name__}, {epochs} epochs", figures | {"seconds": seconds})


def others(runs: Path, more: list[Path]) -> None:
    tables = {
        "diabetes": (datasets.load_diabetes(as_frame=True, scaled=False).frame, None),
        "breast-cancer": (datasets.load_breast_cancer(as_frame=True).frame, "target"),
    }
    for name, (frame, target) in (tables | {p.stem: (pd.read_csv(p), None) for p in more}).items():
        seen = frame.sample(frac=0.7, random_state=0)
        seen.to_csv(runs / f"{name}.csv", index=False)
        ours(runs / name, runs / f"{name}.csv", frame.drop(seen.index), target)


def taxis(runs: Path, source: Path) -> None:
    def figures(trips: pd.DataFrame, real: pd.DataFrame) -> dict:
        took, really = ((each.dropoff - each.pickup).dt.total_seconds() for each in (trips, real))
        return {
            "end before start": (took < 0).mean(),
            "duration KS": ks_2samp(took, really).statistic,
            "correlation with distance": took.corr(trips.distance),
            "total below parts": (trips.total < trips.fare + trips.tip + trips.tolls - 1e-6).mean(),
        }

    real = pd.read_csv(source, parse_dates=["pickup", "dropoff"])
    show("real trips", figures(real, real))
    settings = {f"taxis-{seed}": [f"seed={seed}"] for seed in range(3)}
    settings |= {"taxis-one-step": [ONE_STEP], "taxis-no-rules": ["data.find_rules=false"]}
    for name, options in settings.items():
        options += [f"data.types.{end}_zone=category" for end in ("pickup", "dropoff")]
        run = train(runs / name, "data=table", f"data.path={source}", "log.gallery=false", *options)
        model = wgan.load(run)
        judged = {"detection_auc": model.evaluate()["metrics"]["detection_auc"]["value"]}
        show(name, figures(model.sample(20_000), real) | judged | {"seconds": meta(run)["seconds"]})


def wide(runs: Path) -> None:
    table = wide_table(7000)
    table[:5000].to_csv(runs / "wide.csv", index=False)
    settings = {"wide": [], "wide-one-step": [ONE_STEP]}
    for name, options in settings.items():
        ours(runs / name, runs / "wide.csv", table[5000:], None, *options)
        show(
            "  validation",
            {
                "steps": meta(runs / name)["steps"],
                "−log likelihood": min(logged(runs / name, "validation/score")),
            },
        )


def main() -> None:
    arguments = parser(__doc__, ["adult", "ablation", "taxis", "wide", "peers", "others"])
    arguments.add_argument("--taxis", type=Path, help="seaborn's taxis.csv")
    arguments.add_argument("--adult", type=Path, nargs=2, metavar=("TRAIN", "TEST"))
    arguments.add_argument("--more", type=Path, nargs="*", default=[])
    arguments.add_argument("--epochs", type=int, default=300, help="the peers' own default")
    options = arguments.parse_args()
    options.runs.mkdir(parents=True, exist_ok=True)
    if not options.adult and set(options.parts) - {"others", "taxis", "wide"}:
        arguments.error("give --adult TRAIN TEST")
    if not options.taxis and "taxis" in options.parts:
        arguments.error("give --taxis FILE")
    without_adult = {
        "others": lambda: others(options.runs, options.more),
        "taxis": lambda: taxis(options.runs, options.taxis.resolve()),
        "wide": lambda: wide(options.runs),
    }
    for part in options.parts:
        if part in without_adult:
            without_adult[part]()
            continue
        source, test = options.adult[0].resolve(), pd.read_csv(options.adult[1])
        if part == "adult":
            for seed in range(3):
                ours(options.runs / f"adult-{seed}", source, test, "income", f"seed={seed}")
        elif part == "ablation":
            more = "objective.terms.features.weight=1", "objective.terms.samples.weight=10"
            ours(options.runs / "adult-with-transport", source, test, "income", *more)
            more += (
                "objective.terms.likelihood.weight=0",
                "evaluation.patience=null",
                "evaluation.use=last",
            )
            ours(options.runs / "adult-transport-alone", source, test, "income", *more)
            ours(options.runs / "adult-one-step", source, test, "income", ONE_STEP)
        else:
            peers(pd.read_csv(source), test, options.epochs)


if __name__ == "__main__":
    main()
