"""Signals, fields and volumes."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgan._kinds._grids import microstructure, preview, statistics, writers
from wgan._kinds.base import (
    Evaluation,
    Report,
    Scorer,
    Scoring,
    Subject,
    Writer,
    grain_like,
    write_npy,
)
from wgan._kinds.unpaired import Unpaired
from wgan._metrics import detection
from wgan._metrics.texture import Descriptor, patch_distance, texture_distance
from wgan._runs.painting import paints
from wgan._runs.sampler import Sampler
from wgan._runtime import randomness
from wgan.data import Array, Data, GridSpec, Indices, Split
from wgan.data._grids.codec import GridCodec
from wgan.data._grids.crops import SLICES_PER_AXIS
from wgan.data._grids.phases import PhaseCodec, stored_codec
from wgan.data._grids.samples import channel_names
from wgan.models import Generator
from wgan.models._grids.convolutions import as_maps

_DETECTED_VALUES = 256
_CHANCE_IN_CHANGES, _PRICE_OF_CHANGES = 0.015, 10
_PHASE_NOISE, _FLAT_NOISE = 0.25, 0.1
_MOST_OFFSETS = 8


class Grids(Unpaired):
    spec: GridSpec
    codec: GridCodec
    make_codec = staticmethod(stored_codec)
    default_format = ".npy"
    block_values = 2**17
    preview_count = 16
    quick_count = 1000
    compares_whole_samples = False
    has_patches = True

    def __init__(self, spec: GridSpec, codec: GridCodec) -> None:
        super().__init__(spec, codec)
        self.headlines = "detection_auc", "patch_distance", "spectrum_error"
        if spec.stationary:
            last = "two_point_error" if spec.phases else "spectrum_error"
            self.headlines = "texture_auc", "texture_distance", last

    @property
    def generated_shape(self) -> tuple[int, ...]:
        return self.spec.shape[0], *self.spec.window

    def sampler(self, generator: Generator) -> Sampler:
        sampler = super().sampler(generator)
        if not self.spec.stationary:  # Each sample fetches its Gaussian's matrix.
            sampler.rows_in_cache = min(sampler.block_size, 64)
            sampler.values_in_a_pass = self.block_values
        return sampler

    def initial_rows(self, train: Split) -> Indices:
        rows = super().initial_rows(train)
        return rows[: max(8, 2**21 // math.prod(self.spec.shape))] if self.spec.stationary else rows

    def augmentation(
        self, changes: Sequence[str], chroma_noise: float
    ) -> Callable[[Tensor, Tensor], Tensor]:
        super().augmentation(changes, chroma_noise)  # It refuses what is for images.
        return functools.partial(augment, spec=self.spec)

    def validation_factor(self, sampler: Sampler, train: Split) -> float:
        """Training can smooth away the rare jumps that the fitted start of aligned data has."""
        if self.spec.stationary:
            return 1.0
        count = max(8, min(10 * len(train), 2**20 // math.prod(self.spec.shape)))
        rows = randomness.stream(0, "validation").permutation(len(train))[:count]
        made, seen = (
            statistics.change_spreads(self.codec.encode(values).numpy())
            for values in (sampler.sample(count), train.values(rows))
        )
        error = np.abs(made[seen > 0] / seen[seen > 0] - 1).max(initial=0)
        return 1 + _PRICE_OF_CHANGES * max(float(error) - _CHANCE_IN_CHANGES, 0)

    def scorer(self, data: Data, real: Array, scoring: Scoring) -> Scorer:
        usual, seen = super().scorer(data, real, scoring), self._summaries(real)
        planes = self._planes(real).to(scoring.device)
        describe = Descriptor(planes)
        designs: dict[str, Callable[[Array], Array]] = {
            "detection_auc": self._design,
            "texture_auc": lambda values: describe(self._planes(values).to(planes)).cpu().numpy(),
        }
        others = scoring.other_times
        known = {
            name: (design(real), None if others is None else design(others))
            for name, design in designs.items()
        }

        def score(values: Array) -> dict[str, float]:
            metrics = {
                name: detection.auc_with_axes(known[name][0], design(values), known[name][1])
                for name, design in designs.items()
            }
            made = self._summaries(values)
            metrics |= {name: statistics.log_ratio(made[name], seen[name]) for name in made}
            own_planes = self._planes(values).to(planes)
            metrics["patch_distance"] = patch_distance(planes, own_planes)
            metrics["texture_distance"] = texture_distance(planes, own_planes)
            return metrics | self._phase_errors(real, values) | usual(values)

        return score

    def _planes(self, values: Array) -> Tensor:
        """In the model's units; a stack of slices becomes so many fields."""
        samples = self.codec.encode(values)
        return as_maps(samples) if self.spec.is_volume else samples

    def _phase_errors(self, real: Array, fake: Array) -> dict[str, float]:
        if not isinstance(self.codec, PhaseCodec):
            return {}
        x, y = (microstructure.phases_of(values, self.codec) for values in (real, fake))
        count = self.spec.phases
        return {
            name: float(np.abs(summary(x, count) - summary(y, count)).max())
            for name, summary in microstructure.SUMMARIES.items()
            if count > 2 or summary is not microstructure.contacts
        }

    def _summaries(self, values: Array) -> dict[str, Array]:
        samples = statistics.channels_first(values, self.spec)
        return {
            "change_error": statistics.change_spreads(samples),
            "spectrum_error": statistics.radial_spectra(samples, self.spec.periodic)[1],
        }

    def _design(self, values: Array) -> Array:
        """What a classifier is shown: some of the values, and some channels' texture."""
        samples = self._planes(values).numpy()
        stride = 1 + samples[0].size // _DETECTED_VALUES
        changes = np.diff(samples[:, :32]).reshape(*samples[:, :32].shape[:2], -1)
        texture = [np.abs(changes).mean(2), changes.std(2), np.cbrt((changes**3).mean(2))]
        return np.hstack([samples.reshape(len(samples), -1)[:, ::stride], *texture])

    def export_facts(self) -> dict[str, Any]:
        return {"names": channel_names(self.spec)} | (
            {"rate": self.spec.rate} if self.spec.rate else {}
        )

    def writers(self) -> dict[str, Writer]:
        return {".npy": write_npy, ".png": writers.write_picture}

    def gallery(self, subject: Subject) -> Iterator[Any]:
        from wgan._kinds._grids import figures

        return figures.gallery(subject, self.as_data, self.preview)

    def panel(self, axes: Any, subject: Subject) -> None:
        from wgan._kinds._grids import figures

        figures.panel(axes, subject)


