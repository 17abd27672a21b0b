"""Made-up data for each default. A step's work depends only on the data's shape and kind."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd


@contextlib.contextmanager
def defaults() -> Iterator[dict[str, list[str]]]:
    """The options of each, for files that last as long as the block."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:

        def saved(name: str, values: np.ndarray) -> Path:
            np.save(file := Path(scratch, f"{name}.npy"), values)
            return file

        def data(source: str, name: str, values: np.ndarray, *options: str) -> list[str]:
            return [f"data={source}", f"data.path={saved(name, values)}", *options]

        tiles = rng.normal(size=(400, 32, 32))
        coarse = saved("coarse", tiles.reshape(-1, 8, 4, 8, 4).mean((2, 4)))
        beats = 3 * np.sin(np.linspace(0, 9, 140)) + rng.normal(size=(600, 140))
        table = pd.DataFrame(rng.normal(size=(600, 6))).add_prefix("number")
        table = table.join(pd.DataFrame(rng.choice(list("abcd"), (600, 9))).add_prefix("word"))
        table.to_csv(file := Path(scratch, "table.csv"), index=False)
        source = saved("source", rows := rng.normal(size=(2000, 10)))
        crops, volumes = ["data.window=32"], ["data.window=32", "data.volume=true"]
        forecasts = "data.window=24", "data.past=48"
        yield {
            "The ring": ["data=ring"],
            "Colour images, 32×32": data(
                "images", "colour", rng.integers(0, 256, (600, 32, 32, 3), np.uint8)
            ),
            "Grey images, 28×28": data(
                "images", "grey", rng.integers(0, 256, (600, 28, 28), np.uint8)
            ),
            "A texture, 32×32": data("fields", "texture", rng.normal(size=(200, 200)), *crops),
            "A volume, 32³": data("fields", "section", rng.integers(0, 3, (100, 100)), *volumes),
            "A signal, 512 steps": data(
                "signals", "signal", rng.normal(size=30_000), "data.window=512"
            ),
            "Aligned signals, 140 steps": data("signals", "beats", beats),
            "Aligned fields, 32×32": data("fields", "tiles", tiles, "data.aligned=true"),
            "A table, 15 columns": ["data=table", f"data.path={file}"],
            "Downscaling, 32×32": data("fields", "tiles", tiles, f"data.given={coarse}"),
            "Holes, 32×32": data("fields", "tiles", tiles, "data.gaps=true"),
            "A forecast, 24 from 48": data(
                "signals", "log", rng.normal(size=(3000, 7)), *forecasts
            ),
            "Vectors, 10 columns": data("array", "vectors", rng.normal(size=(2000, 10))),
            "A map, 10 columns": data("array", "target", 2 * rows + 1, f"data.source={source}"),
            "gaussians8": ["data=gaussians8"],
        }
