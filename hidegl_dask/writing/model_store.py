"""A saved model: a Zarr v3 group whose root lists its parts. Replacing the root commits a save."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.passes.tasks import fetch, sealed, task
from hidegl_dask.reading.index import Grid, RowIndex
from hidegl_dask.reading.location import Location
from hidegl_dask.reading.source import Source
from hidegl_dask.writing.model_parts import Arrays, plain, read_part, write_part
from hidegl_dask.writing.staging import put, remove
from hidegl_dask.writing.target import (
    FORMAT_VERSIONS,
    Options,
    PathLike,
    check_target,
    root_attributes,
    stamp,
    unfinished_root,
)


@dataclass(frozen=True, eq=False)
class Stored:
    state: dict[str, Any]
    index: RowIndex | None
    batches: tuple[Delayed, ...]
    version: int


def save_model(
    path: PathLike,
    state: Mapping[str, Any],
    index: RowIndex | None = None,
    batches: Sequence[Delayed] = (),
    *,
    inputs: Iterable[PathLike | Source | None] = (),
    overwrite: bool = False,
    storage_options: Options = None,
) -> None:
    """Save `state`, nested dicts and lists of JSON values, arrays and CSR arrays, and the row cache."""
    model = check_target(
        path, inputs=inputs, overwrite=overwrite, kind="model", storage_options=storage_options
    )
    arrays: Arrays = {}
    tree = _encode({"state": state, "index": _describe(index)}, arrays)
    if not root_attributes(model):
        put(model / "zarr.json", unfinished_root("model"))
    try:
        ids = [task(_as_part, block) for block in (index.ids or () if index else ())]
        write = partial(sealed, "save", write_part, model)
        batch_parts, id_parts = fetch(*map(write, batches)), fetch(*map(write, ids))
        parts = {"arrays": [write_part(model, arrays)], "batches": batch_parts, "ids": id_parts}
        put(model / "parts" / "zarr.json", _group({}))
        put(model / "zarr.json", _group({**stamp("model"), "tree": tree, "parts": parts}))
    finally:
        with suppress(InputError):  # the next save sweeps too
            _sweep(model)


def open_model(path: PathLike, storage_options: Options = None) -> Stored:
    """Read the state now; the row cache and the ids are read by the tasks that need them."""
    model = Location(path, storage_options)
    root = root_attributes(model)
    if root.get("hidegl_format") != "model":
        raise InputError(f"{model} is not a saved model." if model.exists() else f"{model} does not exist.")
    if root.get("unfinished"):
        raise InputError(f"The model {model} was never finished. Run the job that saves it again.")
    if (version := root["hidegl_format_version"]) > (newest := FORMAT_VERSIONS["model"]):
        raise InputError(
            f"{model} has format version {version}, and this hidegl-dask reads up to {newest}. Upgrade it."
        )
    parts = root["parts"]
    saved = _decode(root["tree"], read_part(model, parts["arrays"][0]))
    ids = tuple(task(getitem, sealed("load-ids", read_part, model, name), "id") for name in parts["ids"])
    batches = tuple(sealed("load", read_part, model, name) for name in parts["batches"])
    return Stored(saved["state"], _rebuild(saved["index"], ids), batches, version)


def _as_part(ids: np.ndarray) -> Arrays:
    return {"id": ids}


def _group(attributes: dict[str, Any]) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}, indent=1).encode()


def _sweep(model: Location) -> None:
    """Remove the parts that the root does not list: an older model's, or those of a save that failed."""
    root = root_attributes(model)
    if root.get("hidegl_format") != "model":
        return
    kept = {"zarr.json", *(name for names in root.get("parts", {}).values() for name in names)}
    for name in set((model / "parts").children()) - kept:
        remove(model / "parts" / name)
    for half_written in list(Path(model.url).rglob("*.partial")) if model.is_local else ():
        half_written.unlink(missing_ok=True)


def _describe(index: RowIndex | None) -> dict[str, Any] | None:
    if index is None:
        return None
    grid = index.grid and {
        "dims": index.dims,
        "tiles": index.tiles,
        "attrs": plain(index.grid.attrs),
        "coords": {
            name: {"dims": coord["dims"], "data": np.asarray(coord["data"]), "attrs": plain(coord["attrs"])}
            for name, coord in index.grid.coords.items()
        },
    }
    return {"sizes": np.array(index.sizes), "id_dtype": index.id_dtype, "lazy": index.lazy, "grid": grid}


def _rebuild(saved: dict[str, Any] | None, ids: tuple[Delayed, ...]) -> RowIndex | None:
    if saved is None:
        return None
    grid = saved["grid"]
    grid = grid and Grid(tuple(grid["dims"]), tuple(map(tuple, grid["tiles"])), grid["coords"], grid["attrs"])
    return RowIndex(tuple(saved["sizes"].tolist()), ids or None, saved["id_dtype"], saved["lazy"], grid)


def _encode(value: Any, arrays: Arrays) -> Any:
    """`value` as JSON, in which every object has one key that names its kind. Arrays go to `arrays`."""
    if isinstance(value, Mapping):
        return {"dict": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    if hasattr(value, "indptr"):
        return {"csr": _encode([value.data, value.indices, value.indptr, value.shape], arrays)}
    if isinstance(value, np.ndarray):
        if (
            value.dtype == object
            and value.ndim == 1
            and all(isinstance(v, int | float | None) for v in value)
        ):
            return {"objects": _encode(value.tolist(), arrays)}
        arrays[name := str(len(arrays))] = value
        return {"array": name}
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if not isinstance(value, str | int | float | None):
        raise TypeError(f"A model cannot hold a {type(value).__name__}.")
    return value


def _decode(value: Any, arrays: Arrays) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"dict": items}:
            return dict(_decode(items, arrays))
        case {"csr": members}:
            from scipy.sparse import csr_array

            *stored, shape = _decode(members, arrays)
            return csr_array(tuple(stored), shape=tuple(shape))
        case {"objects": items}:
            return np.array(_decode(items, arrays), dtype=object)
        case {"array": name}:
            return arrays[name]
        case {"float": text}:
            return float(text)
    return value
