"""A run's evaluation: each metric for the samples, and for real data in their place."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from wgan._app.trained import Trained
from wgan._config import build
from wgan._kinds.base import Scoring
from wgan._metrics import detection, distances, neighbours
from wgan._runs.sampler import Samples
from wgan._runtime import randomness
from wgan._runtime.errors import WganError
from wgan.data._base import Array, Split
from wgan.data._condition import Condition

Report = dict[str, Any]
_MAX_VALUES = 2**26  # Numbers of one set that are held at once.
_LEADING_AXES = 16


def full(
    run: Trained,
    samples: Samples,
    against: str | Path | None,
    network: str | None,
    target: str | None,
) -> Report:
    reference = run.data.test
    if against is not None:
        source = build.source(run.config, run.folder.path, run.trust)
        reference = source.load_like(Path(against), run.data)
    report = _evaluate(run, samples, reference, 200_000, network, target)
    report["protocol"]["against"] = str(against or "the held-out test split")
    run.folder.save_evaluation(report)
    return report


def quick(run: Trained, on_validation: bool = False) -> Report:
    """Few samples and no pretrained network, so that a gallery takes seconds."""
    samples = Samples(run.sampler, run.kind.quick_count, seed=0, label=None)
    reference = run.data.validation if on_validation else run.data.test
    report = _evaluate(run, samples, reference, neighbours.quick_search(run.data.train))
    report["protocol"]["against"] = (
        f"the held-out {'validation' if on_validation else 'test'} split"
    )
    return report


def _evaluate(
    run: Trained,
    samples: Samples,
    reference: Split,
    searched: int,
    network: str | None = None,
    target: str | None = None,
) -> Report:
    """Training data stands in for a perfect generator. Copies are looked for in `searched` rows."""
    data, fitting = run.data, max(500, _MAX_VALUES // math.prod(run.data.spec.shape))
    count = min(samples.count, len(reference), len(data.train), fitting)
    if count < 2:
        raise WganError("Evaluation needs at least 2 samples. Raise n, or give more with against=.")
    real, fake = reference.values(slice(count)), dataclasses.replace(samples, count=count).whole()
    protocol: dict[str, Any] = {"samples": count, "seed": samples.seed, "neighbours": 5}
    scoring = Scoring(
        network, target, run.config["data"].get("label"), run.sampler.device, protocol
    )
    own_metrics, embed = run.kind.scorer(data, real, scoring), run.kind.embedding(data)
    real_vectors = embed(real)
    if not embed(fake).isfinite().all():
        raise WganError(
            f"The samples of step {run.step:,} are not finite, so the generator has diverged. Try "
            "checkpoint=best, or train anew with a lower optimizer.lr."
        )

    def score(values: Array) -> dict[str, float]:
        vectors = embed(values)
        return own_metrics(values) | {
            "w2": distances.wasserstein(real_vectors, vectors),
            "sliced_w2": distances.sliced_wasserstein(real_vectors, vectors),
        }

    ours, floor = score(fake), score(data.train.values(slice(count)))
    if data.spec.condition_size and reference is data.test:
        ours["condition_auc"], floor["condition_auc"] = _with_conditions(run, count, samples.seed)
    # Training data is its own copy, so validation data stands in here.
    queries = [embed(fake[:2000]), embed(data.validation.values(slice(2000))), real_vectors[:2000]]
    gaps, _ = neighbours.nearest_in(data.train, embed, torch.cat(queries), searched)
    fake_gaps, validation_gaps, real_gaps = gaps.split([len(each) for each in queries])
    ours |= neighbours.closeness(fake_gaps, real_gaps)
    floor |= neighbours.closeness(validation_gaps, real_gaps)
    ours |= run.kind.copying(data.train, fake)
    floor |= run.kind.copying(data.train, real)
    protocol["training_samples_searched"] = min(searched, len(data.train))
    metrics = {key: {"value": value, "real": floor.get(key)} for key, value in ours.items()}
    return {"step": run.step, "protocol": protocol, "metrics": metrics}


def _with_conditions(run: Trained, count: int, seed: int) -> list[float]:
    """How well samples, and then training data, are told from test data, given their conditions."""
    data, embed, rows = run.data, run.kind.embedding(run.data), slice(count)
    noise, drawn = run.sampler.draw(count, randomness.stream(seed, "evaluation"))
    real = embed(data.test.values(rows))
    axes = torch.linalg.svd(real[:1000] - real.mean(0), full_matrices=False).Vh[:_LEADING_AXES]

    def design(vectors: Tensor, condition: Condition) -> Array:
        assert condition.labels is not None
        return torch.cat([vectors @ axes.T, condition.labels], 1).numpy()

    held_out = design(real, data.test.condition(rows))
    rivals = (
        (run.sampler.generate(noise, drawn), drawn),
        (data.train.values(rows), data.train.condition(rows)),
    )
    return [detection.auc_with_axes(held_out, design(embed(x), c)) for x, c in rivals]
