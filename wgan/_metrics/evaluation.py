"""A run's full evaluation: each metric for the samples, and for real data in their place."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgan._errors import WganError, notify, suggest
from wgan._metrics import distances, neighbours, tables
from wgan._metrics.modes import mode_metrics
from wgan._sampler import Sampler
from wgan.data import Data
from wgan.data._base import Array, Split
from wgan.data._table.codec import TableCodec
from wgan.models._pretrained import FrozenFeatures

Metrics = dict[str, float]
Embedding = Callable[[Array], Tensor]
_MAX_VALUES = 2**26  # Numbers of one set that are held at once.
_TRAINING_BLOCK = 10_000


def evaluate(
    sampler: Sampler,
    data: Data,
    reference: Split,
    n: int,
    seed: int,
    network: str | None = None,
    target: str | None = None,
    searched: int = 200_000,
) -> dict[str, Any]:
    """The stand-in for a perfect generator is a sample of the training data of the same size.

    `searched` caps the training samples in which copies are looked for.
    """
    count = min(
        n, len(reference), len(data.train), max(500, _MAX_VALUES // math.prod(data.spec.shape))
    )
    if count < 2:
        raise WganError("Evaluation needs at least 2 samples. Raise n, or give more with against=.")
    real, stand_in = reference.values(slice(count)), data.train.values(slice(count))
    fake = sampler.sample(count, seed)
    protocol: dict[str, Any] = {"samples": count, "seed": seed, "neighbours": 5}
    plain = embedding(data)
    features = (
        _features(network, data, sampler.device, protocol) if data.spec.kind == "images" else None
    )
    embed, name = (
        (features, protocol["network"].rstrip("/").split("/")[-1]) if features else (plain, "")
    )
    real_vectors, real_plain = embed(real), plain(real)
    table = _table_scorer(data, real, target, protocol)

    def score(values: Array) -> Metrics:
        vectors, flat = embed(values), plain(values)
        found = table(values) if table else {}
        if features:
            found[f"frechet/{name}"] = distances.frechet(real_vectors, vectors)
            found[f"kernel/{name}"] = distances.kernel_distance(real_vectors, vectors)
        if data.modes is not None:
            found |= mode_metrics(values, *data.modes)
        found["w2"] = distances.wasserstein(real_plain, flat)
        found["sliced_w2"] = distances.sliced_wasserstein(real_plain, flat)
        return found | neighbours.fidelity_and_variety(real_vectors, vectors)

    ours, floor = score(fake), score(stand_in)
    # Training data is its own copy, so validation data stands in here.
    queries = [plain(fake[:2000]), plain(data.validation.values(slice(2000))), real_plain[:2000]]
    gaps = nearest_in(data.train, plain, torch.cat(queries), searched)[0].split(
        [len(q) for q in queries]
    )
    ours, floor = (
        each | neighbours.closeness(gap, gaps[2])
        for each, gap in zip((ours, floor), gaps, strict=False)
    )
    protocol["training_samples_searched"] = min(searched, len(data.train))
    metrics = {key: {"value": value, "real": floor.get(key)} for key, value in ours.items()}
    return {"protocol": protocol, "metrics": metrics}


def embedding(data: Data) -> Embedding:
    """Values as vectors: points in their own units, pixels from 0 to 1, rows by `tables.embed`."""
    if isinstance(data.codec, TableCodec):
        used = varying_columns(data.codec)
        columns, basis = (
            [data.codec.columns[i] for i in used],
            data.train.values(slice(20_000))[:, used],
        )
        return lambda values: torch.from_numpy(tables.embed(columns, values[:, used], basis))
    if data.spec.kind == "images":
        return lambda values: torch.tensor(values).flatten(1) / 255
    centre = data.train.values(slice(1000)).mean(0, dtype=np.float64)
    return lambda values: torch.from_numpy(values - centre)


def nearest_in(
    split: Split, embed: Embedding, queries: Tensor, limit: int
) -> tuple[Tensor, Tensor]:
    """Each query's distance to its nearest among a split's first `limit` samples, and that row."""
    height = max(100, min(_TRAINING_BLOCK, 2**24 // queries.shape[1]))
    edges = [*range(0, min(limit, len(split)), height), min(limit, len(split))]
    found = [
        neighbours.nearest(queries, embed(split.values(slice(*rows))))
        for rows in itertools.pairwise(edges)
    ]
    gaps, block = torch.stack([gap for gap, _ in found]).min(0)
    return gaps, torch.stack([index for _, index in found]).gather(0, block[None])[
        0
    ] + block * height


def _features(
    network: str | None, data: Data, device: torch.device, protocol: dict[str, Any]
) -> Embedding | None:
    if network is None:
        return None
    try:
        frozen = FrozenFeatures(network, max(data.spec.shape[1:]))
    except WganError as error:
        notify(f"The Fréchet and kernel distances are left out. {error}")
        return None
    protocol |= {"network": network, "resolution": frozen.resolution}

    @torch.no_grad()
    def embed(values: Array) -> Tensor:
        blocks = (
            data.codec.encode(values[start : start + 128]) for start in range(0, len(values), 128)
        )
        return torch.cat([frozen(block.to(device)).cpu() for block in blocks])

    return embed


def varying_columns(codec: TableCodec) -> list[int]:
    return [
        i
        for i, column in enumerate(codec.columns)
        if column.generated and column.kind != "constant"
    ]


def _table_scorer(
    data: Data, real: Array, target: str | None, protocol: dict[str, Any]
) -> Callable[[Array], Metrics] | None:
    if not isinstance(data.codec, TableCodec):
        if target is not None:
            raise WganError("target= is for tables only. Leave it out.")
        return None
    used = varying_columns(data.codec)
    columns, real = [data.codec.columns[index] for index in used], real[:, used]
    names = [column.name for column in columns]
    target = protocol["target"] = target or names[-1]
    if target not in names:
        raise WganError(f"target={target} is not a generated column. {suggest(target, names)}")
    real_dependence = tables.dependence(columns, real, real)

    def score(values: Array) -> Metrics:
        fake = values[:, used]
        errors = {
            f"column/{c.name}": tables.column_error(c, real[:, i], fake[:, i])
            for i, c in enumerate(columns)
        }
        gaps = np.abs(tables.dependence(columns, fake, real) - real_dependence)
        return {
            "column_error": float(np.mean(list(errors.values()))),
            "pair_error": float(gaps.sum() / max(1, gaps.size - len(gaps))),
            "detection_auc": tables.detection_auc(columns, real, fake),
            **tables.usefulness(columns, names.index(target), real, fake),
            **errors,
        }

    return score
