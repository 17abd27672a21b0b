"""Paired signals, fields and images: a run draws an ensemble of outcomes for each input."""

import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from wgan._kinds._grids import preview, writers
from wgan._kinds._pairs.cases import MEMBERS, Cases, fitted_baseline, repeats_outcomes, skills
from wgan._kinds.base import (
    Evaluation,
    Kind,
    Report,
    Subject,
    Watcher,
    Writer,
    write_npy,
    write_parquet,
)
from wgan._runs.ensembles import Ensembles, PairSampler, checked_length
from wgan._runs.sampler import Sampler, Samples
from wgan._runtime import WganError, randomness
from wgan.data import Array, Condition, Data, Indices, PairSpec, Split
from wgan.data._files import netcdf
from wgan.data._grids.samples import channel_names
from wgan.data._pairs.codec import PairCodec
from wgan.data._pairs.inputs import Inputs
from wgan.models import Generator, PairedGenerator

_PICTURED = 2
_SCORED_OUTCOMES = 2**22  # Numbers in their stacks.


class Pairs(Kind):
    spec: PairSpec
    codec: PairCodec
    make_codec = PairCodec
    default_format = ".npy"
    block_values = 2**17
    smallest_block = 2
    headlines = "crps", "spread_over_error", "coverage_80"

    def sampler(self, generator: Generator) -> PairSampler:
        if not isinstance(generator, PairedGenerator):
            raise WganError(f"This generator cannot read data.{self.spec.job}. Leave it out.")
        return PairSampler(generator, self.codec, self.spec, super().sampler(generator).block_size)

    def describe(self, count: int) -> str:
        size = "×".join(map(str, self.spec.window))
        return f"{count:,} outcomes of {size} places in {self.spec.channels} channel(s)"

    def initial_rows(self, train: Split) -> Indices:
        return super().initial_rows(train)[: max(8, 2**21 // math.prod(self.spec.shape))]

    def absorb(self, samples: Any, label: Any) -> tuple[Array, Any]:
        raise WganError("A paired run scores no samples. evaluate() scores its ensembles.")

    def export_facts(self) -> dict[str, Any]:
        facts = {"names": channel_names(self.spec), "job": self.spec.job}
        return facts | {"input_channels": self.codec.given_channels, "factors": self.spec.factors}

    def writers(self) -> dict[str, Writer]:
        if len(self.spec.window) == 1:
            return {".npy": write_npy, ".csv": _write_csv, ".parquet": _write_parquet}
        tiff: dict[str, Writer] = {".tif": _write_tiff, ".tiff": _write_tiff}
        return {".npy": write_npy, ".nc": _write_netcdf, **tiff, "": _write_folder}

    def watcher(self, sampler: Sampler, data: Data, seed: int) -> Watcher:
        """Members would give their inputs away, so the run keeps none."""
        assert isinstance(sampler, PairSampler)
        cases = Cases.of(sampler, data.validation, slice(_PICTURED))

        def picture() -> tuple[None, Callable[[], Array]]:
            members = cases.members(sampler, 3, seed).reshape(-1, *cases.outcomes.shape[1:])
            return None, lambda: self.preview(cases.outcomes, members)

        return picture

    def preview(self, real: Array, fake: Array) -> Array:
        sides = (np.nan_to_num(np.moveaxis(side, -1, 1).astype(float)) for side in (real, fake))
        return (preview.curves if len(self.spec.window) == 1 else preview.tiles)(*sides)

    def samples(self, asked: Samples, size: Any, inputs: Callable[[], Inputs] | None) -> Samples:
        Condition.draw(self.spec, 1, randomness.stream(0, "labels"), asked.label)  # It refuses one.
        length = checked_length(self.spec, size)
        if inputs is None:
            what = {"given": "inputs", "past": "pasts", "gaps": "samples with NaN in their holes"}
            raise WganError(
                f"This run draws for given {what[self.spec.job]}. Add given=<file or array>."
            )
        return Ensembles(**vars(asked), inputs=inputs(), length=length)

    def evaluate(self, asked: Evaluation) -> Report:
        def drawn(sampler: PairSampler, cases: Cases, block: int) -> Array:
            return cases.members(sampler, MEMBERS, asked.seed * 2**20 + block)

        samplers = [cast(PairSampler, each) for each in (asked.sampler, asked.start) if each]
        sampler, data, test, seed = samplers[0], asked.data, asked.reference, asked.seed
        fitting = _SCORED_OUTCOMES // math.prod(self.spec.shape)
        count = min(asked.most, max(16, fitting)) if asked.most else max(2, fitting // 16)
        count = min(count, len(test))
        rivals: dict[str, Callable[[Cases, int], Array]] = {
            key: functools.partial(drawn, own)
            for key, own in zip(("value", "start"), samplers, strict=False)
        }
        protocol: dict[str, Any] = {"samples": count, "members": MEMBERS, "seed": seed}
        if data is not None:
            baseline = fitted_baseline(sampler, data.train)
            rivals["baseline"] = lambda cases, _: baseline.members(cases.inputs, MEMBERS)
            protocol["baseline"] = baseline.name
        found = skills(sampler, test, count, rivals)
        names, spreads = channel_names(self.spec), self.codec.outcome.scale.numpy()
        figures = {key: skill.figures(names, spreads) for key, skill in found.items()}
        ranks = {key: found[key].rank_histogram for key in rivals}
        metrics = {
            name: {"real": None, "baseline": None}
            | {key: own.get(name) for key, own in figures.items()}
            for name in figures["value"]
        }
        copies = None if data is None else repeats_outcomes(sampler, data.train, test)
        return {"protocol": protocol, "metrics": metrics, "rank_histogram": ranks, "copies": copies}

    def gallery(self, subject: Subject) -> Iterator[Any]:
        from wgan._kinds._pairs import figures

        assert isinstance(subject.sampler, PairSampler)
        if subject.data is not None:
            yield from figures.examples(subject.sampler, subject.data.test)
            yield from figures.single_members(subject.sampler, subject.data.test)
        if subject.report is not None:
            ranks = subject.report["rank_histogram"]
            yield figures.ranks(ranks["value"], ranks.get("baseline"))

    def panel(self, axes: Any, subject: Subject) -> None:
        from wgan._kinds._pairs import figures

        assert isinstance(subject.sampler, PairSampler)
        if subject.data is not None:
            figures.panel(axes, subject.sampler, subject.data.validation)


def _write_csv(path: Path, samples: Samples) -> None:
    from wgan._kinds._pairs.tables import frames  # It loads pandas, which is slow.

    writers.save_csv(path, frames(samples, for_spreadsheets=True), samples.sampler.spec)


def _write_parquet(path: Path, samples: Samples) -> None:
    from wgan._kinds._pairs.tables import frames

    write_parquet(path, frames(samples))


def _write_tiff(path: Path, samples: Samples) -> None:
    assert isinstance(samples, Ensembles)
    shape = samples.count, *samples.grid
    writers.save_tiff(path, samples.pieces(), shape, samples.sampler.spec)


def _write_netcdf(path: Path, samples: Samples) -> None:
    assert isinstance(samples, Ensembles)
    like, fields = samples.inputs.labelled, (row for (rows,) in samples.pieces() for row in rows)
    like = netcdf.unlabelled(samples.inputs.values.shape[:3]) if like is None else like
    netcdf.write(path, fields, samples.count, like, samples.sampler.spec)


def _write_folder(path: Path, samples: Samples) -> None:
    """A file for each input and member: PNG for bytes without units, and otherwise TIFF."""
    from PIL import Image

    assert isinstance(samples, Ensembles)
    (inputs, *grid), spec = samples.grid, samples.sampler.spec
    channels, has_units = spec.channels, bool({"scales", "pixel_size"} & spec.reading.keys())
    path.mkdir(parents=True, exist_ok=True)
    for index, field in enumerate(row for (rows,) in samples.pieces() for row in rows):
        name = f"{index % inputs:06d}-{index // inputs:03d}"
        if field.dtype == np.uint8 and channels <= 4 and not has_units:
            Image.fromarray(field.reshape(grid) if channels == 1 else field).save(
                path / f"{name}.png"
            )
        else:
            writers.save_tiff(path / f"{name}.tif", iter([field]), tuple(grid), spec)
