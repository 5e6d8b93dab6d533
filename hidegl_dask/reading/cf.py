"""The CF conventions, which xarray decodes: no-data values, packed numbers, coordinates and the CRS."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from hidegl_dask.errors import InputError

if TYPE_CHECKING:
    from hidegl_dask.reading.zarr_store import Node

CRS_ATTRS = ("crs", "crs_wkt", "epsg", "transform", "grid_mapping")
# Zarr 2 fills with 0 unless told otherwise, and xarray writes _FillValue=0 in the same way.
UNSURE_FILL = "unsure_fill"
_NO_DATA_ATTRS = ("_FillValue", "missing_value", "nodata", "nodatavals")
_PACKING = {"scale_factor": 1, "add_offset": 0, "_Unsigned": "false"}


def declared_no_data(attrs: Mapping[str, Any]) -> tuple[float, ...]:
    values = [value for name in _NO_DATA_ATTRS if name in attrs for value in np.ravel(attrs[name]).tolist()]
    return tuple(value for value in as_numbers(values) if not np.isnan(value))


def as_numbers(values: Any) -> list[float]:
    """Those that are numbers, or spell them."""
    numbers = []
    for value in values:
        with suppress(ValueError, TypeError):
            numbers.append(float(value))
    return numbers


def packing(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes, if any, that make values differ from the numbers stored."""
    return {
        name: attrs[name] for name in _PACKING if np.any(attrs.get(name, _PACKING[name]) != _PACKING[name])
    }


def is_among(values: np.ndarray, marks: Any) -> Any:
    """Compared in the type of the values: float32 holds -9999.9 only roughly, and uint8 has no -1."""
    found = np.False_
    with np.errstate(over="ignore"):
        for mark in marks:
            is_whole = float(mark).is_integer() and abs(mark) < 2**63
            found = found | (values == (int(mark) if is_whole else float(mark)))
    return found


def decoded(array: Any, nodata: tuple[float, ...], unpack: bool = True) -> Any:
    """A DataArray's true values, with NaN for no data. No-data values are compared as they are stored."""
    import xarray as xr

    marks, packed = (*nodata, *declared_no_data(array.attrs)), packing(array.attrs) if unpack else {}
    values = _unpacked(array.variable, packed)
    if marks:
        if done := packing(array.encoding):  # xarray has unpacked the values, and not these
            stored = np.array(marks).astype(array.encoding.get("dtype", float))
            marks = (*nodata, *_unpacked(xr.Variable("mark", stored), done).to_numpy().tolist())
        floats = values.astype(np.result_type(values.dtype, np.float32))
        values = floats.where(~is_among(array.variable, marks))
    return array.copy(deep=False, data=values.data) if marks or packed else array


def _unpacked(variable: Any, packed: dict[str, Any]) -> Any:
    import xarray as xr

    if not packed:
        return variable
    if any(np.size(value) > 1 for value in packed.values()):
        raise InputError("scale_factor and add_offset must be one number each. Make each band a variable.")
    return xr.decode_cf(xr.Dataset({"values": (variable.dims, variable.data, packed)}))["values"].variable


def stored_attrs(node: "Node") -> dict[str, Any]:
    """An array's attributes as xarray reads them, but that version 2's default fill of 0 declares nothing."""
    array, attrs = node.item, dict(node.item.attrs)
    attrs.pop("_ARRAY_DIMENSIONS", None)
    if array.metadata.zarr_format == 2 and node.dims and array.dtype.kind in "iuf" and array.fill_value:
        attrs.setdefault("_FillValue", array.fill_value)
    elif isinstance(fill := attrs.get("_FillValue"), str) and array.dtype.kind == "f":
        from xarray.backends.zarr import FillValueCoder

        attrs["_FillValue"] = FillValueCoder.decode(fill, array.dtype) if fill.endswith("=") else float(fill)
    return attrs


def stored_dataset(start: "Node", lone_name: str) -> tuple[Any, dict[str, "Node"]]:
    """A group, or the one around an array, as a Dataset and as its arrays. Its data is left for `decoded`.

    `xarray.open_zarr` would refuse a bare array, or a group in which one array has no named dimensions.
    """
    import xarray as xr

    group = start if start.is_group else start.parent
    arrays, attrs = (group.arrays(), dict(group.item.attrs)) if group else ({lone_name: start}, {})
    variables = {
        name: xr.Variable(node.dims, node.lazy() if node.dims else node.item[...], stored_attrs(node))
        for name, node in arrays.items()
        if len(node.dims) == node.item.ndim
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xr.SerializationWarning)
        dataset = xr.decode_cf(xr.Dataset(variables, attrs=attrs))
    for name in map(str, dataset.data_vars):
        if arrays[name].item.metadata.zarr_format == 2 and arrays[name].item.fill_value == 0:
            variables[name].encoding[UNSURE_FILL] = 0
    as_stored = {name: variables[str(name)] for name, values in dataset.items() if values.dtype.kind in "iuf"}
    return dataset.assign(as_stored), arrays


def crs_of(attrs: Mapping[str, Any], coords: Mapping[Any, Mapping[str, Any]]) -> str | None:
    """The CRS as text, from an array's attributes and those of each of its coordinates."""
    for described in (coords.get(attrs.get("grid_mapping"), {}), *coords.values(), attrs):
        for name in ("crs_wkt", "spatial_ref", "crs", "epsg"):
            if crs := described.get(name):
                return f"EPSG:{crs}" if str(crs).isdigit() else str(crs)
    return None


def crs_name(crs: str) -> str:
    """ "EPSG:32633" for any text that ends in that code, and otherwise the text."""
    code = re.search(r'EPSG[":, ]+(\d+)"?\]*\s*$', crs, re.IGNORECASE)
    return f"EPSG:{code[1]}" if code else " ".join(crs.split())


def is_same_crs(first: str, second: str) -> bool:
    if crs_name(first) == crs_name(second):
        return True
    try:
        from pyproj import CRS

        return CRS(first).equals(second, ignore_axis_order=True)
    except (ImportError, RuntimeError):  # no pyproj, or text that it cannot read
        return False
