"""How a run's data was read. Other files are read and checked by it, and outputs written."""

from typing import TypedDict


class Reading(TypedDict, total=False):
    """It holds plain values, for a checkpoint. What a file did not show is left out."""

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
    date_layout: str
    # Sound.
    rate: int
    sound_type: str  # NumPy's name for its numbers, which says what the full scale is.
    # Pictures.
    pixel_type: str  # NumPy's name for the numbers of a field's file.
    brightness: tuple[float, float] | None  # Images became bytes: from this range, or their usual.
    # A TIFF file.
    channels: int
    pixel_size: tuple[float, float]  # Down, and across.
    slice_spacing: float
    length_unit: str  # Empty on a GeoTIFF's map.
    scales: tuple[float, ...]  # In each channel, a number stands for number × scale + offset.
    offsets: tuple[float, ...]
    value_units: tuple[str, ...]


UNREAD: Reading = {}  # That of an array. It is shared, so nothing may write to it.
