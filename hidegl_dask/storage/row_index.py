"""Who the rows are: their number, ids and place in the user's layout."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from operator import getitem
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from hidegl_dask.passes.tasks import fetch, keep, task

Column = tuple[Sequence[Delayed], Sequence[int]]  # a value for each row, in parts of these sizes


@dataclass(frozen=True, eq=False)
class Grid:
    """The rows of an xarray input, which are numbered tile after tile, each in C order."""

    dims: tuple[str, ...]
    tiles: tuple[tuple[int, ...], ...]  # the tiles' sizes along each dimension
    coords: dict[str, dict[str, Any]]  # the "dims", "data" and "attrs" of each coordinate
    attrs: dict[str, Any]  # the attributes that give the CRS

    def coordinates(self) -> dict[str, tuple[Any, ...]]:
        """The coordinates as xarray takes them."""
        return {name: (tuple(c["dims"]), c["data"], c["attrs"]) for name, c in self.coords.items()}


@dataclass(frozen=True, eq=False)
class RowIndex:
    """The pipeline numbers *rows* in block order. Users know *positions*, which differ only in a cube."""

    sizes: tuple[int, ...]  # rows per block; a block never spans two tiles
    ids: tuple[Delayed, ...] | None = None  # per block, integers or Python strings
    id_dtype: str = "object"
    lazy: bool = True
    grid: Grid | None = None
    id_name: str | None = None  # the column that the ids came from
    is_frame: bool = False  # pandas would align a series with the input by index
    columns: Mapping[str, Callable[[], Column]] | None = None  # of the input's table, while that is open

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    @property
    def in_memory(self) -> bool:
        """Whether results are plain NumPy arrays."""
        return not self.lazy and self.grid is None

    @property
    def dims(self) -> tuple[str, ...]:
        return self.grid.dims if self.grid else ("row",)

    @property
    def tiles(self) -> tuple[tuple[int, ...], ...]:
        return self.grid.tiles if self.grid else (self.sizes,)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(sum, self.tiles))

    def tile_shapes(self) -> list[tuple[int, ...]]:
        return list(product(*self.tiles))

    def positions(self, rows: Any) -> np.ndarray:
        rows = np.asarray(rows, np.int64)
        if len(self.dims) == 1:
            return rows
        corners, shapes, firsts = self._tile_table()
        tile = np.searchsorted(firsts, rows, side="right") - 1
        within, cell = rows - firsts[tile], []
        for axis in reversed(range(len(self.dims))):
            within, offset = np.divmod(within, shapes[tile, axis])
            cell.append(corners[tile, axis] + offset)
        return np.asarray(np.ravel_multi_index(cell[::-1], self.shape))

    def rows(self, positions: Any) -> np.ndarray:
        positions = np.asarray(positions, np.int64)
        if len(self.dims) == 1:
            return positions
        corners, shapes, firsts = self._tile_table()
        cell = np.unravel_index(positions, self.shape)
        place = [
            np.searchsorted(np.cumsum(t), at, side="right") for t, at in zip(self.tiles, cell, strict=True)
        ]
        tile = np.ravel_multi_index(place, [len(sizes) for sizes in self.tiles])
        within = np.zeros_like(positions)
        for axis, at in enumerate(cell):
            within = within * shapes[tile, axis] + at - corners[tile, axis]
        return firsts[tile] + within

    def ids_of(self, rows: Any) -> np.ndarray | None:
        """The ids of a few rows, in the order asked; None if the rows have no ids."""
        return None if self.ids is None else take(self.ids, self.sizes, rows, self.id_dtype)

    def wrap(self, flat: Any, classes: Any = None) -> Any:
        """A NumPy or Dask array of shape (n,) or (n, c), in the shape and type of the user's input."""
        if self.grid is None:
            return flat if self.lazy else np.asarray(flat)
        import xarray as xr

        values = self._unflatten(flat)
        coords: dict[str, Any] = self.grid.coordinates()
        if flat.ndim == 2 and classes is not None:
            coords["class"] = classes
        dims = (*self.dims, "class")[: values.ndim]
        return xr.DataArray(values if self.lazy else np.asarray(values), coords, dims, attrs=self.grid.attrs)

    def _unflatten(self, flat: Any) -> Any:
        if len(self.dims) == 1:
            return flat
        import dask.array as da

        shapes, rest = self.tile_shapes(), flat.shape[1:]
        tiled = da.asarray(flat).rechunk((tuple(map(prod, shapes)), *rest))
        name, corner = f"tile-{dask.base.tokenize(tiled, self.tiles)}", (0,) * len(rest)
        places = np.ndindex(*map(len, self.tiles))
        layer: dict[Any, Any] = {
            (name, *place, *corner): (np.reshape, (tiled.name, number, *corner), shape + rest)
            for number, (place, shape) in enumerate(zip(places, shapes, strict=True))
        }
        graph = dask.highlevelgraph.HighLevelGraph.from_collections(name, layer, [tiled])
        return da.Array(graph, name, (*self.tiles, *((size,) for size in rest)), dtype=flat.dtype)

    def _tile_table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each tile's first cell, shape and first row."""
        corners = np.array(list(product(*(np.cumsum(sizes) - sizes for sizes in self.tiles))))
        shapes = np.array(self.tile_shapes())
        return corners, shapes, np.cumsum(shapes.prod(axis=1)) - shapes.prod(axis=1)


def take(parts: Sequence[Delayed], sizes: Sequence[int], rows: Any, dtype: Any = object) -> np.ndarray:
    """A few values of a column that is held in `parts`. Only the parts that hold them are read."""
    rows = np.asarray(rows, np.int64)
    starts = np.cumsum(sizes) - sizes
    owner = np.searchsorted(starts, rows, side="right") - 1
    needed = np.unique(owner)
    found = fetch(*(task(getitem, parts[i], rows[owner == i] - starts[i]) for i in needed))
    values = np.empty(len(rows), dtype)
    for number, part in zip(needed, found, strict=True):
        values[owner == number] = part
    return values


def keep_ids(ids: Sequence[Delayed]) -> tuple[Delayed, ...]:
    """Keep them as bytes. Dask weighs an array of strings by its pointers, and so would never spill it."""
    return tuple(task(pickle.loads, packed) for packed in keep([task(pickle.dumps, block) for block in ids]))


def as_ids(values: Any) -> np.ndarray:
    """Ids are integers or Python strings; anything else is known by its text."""
    ids = np.asarray(values)
    if ids.dtype.kind in "iu":
        return ids if ids.dtype == np.uint64 else ids.astype(np.int64, copy=False)
    listed = (ids.astype(str) if ids.dtype.kind == "M" else ids).tolist()
    return np.array([value if type(value) is str else _id_text(value) for value in listed], dtype=object)


def _id_text(value: Any) -> str:
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:  # a digest
            return value.hex()
    if value is None or type(value).__name__ == "NAType" or value != value:
        return ""
    # A column of integers turns into floats when one is missing, and 7.0 is still the id 7.
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
