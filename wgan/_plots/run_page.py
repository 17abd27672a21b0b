"""The gallery of one run."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wgan._metrics import report
from wgan._metrics.evaluation import evaluate
from wgan._plots import curves, images, points, style, tables
from wgan._plots.page import Page
from wgan._plots.style import Exhibit
from wgan._run import RunFolder
from wgan._sampler import Sampler
from wgan.data import Data
from wgan.data._base import Array
from wgan.data._table.codec import TableCodec
from wgan.models import Critic


class Subject(NamedTuple):
    folder: RunFolder
    sampler: Sampler
    step: int
    data: Data | None  # None where the training data is not at hand.
    critic: tuple[Critic, str] | None  # With its role: "score" or "features".


def _searched(data: Data) -> int:
    in_memory = isinstance(data.train.store, np.ndarray)
    return min(20_000, 2**26 // math.prod(data.spec.shape)) if in_memory else 1000


def quick_evaluation(sampler: Sampler, data: Data, step: int) -> dict[str, Any]:
    """Few samples and no pretrained network, so that a gallery takes seconds."""
    count = 1000 if data.spec.kind == "images" else 2000
    return {"step": step, **evaluate(sampler, data, data.test, count, 0, searched=_searched(data))}


def render(subject: Subject, formats: Sequence[str]) -> Path:
    folder, sampler, step, data, _ = subject
    log, choices = curves.collect(folder.metrics()), folder.config()["choices"]
    minutes = log["time/step_seconds"][:, 1].sum() / 60 if log else 0
    state = f"failed: {folder.failure()}" if folder.failure() else folder.meta()["status"]
    summary = (
        f"Data {choices['data']}, objective {choices['objective']}, generator "
        f"{choices['generator']}. "
        f"{len(log.get('step', [])):,} steps in {minutes:.1f} minutes ({state}); the "
        f"samples are of step {step:,}."
    )
    page = Page(folder.gallery, folder.path.resolve().name, summary, formats)
    snapshots = {step: values.numpy() for step, values in folder.snapshots().items()}
    count = 64 if sampler.spec.kind == "images" else 4000
    real, fake = data.train.values(slice(count)) if data else None, sampler.sample(count, 0)
    kinds = {"points": _points, "images": _images, "table": _table}
    with style.applied():
        exhibits = kinds[sampler.spec.kind](subject, real, fake, snapshots)
        page.add(next(exhibits))
        if isinstance(sampler.codec, TableCodec):
            _add_rows(page, sampler.codec, fake[:10])
        _add_metrics(page, subject)
        for exhibit in (*exhibits, *curves.exhibits(log)):
            page.add(exhibit)
    return page.write()


def _add_metrics(page: Page, subject: Subject) -> None:
    found, hint = subject.folder.evaluation(), ""
    if (found is None or found["step"] != subject.step) and subject.data is not None:
        found = quick_evaluation(subject.sampler, subject.data, subject.step)
        subject.folder.save_evaluation(found, quick=True)
        hint = " This is a quick look; python -m wgan.evaluate gives the full one."
    if found is not None:
        page.add_table("Metrics", report.protocol(found) + hint, report.HEADER, report.rows(found))


def _add_rows(page: Page, codec: TableCodec, values: Array) -> None:
    from wgan.data._table.frames import to_csv

    header, *rows = csv.reader(io.StringIO(to_csv(codec.columns, values)))
    page.add_table("Generated rows", "As wgan.sample writes them.", header, rows)


def _points(
    subject: Subject, real: Array | None, fake: Array, snapshots: dict[int, Array]
) -> Iterator[Exhibit]:
    view = points.View(fake if real is None else real)
    yield points.comparison(view, real, fake)
    if snapshots:
        yield from points.progress(view, None if real is None else real[:1000], snapshots)
    if subject.data is not None and real is not None:
        yield points.transport(view, subject.data, real, fake)
        if subject.critic is not None:
            yield points.landscape(view, subject.data, *subject.critic, real, fake)


def _images(
    subject: Subject, real: Array | None, fake: Array, snapshots: dict[int, Array]
) -> Iterator[Exhibit]:
    yield images.comparison(real, fake)
    if subject.sampler.spec.classes:
        yield images.by_class(subject.sampler)
    yield images.interpolations(subject.sampler)
    if snapshots:
        yield from images.progress(snapshots)
    if subject.data is not None:
        yield images.neighbours(subject.data, fake, _searched(subject.data))


def _table(
    subject: Subject, real: Array | None, fake: Array, snapshots: dict[int, Array]
) -> Iterator[Exhibit]:
    codec = subject.sampler.codec
    assert isinstance(codec, TableCodec)
    yield from tables.columns(codec, real, fake)
    if subject.data is not None and real is not None:
        yield from tables.pairs(codec, real, fake)
        if snapshots:
            yield tables.progress(subject.data, real[:1000], snapshots)