class Signals(Grids):
    def describe(self, count: int) -> str:
        return (
            f"{count:,} signals of length {self.spec.shape[1]:,} in {self.spec.channels} channel(s)"
        )

    def scorer(self, data: Data, real: Array, scoring: Scoring) -> Scorer:
        def correlations(values: Array) -> Array:
            changes = np.diff(statistics.channels_first(values, self.spec))
            return statistics.autocorrelations(changes, statistics.LAGS)

        usual, seen = super().scorer(data, real, scoring), correlations(real)
        return lambda values: (
            usual(values)
            | {"autocorrelation_error": float(np.abs(correlations(values) - seen).max())}
        )

    def writers(self) -> dict[str, Writer]:
        tables = {".csv": writers.write_csv, ".parquet": writers.write_parquet}
        return (
            super().writers() | tables | {".wav": writers.write_wav, "": writers.write_wav_folder}
        )

    def preview(self, real: Array, fake: Array) -> Array:
        return preview.curves(
            *(statistics.channels_first(side, self.spec) for side in (real, fake))
        )


class Fields(Grids):
    quick_count = 300

    def evaluate(self, asked: Evaluation) -> Report:
        report = super().evaluate(asked)
        if isinstance(self.codec, PhaseCodec) and paints(asked.sampler):
            train = asked.data.train if asked.data else None
            real, made = (
                {}
                if phases is None
                else microstructure.for_a_simulation(
                    phases, self.codec.phase_names(), len(self.spec.window)
                )
                for phases in microstructure.large_samples(asked.sampler, train, asked.seed)
            )
            report["metrics"] |= {key: {"value": made[key], "real": real.get(key)} for key in made}
        return report

    def describe(self, count: int) -> str:
        size, name = (
            "×".join(map(str, self.spec.window)),
            "volumes" if self.spec.is_volume else "fields",
        )
        return f"{count:,} {name} of {size} in {self.spec.channels} channel(s)"

    def writers(self) -> dict[str, Writer]:
        return super().writers() | {
            ".tif": writers.write_tiff,
            ".tiff": writers.write_tiff,
            "": writers.write_tiff_folder,
        }

    def preview(self, real: Array, fake: Array) -> Array:
        return preview.tiles(*(statistics.channels_first(side, self.spec) for side in (real, fake)))


