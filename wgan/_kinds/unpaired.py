"""What the kinds share whose samples come from noise alone: how they are asked for and scored."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch

from wgan._kinds.base import Evaluation, Kind, Report, Scorer, Scoring
from wgan._kinds.copying import CopyFinder, Figures
from wgan._metrics import detection, distances, neighbours
from wgan._metrics.neighbours import fidelity_and_variety, variety
from wgan._runs.painting import Paintings, checked_size
from wgan._runs.sampler import Sampler, Samples
from wgan._runtime import WganError, randomness
from wgan._runtime.device import float64_device
from wgan._runtime.progress import progress_bar
from wgan.data import Array, Condition, Data, Split
from wgan.data._files.recordings.recording import alternate_stretches
from wgan.data._pairs.inputs import Inputs

_FEWEST_SCORED, _MOST_SEARCHED = 32, 200_000
_LEADING_AXES = 16


class Unpaired(Kind):
    def samples(self, asked: Samples, size: Any, inputs: Callable[[], Inputs] | None) -> Samples:
        if inputs is not None:
            raise WganError(
                "given= needs a run with data.given, data.past, data.gaps or data.source. Leave it "
                "out."
            )
        return (
            asked
            if size is None
            else Paintings(**vars(asked), size=checked_size(asked.sampler, size))
        )

    def evaluate(self, asked: Evaluation) -> Report:
        """Training data stands in for a perfect generator."""
        sampler, data, reference, seed = asked.sampler, asked.data, asked.reference, asked.seed
        known = data or Data(self.spec, self.codec, reference, reference, reference, fingerprint="")
        other_times = known.train if reference.overlap else None
        if reference.overlap and not (data and reference.store is data.train.store):
            reference, other_times = alternate_stretches(reference)
        fitting = max(_FEWEST_SCORED, self.scored_values // math.prod(self.generated_shape))
        count = min(asked.most or self.quick_count, len(reference), len(known.train), fitting)
        if count < 2:
            raise WganError(
                "Evaluation needs at least 2 samples. Raise n, or give more with against=."
            )
        real, fake = reference.values(slice(count)), self._drawn(sampler, count, seed)
        if not self.embedding(known)(fake).isfinite().all():
            raise WganError(
                "The samples are not finite, so the generator has diverged. Try checkpoint=best, "
                "or train anew with a lower optimizer.lr."
            )
        protocol: dict[str, Any] = {"samples": count, "seed": seed, "neighbours": 5}
        device = float64_device(sampler.device)
        others = None if other_times is None else other_times.values(slice(-count, None))
        scoring = Scoring(
            asked.network, asked.resolution, asked.target, asked.label, device, protocol, others
        )
        score = self.scorer(known, real, scoring)
        sides = fake, data.train.values(slice(count)) if data else None
        ours, floor = (
            {} if side is None else score(side) for side in progress_bar("Scoring", sides)
        )
        if known.spec.condition_size and reference.all_labels is not None:
            detect = _ConditionalDetector(self.embedding(known), reference, count, other_times)
            source = sampler.draw(count, randomness.stream(seed, "evaluation"))
            ours |= detect(self.as_data(sampler.generate(source)), source.condition)
            if data is not None:
                floor |= detect(data.train.values(slice(count)), data.train.condition(slice(count)))
        copies = None
        if data is not None:
            of_fake, of_real, copies = self._look_for_copies(asked, real, fake, scoring)
            ours |= of_fake
            floor |= of_real
        metrics = {key: {"value": value, "real": floor.get(key)} for key, value in ours.items()}
        at_start = score(self._drawn(asked.start, count, seed)) if asked.start else {}
        for key in metrics.keys() & at_start.keys():
            metrics[key]["start"] = at_start[key]
        return {"protocol": protocol, "metrics": metrics, "copies": copies}

    def scorer(self, data: Data, real: Array, scoring: Scoring) -> Scorer:
        """The metrics of samples against `real`. Each kind adds its own."""
        if scoring.target is not None:
            raise WganError("target= is for tables only. Leave it out.")
        embed = self.embedding(data)
        seen = embed(real).to(scoring.device)

        def score(values: Array) -> dict[str, float]:
            made = embed(values).to(scoring.device)
            metrics = {
                "sliced_w2": distances.sliced_wasserstein(seen, made),
                "spread_ratio": float((made.var(0).sum() / (seen.var(0).sum() + 1e-30)).sqrt()),
                "variety": variety(seen, made),
            }
            if not self.compares_whole_samples:
                return metrics
            return (
                fidelity_and_variety(seen, made)
                | {"w2": distances.wasserstein(seen, made)}
                | metrics
            )

        return score

    def _look_for_copies(
        self, asked: Evaluation, real: Array, fake: Array, scoring: Scoring
    ) -> tuple[Figures, Figures, bool]:
        """The figures of the samples and of real data, and whether the samples copy."""
        data = cast(Data, asked.data)
        searched = _MOST_SEARCHED if asked.most else neighbours.quick_search(data.train)
        finder = CopyFinder(self, data, real, searched, scoring.device)
        # Training data is its own copy, so validation data stands beside the samples.
        of_fake, of_real = finder(fake, data.validation.values(slice(len(fake))))
        of_fake |= self.copying(data.train, fake)
        of_real |= self.copying(data.train, real)
        scoring.protocol["training_samples_searched"] = finder.searched
        return of_fake, of_real, finder.shows_copying(of_fake)

    def copying(self, train: Split, values: Array) -> dict[str, float]:
        """Metrics of how `values` repeat the training data, beyond the distances to it."""
        return {}

    def _drawn(self, sampler: Sampler, count: int, seed: int) -> Array:
        """In the form of the training data."""
        parts = []
        with progress_bar("Drawing samples", total=count) as progress:
            for block in Samples(sampler, count, seed, None).pieces():
                parts.append(self.as_data(block))
                progress.update(len(block))
        return np.concatenate(parts)


class _ConditionalDetector:
    """Tells samples from those of the `reference`, seeing each with its condition."""

    def __init__(
        self, embed: neighbours.Embedding, reference: Split, count: int, other_times: Split | None
    ) -> None:
        self.embed, first, last = embed, slice(count), slice(-count, None)
        some = embed(reference.values(slice(min(count, 1000))))
        self.axes = torch.linalg.svd(some - some.mean(0), full_matrices=False).Vh[:_LEADING_AXES]
        self.real = self._design(reference.values(first), reference.condition(first))
        self.others = None
        if other_times is not None:
            self.others = self._design(other_times.values(last), other_times.condition(last))

    def _design(self, values: Array, condition: Condition) -> Array:
        assert condition.labels is not None
        return torch.cat([self.embed(values) @ self.axes.T, condition.labels], 1).numpy()

    def __call__(self, values: Array, condition: Condition) -> dict[str, float]:
        design = self._design(values, condition)
        return {"condition_auc": detection.auc_with_axes(self.real, design, self.others)}
