"""Whether samples repeat the training data. Validation, the verdict and exports all ask here."""

import functools
import math

import numpy as np
import torch
from torch import Tensor

from wgan._kinds.base import Kind
from wgan._metrics import neighbours
from wgan._metrics.patch_copies import TrainingPatches
from wgan._runs.sampler import Sampler
from wgan._runtime.device import float64_device
from wgan.data import Array, Data, Split

Figures = dict[str, float]
_QUERIES, _WATCHED_QUERIES, _WATCHED_VALUES = 2000, 300, 2**17
_KEPT_VALUES = 2**23  # Of the training data, between searches.
_SHORTEST_PATCHED = 16  # A sample with no longer side is only looked for whole.
_LEAST_ROOM = {"train_distance_ratio": neighbours.COPYING, "train_patch_ratio": 0.85}
_FEWEST_COPIES, _MOST_COPIES = 0.05, 0.25  # Shares of the samples, beyond held-out data's.
_FEWEST_PATCHES = 0.02


class CopyFinder:
    """Looks in `searched` training samples. `held_out` ones show how near new data comes."""

    def __init__(
        self,
        kind: Kind,
        data: Data,
        held_out: Array,
        searched: int,
        device: torch.device,
        is_quick: bool = False,
    ) -> None:
        self.kind, self.train, self.device = kind, data.train, device
        self.held_out, self.embed = held_out[:_QUERIES], kind.embedding(data)
        self.searched = min(searched, len(self.train)) if kind.can_be_copied else 0
        self._usual_gaps: Tensor | None = None  # Those of the held-out samples.
        self.patches = None
        if kind.has_patches and max(kind.spec.shape[1:]) >= _SHORTEST_PATCHED:
            patches = functools.partial(TrainingPatches, self.train, kind.codec.encode, device)
            self.patches = patches(_KEPT_VALUES)
            if self.train.overlap and self.patches.share < _FEWEST_COPIES and not is_quick:
                self.patches = patches(4 * _KEPT_VALUES)  # Nothing else shows a copied crop.

    def __call__(self, *sets: Array) -> list[Figures]:
        """Those of each set. One pass over the training data serves all, and the held-out ones."""
        sets = tuple(values[:_QUERIES] for values in sets)
        figures = self._closeness(sets) if self.searched else [Figures() for _ in sets]
        if self.patches is not None:
            for own, values in zip(figures, sets, strict=True):
                gaps = self._patch_gaps(values)
                own["train_patch_ratio"] = float(gaps.mean() / self._usual_patch_gaps.mean())
                own["patch_copies"] = _clear_matches(gaps)
        return figures

    def _closeness(self, sets: tuple[Array, ...]) -> list[Figures]:
        if self._usual_gaps is None:
            *found, self._usual_gaps = self._gaps(*sets, self.held_out)
        else:
            found = self._gaps(*sets)
        return [neighbours.closeness(gaps, self._usual_gaps) for gaps in found]

    def shows_copying(self, figures: Figures) -> bool:
        """From what a call gave. Where only a part is searched, only some copies can show."""
        if any(figures.get(name, 1) < least for name, least in _LEAST_ROOM.items()):
            return True
        if self.patches is not None:
            usual = _clear_matches(self._usual_patch_gaps)
            allowed = min(_FEWEST_COPIES, max(_FEWEST_PATCHES, self.patches.share))
            if figures["patch_copies"] > 2 * usual + allowed:
                return True
        if self._usual_gaps is None or self.train.overlap:  # Few crops or windows are independent.
            return False
        usual = neighbours.closeness(self._usual_gaps, self._usual_gaps)["near_copies"]
        allowed = max(_FEWEST_COPIES, _MOST_COPIES * self.searched / len(self.train))
        return figures["near_copies"] - usual > allowed + 4 / len(self.held_out)

    @property
    def most_kept(self) -> int:
        return _KEPT_VALUES // self.embed(self.held_out[:1]).numel()

    def _gaps(self, *sets: Array) -> list[Tensor]:
        queries = torch.cat([*map(self.embed, sets)]).to(self.device)
        gaps = neighbours.relative_gaps(*self._searched, queries, self.searched)
        return [*gaps.split([*map(len, sets)])]

    def _patch_gaps(self, values: Array) -> Tensor:
        assert self.patches is not None
        samples = self.kind.codec.encode(values[:_WATCHED_QUERIES])
        return self.patches.relative_gaps(samples, or_mirrored=self.kind.spec.kind == "images")

    @functools.cached_property
    def _searched(self) -> tuple[Split, neighbours.Embedding]:
        if self.searched > self.most_kept:
            return self.train, self.embed
        points = self.embed(self.train.values(slice(self.searched))).numpy()
        return Split(points, np.arange(len(points))), torch.from_numpy

    @functools.cached_property
    def _usual_patch_gaps(self) -> Tensor:
        return self._patch_gaps(self.held_out)


class CopyWatch:
    """A look that is cheap enough for every validation. It leaves the test data alone."""

    def __init__(self, kind: Kind, data: Data, sampler: Sampler) -> None:
        self.kind, self.data, self.sampler = kind, data, sampler
        self.count = max(16, min(_WATCHED_QUERIES, _WATCHED_VALUES // math.prod(kind.spec.shape)))

    @functools.cached_property
    def finder(self) -> CopyFinder:
        """Without a search that covers too little of the training data to show anything."""
        train, device = self.data.train, float64_device(self.sampler.device)
        held_out = self.data.validation.values(slice(self.count))
        searched = neighbours.quick_search(train)
        finder = CopyFinder(self.kind, self.data, held_out, searched, device, is_quick=True)
        finder.searched = min(finder.searched, finder.most_kept)
        if finder.searched < 3 * _FEWEST_COPIES * len(train) or (train.overlap and finder.patches):
            finder.searched = 0
        if finder.patches and finder.patches.share < _FEWEST_COPIES:
            finder.patches = None
        return finder

    def copies(self) -> bool:
        if self.kind.spec._takes_inputs:  # The score on held-out inputs rises with copying.
            return False
        if not (self.finder.searched or self.finder.patches):
            return False
        samples = self.kind.as_data(self.sampler.sample(self.count))
        is_sound = bool(self.finder.embed(samples).isfinite().all())
        return is_sound and self.finder.shows_copying(*self.finder(samples))


def _clear_matches(relative_gaps: Tensor) -> float:
    return float((relative_gaps < 0.5).float().mean())