class Volumes(Fields):
    """The data is stacks of slices, so samples are judged by theirs."""

    smallest_block = 2
    preview_count = 2
    scored_values = 2**23
    quick_count = 32
    can_be_copied = False

    def as_data(self, values: Array) -> Array:
        places = (np.arange(SLICES_PER_AXIS) + 0.5) * values.shape[1] // SLICES_PER_AXIS
        across = (np.moveaxis(values, axis, 1)[:, places.astype(int)] for axis in (1, 2, 3))
        return np.concatenate([*across], 1)

    def preview(self, real: Array, fake: Array) -> Array:
        return super().preview(real, self.as_data(fake)[:, ::SLICES_PER_AXIS])


def augment(samples: Tensor, draws: Tensor, spec: GridSpec) -> Tensor:
    """Changes to real and generated samples alike, which keep a critic from knowing the real ones.

    It is a pure function of each sample and its row of `draws`, so chunks and processes agree.
    """
    if spec.kind == "fields" and spec.stationary and not spec.cropped:
        # A critic's coarsest map has so few places that it would learn whole fields by heart.
        samples = _shifted(_shifted(samples, 2, draws[:, 2]), 3, draws[:, 3])
    if spec.stationary and spec.stepped:
        samples = _roughened(samples, draws, spec.stepped)
    if not spec.phases:
        return samples
    # Real borders have only a few soft values, by which a critic would tell them.
    amounts, phases = samples.tensor_split([-spec.phases], 1)
    return torch.cat([amounts, phases + _PHASE_NOISE * grain_like(phases, draws)], 1)


def _shifted(fields: Tensor, axis: int, draws: Tensor) -> Tensor:
    """By a few places each. The far edge is mirrored."""
    side = fields.shape[axis]
    offsets = (min(_MOST_OFFSETS, side // 4) * draws[:, None]).long()
    places = torch.arange(side, device=fields.device) + offsets
    places = places.minimum(2 * side - 2 - places).clamp(min=0)
    return fields.take_along_dim(places[:, None, None, :].movedim(3, axis), axis)


def _roughened(samples: Tensor, draws: Tensor, channels: tuple[int, ...]) -> Tensor:
    """Noise wherever a value of these `channels` repeats its neighbour's, as in a dry patch.

    A critic that only ever sees such a patch perfectly flat has no reason to slope one way or the
    other there, and a generator would follow whatever slope it happens to have.
    """
    noise = grain_like(samples.flatten(1)[:, None], draws).view_as(samples)
    flat = samples == samples.roll(1, -1)
    for channel in set(range(samples.shape[1])) - set(channels):
        flat[:, channel].zero_()
    return samples + _FLAT_NOISE * noise * flat
