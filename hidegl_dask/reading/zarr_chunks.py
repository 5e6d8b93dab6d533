"""Reading part of a Zarr array: quickly, and never mistaking an unseen store for an empty one."""

from collections.abc import Callable
from io import FileIO
from itertools import product
from typing import Any
from uuid import uuid4

import numcodecs
import numpy as np
import zarr
from zarr.storage import FsspecStore, LocalStore

from hidegl_dask.passes.partition import merge_tiles, regular
from hidegl_dask.reading.features import Listing
from hidegl_dask.reading.location import Location

_COMPRESSORS = {"zstd": numcodecs.Zstd, "blosc": numcodecs.Blosc, "gzip": numcodecs.GZip}


def location_of(node: Any) -> Location | None:
    """Where the store of an open array or group is, if it is a folder or a URL."""
    store = node.store
    if isinstance(store, LocalStore):
        return Location(store.root)
    if isinstance(store, FsspecStore):
        options = {name: value for name, value in store.fs.storage_options.items() if name != "asynchronous"}
        return Location(store.fs.unstrip_protocol(store.path), options)
    return None


class StoredArray:
    """An array that can travel to a worker, which opens it afresh for each read."""

    def __init__(self, array: Any, root: Location | None):
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self.location = None if root is None else root / array.path
        self._store = root.zarr_store() if root and isinstance(array.store, LocalStore) else array.store
        self._path, self._format = array.path, array.metadata.zarr_format

    def __getitem__(self, selection: Any) -> np.ndarray:
        if self.location is None:
            return self._read(selection)
        return self.location.attempt(lambda: self._read(selection))

    def _read(self, selection: Any) -> np.ndarray:
        # Opening fails where the store is out of sight; an array that is already open gives fill values.
        array = zarr.open_array(self._store, path=self._path, mode="r", zarr_format=self._format)
        decode = _plain_decoder(array) if isinstance(selection, slice) else None
        if decode is None or self.location is None:
            return np.asarray(array[selection])
        return _decode_rows(array, self.location.url, decode, *selection.indices(self.shape[0])[:2])


def _plain_decoder(array: Any) -> Callable[[bytes], Any] | None:
    """The decompressor of a local matrix whose chunks are nothing but compressed C-ordered numbers."""
    plain = array.ndim == 2 and array.dtype.kind in "biuf" and not array.filters and array.shards is None
    if not (plain and isinstance(array.store, LocalStore) and len(array.compressors) <= 1):
        return None
    if array.metadata.zarr_format == 2:
        return None if array.order == "F" else array.compressors[0].decode if array.compressors else bytes
    if array.serializer.to_dict().get("configuration", {}).get("endian") == "big":
        return None
    if not array.compressors:
        return bytes
    codec = _COMPRESSORS.get(array.compressors[0].to_dict()["name"])
    return codec().decode if codec else None


def _decode_rows(
    array: Any, folder: str, decode: Callable[[bytes], Any], start: int, stop: int
) -> np.ndarray:
    """Twice as fast as Zarr's own pipeline, which fills an output and then copies each chunk into it."""
    (height, width), n_columns = array.chunks, array.shape[1]
    # Looked up once: a block may have thousands of tiny chunks.
    dtype, key_of, fill = array.dtype, array.metadata.encode_chunk_key, array.fill_value or 0

    def part(i: int, j: int) -> np.ndarray:
        try:
            with FileIO(f"{folder}/{key_of((i, j))}") as file:
                chunk = np.frombuffer(decode(file.readall()), dtype).reshape(height, width)
        except FileNotFoundError:
            chunk = np.full((height, width), fill, dtype)
        return chunk[max(start - i * height, 0) : stop - i * height, : n_columns - j * width]

    places = list(product(range(start // height, -(-stop // height)), range(-(-n_columns // width))))
    if len(places) == 1:
        return part(*places[0])
    rows = np.empty((stop - start, n_columns), dtype)
    for i, j in places:
        top = i * height - start
        rows[max(top, 0) : top + height, j * width : (j + 1) * width] = part(i, j)
    return rows


def missing_chunk_notes(array: Any, listing: Listing, feature_axes: tuple[int, ...]) -> list[str]:
    """Say how many rows lie in chunks, or shards, that were never written."""
    present, key_of = listing.get(array.path, {}), array.metadata.encode_chunk_key
    if "zarr.json" not in present and ".zarray" not in present:  # this store cannot be listed
        return []
    sizes = [regular(*pair) for pair in zip(array.shape, array.shards or array.chunks, strict=True)]
    grid = tuple(map(len, sizes))
    absent = [key_of(place) not in present for place in product(*map(range, grid))]
    rows = np.reshape(absent, grid).any(axis=feature_axes)
    for axis in reversed(range(array.ndim)):
        rows = rows if axis in feature_axes else rows @ np.array(sizes[axis])
    if not rows:
        return []
    return [
        f"{int(rows):,} rows lie in chunks that are missing from {array.path or 'the store'}, and read as "
        f"{array.fill_value or 0}. Either they hold nothing else, or the store is incomplete."
    ]


def dimensions_of(array: Any) -> tuple[str, ...]:
    """The names of an array's dimensions, if all have one."""
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    return tuple(names) if all(names) else ()


def lazy_array(array: Any, root: Location | None, least_bytes: int = 2**22) -> Any:
    """A Dask array over `array`, in which tiny chunks are read several at a time."""
    import dask.array as da

    stored = [regular(*pair) or (0,) for pair in zip(array.shape, array.chunks, strict=True)]
    chunks = merge_tiles(stored, least_bytes // array.dtype.itemsize) if array.size else stored
    meta = np.empty((0,) * array.ndim, array.dtype)
    return da.from_array(StoredArray(array, root), tuple(chunks), name=f"zarr-{uuid4().hex}", meta=meta)
