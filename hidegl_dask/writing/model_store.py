"""A saved model: a Zarr v3 group whose root lists its parts. Replacing the root commits a save."""

import hashlib
import json
import random
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.passes.tasks import fetch, sealed, task
from hidegl_dask.storage.location import Location
from hidegl_dask.storage.row_index import Grid, RowIndex
from hidegl_dask.storage.source import Source
from hidegl_dask.writing.model_parts import Arrays, plain, read_part, write_part
from hidegl_dask.writing.staging import Staging, put, remove, staged
from hidegl_dask.writing.target import (
    FORMAT_VERSIONS,
    Options,
    PathLike,
    check_target,
    root_attributes,
    stamp,
    unfinished_root,
)

_VERSIONS_WITHOUT_CHECKSUM = (1, 2)
_SECONDS_TO_SETTLE = 0.02


@dataclass(frozen=True, eq=False)
class Stored:
    location: Location
    version: int
    revision: str
    """The root's checksum, which covers the parts through their names."""
    state: dict[str, Any]
    index: RowIndex | None
    batches: tuple[Delayed, ...]
    parts: dict[str, Sequence[str]]

    def journal(self, name: str) -> list[Any]:
        """What `add_to_journal` has added under this name."""
        folder = self.location / "journal" / name
        files = [folder / file for file in folder.children() if file.endswith(".json")]
        return [_decode(_journal_entry(file), {}) for file in files]


def save_model(
    path: PathLike,
    state: Mapping[str, Any],
    index: RowIndex | None = None,
    batches: Sequence[Delayed] = (),
    *,
    stored_as: Mapping[str, Sequence[str]] | None = None,
    journal: str = "",
    replaces: str | None = None,
    inputs: Iterable[PathLike | Source | None] = (),
    overwrite: bool = False,
    storage_options: Options = None,
) -> str:
    """Save `state`, nested dicts and lists of JSON values, arrays and CSR arrays, and the row cache.

    `stored_as` names the first batches and ids, so that those which the path holds already are not read.
    Only the `journal` of that name is kept. Given `replaces`, the save fails unless it finds that revision,
    where "" is no model. It returns the new revision.
    """
    model = check_target(
        path, inputs=inputs, overwrite=overwrite, kind="model", storage_options=storage_options
    )
    arrays: Arrays = {}
    tree = _encode({"state": state, "index": _describe(index)}, arrays)
    expected = replaces if overwrite else ""
    with _turn_to_save(model, expected) as staging, _yielding(staging, model, journal):
        if not root_attributes(model):
            _commit(staging, unfinished_root("model"))
        ids = [task(_as_part, block) for block in (index.ids or () if index else ())]
        held = root_attributes(model).get("parts", {})
        parts = {
            kind: _write_parts(model, staging, blocks, (stored_as or {}).get(kind, ()), held.get(kind, ()))
            for kind, blocks in (("batches", batches), ("ids", ids))
        }
        parts["arrays"] = [write_part(model, staging, arrays)]
        put(model / "parts" / "zarr.json", _group({}))
        root = {**stamp("model"), "tree": tree, "parts": parts}
        _commit(staging, _group(root | {"checksum": _checksum(root)}))
    return _checksum(root)


def open_model(path: PathLike, storage_options: Options = None) -> Stored:
    """Read the state now; the row cache and the ids are read by the tasks that need them."""
    model = Location(path, storage_options)
    root = root_attributes(model)
    if root.get("hidegl_format") != "model":
        if (model / "parts").is_folder():
            raise _damaged(model / "zarr.json")
        raise InputError(f"{model} is not a saved model." if model.exists() else f"{model} does not exist.")
    if root.get("unfinished"):
        raise InputError(f"The model {model} was never finished. Run the job that saves it again.")
    version, newest = root.get("hidegl_format_version"), FORMAT_VERSIONS["model"]
    if isinstance(version, int) and version > newest:
        raise InputError(
            f"{model} has format version {version}, and this hidegl-dask reads up to {newest}. Upgrade it."
        )
    revision = _checksum(root)
    if root.get("checksum", revision if version in _VERSIONS_WITHOUT_CHECKSUM else None) != revision:
        raise _damaged(model / "zarr.json")
    parts = root["parts"]
    saved = _decode(root["tree"], read_part(model, parts["arrays"][0]))
    ids = tuple(task(getitem, sealed("load-ids", read_part, model, name), "id") for name in parts["ids"])
    batches = tuple(sealed("load", read_part, model, name) for name in parts["batches"])
    index = _rebuild(saved["index"], ids)
    return Stored(model, root["hidegl_format_version"], revision, saved["state"], index, batches, parts)


def revision_at(path: PathLike | Location) -> str:
    """That of the finished model at `path`; "" if there is none."""
    root = root_attributes(path if isinstance(path, Location) else Location(path))
    return _checksum(root) if root.get("hidegl_format") == "model" and not root.get("unfinished") else ""


