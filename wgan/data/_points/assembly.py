"""Vectors, as `Data`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgan._runtime import WganError
from wgan.data import _base
from wgan.data._base import Array, Codec, Data, Schema
from wgan.data._condition_vectors import with_conditions
from wgan.data._files.missing import Markers, checked_samples, markers_for, with_nan
from wgan.data._files.samples import Samples, as_array
from wgan.data._points.normal_scores import NormalScores, fit_normal_scores
from wgan.data._spec import Spec

_USUAL_DEVIATIONS = 6


class PointCodec(Codec):
    """Standardises each column in float64, so that a large offset costs no precision."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: list[float], scale: list[float], double: bool) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float64))
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float64))
        self.keeps_double = double

    def dithered(self, values: Tensor, uniform: Tensor) -> Tensor:
        return ((values - self.mean) / torch.where(self.scale > 0, self.scale, 1)).float()

    def comparable(self, values: Array) -> Tensor:
        """Every column counts alike, and the whole keeps the size that it has in the data."""
        return self.encode(values) * float(self.scale.mean())

    def forward(self, samples: Tensor, noise: Tensor, labels: Tensor | None) -> Tensor:
        values = samples.double() * self.scale + self.mean
        return values if self.keeps_double else values.float()

    def limits(self) -> tuple[Array, Array]:
        is_unchanged = (self.mean == 0).all() and (self.scale == 1).all()
        reach = torch.inf if is_unchanged else _USUAL_DEVIATIONS * self.scale
        return (self.mean - reach).numpy(), (self.mean + reach).numpy()

    def settings(self) -> dict[str, Any]:
        return {
            "mean": self.mean.tolist(),
            "scale": self.scale.tolist(),
            "double": self.keeps_double,
        }


def point_codec(**settings: Any) -> PointCodec | NormalScores:
    return NormalScores(**settings) if "scores" in settings else PointCodec(**settings)


def fit_standard(points: Array) -> PointCodec:
    offsets = points - points[0].astype(np.float64)  # Exactly 0 in a constant column.
    unit = np.abs(offsets).max(0) + np.finfo(np.float64).tiny  # Squares cannot overflow.
    mean, scale = points[0] + (offsets / unit).mean(0) * unit, (offsets / unit).std(0) * unit
    return PointCodec(mean.tolist(), scale.tolist(), bool(points.dtype == np.float64))


def _unchanged(points: Array) -> PointCodec:
    width = points.shape[1]
    return PointCodec([0.0] * width, [1.0] * width, bool(points.dtype == np.float64))


def checked_points(samples: Samples, markers: Markers, is_new: bool) -> Samples:
    """As (n, d) finite floats; single ones only if they were."""
    points, origin = samples.values, samples.origin
    points = points[:, None] if points.ndim == 1 else points
    if points.dtype.kind not in "fiub":
        raise WganError(
            f"{origin} holds {points.dtype}, not numbers. For mixed columns use data=table."
        )
    if points.size == 0:
        raise WganError(f"{origin} is empty: its shape is {points.shape}. Give it some samples.")
    if points.ndim != 2:
        raise WganError(
            f"{origin} has shape {points.shape}, not (samples, dimensions). For images use "
            "data=images."
        )
    dtype = np.dtype(np.float32 if points.dtype.name == "float32" else np.float64)
    markers = markers_for(points, markers)
    samples = samples._replace(values=with_nan(points, markers, dtype))
    return checked_samples(samples, markers, is_new)


def assemble_points(
    samples: Samples, holdout: float | None, fit: Callable[[Array], Codec], schema: Schema | None
) -> Data:
    points = samples.values
    indices, classes = _base.number_classes(samples.labels, len(points))
    train, validation, test = _base.split(points, indices, holdout)
    codec = schema.codec if schema else fit(train.values())
    spec = Spec("points", points.shape[1:], names=samples.names, reading=samples.reading, **classes)
    digest = _base.fingerprint(points, indices)
    notes = samples.notes
    if isinstance(codec, NormalScores) and codec.relations is not None:
        names = list(spec.names) or [f"column {index}" for index in range(points.shape[1])]
        notes = *notes, *codec.relations.describe(names)
    data = Data(spec, codec, train, validation, test, digest, notes)
    return with_conditions(data, samples.conditions, samples.origin, schema)


def from_points(
    values: Any,
    labels: Sequence[Any] | Array | None = None,
    *,
    holdout: float | None = None,
    standardise: bool = True,
    normal_scores: bool = False,
) -> Data:
    """Data from vectors.

    Args:
        values: An (n, d) array of finite numbers.
        labels: A name or a whole number for each, which make the run conditional.
        holdout: The share that validates and tests; by default about a tenth.
        standardise: Whether the model sees columns of mean 0 and variance 1.
        normal_scores: Whether it sees their ranks as normal numbers instead, as `data=array` does.
    """
    samples = Samples("The array", as_array(values), None if labels is None else as_array(labels))
    fit = fit_normal_scores if normal_scores else fit_standard if standardise else _unchanged
    return assemble_points(checked_points(samples, None, is_new=False), holdout, fit, None)
