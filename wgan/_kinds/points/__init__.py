"""Vectors."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wgan._kinds.base import Kind, Scorer, Scoring, Subject, Writer, write_npy
from wgan._kinds.points.metrics import mode_metrics
from wgan._kinds.points.preview import scatter
from wgan._metrics.neighbours import Embedding
from wgan._runs.sampler import Samples
from wgan._runtime.device import CPU, require_memory
from wgan.data import Data
from wgan.data._base import Array, Indices, Split
from wgan.data._points import PointCodec


class Points(Kind):
    codec_type = PointCodec
    default_format = ".npy"

    def initial_rows(self, train: Split) -> Indices:
        some_of_each_class = [rows[:100] for rows in train.condition().members.values()]
        return np.unique(np.concatenate([super().initial_rows(train), *some_of_each_class]))

    def embedding(self, data: Data) -> Embedding:
        centre = data.train.values(slice(1000)).mean(0, dtype=np.float64)
        return lambda values: torch.from_numpy(values - centre)

    def scorer(self, data: Data, real: Array, scoring: Scoring) -> Scorer:
        usual, modes = super().scorer(data, real, scoring), data.modes
        return (
            usual if modes is None else lambda values: mode_metrics(values, *modes) | usual(values)
        )

    def writers(self) -> dict[str, Writer]:
        return {".npy": write_npy, ".csv": _write_csv, ".png": _write_picture}

    def preview(self, real: Array, fake: Array) -> Array:
        return scatter(real, fake)

    def gallery(self, subject: Subject) -> Iterator[Any]:
        from wgan._kinds.points import figures

        return figures.gallery(subject)

    def panel(self, axes: Any, subject: Subject) -> None:
        from wgan._kinds.points import figures

        figures.overlay(axes, *subject.real_and_fake(2000))


def _write_csv(path: Path, samples: Samples) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(",".join(f"x{index}" for index in range(samples.sampler.spec.shape[0])) + "\n")
        for _, block in samples.blocks():
            np.savetxt(file, block, "%.9g" if block.dtype == np.float32 else "%.17g", ",")


def _write_picture(path: Path, samples: Samples) -> None:
    from wgan._kinds.points import figures
    from wgan._plots import style

    require_memory(200 * samples.count, CPU, f"Drawing {samples.count:,} points", "Lower n.")
    with style.applied():
        figure, (axes,) = style.panels(1, 1, 4.5, 4.5)
        figures.overlay(axes, None, samples.whole())
        figure.savefig(path, format="png")