def add_to_journal(path: PathLike, name: str, entry: Any, storage_options: Options = None) -> None:
    """Store a small entry beside the root. It replaces nothing, so it is safe beside any other run."""
    model = Location(path, storage_options)
    if not revision_at(model):
        raise InputError(f"{model} is not a saved model.")
    content = json.dumps(_encode(entry, None)).encode()
    put(model / "journal" / name / f"{_digest(content)}.json", content)


def _write_parts(
    model: Location, staging: Staging, blocks: Sequence[Delayed], names: Sequence[str], held: Sequence[str]
) -> list[str]:
    same = list(takewhile(set(held).__contains__, names))
    return [
        *same,
        *fetch(*(sealed("save", write_part, model, staging, each) for each in blocks[len(same) :])),
    ]


def _journal_entry(file: Location) -> Any:
    if f"{_digest(content := file.read_bytes())}.json" != file.name:
        raise _damaged(file)
    return json.loads(content)


def _checksum(root: dict[str, Any]) -> str:
    return _digest(json.dumps([root.get(key) for key in ("hidegl_format_version", "tree", "parts")]).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _damaged(file: Location) -> InputError:
    return InputError(f"{file} is damaged. Copy the model again, or remove it and fit again.")


def _overtaken(model: Location) -> InputError:
    return InputError(
        f"Another run has saved to {model} meanwhile, so this one has not. Repeat it, or choose another path."
    )


def _commit(staging: Staging, root: bytes) -> None:
    staging.put(staging.folder / "zarr.json", root)
    staging.commit(staging.folder / "zarr.json")


@contextmanager
def _turn_to_save(model: Location, expected: str | None) -> Iterator[Staging]:
    """A later save takes the staging folder away, and with it this one's power to commit or remove a part."""
    found = revision_at(model)
    while True:
        with staged(model / "zarr.json") as staging:
            if expected is not None and revision_at(model) != expected:
                break
            time.sleep(_SECONDS_TO_SETTLE)
            if _is_open(staging):
                yield staging
                return
        # Two that start together may each take the other's folder. Then the first to wake goes on.
        time.sleep(random.SystemRandom().uniform(1, 10) * _SECONDS_TO_SETTLE)
        if any(name.startswith(".zarr.json.") for name in model.children()) or revision_at(model) != found:
            break
    raise _overtaken(model)


def _is_open(staging: Staging) -> bool:
    return (staging.folder / "open").exists()


@contextmanager
def _yielding(staging: Staging, model: Location, journal: str) -> Iterator[None]:
    """Name a later save as the cause of whatever it breaks here, and otherwise tidy up after this one."""
    try:
        yield
    except InputError:
        if not _is_open(staging):
            raise _overtaken(model) from None
        raise
    else:
        _sweep(staging, model / "journal", {journal})
    finally:
        with suppress(InputError):
            listed = root_attributes(model).get("parts", {}).values()
            _sweep(staging, model / "parts", {"zarr.json", *(name for names in listed for name in names)})


def _as_part(ids: np.ndarray) -> Arrays:
    return {"id": ids}


def _group(attributes: dict[str, Any]) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}, indent=1).encode()


def _sweep(staging: Staging, folder: Location, kept: set[str]) -> None:
    """Remove what an older model or a failed save left. If that fails, the next save does it."""
    with suppress(InputError, OSError):
        for name in set(folder.children()) - kept:
            staging.check()
            if folder.is_local:  # in one step, which fails once a later save may be counting on the part
                Path(folder.url, name).rename(Path(staging.folder.url, name))
            else:
                remove(folder / name)
        for half_written in list(Path(folder.url).rglob("*.partial")) if folder.is_local else ():
            staging.check()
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
    ids = {"id_dtype": index.id_dtype, "id_name": index.id_name}
    return {
        "sizes": np.array(index.sizes),
        **ids,
        "lazy": index.lazy,
        "is_frame": index.is_frame,
        "grid": grid,
    }


def _rebuild(saved: dict[str, Any] | None, ids: tuple[Delayed, ...]) -> RowIndex | None:
    if saved is None:
        return None
    grid = saved["grid"]
    grid = grid and Grid(tuple(grid["dims"]), tuple(map(tuple, grid["tiles"])), grid["coords"], grid["attrs"])
    rebuilt: dict[str, Any] = {"sizes": tuple(saved["sizes"].tolist()), "ids": ids or None, "grid": grid}
    return RowIndex(**saved | rebuilt)


def _encode(value: Any, arrays: Arrays | None) -> Any:
    """`value` as JSON, in which every object has one key that names its kind. Arrays go to any `arrays`."""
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
        if arrays is None:
            return {"values": [_encode(value.tolist(), None), value.dtype.str, value.shape]}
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
        case {"values": [items, dtype, shape]}:
            return np.array(_decode(items, arrays), dtype).reshape(shape)
        case {"array": name}:
            return arrays[name]
        case {"float": text}:
            return float(text)
    return value
