"""What every reader of features is asked and gives back, and how its loads become blocks of plain numbers."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import BLOCK_BYTES, grouped, regular, rows_per_block, spans
from hidegl_dask.passes.tasks import sealed, task
from hidegl_dask.reading.cf import is_among, packing
from hidegl_dask.reading.features.schema import Axis, FeatureSchema
from hidegl_dask.storage.location import Location, Snapshot
from hidegl_dask.storage.row_index import Column, RowIndex, as_ids

# Narrow, tall chunks would make one load the whole array. Past this many blocks, they are decoded again.
MAX_BLOCKS_PER_LOAD = 4
_PYTHON_STRING_BYTES = 64
_ID_BLOCK_BYTES = 2**24
_SAMPLED_FILES, _SAMPLED_WINDOWS, _WINDOW_BYTES = 16, 64, 2**15


@dataclass(frozen=True)
class Request:
    """What a reader needs beside its source."""

    block_bytes: int = BLOCK_BYTES
    load_bytes: int = 2**30  # of a stored chunk that can be read in parts; it never changes the blocks
    nodata: tuple[float, ...] = ()
    fitted: FeatureSchema = field(default_factory=FeatureSchema)  # the model's, when these are new rows
    raster: Callable[[], Any] = lambda: None  # the labels, if they are an array or a DataArray
    class_columns: tuple[str, ...] = ()  # which are never features
    label_paths: tuple[str, ...] = ()  # nor are these files
    labels_on_map: Callable[[], bool] = lambda: False  # they are shapes or a raster file, so rows are pixels

    def block_rows(self, row_bytes: int, some_ids: Any = ()) -> int:
        """The most rows in a block, whose ids must fit in memory as its features do."""
        return min(rows_per_block(row_bytes, self.block_bytes), max(1, _ID_BLOCK_BYTES // id_bytes(some_ids)))


@dataclass(frozen=True, eq=False)
class Features:
    """An n x d table of numbers, as lazy blocks of consecutive rows."""

    index: RowIndex
    axes: tuple[Axis, ...]
    make_blocks: Callable[[], list[Delayed]]
    task_bytes: int  # the peak memory of loading one block
    array: Any = None  # all the rows, if they are in memory
    store: Location | None = None
    files: tuple[Snapshot, ...] = ()  # all that is read of `store`
    nodata: tuple[float, ...] = ()
    chosen: Mapping[str, str] = field(default_factory=dict)  # what `predict` should pick too
    may_lack: float = 0  # the share of a model's named features that may be missing here
    n_filled: int = 0  # how many of them are
    is_sparse: bool = False  # each block is a csr_array of floats
    remarks: tuple[str, ...] = ()
    inspect: Callable[[], Sequence[str]] = tuple  # remarks that need a look at the store

    @cached_property
    def blocks(self) -> list[Delayed]:
        """One C-ordered 2-D array for each of `index.sizes`. They may be read-only."""
        return self.make_blocks()

    @property
    def schema(self) -> FeatureSchema:
        ids = {"id": self.index.id_name} if self.index.id_name else {}
        return FeatureSchema(self.axes, self.index.dims, self.nodata, {**self.chosen, **ids})

    @property
    def n_features(self) -> int:
        return self.schema.n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.schema.names

    @property
    def location(self) -> str | None:
        return None if self.store is None else str(self.store)

    @property
    def members(self) -> list[str]:
        """The paths within `store` that are read."""
        root = self.store.url if self.store else ""
        return [files.location.url.removeprefix(root).strip("/") for files in self.files]

    def fingerprint(self) -> str | None:
        """A digest of how stored features are read, of each file's size and version, and of some content."""
        if self.store is None:
            return None
        listing = [(str(files.location), sorted(files.stamps.items())) for files in self.files]
        digest = hashlib.sha256(repr((self.location, self.schema, self.index.shape, listing)).encode())
        windows = [window for files in _spaced(self.files, 4) for window in _windows(files)]
        for content in self.store.map(lambda window: window[0].read_bytes(*window[1:]), windows):
            digest.update(content)
        return digest.hexdigest()

    def notes(self) -> list[str]:
        """What the user should know about how the input was read."""
        return [*self.remarks, *self.inspect()]


