"""The tasks of the paired benchmark, each with a baseline that shares no code with `wgan`."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from sklearn.linear_model import RidgeCV

from wgan.data import Array

NAMES = "downscale", "forecast", "hole", "gap", "peaks"


class Task(NamedTuple):
    data: Any  # What training is given.
    options: tuple[str, ...]
    inputs: Array
    truth: Array
    baseline: Array  # Its members.
    scored: Any = ...  # The places that count.
    units: Array | float = 1.0


def task(name: str, folder: Path, tuning: bool) -> Task:
    """While `tuning`, the test data is left out, and the end of the rest takes its place."""
    if name in ("downscale", "hole"):
        with np.load(folder / "rain.npz") as file:
            fields, frame = file["fields"], file["frame"]
        last, first, end = (24, 27, 32) if tuning else (32, 36, 46)
        seen, test = fields[frame < last], fields[(frame >= first) & (frame < end)]
        return (downscale if name == "downscale" else hole)(seen, test)
    if name == "forecast":
        table = pd.read_csv(folder / "ETTh1.csv")
        return forecast(table[: len(table) * 4 // 5] if tuning else table)
    if name == "gap":
        blocks = np.load(folder / "ecg_long.npz")["signal"].reshape(-1, 3000)
        seen, test = np.delete(blocks, slice(2, None, 3), 0), blocks[2::3]
        return gap(np.delete(seen, slice(3, None, 4), 0), seen[3::4]) if tuning else gap(seen, test)
    return peaks(np.random.default_rng(int(tuning)))


def with_residuals(single: Array, foretold: Array, true: Array, by_place: bool = False) -> Array:
    """32 members around a `single` guess. Each place draws the errors of training places whose
    `foretold` value is alike; `by_place`, only those at the same index of the last axis."""
    if by_place:
        columns = zip(single.T, foretold.T, true.T, strict=True)
        return np.stack([with_residuals(*column) for column in columns], -1)
    rng, members = np.random.default_rng(0), np.repeat(single[None], 32, 0).astype(float)
    edges = np.unique(np.quantile(foretold, np.arange(1, 20) / 20))
    own, known = np.searchsorted(edges, single), np.searchsorted(edges, foretold)
    for level in np.intersect1d(own, known):
        misses = (true - foretold)[known == level]
        members[:, own == level] += rng.choice(misses, (32, (own == level).sum()))
    return members.clip(min=0) if true.min() == 0 else members


def downscale(seen: Array, test: Array) -> Task:
    coarse, inputs = (side.reshape(-1, 8, 4, 8, 4).mean((2, 4)) for side in (seen, test))
    foretold, single = (
        torch.nn.functional.interpolate(torch.tensor(side)[None], (32, 32), mode="bicubic")[0]
        .clamp(min=0)
        .numpy()
        for side in (coarse, inputs)
    )
    options = "data=fields", "data.given=true"
    return Task((seen, coarse), options, inputs, test, with_residuals(single, foretold, seen))


def hole(seen: Array, test: Array) -> Task:
    hidden = np.zeros((32, 32), bool)
    hidden[10:22, 10:22] = True
    units = np.eye(1024).reshape(-1, 32, 32)
    rows = np.stack([ndimage.laplace(ndimage.laplace(unit)) for unit in units])[:, hidden]

    def filling(fields: Array) -> Array:
        rim = fields[:, ~hidden]
        smooth = -rim @ rows[~hidden.ravel()] @ np.linalg.inv(rows[hidden.ravel()])
        return smooth.clip(rim.min(1, keepdims=True), rim.max(1, keepdims=True))

    members = np.repeat(test[None], 32, 0)
    members[:, :, hidden] = with_residuals(filling(test), filling(seen), seen[:, hidden], True)
    inputs, options = np.where(hidden, np.nan, test), ("data=fields", "data.gaps=true")
    return Task(seen, options, inputs, test, members, (slice(None), hidden))


def gap(seen: Array, test: Array) -> Task:
    def line(windows: Array) -> Array:
        return np.linspace(windows[:, 95], windows[:, 160], 66, axis=1)[:, 1:-1]

    known, windows = (
        sliding_window_view(side, 256, axis=1)[:, ::step].reshape(-1, 256)
        for side, step in ((seen, 8), (test, 64))
    )
    inputs, members, hidden = windows.copy(), np.repeat(windows[None], 32, 0), slice(96, 160)
    inputs[:, hidden] = np.nan
    members[..., hidden] = with_residuals(line(windows), line(known), known[:, hidden], True)
    options = "data=signals", "data.window=256", "data.gaps=true"
    inputs, windows, members = (side[..., None] for side in (inputs, windows, members))
    return Task(seen[..., None], options, inputs, windows, members, (slice(None), hidden))


def forecast(table: pd.DataFrame) -> Task:
    values, cut = table.iloc[:, 1:].to_numpy(), len(table) * 4 // 5
    mean, spread = values[:cut].mean(0), values[:cut].std(0)
    seen, test = (
        sliding_window_view(part, 72, axis=0).swapaxes(1, 2)
        for part in (values[:cut], values[cut:])
    )
    test = test[::5]
    x, y, asked = (
        ((part - mean) / spread).reshape(len(part), -1)
        for part in (seen[:, :48], seen[:, 48:], test[:, :48])
    )
    ridge = RidgeCV(np.logspace(-1, 4, 11)).fit(x, y)
    misses = (y - ridge.predict(x))[np.random.default_rng(0).integers(len(x), size=(32, len(test)))]
    members = (ridge.predict(asked) + misses).reshape(32, -1, 24, len(mean)) * spread + mean
    options = "data=signals", "data.window=24", "data.past=48"
    return Task(table[:cut], options, test[:, :48], test[:, 48:], members, units=spread)


def upper_share(inputs: Array) -> Array:
    return np.asarray(0.5 + 0.3 * np.tanh(2 * inputs.mean((1, 2))))


def peaks(rng: np.random.Generator) -> Task:
    """A whole field lies 1 above or 1 below its input, with odds that follow the input's mean."""
    inputs = rng.normal(size=(4200, 4, 4)) / 2 + rng.normal(size=(4200, 1, 1)) / 2
    signs = np.where(rng.random(len(inputs)) < upper_share(inputs), 1, -1)[:, None, None]
    smooth = inputs.repeat(4, 1).repeat(4, 2)
    fields = smooth + signs + 0.1 * rng.normal(size=smooth.shape)
    options = "data=fields", "data.given=true"
    members = with_residuals(smooth[:200], smooth[200:], fields[200:])
    return Task((fields[200:], inputs[200:]), options, inputs[:200], fields[:200], members)
