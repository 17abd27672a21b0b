"""TIFF files as arrays. tifffile knows their layouts, and is imported late."""

import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wgan._runtime.errors import WganError
from wgan.data._array_files import check_unpacked_size
from wgan.data._base import Array
from wgan.data._reading import Reading
from wgan.data._tiff_units import units_of

TIFF_SUFFIXES = (".tif", ".tiff")
_GDAL_NODATA = 42113
_MOST_CHANNELS = 8  # In a last axis that the file does not name.


class Tiff(NamedTuple):
    planes: Array  # (planes, height, width, channels), masked where the file marks a missing value.
    has_bands: bool  # Whether each pixel holds the channels. Otherwise they are pages.
    reading: Reading


def read_tiff(file: Path | io.BytesIO, origin: Path, as_brightness: bool = False) -> Tiff:
    """With `as_brightness`, larger always means brighter."""
    with open_alone(file) as tiff:
        return contents(tiff, origin, as_brightness)


def open_alone(file: Path | io.BytesIO) -> Any:
    """A slice may describe a whole stack, whose other files tifffile would fill with zeros."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        stack = set(re.findall(r'FileName="([^"]*)"', tiff.ome_metadata or ""))
    if isinstance(file, io.BytesIO):
        file.seek(0)
    elif all(file.with_name(Path(name).name).exists() for name in stack):
        return tifffile.TiffFile(file)
    apart = {"is_ome": False, "is_mmstack": False} if len(stack) > 1 else {}
    return tifffile.TiffFile(file, **apart)


def contents(tiff: Any, origin: Path, as_brightness: bool) -> Tiff:
    full = [series for series in tiff.series if not series.keyframe.is_reduced]
    check_unpacked_size(origin, sum(series.nbytes for series in full))
    masks = [_planes(series) == 0 for series in full if series.keyframe.is_mask]
    parts = [_values(series, as_brightness) for series in full if not series.keyframe.is_mask]
    if len({(part.shape[1:], part.dtype) for part in parts}) > 1:
        raise WganError(f"The pages of {origin} differ in size or type. Make them alike.")
    planes = np.ma.concatenate(parts)
    if masks and (mask := np.concatenate(masks)).shape[1:3] == planes.shape[1:3]:
        planes = np.ma.masked_where(np.broadcast_to(mask, planes.shape), planes)
    planes = planes if np.ma.is_masked(planes) else planes.data
    return Tiff(planes, "C" not in full[0].axes, units_of(tiff, planes.shape[3]))


def as_stack(planes: Array, most_channels: int = 4) -> Array:
    """Writers call the pages of a plain stack channels, unless they are told otherwise."""
    return planes.swapaxes(0, 3) if len(planes) == 1 and planes.shape[3] > most_channels else planes


def _values(series: Any, as_brightness: bool) -> Array:
    planes, page = _planes(series), series.keyframe
    if as_brightness and page.photometric == 0:  # MinIsWhite.
        planes = (1 if planes.dtype.kind == "f" else 2**page.bitspersample - 1) - planes
    if (marker := page.tags.valueof(_GDAL_NODATA)) is None:
        return planes
    with np.errstate(over="ignore"):
        fill = np.array(float(marker), planes.dtype if planes.dtype.kind == "f" else float)
    return np.ma.masked_where((planes == fill) | (np.isnan(planes) & np.isnan(fill)), planes)


def _planes(series: Any) -> Array:
    values, axes = series.asarray(), series.axes
    if axes.endswith("QYX") and values.shape[-1] <= _MOST_CHANNELS < min(values.shape[-3:-1]):
        axes = axes[:-3] + "YXC"  # An array's last axis was written as the width.
    elif axes.endswith("QQYX"):
        axes = axes[:-3] + "CYX"
    channels = [index for index, axis in enumerate(axes) if axis in "CS"]
    kept = [axes.index("Y"), axes.index("X"), *channels]
    values = np.moveaxis(values, kept, range(-len(kept), 0))
    height, width, *depths = values.shape[-len(kept) :]
    return np.asarray(values.reshape(-1, height, width, int(np.prod(depths))))
