"""TIFF files as arrays, and what they say that those measure. tifffile is imported late."""

import html
import io
import re
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from wgan._runtime import WganError
from wgan.data._base import Array
from wgan.data._files.arrays import check_unpacked_size
from wgan.data._spec import Reading

TIFF_SUFFIXES = (".tif", ".tiff")
_GDAL_NODATA = 42113
_MOST_CHANNELS = 8  # In a last axis that the file does not name.
_PIXEL_SCALE, _TIE_POINT, _GDAL_METADATA = 33550, 33922, 42112
_CENTIMETRE = 3  # As a resolution's unit. Inches are a printer's, and say nothing of the subject.
_METRES = {"nm": 1e-9, "um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "inch": 0.0254}
_MICROMETRES = ("µm", "μm", "\\u00B5m", "micron", "microns")
_TOLERANCE = 0.05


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


def units_of(tiff: Any, channels: int) -> Reading:
    found: Reading = {"channels": channels}
    tags = tiff.pages.first.tags
    if text := tags.valueof(_GDAL_METADATA):
        items = {
            (item.get("role"), int(item.get("sample", 0))): item.text or ""
            for item in ElementTree.fromstring(text).iter("Item")
        }
        if any(role in ("scale", "offset", "unittype") for role, _ in items):
            found["scales"] = tuple(float(items.get(("scale", i), 1)) for i in range(channels))
            found["offsets"] = tuple(float(items.get(("offset", i), 0)) for i in range(channels))
            found["value_units"] = tuple(items.get(("unittype", i), "") for i in range(channels))
    return found | _lengths(tiff, tags)


def _lengths(tiff: Any, tags: Any) -> Reading:
    if scale := tags.valueof(_PIXEL_SCALE):
        return {"pixel_size": (abs(scale[1]), abs(scale[0])), "length_unit": ""}
    said = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
    across, down = tiff.pages.first.resolution
    unit = said.get("unit") or ("cm" if tags.valueof("ResolutionUnit") == _CENTIMETRE else None)
    sides, spacing = (down and 1 / down, across and 1 / across), said.get("spacing")
    pixels = None
    if "<OME" in tiff.pages.first.description:
        pixels = ElementTree.fromstring(tiff.pages.first.description).find(".//{*}Pixels")
    if pixels is not None and (width := pixels.get("PhysicalSizeX")):
        sides = float(pixels.get("PhysicalSizeY", width)), float(width)
        unit, spacing = pixels.get("PhysicalSizeXUnit", "um"), pixels.get("PhysicalSizeZ")
    if unit in (None, "pixel") or not all(sides):
        return {}
    found: Reading = {
        "pixel_size": sides,
        "length_unit": "um" if unit in _MICROMETRES else str(unit),
    }
    return found | {"slice_spacing": float(spacing)} if spacing else found


def for_channels(own: Reading, channels: int) -> Reading:
    """Where a file's pages became channels, or its channels a stack."""
    changed = own | {"channels": channels}
    for key in ("scales", "offsets", "value_units") if "scales" in own else ():
        changed[key] = tuple(np.resize(own[key], channels).tolist())
    return changed


def has_other_pixels(own: Reading, like: Reading) -> bool:
    """Where both give their size in units that compare."""
    if "pixel_size" not in own or "pixel_size" not in like:
        return False
    units = own["length_unit"], like["length_unit"]
    if units[0] != units[1] and not set(units) <= _METRES.keys():
        return False
    factor = _METRES.get(units[0], 1) / _METRES.get(units[1], 1)
    return not np.allclose(
        np.multiply(own["pixel_size"], factor), like["pixel_size"], _TOLERANCE, 0
    )


def in_units_of(planes: Array, own: Reading, like: Reading, origin: Path) -> Array:
    """The numbers that stand for the same values in a run's files. Channels come last."""
    if has_other_pixels(own, like):
        sizes = (f"{side['pixel_size'][1]:g} {side['length_unit']}".strip() for side in (own, like))
        raise WganError(
            f"{origin} has pixels of {', and the run has pixels of '.join(sizes)}. Resample it."
        )
    for unit, due in zip(own.get("value_units", ()), like.get("value_units", ()), strict=False):
        if unit and due and unit != due:
            raise WganError(f"{origin} is in {unit}, and the run is in {due}. Convert it.")
    if "scales" not in own or own["channels"] != like.get("channels") or has_the_scale(own, like):
        return planes
    values = planes * np.array(own["scales"]) + own["offsets"]
    return (values - like.get("offsets", 0.0)) / like.get("scales", 1.0)


def has_the_scale(own: Reading, like: Reading) -> bool:
    return all(own.get(key) == like.get(key) for key in ("scales", "offsets"))


def tags_for(like: Reading, axes: str, fits_imagej: bool) -> dict[str, Any]:
    """Arguments of tifffile's `imwrite`."""
    extra: list[tuple[Any, ...]] = []
    options: dict[str, Any] = {"extratags": extra}
    if "scales" in like:
        roles = {
            "scale": like["scales"],
            "offset": like["offsets"],
            "unittype": like["value_units"],
        }
        items = "".join(
            f'<Item name="{role.upper()}" sample="{i}" role="{role}">'
            f"{html.escape(str(value))}</Item>"
            for role, values in roles.items()
            for i, value in enumerate(values)
            if value != ""
        )
        text = f"<GDALMetadata>{items}</GDALMetadata>".encode("ascii", "xmlcharrefreplace")
        extra.append((_GDAL_METADATA, "s", 0, text, False))
    if "pixel_size" not in like:
        return options
    down, across = like["pixel_size"]
    if not like["length_unit"]:  # A sample lies nowhere, but GDAL reads no size without a place.
        extra.append((_PIXEL_SCALE, "d", 3, (across, down, 0), False))
        extra.append((_TIE_POINT, "d", 6, (0,) * 6, False))
        return options
    unit = like["length_unit"].encode("ascii", "backslashreplace").decode()
    said = {"unit": unit, "spacing": like.get("slice_spacing", across)}
    options |= {"resolution": (1 / across, 1 / down), "metadata": said}
    if fits_imagej:
        return options | {"imagej": True, "metadata": said | {"axes": axes}}
    return options | {"resolutionunit": _CENTIMETRE if unit == "cm" else "none"}
