"""Zarr stores: finding a node and its neighbours, and reading an array that must not change meanwhile."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product, takewhile
from math import prod
from typing import Any
from uuid import uuid4

import numcodecs
import numpy as np
import zarr
from zarr.storage import FsspecStore, LocalStore, StorePath, ZipStore

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import merge_tiles, regular
from hidegl_dask.storage.location import Location, Snapshot
from hidegl_dask.storage.source import Source, listed

_COMPRESSORS = {"zstd": numcodecs.Zstd, "blosc": numcodecs.Blosc, "gzip": numcodecs.GZip}
_LEAST_TASK_BYTES = 2**22
_UNWRITTEN = np.frombuffer(b"no chunk ends so", np.uint8)


@dataclass(frozen=True, eq=False)
class Node:
    """An array or group, with the outermost group of its store: ids and coordinates lie beside an array."""

    item: Any
    top: Any
    root: Location | None  # of `top`; none for a store in memory
    opened: dict[str, "Node | None"] = field(default_factory=dict)  # by path, since each costs requests

    def __str__(self) -> str:
        return str(self.root / self.item.path) if self.root else "The store"

    @property
    def is_group(self) -> bool:
        return isinstance(self.item, zarr.Group)

    @property
    def dims(self) -> tuple[str, ...]:
        """The names of an array's dimensions, if all have one."""
        metadata = self.item.metadata
        names = getattr(metadata, "dimension_names", None) or metadata.attributes.get("_ARRAY_DIMENSIONS")
        return tuple(names) if names and all(names) else ()

    @property
    def is_xarray(self) -> bool:
        """Whether this array, or one directly in this group, has named dimensions."""
        nodes = self.members.values() if self.is_group else [self]
        return any(node.dims for node in nodes if not node.is_group)

    @property
    def parent(self) -> "Node | None":
        return self._at(self.item.path.rpartition("/")[0]) if self.item.path else None

    def get(self, path: str) -> "Node | None":
        return self._at(f"{self.item.path}/{path}".strip("/")) if self.is_group else None

    def _at(self, path: str) -> "Node | None":
        if path not in self.opened:
            item = self.top.get(path) if path else self.top
            self.opened[path] = None if item is None else Node(item, self.top, self.root, self.opened)
        return self.opened[path]

    def __getitem__(self, path: str) -> "Node":
        if node := self.get(path) if path else self:
            return node
        held = listed(self.arrays()) if self.is_group else "one array, which needs no key"
        raise InputError(f"{self} has no {path!r}. It holds: {held}.")

    @cached_property
    def members(self) -> dict[str, "Node"]:
        """A group's arrays and groups. Its consolidated metadata may be stale, so each is opened afresh."""
        if self.root is None:
            return {name: self[name] for name in sorted(self.item)}
        names = (self.root / self.item.path).children()
        if not names:  # a web server need not list its folders
            summarised: Any = zarr.open_group(self.top.store, mode="r")
            names = sorted(summarised[self.item.path] if self.item.path else summarised)
        if not names:  # nor summarise them, and then an array that was named leads to its coordinates
            named = [node for node in self.opened.copy().values() if node and node.parent is self]
            names = sorted({name for node in named for name in (node.item.basename, *node.dims)})
        names = [name for name in names if not name.startswith(".") and name != "zarr.json"]
        found = zip(names, self.root.map(self.get, names), strict=True)
        return {name: node for name, node in found if node}

    def arrays(self) -> dict[str, "Node"]:
        """The arrays of a group; failing any, those of the groups within."""
        own = {name: node for name, node in self.members.items() if not node.is_group}
        within = () if own else self.members.items()
        return own or {
            f"{name}/{path}": array for name, node in within for path, array in node.arrays().items()
        }

    @cached_property
    def stored(self) -> "StoredArray":
        return StoredArray(self.item, self.root)

    def lazy(self) -> Any:
        """A Dask array, in which tiny chunks are read several at a time."""
        import dask.array as da

        array = self.item
        stored = [regular(*pair) or (0,) for pair in zip(array.shape, array.chunks, strict=True)]
        chunks = merge_tiles(stored, _LEAST_TASK_BYTES // array.dtype.itemsize) if array.size else stored
        meta = np.empty((0,) * array.ndim, array.dtype)
        return da.from_array(self.stored, tuple(chunks), name=f"zarr-{uuid4().hex}", meta=meta)


def with_node(source: Source, read: Callable[[Node], Any]) -> Any:
    """`read` of the node that a path, or an open array or group, leads to. A failure names the store."""
    if source.is_path:
        path = source.locate()
        *_, top_folder = path, *takewhile(lambda up: up.holds("zarr.json", ".zgroup"), path.parents())
        root: Location | None = top_folder
        inner = path.url.removeprefix(top_folder.url).strip("/")
    else:
        root, inner = _location_of(source.data.store), source.data.path

    def run() -> Any:
        top = zarr.open(root.zarr_store() if root else source.data.store, mode="r", use_consolidated=False)
        if "hidegl_format" in top.attrs:
            raise InputError(f"{root} is a saved {top.attrs['hidegl_format']}, which is not an input.")
        return read(Node(top, top, root)[inner])

    return root.attempt(run) if root else run()


def _location_of(store: Any) -> Location | None:
    if isinstance(store, LocalStore):
        return Location(store.root)
    if isinstance(store, ZipStore) and store.read_only:
        return Location(store.path).unzipped()
    if isinstance(store, FsspecStore):
        options = {name: value for name, value in store.fs.storage_options.items() if name != "asynchronous"}
        return Location(store.fs.unstrip_protocol(store.path), options)
    return None


class StoredArray:
    """An array that can travel to a worker. Zarr would read a chunk that has vanished as the fill value."""

    def __init__(self, array: Any, root: Location | None):
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self._metadata, self._file_shape = array.metadata, array.shards or array.chunks
        self._in_memory: Any = None if root else array
        self._place = root and root / array.path
        self._metadata_key = ".zarray" if array.metadata.zarr_format == 2 else "zarr.json"

    @cached_property
    def snapshot(self) -> Snapshot | None:
        """Taken at first use, so that the arrays beside the features are never listed."""
        if (place := self._place) is None:
            return None
        stamps = {} if place.is_web else place.files()
        if self._metadata_key not in stamps:  # it may be read, but not listed
            stamps = place.stamps([self._metadata_key, *self._keys(())])
        return Snapshot(place, stamps)

    def rows(self, start: int, stop: int) -> Callable[[], np.ndarray]:
        """A read of these rows, which carries no more than it needs."""
        whole, part, selection = self.snapshot, copy.copy(self), (slice(start, stop),)
        part.snapshot = whole and whole.of([self._metadata_key, *self._keys(selection)])
        return lambda: part[selection]

    def __getitem__(self, selection: tuple[slice, ...]) -> np.ndarray:
        if self.snapshot is None:
            return np.asarray(self._in_memory[selection])
        read = partial(self._read, self.snapshot.location, selection)
        return self.snapshot.read(read, [self._metadata_key, *self._keys(selection)])

    def missing_chunks(self, feature_axes: tuple[int, ...]) -> list[str]:
        """Say how many rows lie in chunks that were never written."""
        if self.snapshot is None:
            return []
        counts = [len(along) for along in self._places(())]
        absent = np.reshape([key not in self.snapshot.stamps for key in self._keys(())], counts)
        chunks = self._metadata.chunks
        if chunks != self._file_shape:
            absent = self._absent_from_shards(self.snapshot, absent)
        rows = absent.any(axis=feature_axes)
        for axis in reversed(range(self.ndim)):
            rows = rows if axis in feature_axes else rows @ np.array(regular(self.shape[axis], chunks[axis]))
        missing = (
            f"{int(rows):,} rows lie in chunks that are missing from {self.snapshot.location.name}, and read "
            f"as {self._metadata.fill_value or 0}. Either they hold nothing else, or the store is incomplete."
        )
        return [missing] if rows else []

    def _absent_from_shards(self, snapshot: Snapshot, shards: np.ndarray) -> np.ndarray:
        """A shard's index has two numbers for each chunk, with every bit set for one that it lacks."""
        codec, chunks = self._metadata.codecs[0], self._metadata.chunks
        inner = [size // step for size, step in zip(self._file_shape, chunks, strict=True)]
        length, checksum = 16 * prod(inner), 4 * (len(codec.index_codecs) - 1)
        at_end = codec.to_dict()["configuration"]["index_location"] == "end"

        def lacks(key: str) -> np.ndarray:
            if key not in snapshot.stamps:
                return np.ones(inner, bool)
            size = int(snapshot.stamps[key].split()[0])
            start = max(0, size - length - checksum) if at_end else 0
            index = (snapshot.location / key).read_bytes(start, start + length).ljust(length)
            return np.frombuffer(index, np.int64)[::2].reshape(inner) == -1

        absent = np.reshape(snapshot.location.map(lacks, self._keys(())), (*shards.shape, *inner))
        absent = absent.transpose(np.arange(2 * self.ndim).reshape(2, -1).T.ravel())
        absent = absent.reshape(np.multiply(shards.shape, inner))
        return absent[tuple(slice(-(-size // step)) for size, step in zip(self.shape, chunks, strict=True))]

    def _places(self, selection: tuple[slice, ...]) -> list[range]:
        """Along each axis, the files that a selection touches."""
        sides = [*selection, *[slice(None)] * (self.ndim - len(selection))]
        spans = [side.indices(size)[:2] for side, size in zip(sides, self.shape, strict=True)]
        return [range(a // step, -(-b // step)) for (a, b), step in zip(spans, self._file_shape, strict=True)]

    def _keys(self, selection: tuple[slice, ...]) -> list[str]:
        return list(map(self._metadata.encode_chunk_key, product(*self._places(selection))))

    def _read(self, place: Location, selection: tuple[slice, ...]) -> np.ndarray:
        if place.is_local and len(selection) == 1 and (decode := _plain_decoder(self._metadata, self.dtype)):
            return self._decode_rows(place.url, decode, *selection[0].indices(self.shape[0])[:2])
        array = zarr.Array(zarr.AsyncArray(self._metadata, StorePath(place.zarr_store())))
        return np.asarray(array[selection])

    def _decode_rows(self, folder: str, decode: Callable, start: int, stop: int) -> np.ndarray:
        """Zarr spends a third of a millisecond on each chunk, and copies it twice."""
        height, width = self._file_shape

        def chunk(i: int, j: int) -> np.ndarray:
            try:
                stored = np.fromfile(f"{folder}/{self._metadata.encode_chunk_key((i, j))}", np.uint8)
            except FileNotFoundError:
                return np.full((height, width), self._metadata.fill_value or 0, self.dtype)
            return decode(stored).view(self.dtype).reshape(height, width)

        if (start % height, stop - start, self.shape[1]) == (0, height, width):
            return chunk(start // height, 0)
        rows = np.empty((stop - start, self.shape[1]), self.dtype)
        for i, j in product(*self._places((slice(start, stop),))):
            top = i * height - start
            target = rows[max(top, 0) : top + height, j * width : (j + 1) * width]
            target[:] = chunk(i, j)[max(-top, 0) :][: len(target), : target.shape[1]]
        return rows


def _decompress(codec: Any, size: int, stored: np.ndarray) -> np.ndarray:
    """Into NumPy's memory, which comes in huge pages. A codec does not say how much of it it has filled."""
    if codec is None:
        return stored
    out = np.empty(size, np.uint8)
    end, mark = out[-len(_UNWRITTEN) :], _UNWRITTEN[:size]
    end[:] = mark
    codec.decode(stored, out)
    return np.frombuffer(codec.decode(stored), np.uint8) if end.tobytes() == mark.tobytes() else out


def _plain_decoder(metadata: Any, dtype: np.dtype) -> Callable | None:
    """The decompressor of a matrix of plain numbers in C order. The rest is left to Zarr."""
    size = prod(metadata.chunks) * dtype.itemsize
    if len(metadata.shape) != 2 or dtype.kind not in "biuf" or dtype != dtype.newbyteorder("<"):
        return None
    if metadata.zarr_format == 2:
        is_plain = metadata.order == "C" and not metadata.filters
        return partial(_decompress, metadata.compressor, size) if is_plain else None
    match [codec.to_dict() for codec in metadata.codecs]:
        case [{"name": "bytes", "configuration": {"endian": "big"}}, *_]:
            return None
        case [{"name": "bytes"}]:
            return partial(_decompress, None, size)
        case [{"name": "bytes"}, {"name": name}] if name in _COMPRESSORS:
            return partial(_decompress, _COMPRESSORS[name](), size)
    return None
