"""Tables. What needs pandas is imported late, since it loads slowly."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from wgan._kinds.base import Kind, Scorer, Scoring, Subject, Writer, write_parquet
from wgan._kinds.table import metrics
from wgan._kinds.table.preview import column_bars
from wgan._metrics.neighbours import Embedding
from wgan._runs.sampler import Samples
from wgan._runtime.errors import WganError, suggest
from wgan.data import Data
from wgan.data._base import Array
from wgan.data._table.codec import TableCodec
from wgan.data._table.source import TableSource, class_names


class Table(Kind):
    codec: TableCodec
    make_codec = TableCodec
    default_format = ".csv"

    def describe(self, count: int) -> str:
        return f"{count:,} samples"

    def present(self, values: Array, first_row: int = 0) -> Any:
        from wgan.data._table.frames import to_frame

        return to_frame(self.codec.columns, values, first_row)

    def absorb(self, samples: Any, label: Any) -> tuple[Array, Any]:
        import pandas as pd

        from wgan.data._table.frames import write_frame

        names = [column.name for column in self.codec.columns]
        if not isinstance(samples, pd.DataFrame) or not {*names} <= {*map(str, samples.columns)}:
            raise WganError(f"Give a DataFrame with the run's columns: {', '.join(names)}.")
        with tempfile.TemporaryDirectory() as scratch:  # So it is read exactly as training data is.
            path = write_frame(samples, Path(scratch, "samples.parquet"))
            values = TableSource().read_like(path, self.codec)
        if label not in names:
            return values, None
        index = names.index(label)
        return values, class_names(self.codec.columns[index], values[:, index])

    def export_facts(self) -> dict[str, Any]:
        fields = "name", "kind", "categories", "decimals"
        return {"columns": [{f: getattr(each, f) for f in fields} for each in self.codec.columns]}

    def embedding(self, data: Data) -> Embedding:
        used = self.codec.varying
        columns = [self.codec.columns[index] for index in used]
        basis = data.train.values(slice(20_000))[:, used]
        return lambda values: torch.from_numpy(metrics.embed(columns, values[:, used], basis))

    def scorer(self, data: Data, real: Array, scoring: Scoring) -> Scorer:
        usual, used = super().scorer(data, real, scoring._replace(target=None)), self.codec.varying
        columns = [self.codec.columns[index] for index in used]
        names = [column.name for column in columns]
        target = scoring.protocol["target"] = scoring.target or scoring.label or names[-1]
        if target not in names:
            raise WganError(f"target={target} is not a generated column. {suggest(target, names)}")

        def score(values: Array) -> dict[str, float]:
            own = metrics.compare(columns, names.index(target), real[:, used], values[:, used])
            return own | usual(values)

        return score

    def writers(self) -> dict[str, Writer]:
        return {".csv": self._write_csv, ".parquet": self._write_parquet}

    def _write_csv(self, path: Path, samples: Samples) -> None:
        from wgan.data._table.frames import to_csv

        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(to_csv(self.codec.columns, rows, at) for at, rows in samples.blocks())

    def _write_parquet(self, path: Path, samples: Samples) -> None:
        frames = (self.present(block, start) for start, block in samples.blocks())
        write_parquet(path, frames)

    def preview(self, real: Array, fake: Array) -> Array:
        return column_bars(self.codec, real, fake)

    def gallery(self, subject: Subject) -> Iterator[Any]:
        from wgan._kinds.table import figures

        return figures.gallery(self.codec, subject)

    def panel(self, axes: Any, subject: Subject) -> None:
        from wgan._kinds.table import figures

        figures.distribution(
            axes, self.codec, self.codec.modelled[-1], *subject.real_and_fake(2000)
        )
        axes.set_xlabel(axes.get_title())
