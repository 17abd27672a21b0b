"""Signals, fields and conditions after two minutes, beside one step, wgan_gp and a mixture.

series      a set of series (--series FILE.npz), scored on a fifth that is set aside first
recordings  windows of 24 from --recordings FILES, against all windows of the file
field       a Gaussian field of two channels, against its known spectrum
rough       a field that is far from Gaussian, by the project's own evaluation
peaks       two peaks that follow a condition, at conditions that the training data leaves out

--judge names a file with a function judge(samples, test, train) that returns more figures.
"""

import runpy
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from _shared import meta, parser, show, train
from scipy.stats import ks_2samp
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import QuantileTransformer

import wgan
from wgan._kinds._grids import statistics
from wgan.data import Array, SignalSource

SETTINGS = {
    "default": ["train.minutes=2"],
    "one step": ["train.steps=1"],
    "wgan_gp": ["train.minutes=2", "objective=wgan_gp"],
}
SIDE, LEFT_OUT, ASKED = 32, (0.42, 0.58), (0.2, 0.45, 0.5, 0.55, 0.8)
Score = Callable[[Array], dict[str, float]]


def runs(name: str, *overrides: str) -> Iterator[tuple[str, wgan.Run]]:
    for setting in options.settings:
        folder = options.runs / f"{name}-{setting.replace(' ', '-')}-{options.seed}"
        fixed = f"seed={options.seed}", "log.gallery=false"
        train(folder, *overrides, *SETTINGS[setting], *fixed, *options.overrides)
        yield f"{name}, {setting} ({meta(folder)['steps']:,} steps)", wgan.load(folder)


def made_up() -> np.random.Generator:
    """Tuning never sees the data that is scored."""
    return np.random.default_rng(0 if options.overrides else 1)


def saved(name: str, **arrays: Array) -> str:
    options.runs.mkdir(parents=True, exist_ok=True)
    np.savez(path := options.runs / f"{name}.npz", **arrays)
    return f"data.path={path}"


def mixture(values: Array, count: int) -> Array:
    """Eight Gaussians on each value's normal scores."""
    scores = QuantileTransformer(n_quantiles=500, output_distribution="normal", random_state=0)
    model = GaussianMixture(8, max_iter=30, random_state=0)
    drawn = model.fit(scores.fit_transform(values.reshape(len(values), -1).astype(float))).sample(
        count
    )[0]
    samples = scores.inverse_transform(np.random.default_rng(0).permutation(drawn))
    return samples.reshape(count, *values.shape[1:])


def compare(name: str, overrides: list[str], seen: Array, score: Score, count: int) -> None:
    for title, run in runs(name, *overrides):
        show(title, score(run.sample(count)))
    if not options.overrides:
        show(f"{name}, mixture", score(mixture(seen[:5000], count)))


def series() -> None:
    values = np.load(options.series)["signals"]
    values = values[np.random.default_rng(0).permutation(len(values))]
    seen, test = np.split(values, [len(values) * 4 // 5])
    if options.overrides:  # Tuning never sees the test series.
        seen, test = np.split(seen, [len(seen) * 4 // 5])
    judge = runpy.run_path(str(options.judge))["judge"]
    overrides = ["data=signals", saved("series", signals=seen)]
    compare("series", overrides, seen, lambda samples: judge(samples, test, seen), len(test))


def recordings() -> None:
    for path in options.recordings:
        recording(path)


def recording(path: Path) -> None:
    data = SignalSource(str(path), window=24).load()
    names = data.spec.names

    def summaries(windows: Array) -> tuple[Array, Array, Array]:
        changes = np.diff(statistics.channels_first(windows, data.spec))
        pooled = changes.swapaxes(0, 1).reshape(len(names), -1)
        return changes.std((0, 2)), statistics.autocorrelations(changes, 6), pooled

    spreads, correlations, changes = summaries(np.asarray(data.train.store))

    def score(samples: Array) -> dict[str, float]:
        own_spreads, own_correlations, own_changes = summaries(samples)
        figures = {
            "worst spread %": 100 * np.abs(own_spreads / spreads - 1).max(),
            "worst autocorrelation": np.abs(own_correlations - correlations).max(),
            "KS of the changes": ks_2samp(own_changes, changes, axis=1).statistic.mean(),
        }
        if {"High", "Low"} <= set(names):
            high, low = (samples[:, :, names.index(name)] for name in ("High", "Low"))
            figures["high below low %"] = 100 * (high < low).mean()
        return figures

    overrides = ["data=signals", f"data.path={path}", "data.window=24"]
    compare(path.stem, overrides, data.train.values(), score, 5000)


def known_power() -> Array:
    """(2, SIDE, SIDE): a red spectrum, and one that peaks on a ring."""
    waves = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIDE, 1 / SIDE)] * 2))
    return np.stack([1 / (1 + (waves / 3) ** 2) ** 1.5, np.exp(-((waves - 6) ** 2) / 8)])


