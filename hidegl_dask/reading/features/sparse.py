"""Sparse matrices: SciPy's, a Dask array of them, or AnnData's stored form. Each block is a `csr_array`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.delayed import Delayed
from scipy.sparse import csc_array, csr_array, hstack, load_npz

from hidegl_dask.errors import InputError
from hidegl_dask.passes import partition
from hidegl_dask.passes.partition import spans
from hidegl_dask.passes.tasks import sealed
from hidegl_dask.reading.cf import is_among
from hidegl_dask.reading.features.blocks import Features, Request, check_matrix, cut, unnamed
from hidegl_dask.storage.location import Snapshot
from hidegl_dask.storage.row_index import RowIndex
from hidegl_dask.storage.source import Source

if TYPE_CHECKING:
    from hidegl_dask.reading.zarr_store import Node

_ENTRY_BYTES = 8
_STEP = 64
"""Blocks begin at multiples of this many rows, so the driver need hold only those rows' starts."""
_STARTS_PER_READ = 2**20
_COPIES = 3
"""Of a block, while it is read, lined up and projected."""


def open_sparse(matrix: Any, request: Request, filled: int = 0) -> Features:
    """`filled` is how many entries each row will gain, for features that it lacks."""
    check_matrix(matrix.shape, matrix.dtype)
    rows = csr_array(matrix)
    sizes = _block_sizes(np.r_[rows.indptr[:-1:_STEP], rows.nnz], rows.shape[0], request, filled)

    def blocks() -> list[Delayed]:
        return [sealed("read", _as_block, request.nodata, _view(rows, *span)) for span in spans(sizes)]

    features = _features(RowIndex(sizes, lazy=False), rows.shape[1], blocks, request.block_bytes)
    return replace(features, array=_as_block(request.nodata, rows)) if len(sizes) == 1 else features


def open_npz(source: Source, request: Request) -> Features:
    """What scipy.sparse.save_npz writes. It can only be read whole."""
    snapshot = Snapshot(file := source.locate())

    def load() -> Any:
        with file.open() as stream:
            if "format" not in np.load(stream):
                raise InputError(
                    f"{file} is not a sparse matrix of SciPy's. Save the one array with np.save."
                )
            stream.seek(0)
            return load_npz(stream)

    return replace(open_sparse(file.attempt(load), request), store=file, files=(snapshot,))


def open_lazy_sparse(array: Any, request: Request) -> Features:
    """A Dask array. How full its chunks are is not known, so each counts as a block."""
    array = array.rechunk({1: -1})
    loads = [
        (load, size) for load, size in zip(array.to_delayed()[:, 0], array.chunks[0], strict=True) if size
    ]
    load_sizes = [size for _, size in loads]
    sizes = partition.block_sizes(load_sizes, request.block_rows(1))

    def blocks() -> list[Delayed]:
        return cut([sealed("read", _as_block, request.nodata, load) for load, _ in loads], load_sizes, sizes)

    return _features(RowIndex(sizes), array.shape[1], blocks, request.block_bytes)


def open_stored_sparse(node: "Node", request: Request, filled: int = 0) -> Features:
    attrs = node.item.attrs
    form = attrs.get("encoding-type") or f"{attrs.get('h5sparse_format')}_matrix"
    if form not in ("csr_matrix", "csc_matrix"):
        raise InputError(f"{node} is not a matrix.")
    n_rows, width = map(int, attrs["shape"] if "shape" in attrs else attrs["h5sparse_shape"])
    parts = [node[name].stored for name in ("data", "indices", "indptr")]
    check_matrix((n_rows, width), parts[0].dtype)
    read = _by_row if form == "csr_matrix" else _by_column
    missing = (
        f"Chunks of {node} are missing, and read as zeros. Either that is so, or the store is incomplete."
    )
    return replace(
        read(str(node), parts, n_rows, width, request, filled),
        store=node.root,
        files=tuple(dict.fromkeys(filter(None, (part.snapshot for part in parts)))),
        inspect=lambda: [missing] if any(part.missing_chunks(()) for part in parts[:2]) else [],
    )


