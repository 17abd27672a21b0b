"""Vectors."""

import csv
import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wgan._kinds._points.preview import Plane, column_names, scatter
from wgan._kinds.base import Scorer, Scoring, Subject, Writer, write_npy, write_parquet
from wgan._kinds.unpaired import Unpaired
from wgan._metrics import detection
from wgan._metrics.neighbours import Embedding
from wgan._runs.sampler import Sampler, Samples
from wgan._runtime.device import CPU, require_memory
from wgan.data import Array, Data, Indices, Split
from wgan.data._files.tables.column import defused
from wgan.data._points.assembly import PointCodec, point_codec
from wgan.data._points.normal_scores import NormalScores
from wgan.data._spec import csv_marks
from wgan.models import Generator

# The standard deviation of a planar Gaussian cut at 3σ, in σ.
_CUT_SPREAD = math.sqrt(1 - 4.5 / math.expm1(4.5))


class Points(Unpaired):
    codec: PointCodec | NormalScores
    make_codec = point_codec
    headlines = "detection_auc", "sliced_w2"
    default_format = ".npy"

    def sampler(self, generator: Generator) -> Sampler:
        sampler = super().sampler(generator)
        sampler.rows_in_cache = min(1024, max(256, 2**14 // self.spec.shape[0]))
        return sampler

    def initial_rows(self, train: Split) -> Indices:
        some_of_each_class = [rows[:100] for rows in train.condition().members.values()]
        return np.unique(np.concatenate([super().initial_rows(train), *some_of_each_class]))

    def embedding(self, data: Data) -> Embedding:
        return self.codec.comparable

    def scorer(self, data: Data, real: Array, scoring: Scoring) -> Scorer:
        usual, embed = super().scorer(data, real, scoring), self.embedding(data)

        def score(values: Array) -> dict[str, float]:
            modes = {} if data.modes is None else mode_metrics(values, *data.modes)
            detected = detection.auc_with_axes(embed(real).numpy(), embed(values).numpy())
            return modes | {"detection_auc": detected} | usual(values)

        return score

    def export_facts(self) -> dict[str, Any]:
        return {"names": column_names(self.spec)}

    def writers(self) -> dict[str, Writer]:
        files = {".npy": write_npy, ".csv": _write_csv, ".parquet": _write_parquet}
        return files | {".png": _write_picture}

    def preview(self, real: Array, fake: Array) -> Array:
        return scatter(Plane(self.spec, self.codec, real), real, fake)

    def gallery(self, subject: Subject) -> Iterator[Any]:
        from wgan._kinds._points import figures

        return figures.gallery(subject)

    def panel(self, axes: Any, subject: Subject) -> None:
        from wgan._kinds._points import figures

        figures.overlay(axes, subject.sampler, *subject.real_and_fake(2000))


def _write_csv(path: Path, samples: Samples) -> None:
    """Without pandas, which vectors do not need."""
    spec = samples.sampler.spec
    separator, decimal = csv_marks(spec.reading)
    quote = '"' if separator == decimal else ""
    with path.open("w", encoding="utf-8", newline="") as file:
        names = map(defused, column_names(spec))
        csv.writer(file, delimiter=separator, lineterminator="\n").writerow(names)
        for _, block in samples.blocks():
            number = "%.9g" if block.dtype == np.float32 else "%.17g"
            np.savetxt(text := io.StringIO(), block, quote + number + quote, separator)
            file.write(text.getvalue().replace(".", decimal))


def _write_parquet(path: Path, samples: Samples) -> None:
    import pandas as pd

    names = column_names(samples.sampler.spec)
    write_parquet(path, (pd.DataFrame(block, columns=names) for _, block in samples.blocks()))


def _write_picture(path: Path, samples: Samples) -> None:
    from wgan._kinds._points import figures
    from wgan._plots import style

    require_memory(200 * samples.count, CPU, f"Drawing {samples.count:,} points", "Lower n.")
    with style.applied():
        figure, (axes,) = style.panels(1, 1, 4.5, 4.5)
        figures.overlay(axes, samples.sampler, None, samples.whole())
        figure.savefig(path, format="png")


def mode_metrics(
    samples: Array, centres: Array, sigma: float, due: Array | None = None
) -> dict[str, float]:
    """A Gaussian in the plane is found if it has at least half its due of samples within 3σ."""
    offsets = samples[:, None] - centres
    closest = np.linalg.norm(offsets, axis=2).argmin(1)
    offsets = offsets[np.arange(len(samples)), closest]
    inside = np.linalg.norm(offsets, axis=1) <= 3 * sigma
    shares = np.bincount(closest[inside], minlength=len(centres)) / len(samples)
    relative = shares / (1 / len(centres) if due is None else due)
    metrics = {
        "modes_found": float((relative >= 0.5).sum()),
        "smallest_mode": float(relative.min()),
        "within_3_sigma": float(inside.mean()),
    }
    if inside.any():
        metrics["spread"] = float(np.sqrt(np.mean(offsets[inside] ** 2)) / (sigma * _CUT_SPREAD))
    return metrics
