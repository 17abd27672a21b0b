"""Fields in NetCDF files and in DataArrays, with their dimensions, coordinates and units."""

import math
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from wgan._runtime import WganError, explained, reading
from wgan.data._base import Array
from wgan.data._files.samples import Samples, is_path
from wgan.data._spec import PairSpec, Reading

SUFFIXES = ".nc", ".nc4", ".cdf"
_NOT_IN_SPACE = {"time", "t", "step", "frame", "sample", "member", "realization", "ensemble"}
_IN_SPACE = re.compile(r"(?i)[xyz]|(r|grid_)?(lat|lon)(g?itude)?|easting|northing")
_KEPT_ATTRIBUTES = "units", "long_name", "standard_name"  # Others may name people and paths.
_HELD_BYTES, _PIECE_VALUES = 2**28, 2**22


class OnDisk(np.memmap[Any, Any]):
    """Decoded floats in a temporary file, with NaN for all that is missing or infinite."""


def is_xarray(given: Any) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(given, xarray.DataArray | xarray.Dataset)


def is_labelled(given: Any) -> bool:
    return Path(given).suffix.lower() in SUFFIXES if is_path(given) else is_xarray(given)


def read(given: Any, key: str | None, like: Reading | None) -> Samples:
    """(fields, height, width), as the run that it is `like` has them."""
    origin, like = given if is_path(given) else f"the {type(given).__name__}", like or Reading()
    with reading(origin, "a NetCDF file"):
        array = _variable(given, key, like.get("variable"), origin)
        grid = _grid_dimensions(array, like.get("dimensions"), origin)
        array = array.transpose(..., *grid)
        for name, step, due in zip(grid, _steps(array), like.get("spacing", ()), strict=False):
            if step and due and not math.isclose(abs(step), abs(due), rel_tol=0.02):
                raise WganError(
                    f"{origin} has steps of {abs(step):g} along {name}, and this run learned "
                    f"steps of {abs(due):g}. Regrid it to those."
                )
            array = array.isel({name: slice(None, None, -1)}) if step * due < 0 else array
        attributes = {k: str(array.attrs[k]) for k in _KEPT_ATTRIBUTES if k in array.attrs}
        units, due_units = attributes.get("units"), like.get("attributes", {}).get("units")
        if units and due_units and units.split() != due_units.split():
            raise WganError(
                f"{origin} is in {units}, and this run learned {due_units}. Convert it to those "
                "or, if the two mean the same, spell them alike."
            )
        found = Reading(variable=str(array.name or ""), dimensions=grid, attributes=attributes)
        found["spacing"] = _steps(array)
        return Samples(origin, _values(array), reading=found, labelled=array)


def _variable(given: Any, key: str | None, known: str | None, origin: object) -> Any:
    import xarray

    if isinstance(given, xarray.DataArray):
        return given
    if is_path(given):
        import netCDF4  # noqa: F401  Without it, xarray would not name the extra.

        given = xarray.open_dataset(given, decode_coords="all", cache=False)
    names = [str(name) for name, variable in given.data_vars.items() if variable.ndim > 1]
    if not names:
        raise WganError(f"{origin} holds no field. Give one that has.")
    if named := [name for name in (known, key) if name in names]:
        return given[named[0]]
    if len(names) == 1 and (known or not key):
        return given[names[0]]
    wanted = key or known
    raise WganError(
        f"{origin} holds {', '.join(names)}{f', and not {wanted}' if wanted else ''}. "
        f"Choose one, as in data.key={names[0]}."
    )


def _grid_dimensions(array: Any, known: tuple[str, ...] | None, origin: object) -> tuple[str, ...]:
    """By their names. Failing usual ones, the last two that are neither times nor counts."""
    numbered = [name for name in array.dims if array[name].dtype.kind in "iuf"]
    usual = [name for name in numbered if _IN_SPACE.fullmatch(name)]
    others = [name for name in numbered if name.lower() not in _NOT_IN_SPACE]
    found = known or (usual if len(usual) > 1 else others)
    if len(found) < 2 or not set(found) <= set(array.dims):
        wanted = " and ".join(known) if known else "two in space"
        raise WganError(
            f"{origin} has the dimensions {', '.join(array.dims)}, and needs {wanted}. Rename them."
        )
    return tuple(found[-2:])


def _steps(array: Any) -> tuple[float, ...]:
    """Along the last two axes; 0 where one has no coordinates."""
    return tuple(
        float(np.diff(array[name].values.astype(float)).mean())
        if name in array.coords and array.sizes[name] > 1
        else 0.0
        for name in array.dims[-2:]
    )