def _by_row(
    name: str, parts: Sequence[Any], n_rows: int, width: int, request: Request, filled: int
) -> Features:
    data, indices, starts = parts
    pieces = spans(partition.regular(n_rows, _STARTS_PER_READ))
    marks = np.concatenate(
        [*(starts.rows(*span)()[::_STEP] for span in pieces), starts.rows(n_rows, n_rows + 1)()]
    )
    sizes = _block_sizes(marks, n_rows, request, filled)

    def block(start: int, stop: int) -> Delayed:
        entries = int(marks[start // _STEP]), int(marks[-(-stop // _STEP)])
        reads = data.rows(*entries), indices.rows(*entries), starts.rows(start, stop + 1)
        return sealed("read", _read_rows, name, reads, width, request.nodata)

    return _features(
        RowIndex(sizes), width, lambda: [block(*span) for span in spans(sizes)], request.block_bytes
    )


def _by_column(
    name: str, parts: Sequence[Any], n_rows: int, width: int, request: Request, filled: int
) -> Features:
    """Each load goes through the whole matrix, a few columns at a time, and keeps a band of its rows."""
    starts = parts[2].rows(0, width + 1)().astype(np.int64)
    sizes = _block_sizes(np.linspace(0, starts[-1], 1 - (-n_rows // _STEP)), n_rows, request, filled)
    load_sizes = partition.merge(sizes, max(sizes) * max(1, request.load_bytes // 2 // request.block_bytes))
    edges = np.r_[
        np.unique(starts[:-1] // (request.block_bytes // _ENTRY_BYTES), return_index=True)[1], width
    ]
    strips = [
        (*(part.rows(int(starts[a]), int(starts[b])) for part in parts[:2]), parts[2].rows(a, b + 1))
        for a, b in spans(np.diff(edges).tolist())
    ]

    def blocks() -> list[Delayed]:
        loads = [
            sealed("read", _read_band, name, strips, n_rows, *s, request.nodata) for s in spans(load_sizes)
        ]
        return cut(loads, load_sizes, sizes)

    slow = (
        f"The matrix is stored by column, so each pass reads it {len(load_sizes)} times. CSR would be faster."
    )
    features = _features(RowIndex(sizes), width, blocks, request.block_bytes * len(sizes) // len(load_sizes))
    return replace(features, remarks=(slow,) if len(load_sizes) > 2 else ())


def _features(index: RowIndex, width: int, blocks: Callable[[], list[Delayed]], load_bytes: int) -> Features:
    return Features(index, unnamed(width), blocks, _COPIES * load_bytes, is_sparse=True)


def _block_sizes(marks: np.ndarray, n_rows: int, request: Request, filled: int) -> tuple[int, ...]:
    """`marks` counts the entries before every `_STEP`-th row, and at last all of them."""
    most = request.block_bytes // _ENTRY_BYTES
    firsts = np.arange(0, n_rows, _STEP)
    costs = marks[:-1] + firsts * (filled + most / request.block_rows(1))
    return tuple(np.diff(np.r_[firsts[np.unique(costs // most, return_index=True)[1]], n_rows]).tolist())


def _view(rows: csr_array, start: int, stop: int) -> csr_array:
    """Some rows, without the copy that SciPy would make."""
    entries, view = slice(rows.indptr[start], rows.indptr[stop]), csr_array((stop - start, rows.shape[1]))
    view.data, view.indices = rows.data[entries], rows.indices[entries]
    view.indptr = rows.indptr[start : stop + 1] - entries.start
    return view


def _read_rows(name: str, reads: Sequence[Callable], width: int, nodata: tuple[float, ...]) -> csr_array:
    return _as_block(nodata, _assembled(name, reads, width))


def _read_band(
    name: str, strips: Sequence[Any], n_rows: int, start: int, stop: int, nodata: tuple[float, ...]
) -> csr_array:
    band: csc_array = hstack(
        [_assembled(name, reads, n_rows).T[start:stop] for reads in strips], format="csc"
    )
    return _as_block(nodata, band)


def _assembled(name: str, reads: Sequence[Callable], width: int) -> csr_array:
    values, columns, starts = (read() for read in reads)
    try:
        starts = (starts - starts[0]).astype(np.int32)
        rows = csr_array((_as_floats(values), columns, starts), (len(starts) - 1, width))
        rows.check_format()
    except ValueError as error:
        raise InputError(f"The sparse matrix {name} is damaged: {error}") from None
    return rows


def _as_block(nodata: tuple[float, ...], matrix: Any) -> csr_array:
    """Floats, with each place stored once and NaN for no data. The user's matrix is never changed."""
    if 0 in nodata:
        raise InputError("A sparse matrix cannot have 0 as its no-data value.")
    rows = csr_array(matrix)
    values = _as_floats(rows.data)
    values = np.where(is_among(rows.data, nodata), np.nan, values) if nodata else values
    rows = csr_array((values, rows.indices, rows.indptr), rows.shape)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _as_floats(values: np.ndarray) -> np.ndarray:
    return values if values.dtype == np.float64 else values.astype(np.float32, copy=False)
