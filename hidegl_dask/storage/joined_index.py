"""One index for a model's rows and for those that are appended to them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.passes.tasks import fetch, gathered, task
from hidegl_dask.passes.windows import map_axes
from hidegl_dask.storage.row_index import Grid, RowIndex, as_ids, keep_ids

_OTHERWISE = "Give the new rows a class with predict, or fit to all the rows together."


def joined(old: RowIndex, new: RowIndex) -> RowIndex:
    """The old rows keep their positions and ids. If they have no ids, the new ones have none either."""
    index = replace(
        old, sizes=old.sizes + new.sizes, lazy=old.lazy or new.lazy, grid=_grid(old, new), columns=None
    )
    if old.ids is None:
        return replace(index, is_frame=old.is_frame and new.is_frame)
    if new.ids is None:
        raise InputError("The model's rows have ids, and the new rows have none. Give them ids too.")
    old_ids, new_ids = old.ids, new.ids
    if old.id_dtype != new.id_dtype:
        index, new_ids = replace(index, id_dtype="object"), _as_text(new_ids)
        old_ids = old_ids if old.id_dtype == "object" else _as_text(old_ids)
    new_ids = keep_ids(new_ids)
    hashes = gathered(_sorted, *(task(_hashes, block) for block in new_ids))
    for shared in fetch(*(task(_first_among, block, hashes) for block in old_ids)):
        for name in shared:
            raise InputError(f"The model already has a row with the id {name!r}. Append only new rows.")
    return replace(index, ids=old_ids + new_ids)


def _grid(old: RowIndex, new: RowIndex) -> Grid | None:
    """Cubes join along their first dimension, which leaves every old position as it was."""
    if old.grid is None:
        if len(new.dims) > 1:
            raise InputError(f"The model's rows are a table, and the new rows are a cube. {_OTHERWISE}")
        return None
    along = old.dims[0]
    if 0 in (map_axes(old.dims) or ()):
        raise InputError(f"The model's rows are the pixels of one map, which cannot grow. {_OTHERWISE}")
    if new.grid is None or (new.dims, new.tiles[1:]) != (old.dims, old.tiles[1:]):
        raise InputError(
            f"The new rows must have the dimensions {', '.join(old.dims)}, and the model's sizes and chunks "
            f"in all but {along}."
        )
    coords = {name: _coordinate(name, ours, new.grid, along) for name, ours in old.grid.coords.items()}
    return replace(old.grid, tiles=(old.tiles[0] + new.tiles[0], *old.tiles[1:]), coords=coords)


def _coordinate(name: str, ours: dict[str, Any], grid: Grid, along: str) -> dict[str, Any]:
    theirs = grid.coords.get(name)
    if theirs is None or tuple(theirs["dims"]) != tuple(ours["dims"]):
        raise InputError(f"The new rows lack the model's coordinate {name}.")
    if along in ours["dims"]:
        return ours | {"data": np.concatenate([ours["data"], theirs["data"]], ours["dims"].index(along))}
    if ours["dims"] and not np.array_equal(ours["data"], theirs["data"]):
        raise InputError(f"The new rows lie at other values of {name} than the model's. {_OTHERWISE}")
    return ours


def _as_text(blocks: Sequence[Delayed]) -> tuple[Delayed, ...]:
    return tuple(task(_spelt, block) for block in blocks)


def _spelt(ids: np.ndarray) -> np.ndarray:
    return as_ids(ids.astype(object))


def _hashes(ids: np.ndarray) -> np.ndarray:
    """Eight bytes an id, so that every worker can hold those of all the new rows."""
    from pandas.util import hash_array

    return hash_array(ids, categorize=False) if ids.dtype == object else ids.astype(np.uint64)


def _sorted(*hashes: np.ndarray) -> np.ndarray:
    return np.sort(np.concatenate(hashes))


def _first_among(ids: np.ndarray, hashes: np.ndarray) -> list[Any]:
    ours = _hashes(ids)
    shared = ids[hashes[np.searchsorted(hashes, ours).clip(max=len(hashes) - 1)] == ours]
    return [name for name in shared.tolist() if name != ""][:1]
