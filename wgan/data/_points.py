"""Vectors: `data=array`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgan._runtime.errors import WganError
from wgan._runtime.ranges import Fraction
from wgan.data import _base
from wgan.data._arrays import read_numpy
from wgan.data._base import Array, Codec, Data, DataSource, Spec, Split


class PointCodec(Codec):
    """Standardises each column in float64, so that a large offset costs no precision."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: list[float], scale: list[float], double: bool) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float64))
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float64))
        self.keeps_double = double

    def encode(self, values: Array) -> Tensor:
        scale = self.scale.numpy()
        standard = (values - self.mean.numpy()) / np.where(scale > 0, scale, 1)
        return torch.from_numpy(standard.astype(np.float32))

    def forward(self, samples: Tensor, noise: Tensor, labels: Tensor | None) -> Tensor:
        values = samples.double() * self.scale + self.mean
        return values if self.keeps_double else values.float()

    def settings(self) -> dict[str, Any]:
        return {
            "mean": self.mean.tolist(),
            "scale": self.scale.tolist(),
            "double": self.keeps_double,
        }


def _checked(values: Any, name: object) -> Array:
    points = np.asarray(values)
    points = points[:, None] if points.ndim == 1 else points
    if points.dtype.kind not in "fiub":
        raise WganError(
            f"{name} holds {points.dtype}, not numbers. For mixed columns use data=table."
        )
    if points.size == 0:
        raise WganError(f"{name} is empty: its shape is {points.shape}. Give it some samples.")
    if points.ndim != 2:
        raise WganError(
            f"{name} has shape {points.shape}, not (samples, dimensions). For images use "
            "data=images."
        )
    points = np.array(points, np.float32 if points.dtype == np.float32 else np.float64)
    if not np.isfinite(points).all():
        row, column = np.argwhere(~np.isfinite(points))[0]
        raise WganError(
            f"{name} has a non-finite value, {points[row, column]}, in row {row}, column {column}. "
            "Remove or fill it, or use data=table, which models missing values."
        )
    return points


def from_points(
    values: Any,
    labels: Sequence[Any] | Array | None = None,
    *,
    holdout: float | None = None,
    standardise: bool = True,
) -> Data:
    """Data from vectors.

    Args:
        values: An (n, d) array of finite numbers.
        labels: A name or a whole number for each, which make the run conditional.
        holdout: The share that validates and tests; by default about a tenth.
        standardise: Whether the model sees columns of mean 0 and variance 1.
    """
    points = _checked(values, "The array")
    indices, classes = _base.number_classes(labels, len(points))
    train, validation, test = _base.split(points, indices, holdout)
    mean, scale = np.zeros(points.shape[1]), np.ones(points.shape[1])
    if standardise:
        seen = train.values()
        offsets = seen - seen[0].astype(np.float64)  # Exactly 0 in a constant column.
        unit = np.abs(offsets).max(0) + np.finfo(np.float64).tiny  # Squares cannot overflow.
        mean, scale = seen[0] + (offsets / unit).mean(0) * unit, (offsets / unit).std(0) * unit
    codec = PointCodec(mean.tolist(), scale.tolist(), bool(points.dtype == np.float64))
    spec = Spec("points", (points.shape[1],), **classes)
    return Data(spec, codec, train, validation, test, _base.fingerprint(points, indices))


@dataclass
class ArraySource(DataSource):
    """Vectors in a file.

    Args:
        path, key: An npy or npz file, and the name of the latter's array.
        label: Whether to condition on the npz file's `labels`.
        holdout: The share that validates and tests; by default about a tenth.
    """

    path: str | None = None
    key: str | None = None
    label: bool = False
    holdout: Fraction | None = None

    def _read(self, path: str | Path | None, labelled: bool) -> tuple[Array, Array | None]:
        found = _base.existing_path(path, "an npy or npz file")
        values, labels = read_numpy(found, self.key, labelled)
        return _checked(values, found), labels

    def load(self) -> Data:
        return from_points(*self._read(self.path, self.label), holdout=self.holdout)

    def load_like(self, path: Path, data: Data) -> Split:
        points = self._read(path, False)[0]
        if points.shape[1:] != data.spec.shape:
            raise WganError(
                f"{path} has {points.shape[1]} columns; the run has {data.spec.shape[0]}."
            )
        return _base.shuffled(points)
