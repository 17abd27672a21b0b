"""What the sources of files share. A file is read into what `wgan.fit` is given."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from wgan._runtime import WganError
from wgan._statistics.gaussians import FEWEST_IN_CLUSTER
from wgan.data import _base
from wgan.data._base import Data, DataSource, Schema, Split
from wgan.data._files.folders import pairing_order
from wgan.data._files.samples import Samples
from wgan.data._grids.crops import Crops
from wgan.data._pairs.inputs import Inputs


class InputSource(DataSource):
    """Reads the file at `path`, or an object in memory."""

    path: str | None
    _accepts: ClassVar[str]  # For messages.

    def load(self) -> Data:
        return self._load(None, None)

    def load_like(self, path: Path, schema: Schema) -> Split:
        return self._reference(_base.existing_path(path, self._accepts), schema)

    def _load(self, given: Any, schema: Schema | None) -> Data:
        if given is None:
            given = _base.existing_path(self.path, self._accepts)
        return self._build(given, schema)

    def _build(self, given: Any, schema: Schema | None) -> Data:
        """With a `schema`, nothing is inferred, fitted or refused that a run has settled."""
        raise NotImplementedError

    def _reference(self, given: Any, schema: Schema) -> Split:
        raise NotImplementedError

    def _inputs(self, given: Any, schema: Schema) -> Inputs:
        """What a paired run is to draw outcomes for."""
        raise NotImplementedError

    def _pairing(self, outcomes: Sequence[str], inputs: Sequence[str], origin: object) -> Any:
        return pairing_order(outcomes, inputs, origin)

    def _paired(self, outcomes: Samples, inputs: Samples) -> Samples:
        """The `inputs`, in the order of the outcomes that they go with."""
        order = self._pairing(outcomes.files, inputs.files, inputs.origin)
        return inputs if order is None else inputs._replace(values=inputs.values[order])


def refuse_small_classes(data: Data) -> None:
    """Windows of a recording count as far as they do not overlap."""
    splits, classes = (data.train, data.validation, data.test), data.spec.classes
    if len(classes) < 2 or isinstance(data.train.store, Crops):
        return
    labels = np.concatenate([np.asarray(split.condition().classes) for split in splits])
    if data.train.overlap:
        stretches = np.concatenate([split.indices for split in splits]) // data.train.overlap
        labels = np.unique(stretches * len(classes) + labels) % len(classes)
    counts = np.bincount(labels, minlength=len(classes))
    if len(small := np.flatnonzero(counts < FEWEST_IN_CLUSTER)):
        listed = ", ".join(f"{classes[index]} ({counts[index]})" for index in small)
        raise WganError(
            f"A class needs at least {FEWEST_IN_CLUSTER} samples, or the model would give them "
            f"away. These have fewer: {textwrap.shorten(listed, 300, placeholder=' …')}. Merge "
            "them with others, remove them, or leave out data.label."
        )
