"""Signals and fields."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wgan._kinds.base import (
    Kind,
    Scorer,
    Scoring,
    Subject,
    Writer,
    write_npy,
    write_parquet,
)
from wgan._kinds.grids import preview, statistics
from wgan._metrics import detection
from wgan._metrics.neighbours import Embedding
from wgan._metrics.patches import patch_distance
from wgan._runs.sampler import Samples
from wgan.data import Data
from wgan.data._base import Array
from wgan.data._grids.codec import GridCodec
from wgan.data._grids.samples import channel_names
from wgan.data._spec import GridSpec
from wgan.data._table.column import defused

_DETECTED_VALUES = 256


class Grids(Kind):
    spec: GridSpec
    codec: GridCodec
    make_codec = GridCodec
    headlines = "detection_auc", "patch_distance", "spectrum_error"
    default_format = ".npy"
    block_values = 2**17
    preview_count = 16
    quick_count = 1000
    compares_whole_samples = False

    def embedding(self, data: Data) -> Embedding:
        return lambda values: self.codec.encode(values).flatten(1)

    def scorer(self, data: Data, real: Array, scoring: Scoring) -> Scorer:
        usual, seen = super().scorer(data, real, scoring), self._summaries(real)
        design = self._design(real)
        others = None if scoring.other_times is None else self._design(scoring.other_times)

        def score(values: Array) -> dict[str, float]:
            made = self._summaries(values)
            errors = {name: statistics.log_ratio(made[name], seen[name]) for name in made}
            errors["patch_distance"] = patch_distance(*map(self.codec.encode, (real, values)))
            detected = detection.auc_with_axes(design, self._design(values), others)
            return {"detection_auc": detected} | errors | usual(values)

        return score

    def _summaries(self, values: Array) -> dict[str, Array]:
        samples = statistics.channels_first(values, self.spec)
        return {
            "change_error": statistics.change_spreads(samples),
            "spectrum_error": statistics.radial_spectra(samples, self.spec.periodic)[1],
        }

    def _design(self, values: Array) -> Array:
        """What a classifier is shown: some of the values, and some channels' texture."""
        samples = self.codec.encode(values).numpy()
        stride = 1 + math.prod(self.spec.shape) // _DETECTED_VALUES
        changes = np.diff(samples[:, :32]).reshape(*samples[:, :32].shape[:2], -1)
        texture = [np.abs(changes).mean(2), changes.std(2), np.cbrt((changes**3).mean(2))]
        return np.hstack([samples.reshape(len(samples), -1)[:, ::stride], *texture])

    def export_facts(self) -> dict[str, Any]:
        return {"names": channel_names(self.spec)}

    def writers(self) -> dict[str, Writer]:
        return {".npy": write_npy, ".png": _write_picture}

    def gallery(self, subject: Subject) -> Iterator[Any]:
        from wgan._kinds.grids import figures

        return figures.gallery(subject, self.preview)

    def panel(self, axes: Any, subject: Subject) -> None:
        from wgan._kinds.grids import figures

        figures.panel(axes, subject)


class Signals(Grids):
    def describe(self, count: int) -> str:
        return (
            f"{count:,} signals of length {self.spec.shape[1]:,} in {self.spec.shape[0]} channel(s)"
        )

    def scorer(self, data: Data, real: Array, scoring: Scoring) -> Scorer:
        def correlations(values: Array) -> Array:
            changes = np.diff(statistics.channels_first(values, self.spec))
            return statistics.autocorrelations(changes, statistics.LAGS)

        usual, seen = super().scorer(data, real, scoring), correlations(real)
        return lambda values: (
            usual(values)
            | {"autocorrelation_error": float(np.abs(correlations(values) - seen).max())}
        )

    def writers(self) -> dict[str, Writer]:
        return super().writers() | {".csv": _write_csv, ".parquet": _write_parquet}

    def preview(self, real: Array, fake: Array) -> Array:
        return preview.curves(
            *(statistics.channels_first(side, self.spec) for side in (real, fake))
        )


class Fields(Grids):
    quick_count = 300

    def describe(self, count: int) -> str:
        channels, height, width = self.spec.shape
        return f"{count:,} fields of {height}×{width} in {channels} channel(s)"

    def writers(self) -> dict[str, Writer]:
        return super().writers() | {"": _write_folder}

    def preview(self, real: Array, fake: Array) -> Array:
        return preview.tiles(*(statistics.channels_first(side, self.spec) for side in (real, fake)))


def _frames(samples: Samples) -> Iterator[Any]:
    """A row for each step of each signal."""
    import pandas as pd

    channels, length = samples.sampler.spec.shape
    names = channel_names(samples.sampler.spec)
    counters = [name if name not in names else f"{name} number" for name in ("sample", "step")]
    for start, block in samples.blocks():
        index = pd.MultiIndex.from_product(
            [range(start, start + len(block)), range(length)], names=counters
        )
        yield pd.DataFrame(block.reshape(-1, channels), index, names).reset_index()


def _write_csv(path: Path, samples: Samples) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for index, frame in enumerate(_frames(samples)):
            header = [*map(defused, frame.columns)] if index == 0 else False
            frame.to_csv(file, index=False, header=header, lineterminator="\n")


def _write_parquet(path: Path, samples: Samples) -> None:
    write_parquet(path, _frames(samples))


def _write_folder(path: Path, samples: Samples) -> None:
    import tifffile

    for start, block in samples.blocks():
        path.mkdir(parents=True, exist_ok=True)
        for index, field in enumerate(block, start):
            layout = "contig" if field.ndim == 3 and field.shape[2] > 1 else None
            file = path / f"{index:06d}.tif"
            tifffile.imwrite(file, field, photometric="minisblack", planarconfig=layout)


def _write_picture(path: Path, samples: Samples) -> None:
    from wgan._kinds.grids import figures
    from wgan._plots import style

    first = next(samples.blocks())[1]
    with style.applied():
        figures.comparison(samples.sampler.spec, None, first).content.savefig(path, format="png")  # type: ignore[union-attr]
