"""Tables. What needs pandas is imported late, since it loads slowly."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wgan._kinds._table import metrics
from wgan._kinds._table.metrics import broken_rules, copied_share, relation_features, rules_to_check
from wgan._kinds._table.preview import column_bars
from wgan._kinds.base import Scorer, Scoring, Subject, Writer, write_parquet
from wgan._kinds.unpaired import Unpaired
from wgan._metrics.neighbours import Embedding
from wgan._runs.sampler import Samples
from wgan._runtime import WganError, suggest
from wgan.data import Array, Data, Spec, Split
from wgan.data._files.tables.column import class_names
from wgan.data._table.codec import TableCodec


class Table(Unpaired):
    codec: TableCodec
    make_codec = TableCodec
    headlines = "detection_auc", "column_error", "pair_error"
    default_format = ".csv"

    def __init__(self, spec: Spec, codec: TableCodec) -> None:
        super().__init__(spec, codec)
        # A wide table's rows are slow to draw.
        self.preview_count = max(100, min(self.preview_count, self.block_values // spec.shape[0]))

    def describe(self, count: int) -> str:
        return f"{count:,} samples"

    def present(self, values: Array, first_row: int = 0) -> Any:
        from wgan.data._table.frames import to_frame

        return to_frame(self.codec.columns, values, first_row)

    def absorb(self, samples: Any, label: Any) -> tuple[Array, Any]:
        import pandas as pd

        from wgan.data._files.tables import readings, stored, typed

        names = [column.name for column in self.codec.columns]
        if not isinstance(samples, pd.DataFrame):
            raise WganError(f"Give a DataFrame with the run's columns: {', '.join(names)}.")
        sheet, usual = (
            typed.from_frame(samples, "The DataFrame"),
            readings.Conventions({}, None, None, None),
        )
        # A real label is then one that the run has not seen.
        sheet.reading["withheld"] = {name: [] for name in names}
        values = stored.read_by_columns(sheet, usual, self.codec.columns)
        if label not in names:
            return values, None
        index = names.index(label)
        return values, class_names(self.codec.columns[index], values[:, index])

    def export_facts(self) -> dict[str, Any]:
        fields = "name", "kind", "categories", "decimals"
        return {
            "columns": [{f: getattr(column, f) for f in fields} for column in self.codec.columns]
        }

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

        # Found anew, so that a run which keeps no rules is measured by them too.
        seen = data.train.store[np.r_[data.train.indices, data.validation.indices]]
        rules = rules_to_check(self.codec, seen)
        features = relation_features(self.codec, rules, seen)

        def score(values: Array) -> dict[str, float]:
            own = metrics.compare(columns, names.index(target), real[:, used], values[:, used])
            sides = [np.c_[side[:, used], features(side)] for side in (real, values)]
            own["detection_auc"] = metrics.detection_auc(columns, *sides)
            return own | broken_rules(self.codec, rules, values) | usual(values)

        return score

    def copying(self, train: Split, values: Array) -> dict[str, float]:
        return {"exact_copies": copied_share(self.codec.varying, train, values)}

    def writers(self) -> dict[str, Writer]:
        return {".csv": self._write_csv, ".parquet": self._write_parquet, ".xlsx": self._write_xlsx}

    def _write_csv(self, path: Path, samples: Samples) -> None:
        from wgan.data._table.frames import to_csv

        with path.open("w", encoding="utf-8", newline="") as file:
            for start, rows in samples.blocks():
                file.write(to_csv(self.codec.columns, rows, start, self.spec.reading))

    def _write_parquet(self, path: Path, samples: Samples) -> None:
        from wgan.data._table.frames import to_arrow

        write_parquet(
            path, (to_arrow(self.codec.columns, rows, at) for at, rows in samples.blocks())
        )

    def _write_xlsx(self, path: Path, samples: Samples) -> None:
        from wgan.data._files.tables.workbook import MAX_WRITTEN_ROWS, write_workbook

        if samples.count > MAX_WRITTEN_ROWS:
            raise WganError(
                f"An xlsx sheet holds {MAX_WRITTEN_ROWS:,} rows. Lower n, or write CSV or Parquet."
            )
        write_workbook(path, (self.present(block, start) for start, block in samples.blocks()))

    def preview(self, real: Array, fake: Array) -> Array:
        return column_bars(self.codec, real, fake)

    def gallery(self, subject: Subject) -> Iterator[Any]:
        from wgan._kinds._table import figures

        return figures.gallery(self.codec, subject)

    def panel(self, axes: Any, subject: Subject) -> None:
        from wgan._kinds._table import figures

        shown = [index for index in self.codec.modelled if index in self.codec.varying][-1]
        figures.distribution(axes, self.codec, shown, *subject.real_and_fake(2000))
        axes.set_xlabel(axes.get_title())
