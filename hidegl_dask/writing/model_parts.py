"""The parts of a saved model: small Zarr groups of arrays, each named by the digest of its contents.

The name proves a part whole when it is read. It also lets a model be saved over itself: a part that has
not changed keeps its name, so it is neither written again nor taken from under a reader.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.storage.location import Location
from hidegl_dask.writing.staging import Staging, put

Arrays = dict[str, np.ndarray]


def plain(value: Any) -> Any:
    """`value` as JSON holds it. What JSON cannot hold becomes a list, if it is a sequence, or text."""
    return json.loads(
        json.dumps(value, default=lambda odd: odd.tolist() if hasattr(odd, "tolist") else str(odd))
    )


def write_part(model: Location, staging: Staging, arrays: Mapping[str, Any]) -> str:
    """Store the arrays, unless they are there already, and return their name."""
    import zarr

    staging.check()
    stored = {name: _storable(np.asarray(values)) for name, values in arrays.items()}
    dtypes = {name: _dtype_name(np.asarray(values)) for name, values in arrays.items()}
    digest = _digest(stored, dtypes)
    if _is_whole(model, digest):
        return digest
    objects: dict[str, Any] = {}
    group = zarr.create_group(objects, zarr_format=3, attributes={"dtypes": dtypes})
    for name, values in stored.items():
        chunks = tuple(max(1, size) for size in values.shape)
        # Weights and neighbours barely compress, and a save should not slow a run.
        compressors: Any = "auto" if values.dtype.kind == "T" else None
        group.create_array(
            name, data=values, chunks=chunks, compressors=compressors, config={"write_empty_chunks": True}
        )
    for key in sorted(objects, key=lambda key: key == "zarr.json"):
        put(model / "parts" / digest / key, objects[key].to_bytes())
    return digest


def read_part(model: Location, digest: str) -> Arrays:
    import zarr

    def read() -> tuple[Arrays, dict[str, str]]:
        try:
            group: Any = zarr.open_group((model / "parts" / digest).zarr_store(), mode="r", zarr_format=3)
            dtypes = group.attrs["dtypes"]
            arrays = {name: group[name] for name in dtypes}
            return {name: np.asarray(array[...], array.dtype) for name, array in arrays.items()}, dtypes
        except (FileNotFoundError, KeyError, ValueError):
            return {}, {}

    stored, dtypes = model.attempt(read)
    if _digest(stored, dtypes) != digest:
        raise InputError(
            f"Part of the model {model} is missing or damaged. It was copied in part or replaced since it "
            "was loaded, or a worker cannot see it. Load it again, or fit again."
        )
    return {name: _restored(values, dtypes[name]) for name, values in stored.items()}


def _is_whole(model: Location, digest: str) -> bool:
    try:
        return (model / "parts" / digest / "zarr.json").exists() and read_part(model, digest) is not None
    except InputError:
        return False


def _dtype_name(values: np.ndarray) -> str:
    return "object" if values.dtype.kind in "OT" else values.dtype.newbyteorder("=").str


def _storable(values: np.ndarray) -> np.ndarray:
    """In a type of the Zarr v3 specification."""
    if values.dtype.kind in "OUST":
        return values.astype(np.dtypes.StringDType())
    native = values.astype(values.dtype.newbyteorder("="), copy=False)
    return native.view(np.int64) if values.dtype.kind in "Mm" else native


def _restored(values: np.ndarray, dtype: str) -> np.ndarray:
    return values.astype(object).astype(dtype) if values.dtype.kind == "T" else values.view(dtype)


def _digest(stored: Arrays, dtypes: dict[str, str]) -> str:
    digest = hashlib.sha256()
    for name, values in sorted(stored.items()):
        digest.update(json.dumps([name, dtypes[name], values.shape]).encode())
        is_text = values.dtype.kind == "T"
        digest.update(
            json.dumps(values.tolist()).encode() if is_text else np.ravel(values).view(np.uint8).data
        )
    return digest.hexdigest()[:32]
