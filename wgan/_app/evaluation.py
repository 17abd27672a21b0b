"""A run's evaluation: each metric for the samples, and for real data in their place."""

import dataclasses
import math
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from tqdm import tqdm

from wgan._app.inputs import read_for_a_run
from wgan._app.trained import Trained
from wgan._config import build
from wgan._kinds.base import Scoring
from wgan._kinds.copying import CopyFinder
from wgan._kinds.pairs import Pairs
from wgan._metrics import detection, neighbours
from wgan._runs.ensembles import PairSampler
from wgan._runs.sampler import Samples
from wgan._runtime import randomness
from wgan._runtime.device import float64_device, unrounded_convolutions
from wgan._runtime.errors import WganError, notify
from wgan.data import Data
from wgan.data._base import Array, Schema, Split, existing_path
from wgan.data._condition import Condition
from wgan.data._grids.recording import alternate_stretches
from wgan.data._inputs import is_path
from wgan.data._pairs.assembly import as_reference

Report = dict[str, Any]
Metrics = dict[str, float]
_FEWEST_SCORED = 32
_LEADING_AXES = 16
_SCORED_OUTCOMES = 2**22  # Numbers in the stacks of paired data.


def full(
    run: Trained,
    samples: Samples,
    against: Any,
    given: Any,
    network: str | None,
    target: str | None,
) -> Report:
    """For a paired run, `against` holds other outcomes, and `given` their inputs."""
    if given is not None and (against is None or not run.config["data"].get("given")):
        raise WganError("given= goes with against=, for a run with data.given. Leave it out.")
    data: Data | None
    if against is None:
        data, reference = run.data, run.data.test
    else:
        data = _training_data_if_at_hand(run)
        with read_for_a_run("against"):
            reference = _reference(run, against, given, data)
    if isinstance(run.kind, Pairs):
        count = min(samples.count, max(16, _SCORED_OUTCOMES // math.prod(run.kind.spec.shape)))
        report = _of_pairs([run], data, reference, count, samples.seed)
    else:
        with unrounded_convolutions(run.sampler.device):
            report = _evaluate(run, samples, reference, data, 200_000, network, target)
    named = str(against) if is_path(against) else "the data that was passed"
    report["protocol"]["against"] = "the held-out test split" if against is None else named
    run.folder.save_evaluation(report)
    return report


def quick(run: Trained, on_validation: bool = False, start: Trained | None = None) -> Report:
    """Few samples and no pretrained network, so that a gallery takes seconds.

    With the run at its `start`, the figures of that stand beside the others.
    """
    samples, data = Samples(run.sampler, run.kind.quick_count, seed=0, label=None), run.data
    part = "validation" if on_validation else "test"
    reference: Split = getattr(data, part)
    if isinstance(run.kind, Pairs):
        count = max(2, _SCORED_OUTCOMES // 16 // math.prod(run.kind.spec.shape))
        report = _of_pairs([run, start] if start else [run], data, reference, count, seed=0)
    else:
        searched = neighbours.quick_search(data.train)
        with unrounded_convolutions(run.sampler.device):
            report = _evaluate(run, samples, reference, data, searched, start=start)
    report["protocol"]["against"] = f"the held-out {part} split"
    return report


def _reference(run: Trained, against: Any, given: Any, data: Data | None) -> Split:
    if not isinstance(run.kind, Pairs):
        source = build.source(run.config, run.folder.path, run.trust)
        spec, codec = run.schema
        if data is not None and data.withheld:
            spec = dataclasses.replace(spec, reading=spec.reading | {"withheld": data.withheld})
        return source.load_like(Path(against), Schema(spec, codec))
    options = run.config["data"] | {"given": bool(run.config["data"]["given"]), "holdout": None}
    source = build.source(run.config | {"data": options}, run.folder.path, run.trust)
    outcomes, inputs = (
        existing_path(side, "a file like the training one") if is_path(side) else side
        for side in (against, given)
    )
    return as_reference(
        source._load(outcomes if inputs is None else (outcomes, inputs), run.schema)
    )


def _of_pairs(runs: list[Trained], data: Data | None, test: Split, count: int, seed: int) -> Report:
    kind, samplers = runs[0].kind, [cast(PairSampler, run.sampler) for run in runs]
    assert isinstance(kind, Pairs)
    return {"step": runs[0].step, **kind.evaluation(samplers, data, test, count, seed)}


def _training_data_if_at_hand(run: Trained) -> Data | None:
    try:
        return run.data
    except WganError as error:
        notify(f"The figures that need the training data are left out. {error}")
        return None


def _evaluate(
    run: Trained,
    samples: Samples,
    reference: Split,
    data: Data | None,
    searched: int,
    network: str | None = None,
    target: str | None = None,
    start: Trained | None = None,
) -> Report:
    """Training data stands in for a perfect generator. Copies are looked for in `searched` rows."""
    known = data or Data(*run.schema, reference, reference, reference, fingerprint="")
    other_times = known.train if reference.overlap else None
    if reference.overlap and not (data and reference.store is data.train.store):
        reference, other_times = alternate_stretches(reference)
    fitting = max(_FEWEST_SCORED, run.kind.scored_values // math.prod(run.kind.generated_shape))
    count = min(samples.count, len(reference), len(known.train), fitting)
    if count < 2:
        raise WganError("Evaluation needs at least 2 samples. Raise n, or give more with against=.")
    real, as_data = reference.values(slice(count)), run.kind.as_data
    fake = _drawn(run, dataclasses.replace(samples, count=count))
    if not run.kind.embedding(known)(fake).isfinite().all():
        raise WganError(
            f"The samples of step {run.step:,} are not finite, so the generator has diverged. Try "
            "checkpoint=best, or train anew with a lower optimizer.lr."
        )
    protocol: dict[str, Any] = {"samples": count, "seed": samples.seed, "neighbours": 5}
    label, device = run.config["data"].get("label"), float64_device(run.sampler.device)
    others = None if other_times is None else other_times.values(slice(-count, None))
    score = run.kind.scorer(known, real, Scoring(network, target, label, device, protocol, others))
    ours, floor = score(fake), score(data.train.values(slice(count))) if data else {}
    if known.spec.condition_size and reference.all_labels is not None:
        detect = _ConditionalDetector(run, known, reference, count, other_times)
        noise, drawn = run.sampler.draw(count, randomness.stream(samples.seed, "evaluation"))
        ours |= detect(as_data(run.sampler.generate(noise, drawn)), drawn)
        if data is not None:
            floor |= detect(data.train.values(slice(count)), data.train.condition(slice(count)))
    copies = None
    if data is not None:
        finder = CopyFinder(run.kind, data, real, searched, device)
        ours |= finder(fake) | run.kind.copying(data.train, fake)
        # Training data is its own copy, so validation data stands beside the samples.
        floor |= finder(data.validation.values(slice(count))) | run.kind.copying(data.train, real)
        copies = finder.shows_copying(ours)
        protocol["training_samples_searched"] = finder.searched
    metrics = {key: {"value": value, "real": floor.get(key)} for key, value in ours.items()}
    if start is not None:
        for key, value in score(
            _drawn(start, Samples(start.sampler, count, samples.seed, None))
        ).items():
            if key in metrics:
                metrics[key]["start"] = value
    return {"step": run.step, "protocol": protocol, "metrics": metrics, "copies": copies}


def _drawn(run: Trained, samples: Samples) -> Array:
    """In the form of the training data. A wait of over a few seconds shows its progress."""
    parts = []
    with tqdm(desc="Drawing samples", total=samples.count, delay=3, leave=False) as progress:
        for block in samples.pieces():
            parts.append(run.kind.as_data(block))
            progress.update(len(block))
    return np.concatenate(parts)


class _ConditionalDetector:
    """Tells samples from those of the `reference`, seeing each with its condition."""

    def __init__(
        self, run: Trained, data: Data, reference: Split, count: int, other_times: Split | None
    ) -> None:
        self.embed, first, last = run.kind.embedding(data), slice(count), slice(-count, None)
        some = self.embed(reference.values(slice(min(count, 1000))))
        self.axes = torch.linalg.svd(some - some.mean(0), full_matrices=False).Vh[:_LEADING_AXES]
        self.real, self.others = (
            self._design(reference.values(first), reference.condition(first)),
            None,
        )
        if other_times is not None:
            self.others = self._design(other_times.values(last), other_times.condition(last))

    def _design(self, values: Array, condition: Condition) -> Array:
        assert condition.labels is not None
        return torch.cat([self.embed(values) @ self.axes.T, condition.labels], 1).numpy()

    def __call__(self, values: Array, condition: Condition) -> Metrics:
        design = self._design(values, condition)
        return {"condition_auc": detection.auc_with_axes(self.real, design, self.others)}