def gaussian_fields(count: int) -> Array:
    first, second = made_up().normal(size=(2, count, SIDE, SIDE))
    white = np.stack([first, 0.6 * first + 0.8 * second], 1)
    return np.fft.ifft2(np.fft.fft2(white) * known_power() ** 0.5).real


def field() -> None:
    units = np.array([12.0, 1e-4])
    seen = (np.moveaxis(gaussian_fields(2000), 1, -1) * units + [285, 0]).astype(np.float32)
    # A field whose every wave has its due power shows what the rings should hold.
    exact = np.fft.ifft2(SIDE * known_power() ** 0.5).real[None]
    due = statistics.radial_spectra(exact, (True, True))[1]

    def score(samples: Array) -> dict[str, float]:
        found = statistics.radial_spectra(np.moveaxis(samples / units, -1, 1), (True, True))[1]
        errors = np.abs(found / due - 1)[due >= 0.01 * due.max(1, keepdims=True)]
        return {"worst spectrum %": 100 * errors.max()}

    compare("field", ["data=fields", saved("field", fields=seen)], seen, score, 2000)


def rough() -> None:
    red, ring = np.moveaxis(gaussian_fields(4000), 1, 0)
    seen = np.stack([np.tanh(8 * red), np.abs(ring)], -1).astype(np.float32)
    shown = "detection_auc", "change_error", "spectrum_error"
    for title, run in runs("rough", "data=fields", saved("rough", fields=seen)):
        metrics = run.evaluate()["metrics"]
        show(title, {name: metrics[name]["value"] for name in shown})


def law(condition: Array) -> tuple[Array, Array, Array]:
    """The places, shares and widths of the lower and the upper peak."""
    places = np.stack([-1 - 2 * condition, 1.5 + np.sin(3 * condition)])
    shares = np.stack([0.25 + 0.5 * condition, 0.75 - 0.5 * condition])
    return places, shares, np.stack([0.1 + 0.2 * condition, 0.3 - 0.1 * condition])


def peaks() -> None:
    rng = made_up()
    conditions = rng.random(12_000)
    conditions = conditions[(conditions < LEFT_OUT[0]) | (conditions > LEFT_OUT[1])]
    places, shares, widths = law(conditions)
    peak = (rng.random(len(conditions)) > shares[0]).astype(int), np.arange(len(conditions))
    seen = np.c_[rng.normal(places[peak], widths[peak]), rng.normal(conditions, 0.5)]

    def score(sample_at: Callable[[float], Array]) -> dict[str, float]:
        errors = []
        for condition in ASKED:
            values = sample_at(condition)[:, 0]
            parts = values[values < 0], values[values >= 0]
            found = [(part.mean(), len(part) / len(values), part.std()) for part in parts]
            errors.append(np.abs(np.transpose(found) / np.array(law(np.array(condition))) - 1))
        names = "worst place %", "worst share %", "worst width %"
        return dict(zip(names, 100 * np.max(errors, (0, 2)), strict=True))

    path = saved("peaks", points=seen, conditions=conditions)
    for title, run in runs("peaks", "data=array", path, "data.condition=true"):
        show(title, score(lambda at, run=run: run.sample(10_000, condition=[at])))
    joint = GaussianMixture(8, random_state=0).fit(np.c_[seen, conditions]).sample(2_000_000)[0]
    show("peaks, mixture", score(lambda at: joint[np.abs(joint[:, 2] - at) < 0.01]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (series, recordings, field, rough, peaks)}
    arguments = parser(__doc__, list(parts))
    arguments.add_argument("--series", type=Path)
    arguments.add_argument("--judge", type=Path)
    arguments.add_argument("--recordings", type=Path, nargs="+", default=[])
    arguments.add_argument("--settings", nargs="+", choices=list(SETTINGS), default=list(SETTINGS))
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--overrides", nargs="+", default=[], help="for tuning")
    options = arguments.parse_args()
    if "series" in options.parts and not (options.series and options.judge):
        arguments.error("series needs --series and --judge")
    for name in options.parts:
        parts[name]()
