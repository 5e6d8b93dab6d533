"""A result as a Zarr v3 group that xarray opens."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import zarr
from dask.delayed import Delayed

from hidegl_dask.passes.tasks import fetch, sealed
from hidegl_dask.storage.location import Location
from hidegl_dask.storage.row_index import Grid, RowIndex
from hidegl_dask.writing.boxes import Box, Columns, boxes, slab_shape
from hidegl_dask.writing.model_parts import plain
from hidegl_dask.writing.staging import Staging, put
from hidegl_dask.writing.target import stamp

# Consolidated metadata and fixed-width text are not in the v3 specification yet, but xarray wants them.
_EXPECTED_WARNINGS = ".*(Consolidated metadata|Zarr V3 spec|not recognized as a component)"
_MEANINGS = {
    "label": "index into the class coordinate, or -1 for none",
    "confidence": "probability that the label is right",
    "novelty": "above 0.5 where the labels do not speak for the row",
}


def stage(staging: Staging, index: RowIndex, blocks: Sequence[Delayed], classes: np.ndarray) -> Location:
    """Workers write the chunks. The metadata follows, so until then nothing here reads as Zarr."""
    store, chunks = staging.folder / "result", _chunk_shape(index)
    writes = [
        sealed("write", _write_box, staging, store, chunks, box, columns)
        for box, columns in boxes(index, blocks, chunks, with_ids=index.grid is None)
    ]
    dtypes = fetch(*writes)[0]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _EXPECTED_WARNINGS)
        store.attempt(lambda: _describe(store, index, chunks, dtypes, classes), "write")
    return store


def _chunk_shape(index: RowIndex) -> tuple[int, ...]:
    """A cube is stored in the tiles that it was read in, unless they are huge. Text ids are, by the block."""
    if len(index.dims) == 1 and index.ids is not None and index.id_dtype == "object":
        return slab_shape([max(index.sizes)])
    return slab_shape(index.shape) if len(index.dims) == 1 else slab_shape(list(map(max, index.tiles)), 16)


def _layout(name: str, dtype: np.dtype, chunks: tuple[int, ...]) -> dict[str, Any]:
    """A chunk that goes missing reads as no class, never as class 0."""
    fill = -1 if name.startswith("label") else np.nan if dtype.kind == "f" else None
    return {"dtype": str if dtype.kind in "OU" else dtype, "chunks": chunks, "fill_value": fill}


def _write_box(
    staging: Staging, store: Location, chunks: tuple[int, ...], box: Box, columns: Columns
) -> dict[str, np.dtype]:
    key = "/".join(["c", *(str(side.start // size) for side, size in zip(box, chunks, strict=True))])
    for name, values in columns.items():
        encoded: dict[str, Any] = {}
        layout = _layout(name, values.dtype, chunks)
        chunk = zarr.create_array(
            encoded, zarr_format=3, shape=values.shape, config={"write_empty_chunks": True}, **layout
        )
        chunk[:] = values
        staging.put(store / name / key, encoded["c" + "/0" * len(chunks)].to_bytes())
    return {name: values.dtype for name, values in columns.items()}


def _describe(
    store: Location,
    index: RowIndex,
    chunks: tuple[int, ...],
    dtypes: dict[str, np.dtype],
    classes: np.ndarray,
) -> None:
    objects: dict[str, Any] = {}
    if index.grid and index.grid.coords:
        _write_coordinates(store, index.grid, chunks, objects)
    group, shared = zarr.open_group(objects, mode="a", zarr_format=3), _shared_attributes(index)
    for name, dtype in dtypes.items():
        own = {} if name == "id" else shared | _attributes(name, classes)
        layout = _layout(name, dtype, chunks)
        group.create_array(name, shape=index.shape, dimension_names=index.dims, attributes=own, **layout)
    layout = _layout("class", classes.dtype, classes.shape)
    group.create_array("class", shape=classes.shape, dimension_names=["class"], **layout)[:] = classes
    group.attrs.put({**stamp("result"), "hidegl_contents": "/".join(sorted(group))})
    zarr.consolidate_metadata(objects, zarr_format=3)
    for key in sorted(objects, key=lambda key: key == "zarr.json"):
        put(store / key, objects[key].to_bytes())


def _shared_attributes(index: RowIndex) -> dict[str, Any]:
    """The CRS, and the list by which xarray knows the coordinates that are not dimensions."""
    if index.grid is None:
        return {} if index.ids is None else {"coordinates": "id"}
    others = " ".join(name for name in index.grid.coords if name not in index.dims)
    return plain(index.grid.attrs) | ({"coordinates": others} if others else {})


def _attributes(name: str, classes: np.ndarray) -> dict[str, Any]:
    kind = name.partition("_")[0]
    attributes: dict[str, Any] = {"long_name": name.replace("_", " "), "comment": _MEANINGS.get(kind, name)}
    if kind == "label":
        words = [re.sub(r"[^\w.+@-]", "_", str(value)) for value in classes.tolist()]  # as CF requires
        attributes |= {"flag_values": list(range(len(classes))), "flag_meanings": " ".join(words)}
    return attributes


def _write_coordinates(store: Location, grid: Grid, chunks: tuple[int, ...], objects: dict[str, Any]) -> None:
    """Everything goes into `objects` but the chunks of lazy coordinates, which workers write."""
    import xarray as xr

    coords = xr.Dataset(coords=grid.coordinates()).reset_coords()
    lazy = [name for name, values in coords.items() if values.chunks]
    coords.drop_vars(lazy).to_zarr(zarr.storage.MemoryStore(objects), zarr_format=3, consolidated=False)
    if lazy:
        large = coords[lazy].drop_vars(grid.dims, errors="ignore")
        large = large.chunk(
            {dim: size for dim, size in zip(grid.dims, chunks, strict=True) if dim in large.dims}
        )
        large.to_zarr(store.zarr_store(read_only=False), mode="a", zarr_format=3, consolidated=False)
        buffer = zarr.core.buffer.default_buffer_prototype().buffer
        objects |= {
            f"{n}/zarr.json": buffer.from_bytes((store / f"{n}/zarr.json").read_bytes()) for n in lazy
        }
