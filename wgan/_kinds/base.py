"""All that differs between kinds of data. Figures are imported late, since matplotlib is slow."""

import abc
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wgan._metrics.neighbours import Embedding
from wgan._runs.sampler import Sampler, Samples
from wgan._runtime import WganError, randomness, reading
from wgan.data import Array, Codec, Data, Indices, Spec, Split
from wgan.data._pairs.inputs import Inputs
from wgan.models import Critic, Generator
from wgan.objectives import WeightedSum

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from wgan._plots.page import Part

AUGMENTATION_DRAWS = 8  # Uniform numbers for each sample.
Report = dict[str, Any]
Scorer = Callable[[Array], dict[str, float]]
Writer = Callable[[Path, Samples], None]
# Gives samples from one noise, to keep, and a function that draws their picture.
Watcher = Callable[[], tuple[Array | None, Callable[[], Array]]]
_OFFSETS = 2**20


class Evaluation(NamedTuple):
    """What an evaluation is asked for."""

    sampler: Sampler
    data: Data | None  # None where the training data is not at hand.
    reference: Split  # The real samples to score against.
    most: int | None = None  # Samples. None takes few, so that a gallery is drawn in seconds.
    seed: int = 0
    start: Sampler | None = None  # The run before its first step, to stand beside it.
    network: str | None = None
    resolution: int | None = None
    target: str | None = None
    label: Any = None  # The run's data.label.


class Scoring(NamedTuple):
    """What a kind's metrics are set up by. A kind adds what it chose to `protocol`."""

    network: str | None
    resolution: int | None
    target: str | None
    label: Any  # The run's data.label.
    device: torch.device  # It has float64.
    protocol: dict[str, Any]
    other_times: Array | None  # Of a recording: real windows that share no row with those scored.


class Subject(NamedTuple):
    """What a gallery can draw from."""

    sampler: Sampler
    data: Data | None  # None where the training data is not at hand.
    snapshots: dict[int, Array]
    critic: Callable[[], tuple[Critic, str] | None]  # With its role: "score" or "features".
    objective: Callable[[], WeightedSum]
    report: dict[str, Any] | None = None  # Its evaluation, if there is one.

    def real_and_fake(self, count: int) -> tuple[Array | None, Array]:
        """Equally many of each."""
        real = None if self.data is None else self.data.train.values(slice(count))
        return real, self.sampler.sample(count if real is None else len(real))