def _windows(files: Snapshot) -> list[tuple[Location, int, int]]:
    """Evenly spaced ranges of evenly spaced files. Zips and object stores give checksums as versions."""
    if not files.location.is_local and not files.location.is_web:
        return []
    names = _spaced(sorted(files.stamps), _SAMPLED_FILES)
    # A web server may send a whole file for each range.
    count = 1 if files.location.is_web else _SAMPLED_WINDOWS // max(1, len(names))
    return [
        (files.location / name, start, start + _WINDOW_BYTES)
        for name in names
        for start in _spaced(range(0, int(files.stamps[name].split()[0]), _WINDOW_BYTES), count)
    ]


def _spaced(items: Sequence[Any], count: int) -> list[Any]:
    return [items[at] for at in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def unnamed(width: int) -> tuple[Axis, ...]:
    return (Axis("feature", width),)


def check_matrix(shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuse all but a 2-D table of real numbers, in the words that scikit-learn uses."""
    if dtype.kind == "c":
        raise InputError("Complex data not supported: give the real and imaginary parts as two features.")
    if dtype.kind not in "biuf":
        raise InputError(f"The features must be numbers, not {dtype}.")
    if len(shape) != 2:
        raise InputError(
            f"Expected a 2D array of rows by features, got shape {shape}. Reshape your data, with "
            "X.reshape(-1, 1) for a single feature, or give a cube as an xarray.DataArray."
        )
    for size, what in zip(shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise InputError(f"Found array with 0 {what} (shape={shape}) while a minimum of 1 is required.")


def cut(loads: Iterable[Delayed], load_sizes: Sequence[int], sizes: Sequence[int]) -> list[Delayed]:
    """Blocks of `sizes` rows, from loads that each hold a whole number of them."""
    blocks = []
    for load, run in zip(loads, grouped(sizes, sizes, load_sizes), strict=True):
        blocks += [load] if len(run) == 1 else [task(getitem, load, slice(*span)) for span in spans(run)]
    return blocks


def as_block(values: Any, nodata: Sequence[float] = ()) -> np.ndarray:
    """Contiguous native numbers, with NaN for masked and no-data values. Copies only where it must."""
    block = np.asarray(values)
    block = np.ascontiguousarray(block, np.uint8 if block.dtype == bool else block.dtype.newbyteorder("="))
    missing = np.ma.getmask(values) | is_among(block, nodata)
    if not missing.any():
        return block
    return np.where(missing, np.nan, block.astype(np.result_type(block.dtype, np.float32), copy=False))


def with_gaps(vectors: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The vectors in the rows that are `present`, and NaN in the rest."""
    if present.all():
        return vectors
    matrix = np.full((len(present), vectors.shape[1]), np.nan, np.result_type(vectors, np.float32))
    matrix[present] = vectors
    return matrix


def id_bytes(some_ids: Any) -> int:
    """The memory that one id takes, going by a few."""
    ids = as_ids(some_ids[:1024])
    return _PYTHON_STRING_BYTES + sum(map(len, ids)) // len(ids) if len(ids) and ids.dtype == object else 8


def held_ids(values: Any, sizes: tuple[int, ...]) -> dict[str, Any]:
    """The fields of a RowIndex for ids that are in memory."""
    if values is None:
        return {}
    ids = np.asarray(values)
    blocks = tuple(sealed("ids", as_ids, ids[start:stop]) for start, stop in spans(sizes))
    return {"ids": blocks, "id_dtype": as_ids(ids[:0]).dtype.name}


def held_column(read: Callable[[], Any]) -> Column:
    """A series that the driver holds or reads."""
    values = read().to_numpy(object, na_value=None)
    sizes = regular(len(values), 2**16)
    return [sealed("column", np.asarray, values[start:stop]) for start, stop in spans(sizes)], sizes


def unpacking(request: Request, arrays: Sequence[tuple[np.dtype, Any]]) -> tuple[bool, dict[str, str]]:
    """Whether to apply the scales in these (dtype, attributes), and what a model should remember of that."""
    fitted, is_packed = request.fitted.chosen.get("values"), any(packing(attrs) for _, attrs in arrays)
    is_raw = not is_packed and all(dtype.kind in "iu" for dtype, _ in arrays)
    if fitted == "unpacked" and is_raw:
        raise InputError(
            "The fitted features were unpacked by their scale_factor and add_offset, but these integers have "
            "neither. Give them those attributes, or convert them to floats in the same units."
        )
    if fitted == "integers" and is_packed:
        raise InputError(
            "These features have a scale_factor or add_offset, but the fitted ones were integers without. "
            "Give both the same attributes."
        )
    chosen = {"values": "unpacked" if is_packed else "integers"} if is_packed or is_raw else {}
    return fitted != "as stored", chosen
