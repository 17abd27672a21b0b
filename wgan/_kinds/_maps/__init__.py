"""Maps: a run moves the rows of one set of vectors to where they would lie in another."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, cast

import torch
from torch import Tensor

from wgan._kinds._points import Points
from wgan._kinds.base import Evaluation, Report, Scoring, Subject, Watcher
from wgan._metrics import distances
from wgan._runs.moving import MapSampler, MovedRows
from wgan._runs.sampler import Sampler, Samples
from wgan._runtime import WganError
from wgan._runtime.device import float64_device
from wgan.data import Array, Data, Split
from wgan.data._maps.codec import MapCodec
from wgan.data._pairs.inputs import Inputs
from wgan.models import Generator, MapGenerator

_FITTED_ROWS = 20_000


class Maps(Points):
    codec: MapCodec  # type: ignore[assignment]
    make_codec = MapCodec  # type: ignore[assignment]
    unseen_by_a_verdict = (
        "No data without pairs can show that each row went to its own twin: the map takes the "
        "shortest moves that match the two sets."
    )

    def sampler(self, generator: Generator) -> MapSampler:
        if not isinstance(generator, MapGenerator):
            raise WganError("This generator cannot read data.source. Leave it out.")
        return MapSampler(generator, self.codec, self.spec, super().sampler(generator).block_size)

    def describe(self, count: int) -> str:
        return f"a map onto {count:,} rows of {self.spec.shape[0]} columns"

    def initialise(self, generator: Any, samples: Tensor, labels: Any, train: Split) -> None:
        generator._start_from(self.codec.encode(source_of(train, _FITTED_ROWS)), samples)
        self.complete(generator, train)

    def complete(self, generator: Any, train: Split) -> None:
        scores = self.codec.target.encode(train.values(slice(_FITTED_ROWS)))
        generator._fit_curves(self.codec.encode(source_of(train, _FITTED_ROWS)), scores)

    def linear(self, sampler: Sampler, train: Split) -> MapSampler:
        """The map between two Gaussians, with curves of its own for the columns."""
        generator, target = copy.deepcopy(sampler.generator), train.values(self.initial_rows(train))
        self.initialise(generator, self.codec.encode(target), None, train)
        return self.sampler(generator)

    def absorb(self, samples: Any, label: Any) -> tuple[Array, Any]:
        raise WganError("A map scores no samples. evaluate() scores the rows that it moves.")

    def samples(self, asked: Samples, size: Any, inputs: Callable[[], Inputs] | None) -> Samples:
        if inputs is None:
            raise WganError("This run is a map. Add given=<rows to move>, or call transform().")
        rows = inputs().values
        if size is not None or asked.label is not None or asked.count not in (1, len(rows)):
            raise WganError("A map gives one row for each row. Leave out n=, size= and label=.")
        return MovedRows(asked.sampler, len(rows), asked.seed, None, rows=rows)

    def watcher(self, sampler: Sampler, data: Data, seed: int) -> Watcher:
        """Moved rows would give the source's away, so the run keeps none."""
        source = source_of(data.train, self.preview_count)
        real = data.train.values(slice(self.preview_count))

        def picture() -> tuple[None, Callable[[], Array]]:
            moved = cast(MapSampler, sampler).moved(source)
            return None, lambda: self.preview(real, moved)

        return picture

    def evaluate(self, asked: Evaluation) -> Report:
        sampler, data, test = cast(MapSampler, asked.sampler), asked.data, asked.reference
        source = source_of(test, min(asked.most or self.quick_count, len(test)))
        known = data or Data(self.spec, self.codec, test, test, test, fingerprint="")
        if (count := min(len(source), len(known.train))) < 2:
            raise WganError("Evaluation needs at least 2 rows. Raise n.")
        source, real = source[:count], test.values(slice(count))
        device, protocol = float64_device(sampler.device), {"samples": count, "neighbours": 5}
        scoring = Scoring(None, None, asked.target, None, device, protocol, None)
        score = self.scorer(known, real, scoring)

        moved = {"value": sampler.moved(source), "unmoved": source}
        if data is not None:
            moved["linear"] = self.linear(sampler, data.train).moved(source)
        if asked.start is not None:
            moved["start"] = cast(MapSampler, asked.start).moved(source)
        figures = {key: score(rows) | self._moves(source, rows) for key, rows in moved.items()}
        copies = None
        if data is not None:
            of_moved, of_real, copies = self._look_for_copies(asked, real, moved["value"], scoring)
            figures["value"] |= of_moved
            figures["real"] = score(data.train.values(slice(count))) | of_real
        keys = dict.fromkeys(["real", "linear", *figures])
        metrics = {
            name: {key: figures.get(key, {}).get(name) for key in keys} for name in figures["value"]
        }
        return {"protocol": protocol, "metrics": metrics, "copies": copies}

    def _moves(self, source: Array, moved: Array) -> dict[str, float]:
        """The detour is the Monge gap of Uscidda and Cuturi (2023), as a ratio."""
        before, after = (self.codec.encode(rows[:1000]).double() for rows in (source, moved))
        length = float(torch.dist(before, after)) / len(before) ** 0.5
        detour = (length + 1e-9) / (distances.wasserstein(before, after) + 1e-9)
        return {"move": length / before.shape[1] ** 0.5, "detour": detour}

    def gallery(self, subject: Subject) -> Iterator[Any]:
        from wgan._kinds._maps import figures

        if (data := subject.data) is not None:
            source, target = source_of(data.train, 2000), data.train.values(slice(2000))
            linear = self.linear(subject.sampler, data.train).moved(source)
            moved = cast(MapSampler, subject.sampler).moved(source)
            yield from figures.gallery(subject.sampler, source, target, linear, moved)

    def panel(self, axes: Any, subject: Subject) -> None:
        from wgan._kinds._points import figures

        if (data := subject.data) is not None:
            moved = cast(MapSampler, subject.sampler).moved(source_of(data.train, 2000))
            figures.overlay(axes, subject.sampler, data.train.values(slice(2000)), moved)


def source_of(split: Split, count: int) -> Array:
    return cast(Split, split.source).values(slice(count))
