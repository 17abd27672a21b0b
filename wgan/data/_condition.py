"""What samples are conditioned on. Nothing else compares labels."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wgan._runtime import WganError, suggest
from wgan._runtime.device import upload
from wgan.data._spec import Spec

Indices = NDArray[np.int64]
_CLASS_GROUPS = 8  # A conditional batch holds this many groups, each of one class.


@dataclass(frozen=True, eq=False)
class Condition:
    """That of each of some samples: a class, a vector, both, or by default nothing."""

    classes: Tensor | None = None  # (n,) indices.
    vectors: Tensor | None = None  # (n, k), in the model's units.

    @staticmethod
    def of(labels: Tensor | None) -> "Condition":
        """The reverse of `labels`."""
        if labels is None or labels.ndim == 1:
            return Condition(labels)
        return Condition(labels[:, 0].long(), labels[:, 1:])

    @property
    def labels(self) -> Tensor | None:
        """As networks get it: the classes; or (n, 1 + k) floats, the class or 0 and the vector."""
        if self.vectors is None:
            return self.classes
        first = (
            self.vectors.new_zeros(self.vectors.shape[0]) if self.classes is None else self.classes
        )
        return torch.cat([first[:, None].to(self.vectors.dtype), self.vectors], 1)

    @staticmethod
    def draw(spec: Spec, count: int, rng: np.random.Generator, label: object = None) -> "Condition":
        """Without a label, classes are as frequent as in the data."""
        classes = spec.classes
        if label is None:
            drawn = rng.choice(len(classes), count, p=spec.class_shares) if classes else None
            return Condition(None if drawn is None else torch.from_numpy(drawn))
        if not classes:
            raise WganError("label= needs a conditional run. Train one with data.label.")
        names = [str(name) for name in np.ravel(np.asarray(label, object))]
        if unknown := sorted(set(names) - set(classes)):
            hint = suggest(unknown[0], classes)
            raise WganError(f"label={unknown[0]} is not a class of this run. {hint}")
        if len(names) not in (1, count):
            raise WganError(f"There are {len(names):,} labels. Give one, or one for each sample.")
        return Condition(torch.tensor([*map(classes.index, names)]).expand(count).contiguous())

    @staticmethod
    def joined(parts: Sequence["Condition"]) -> "Condition":
        fields = [part.classes for part in parts], [part.vectors for part in parts]
        known = ([tensor for tensor in field if tensor is not None] for field in fields)
        return Condition(*(torch.cat(tensors) if tensors else None for tensors in known))

    def __getitem__(self, rows: Any) -> "Condition":
        return Condition(*(None if p is None else p[rows] for p in (self.classes, self.vectors)))

    def to(self, device: torch.device) -> "Condition":
        parts = self.classes, self.vectors
        return Condition(*(None if part is None else upload(part, device) for part in parts))

    def tensors(self) -> list[Tensor]:
        return [part for part in (self.classes, self.vectors) if part is not None]

    @property
    def group(self) -> Tensor | int:
        """An index into a table with a row for each class, or with one row for all."""
        return 0 if self.classes is None else self.classes

    def one_hot(self, classes: int, like: Tensor) -> Tensor:
        """(len(like), classes), in the type and on the device of `like`."""
        if self.classes is None:
            return like.new_zeros(like.shape[0], classes)
        return (self.classes[:, None] == torch.arange(classes, device=like.device)).to(like)

    def apart(self, other: "Condition") -> Tensor | None:
        """(n, m): the pairs that transport must not join, if there can be any."""
        if self.classes is None or other.classes is None:
            return None
        return self.classes.unsqueeze(-1) != other.classes.unsqueeze(-2)

    def coordinates(self, cost: str, scale: Tensor | float) -> Tensor:
        """More columns for a cloud, which make moving a vector by its spread cost `scale`."""
        assert self.vectors is not None
        size, scale = (
            self.vectors.shape[-1],
            scale[..., None, None] if isinstance(scale, Tensor) else scale,
        )
        if cost == "sqeuclidean":
            return self.vectors * (scale / size) ** 0.5
        return self.vectors * (scale / (size if cost == "cityblock" else size**0.5))

    def group_places(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """For each row of `like`, how many are in groups before its own, and how many in that."""
        labels = like.new_zeros(len(like)) if self.classes is None else self.classes
        ordered = labels.sort().values
        earlier = torch.searchsorted(ordered, labels)
        return earlier, torch.searchsorted(ordered, labels, right=True) - earlier

    def order(self, values: Tensor) -> Tensor:
        """Indices that sort each row of (k, n) `values`, group after group."""
        order = values.argsort(dim=1)
        if self.classes is None:
            return order
        return order.gather(1, self.classes[order].argsort(dim=1, stable=True))

    def group_means(self, values: Tensor) -> Tensor:
        """For each sample, the mean over those that it can be joined to."""
        if (apart := self.apart(self)) is None:
            return values.mean(-1, keepdim=True)
        together = (~apart).to(values)
        return (together @ values.unsqueeze(-1)).squeeze(-1) / together.sum(-1)

    @functools.cached_property
    def members(self) -> dict[int, Indices]:
        """The rows of each class."""
        labels = np.zeros(0, int) if self.classes is None else self.classes.numpy()
        return {label: np.flatnonzero(labels == label) for label in np.unique(labels).tolist()}

    def pick_rows(self, rng: np.random.Generator, rows: Indices, size: int, copies: int) -> Indices:
        """Among all `rows`, those of `copies` batches in turn, which have the same classes."""
        pools = [(rows, size)]
        if self.classes is not None:
            groups = min(_CLASS_GROUPS, size // 2)
            classes = rng.choice(self.classes.numpy(), groups)[np.arange(size) % groups]
            labels, counts = np.unique(classes, return_counts=True)
            pools = [(self.members[label], n) for label, n in zip(labels, counts, strict=True)]
        picks = [rng.choice(pool, (copies, n), replace=copies * n > len(pool)) for pool, n in pools]
        return np.hstack(picks).ravel()