class Kind(abc.ABC):
    """How one kind of data is augmented, sampled, scored, drawn and written."""

    make_codec: ClassVar[Callable[..., Codec]]  # From the arguments in a checkpoint.
    default_format: ClassVar[str]
    block_values = 2**22  # Fixed for good: the size of a block decides which samples a seed gives.
    smallest_block = 16
    headlines: tuple[str, ...]  # For a verdict: an AUC and distances, or first the CRPS.
    unseen_by_a_verdict = ""
    needs_a_look = False  # Whether that is too much for a "Yes".
    preview_count = 1000
    scored_values = 2**26  # An evaluation draws samples of at most so many numbers in all.
    quick_count = 2000  # Samples in a gallery's own evaluation.
    # Whether the distance between two samples means something. Between textures it does not: a
    # blurred one is nearer to every real one than those are to each other.
    compares_whole_samples = True
    can_be_copied = True  # Whether a sample can be looked for among the training ones.
    has_patches = False  # Whether a part of one can, at any offset.

    def __init__(self, spec: Spec, codec: Any) -> None:
        self.spec, self.codec = spec, codec

    @property
    def generated_shape(self) -> tuple[int, ...]:
        """That of a sample in the model's units."""
        return self.spec.shape

    def sampler(self, generator: Generator) -> Sampler:
        block_size = max(
            self.smallest_block, min(8192, self.block_values // math.prod(self.spec.shape))
        )
        return Sampler(generator, self.codec, self.spec, block_size)

    def describe(self, count: int) -> str:
        return f"{count:,} samples of shape {self.spec.shape}"

    def initial_rows(self, train: Split) -> Indices:
        """A bounded part of the training data, for a generator to start from."""
        return np.arange(min(50_000, 20_000_000 // math.prod(self.spec.shape), len(train)))

    def initialise(
        self, generator: Generator, samples: Tensor, labels: Tensor | None, train: Split
    ) -> None:
        """Start a generator from the `initial_rows`, as `samples` in the model's units."""
        generator.initialise(samples, labels)

    def complete(self, generator: Generator, train: Split) -> None:  # noqa: B027
        """Fit what follows from a generator's weights, before it is scored or saved."""

    def augmentation(
        self, changes: Sequence[str], chroma_noise: float
    ) -> Callable[[Tensor, Tensor], Tensor]:
        """A function of samples and of their uniform draws. Only colour takes `chroma_noise`."""
        if changes:
            raise WganError("train.augment is for images only. Leave it out.")
        return lambda samples, draws: samples

    def present(self, values: Array) -> Any:
        """Decoded values as `Run.sample` returns them."""
        return values

    def as_data(self, values: Array) -> Array:
        """Decoded samples in the form of the training data, to compare them with it."""
        return values

    def absorb(self, samples: Any, label: Any) -> tuple[Array, Any]:
        """The reverse of `present`, and the samples' classes if they hold the column `label`."""
        with reading("the samples", "an array of numbers"):
            if isinstance(samples, Tensor):
                samples = samples.detach().cpu().double().numpy()
            values = np.array(samples, float)
        example = self.codec(torch.zeros(1, *self.generated_shape), None, None).numpy()
        wanted, missing = example.shape[1:], np.isnan(example)
        if (
            values.shape[1:] != wanted
            or not len(values)
            or not (np.isfinite(values) | missing).all()
        ):
            raise WganError(
                f"The samples have shape {values.shape}. Give finite ones of shape "
                f"(n, {', '.join(map(str, wanted))}), as sample() returns them."
            )
        return self.as_data(values), None

    def export_facts(self) -> dict[str, Any]:
        return {}

    def validation_factor(self, sampler: Sampler, train: Split) -> float:
        """Above 1 for a fault that the held-out data is too small to show."""
        return 1.0

    def watcher(self, sampler: Sampler, data: Data, seed: int) -> Watcher:
        """For training to call now and then."""
        fixed = sampler.draw(self.preview_count, randomness.stream(seed, "pictures"))
        real = data.train.values(slice(self.preview_count))

        def picture() -> tuple[Array, Callable[[], Array]]:
            values = sampler.generate(fixed)
            return values, lambda: self.preview(real, values)

        return picture

    def embedding(self, data: Data) -> Embedding:
        """The space in which samples are compared."""
        return lambda values: self.codec.encode(values).flatten(1)

    @abc.abstractmethod
    def samples(self, asked: Samples, size: Any, inputs: Callable[[], Inputs] | None) -> Samples:
        """What is `asked` for, at that `size`, and for the inputs that the user has given."""

    @abc.abstractmethod
    def evaluate(self, asked: Evaluation) -> Report:
        """The `protocol`, the `metrics`, and whether the run `copies`."""

    @abc.abstractmethod
    def writers(self) -> dict[str, Writer]:
        """By the suffix of a file; without one, a folder."""

    @abc.abstractmethod
    def preview(self, real: Array, fake: Array) -> Array:
        """An RGB picture that is cheap enough to draw while training."""

    @abc.abstractmethod
    def gallery(self, subject: Subject) -> Iterator["Part"]:
        """The most telling part comes first."""

    @abc.abstractmethod
    def panel(self, axes: "Axes", subject: Subject) -> None:
        """One job's samples, on a sweep's page."""


def write_npy(path: Path, samples: Samples) -> None:
    with path.open("wb") as file:
        for index, piece in enumerate(samples.pieces()):
            if index == 0:
                first = samples.grid[0] if samples.grid else piece.shape[1]
                shape = samples.count, first, *piece.shape[2:]
                header = {"descr": piece.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(piece.tobytes())


def write_parquet(path: Path, blocks: Iterator[Any]) -> None:
    """Each block is a DataFrame or an Arrow table."""
    import pyarrow
    from pyarrow import parquet

    tables = map(pyarrow.table, blocks)
    first = next(tables)
    with path.open("wb") as file, parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def grain_like(samples: Tensor, draws: Tensor) -> Tensor:
    """Normal noise, which hides faint differences between real and generated samples.

    Where there are several channels, it sums to 0 over those of each place.
    Each sample's is a window into one long sequence, which is cheaper than drawing it, and a pure
    function of its row of `draws`, so chunks and processes agree.
    """
    channels, places = samples.shape[1], samples[0, 0].numel()
    offsets = (draws[:, 0] * 2 * _OFFSETS).long() % _OFFSETS  # Bits that a flip leaves.
    windows = _sequence(channels, places, samples.device).unfold(1, places, 1)
    return windows.transpose(0, 1)[offsets].view(samples.shape)


@functools.lru_cache(2)
def _sequence(channels: int, places: int, device: torch.device) -> Tensor:
    noise = randomness.normal(randomness.stream(0, "grain"), channels, _OFFSETS + places)
    return (noise - noise.mean(0) if channels > 1 else noise).to(device)
