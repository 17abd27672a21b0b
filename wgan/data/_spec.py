"""What a run knows about its data: what a network needs, and how its files were read."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict


class Reading(TypedDict, total=False):
    """How a run's data was read. Other files are read and checked by it, and outputs written.

    It holds plain values, for a checkpoint. What a file did not show is left out.
    """

    # A table.
    separator: str
    encoding: str
    decimal: str
    day_first: bool
    channel_names: tuple[str, ...]
    withheld: dict[str, list[str]]  # As in `Data`. It is lent for one reading, and never stored.
    # Its times.
    time_column: str  # Empty for dates and times of day, whose step is in seconds.
    time_step: float
    calendar: tuple[str, dict[str, int | str]]  # One of pandas' offsets, with its arguments.
    zone: str
    date_layout: str  # Of dates that are numbers, like 195001.
    day_layout: str  # As in `Column`.
    # Sound.
    rate: int
    sound_type: str  # NumPy's name for its numbers, which says what the full scale is.
    # Pictures.
    pixel_type: str  # NumPy's name for the numbers of a field's file.
    brightness: tuple[float, float] | None  # Images became bytes: from this range, or their usual.
    # A NetCDF file or a DataArray.
    variable: str
    dimensions: tuple[str, ...]  # Those of the grid, like the next two.
    spacing: tuple[float, ...]  # With its sign; 0 without coordinates.
    first_place: tuple[float, ...]  # Of the outcome, in steps of this input's from its first.
    attributes: dict[str, str]
    # A TIFF file.
    channels: int
    pixel_size: tuple[float, float]  # Down, and across.
    slice_spacing: float
    length_unit: str  # Empty on a GeoTIFF's map.
    scales: tuple[float, ...]  # In each channel, a number stands for number × scale + offset.
    offsets: tuple[float, ...]
    value_units: tuple[str, ...]


UNREAD: Reading = {}  # That of an array. It is shared, so nothing may write to it.


def csv_marks(reading: Reading) -> tuple[str, str]:
    """The separator and the decimal mark to write with. No CSV file is separated by spaces."""
    separator = reading.get("separator", " ")
    return (",", ".") if separator == " " else (separator, reading.get("decimal", "."))


@dataclass(frozen=True)
class Spec:
    """What a network needs to know about the data. Tables, signals and fields add to it.

    Args:
        kind: The kind of data.
        shape: The shape of one sample in the model's units; channels come first.
        classes: The names of the labels' indices.
        class_shares: Each class's share of the data.
        names: The names of a vector's columns or a signal's channels, if its file has any.
        condition_size: How many numbers each sample is conditioned on.
        condition_law: What the run remembers of those in the training data. It is private.
        reading: How the data's file was read. It is private too.
    """

    kind: Literal["points", "images", "table", "signals", "fields"]
    shape: tuple[int, ...]
    classes: tuple[str, ...] = ()
    class_shares: tuple[float, ...] = ()
    names: tuple[str, ...] = ()
    condition_size: int = 0
    condition_law: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    reading: Reading = field(default_factory=lambda: Reading(), compare=False, repr=False)

    @property
    def _given_from(self) -> int | None:
        """The channel of a sample from which on it holds the generator's input, if it does."""
        return None

    @property
    def _takes_inputs(self) -> bool:
        """Whether noise alone gives no sample."""
        return self._given_from is not None


@dataclass(frozen=True)
class MapSpec(Spec):
    """That of a map's target. The source has the same columns."""

    source_reading: Reading = field(default_factory=lambda: Reading(), compare=False, repr=False)

    @property
    def _takes_inputs(self) -> bool:
        return True


@dataclass(frozen=True)
class TableSpec(Spec):
    """A row is one-hot codes, block by block, and then each block's rank."""

    blocks: tuple[tuple[float, ...], ...] = ()  # The ranks of each block's codes.


@dataclass(frozen=True)
class GridSpec(Spec):
    """That of signals or fields. A volume is seen as a stack of its slices across each axis."""

    periodic: tuple[bool, ...] = ()  # For each axis, whether its ends join.
    stepped: tuple[int, ...] = ()  # The channels that have few levels, or one common value.
    stationary: bool = False  # Whether all places are alike, so that any size can be painted.
    cropped: bool = False  # Whether samples are cut from larger fields, at any offset.
    phases: int = 0  # The last so many channels each stand for one phase.
    phase_channels: int = 0  # The data's own channels that those replace.
    rhythms: tuple[float, ...] = ()  # In cycles a step.
    rate: float = 0.0  # Steps a second, if that is known.

    @property
    def channels(self) -> int:
        """Those of the data."""
        return self.shape[0] - self.phases + self.phase_channels

    @property
    def is_volume(self) -> bool:
        return len(self.shape) == 4

    @property
    def window(self) -> tuple[int, ...]:
        """The size of a sample, unless another is asked for."""
        return (self.shape[-1],) * 3 if self.is_volume else self.shape[1:]


@dataclass(frozen=True)
class PairSpec(GridSpec):
    """A sample is a stack of channels: the outcome, the input, where the input is known, and where
    the outcome is. A forecast's stack spans its past too."""

    job: Literal["given", "past", "gaps"] = "given"
    outputs: int = 1  # The outcome's channels in the stack.
    data_channels: int = 1
    factors: tuple[int, ...] = ()  # How many times coarser the input is, along each axis.
    past: int = 0
    keeps_means: bool = False  # Whether the input is the outcome's block mean.
    lowest: tuple[float, ...] = ()  # The outcome's bounds, which may be infinite.
    highest: tuple[float, ...] = ()
    weights: tuple[float, ...] = ()  # Of its channels in a loss: more, where they change less.
    given_reading: Reading = field(default_factory=lambda: Reading(), compare=False, repr=False)

    @property
    def _given_from(self) -> int:
        return self.outputs

    @property
    def inputs(self) -> int:
        """The input's channels in the stack."""
        return self.shape[0] // 2 - self.outputs

    @property
    def channels(self) -> int:
        return self.data_channels

    @property
    def window(self) -> tuple[int, ...]:
        return self.shape[1] - self.past, *self.shape[2:]


def spec_from(fields: dict[str, Any]) -> Spec:
    """That of its kind, from a checkpoint's plain values."""
    own = {"table": TableSpec, "signals": GridSpec, "fields": GridSpec}.get(fields["kind"], Spec)
    own = PairSpec if "job" in fields else MapSpec if "source_reading" in fields else own
    return own(**{f.name: fields[f.name] for f in dataclasses.fields(own) if f.name in fields})
