"""Rows as users know them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hidegl_dask.reading import RowIndex
from hidegl_dask.reading.scenes import degrees_at


class Positions(np.ndarray):
    """An array of row positions, with the rows' ids beside it as `ids`."""

    _id_at: dict[int, Any]
    _id_dtype: Any

    @property
    def ids(self) -> np.ndarray | None:
        """Looked up each time, so that they follow the positions through any sort or selection."""
        try:
            return np.array([self._id_at[at] for at in self.ravel().tolist()], self._id_dtype).reshape(
                self.shape
            )
        except KeyError:
            return None

    def __array_finalize__(self, source: Any) -> None:
        self._id_at, self._id_dtype = getattr(source, "_id_at", {}), getattr(source, "_id_dtype", object)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from positions has no ids."""
        return np.asarray(array)[()]

    def __reduce__(self) -> tuple:
        return _with_ids, (np.asarray(self), self.ids)

    def __repr__(self) -> str:
        return f"Positions({np.asarray(self)!r}, ids={self.ids!r})"


def positions_of(rows: np.ndarray, index: RowIndex) -> np.ndarray:
    """`Positions` where the rows have ids, and otherwise a plain array."""
    return _with_ids(index.positions(rows), index.ids_of(rows))


def identify(positions: np.ndarray, index: RowIndex) -> dict[str, np.ndarray]:
    """The columns by which a person finds these rows."""
    ids = getattr(positions, "ids", None)
    table = {"row": np.asarray(positions)} | ({} if ids is None else {"id": ids})
    if index.grid is not None and len(index.dims) > 1:
        for dim, places in zip(index.dims, np.unravel_index(table["row"], index.shape), strict=True):
            axis = index.grid.coords.get(dim)
            table[unreserved(dim, table)] = places if axis is None else np.asarray(axis["data"])[places]
    return table | {name: v for name, v in degrees_at(table["row"], index).items() if name not in table}


def unreserved(name: str, taken: Iterable[str]) -> str:
    """A heading for a column of the input that will not be misread when the table comes back as labels."""
    reserved = {
        "class",
        "label",
        "row",
        "id",
        "col",
        "column",
        "labelled",
        "looks like",
        *map(str.casefold, taken),
    }
    return f"input {name}" if name.strip().casefold() in reserved else name


def _with_ids(positions: np.ndarray, ids: np.ndarray | None) -> np.ndarray:
    if ids is None:
        return positions
    named = positions.view(Positions)
    named._id_at, named._id_dtype = dict(zip(positions.tolist(), ids, strict=True)), ids.dtype
    return named
