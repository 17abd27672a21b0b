"""Data at the edges still gets a whole gallery and finite metrics."""

import math

import numpy as np
import pandas as pd
import pytest
from support import pictures

RNG = np.random.default_rng(0)
ODD = {
    "eight numbers": RNG.normal(size=8),
    "wide": RNG.normal(size=(12, 300)),
    "all equal": np.ones((40, 2)),
    "one category": pd.DataFrame({"a": list("xy") * 5}),
    "mostly missing": pd.DataFrame({"a": [1.5, 2.5] + [None] * 28, "b": [None] * 29 + ["x"]}),
    "eight strips": pictures(8, 20, 1)[:, :4],
    "signals of two steps": RNG.normal(size=(8, 2)),
    "signals that are flat": np.ones((20, 300, 2), np.int8),
    "signals of many channels": RNG.normal(size=(30, 12, 40)) * 1e100,
    "signals that are long": RNG.normal(size=(12, 4097)).astype(np.float16),
    "fields of bits": RNG.random((20, 2, 131)) < 0.1,
}


@pytest.mark.parametrize("name", ODD)
def test_odd_data(fit, name):
    source = [f"data={kind}" for kind in ("signals", "fields") if name.startswith(kind)]
    run = fit(ODD[name], *source, "log.pictures=1", "evaluation.count=1")
    assert "Metrics" in run.gallery().read_text()
    metrics = run.evaluate(network=None)["metrics"]
    assert all(math.isfinite(entry["value"]) for entry in metrics.values())


ODD_TEXTURES = {
    "a flat field": (np.full((40, 40), 7), "data.window=9"),
    "rare bits": (RNG.random((70, 50)) < 0.002, "data.window=12"),
    "many huge channels": (RNG.normal(size=(1, 30, 30, 20)) * 1e100, "data.window=8"),
    "tiny fields": (RNG.normal(size=(12, 2, 5)), "data.aligned=false"),
    "a grey scan": (RNG.normal(size=(25, 26, 27, 2)), "data.window=12", "data.volume=true"),
}


@pytest.mark.parametrize("name", ODD_TEXTURES)
def test_odd_textures(fit, name):
    values, *options = ODD_TEXTURES[name]
    run = fit(values, "data=fields", *options, "train.batch_size=2", "evaluation.count=1")
    size = [19] * (2 + name.endswith("scan"))
    sample = run.sample(1, size=size)
    assert values.min() <= sample.min() <= sample.max() <= values.max()
    metrics = run.evaluate(8)["metrics"]
    assert all(math.isfinite(entry["value"]) for entry in metrics.values())