def _values(array: Any) -> Array:
    shape = math.prod(array.shape[:-2]), *array.shape[-2:]
    if array.nbytes <= _HELD_BYTES:
        return np.asarray(array.values.reshape(shape))
    with tempfile.TemporaryFile() as file:
        values = OnDisk(file, np.result_type(array.dtype, np.float32), "w+", shape=array.shape)
    step = max(1, _PIECE_VALUES // math.prod(array.shape[1:]))
    for start in range(0, len(array), step):
        piece = array[start : start + step].values
        values[start : start + step] = np.where(np.isinf(piece), np.nan, piece)
    return values.reshape(shape)


def nested(fine: Samples, coarse: Samples) -> Samples:
    """The `coarse` ones, turned as the `fine` ones are, once their coordinates are seen to fit."""
    outer, inner = coarse.labelled, fine.labelled
    if outer is None or inner is None:
        return coarse
    if set(outer.dims) == set(inner.dims) and outer.dims != inner.dims:
        outer = outer.transpose(*inner.dims)
    for name, step, due in zip(outer.dims[-2:], _steps(outer), _steps(inner), strict=True):
        outer = outer.isel({name: slice(None, None, -1)}) if step * due < 0 else outer
    if outer is not coarse.labelled:
        coarse = read(outer, None, {"dimensions": outer.dims[-2:]})._replace(origin=coarse.origin)
    for name in set(inner.dims[:-2]) & inner.indexes.keys() & outer.indexes.keys():
        if not inner.indexes[name].equals(outer.indexes[name]):
            raise WganError(
                f"The fields and their inputs in {coarse.origin} differ in their {name}. Select "
                "the same in both, as xarray.align does."
            )
    starts = (_start(inner, outer, axis, coarse.origin) for axis in (-2, -1))
    return coarse._replace(reading=coarse.reading | {"first_place": tuple(starts)})


def _start(inner: Any, outer: Any, axis: int, origin: object) -> float:
    """Where the first fine place lies, in coarse steps from the first coarse one."""
    name, count, blocks = inner.dims[axis], inner.shape[axis], outer.shape[axis]
    step, coarse_step = _steps(inner)[axis], _steps(outer)[axis]
    factor = max(1, round(coarse_step / step if step and coarse_step else count / blocks))
    start = (1 / factor - 1) / 2
    fits = count == factor * blocks
    if fits and step and coarse_step:
        places, centres = inner[name].values.astype(float), outer[outer.dims[axis]].values
        firsts = (places[::factor] - centres) / coarse_step
        start = float(firsts.mean())
        fits = np.ptp(firsts) < 0.5 / factor and 1 / factor - 1.01 < start < 0.01
    if not fits:
        divisors = (size for size in range(1, count + 1) if count % size == 0)
        nearest = min(divisors, key=lambda size: abs(size - factor))
        raise WganError(
            f"The grids do not nest along {name}: the {blocks} places of {origin} do not each "
            f"cover {factor} of the {count} fine ones. Crop both to the same region, or make the "
            f"inputs with .coarsen({name}={nearest}).mean()."
        )
    return start


def _layout(like: Any, spec: PairSpec, count: int) -> Any:
    """A DataArray without values, for `count` members for each of the inputs `like`."""
    import xarray

    coarse, record = like.dims[-2:], spec.reading
    renamed = dict(zip(coarse, record.get("dimensions", coarse), strict=True))
    renamed |= {"member": "input_member"}
    centred = [(1 / factor - 1) / 2 for factor in spec.factors]
    starts = spec.given_reading.get("first_place", centred)
    coordinates: dict[str, Any] = {"member": np.arange(count)}
    for name, known in like.coords.items():
        values = known.values
        for dimension, factor, start in zip(coarse, spec.factors, starts, strict=True):
            if dimension in known.dims and (factor > 1 or start):
                is_place = values.dtype.kind in ("iuf" if name == dimension else "f")
                axis = known.get_axis_num(dimension)
                values = (
                    _between(values, axis, factor, start)
                    if is_place
                    else values.repeat(factor, axis)
                )
        dimensions = [renamed.get(each, each) for each in known.dims]
        coordinates[renamed.get(name, name)] = dimensions, values, known.attrs
    attributes = dict(record.get("attributes", {}))
    if mapping := like.encoding.get("grid_mapping"):
        attributes["grid_mapping"] = mapping
    sizes = {"member": count} | {renamed.get(name, name): size for name, size in like.sizes.items()}
    for dimension, factor in zip(coarse, spec.factors, strict=True):
        sizes[renamed[dimension]] *= factor
    if spec.channels > 1:
        sizes["channel"] = spec.channels
    empty = np.broadcast_to(np.float32(0), tuple(sizes.values()))
    return xarray.DataArray(
        empty, coordinates, [*sizes], record.get("variable") or "value", attributes
    )


def _between(places: Array, axis: int, factor: int, start: float) -> Array:
    """The fine grid's coordinates, from the coarse one's. A missing one spoils only its own."""
    from scipy.interpolate import make_interp_spline

    size = places.shape[axis]
    line = make_interp_spline(
        np.arange(size), places, min(1, size - 1), axis=axis, check_finite=False
    )
    return np.asarray(line(start + np.arange(size * factor) / factor))


def as_data_array(members: Array, like: Any, spec: PairSpec) -> Any:
    if like is None:  # Signals are read by position.
        return members
    layout = _layout(like, spec, len(members))
    return layout.copy(data=members.reshape(layout.shape))


def write(path: Path, fields: Iterable[Array], count: int, like: Any, spec: PairSpec) -> None:
    """`fields` has the first member for each input in turn, then the second, and so on."""
    with explained():
        import netCDF4
    layout = _layout(like, spec, count)
    layout.coords.to_dataset().to_netcdf(path, engine="netcdf4")
    places = np.ndindex(layout.shape[: like.ndim - 1])
    with netCDF4.Dataset(path, "a") as file:
        for name in layout.sizes.keys() - file.dimensions.keys():
            file.createDimension(name, layout.sizes[name])
        for place, field in zip(places, fields, strict=True):
            if not any(place):
                dtype = np.promote_types(field.dtype, "f4" if field.dtype.kind == "f" else "?")
                dtype = np.dtype("u1") if dtype.kind == "b" else dtype
                variable = file.createVariable(layout.name, dtype, layout.dims, fill_value=False)
                variable.setncatts(layout.attrs)
            variable[place] = field.reshape(layout.shape[len(place) :])


def unlabelled(inputs: tuple[int, ...]) -> Any:
    """What stands for so many inputs, of this height and width, that came without names."""
    with explained():
        import xarray
    return xarray.DataArray(np.broadcast_to(np.float32(0), inputs), dims=("input", "y", "x"))
