"""The page that compares runs shows the samples of any kind."""

from pathlib import Path

import numpy as np
import pandas as pd

RNG = np.random.default_rng(0)
FIELDS, ROWS = RNG.normal(size=(40, 8, 8)), RNG.normal(size=(60, 2))
RUNS = {
    "fields": (FIELDS, "data=fields"),
    "signals": (FIELDS[:, 0], "data=signals"),
    "table": (pd.DataFrame(ROWS, columns=["a", "b"]), "data=table"),
    "holes": (FIELDS, "data=fields data.gaps=true"),
    "map": (ROWS, "data=array data.source=source.npy"),
}


def test_each_kind_has_a_panel_with_its_samples(fit, call, monkeypatch):
    np.save("source.npy", ROWS[::-1] + 1)
    figures = []
    monkeypatch.setattr("wgan._plots.page.Page.add", lambda page, part: figures.append(part))
    for name, (values, options) in RUNS.items():
        file = Path(f"{name}.csv" if name == "table" else f"{name}.npy")
        values.to_csv(file, index=False) if name == "table" else np.save(file, values)
        fit(file, *options.split(), "train.steps=1", f"run={name}/job")
        call("gallery", f"run={name}")
        (axes,) = figures[-2].content.axes
        assert figures[-2].name == "samples" and axes.has_data(), name
