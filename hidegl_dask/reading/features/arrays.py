"""NumPy arrays, in memory or in a .npy file."""

from typing import Any

import numpy as np
from dask.delayed import Delayed
from scipy.sparse import issparse

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import spans, split
from hidegl_dask.passes.tasks import sealed
from hidegl_dask.reading.features.blocks import (
    Features,
    Request,
    as_block,
    check_matrix,
    held_ids,
    unnamed,
)
from hidegl_dask.reading.formats import reader
from hidegl_dask.storage.location import Location, Snapshot
from hidegl_dask.storage.row_index import RowIndex
from hidegl_dask.storage.source import Source

PLAIN_ARRAY = ("a plain array", "key", "id_column", "columns", "feature_dim")


def open_array(source: Source, request: Request) -> Features:
    source.refuse(*PLAIN_ARRAY)
    if issparse(source.data):
        return reader("features.sparse:open_sparse")(source.data, request)
    return open_matrix(source.data, request)


def open_matrix(data: Any, request: Request, ids: Any = None) -> Features:
    """Anything that NumPy can turn into a matrix."""
    array = _numbers(data)
    check_matrix(array.shape, array.dtype)
    if request.nodata or np.ma.isMaskedArray(array) or array.dtype == bool or not array.dtype.isnative:
        array = as_block(array, request.nodata)
    array = np.asarray(array)
    row_bytes = array.shape[1] * array.itemsize
    sizes = split(len(array), request.block_rows(row_bytes))
    return Features(
        RowIndex(sizes, lazy=False, **held_ids(ids, sizes)),
        unnamed(array.shape[1]),
        lambda: [sealed("read", as_block, array[start:stop]) for start, stop in spans(sizes)],
        task_bytes=sizes[0] * row_bytes,
        array=array,
    )


def _numbers(data: Any) -> np.ndarray:
    try:
        array = data if isinstance(data, np.ndarray) else np.asarray(data)
        return array.astype(np.float64) if array.dtype == object else array
    except ValueError as error:
        raise InputError(f"The features must be rows of numbers, all of one length: {error}") from None


def open_npy(source: Source, request: Request) -> Features:
    source.refuse(*PLAIN_ARRAY)
    snapshot = Snapshot(file := source.locate())
    header = file.attempt(lambda: npy_header(file))
    shape, by_column, dtype, _ = header
    check_matrix(shape, dtype)
    if by_column and not file.is_local:
        raise InputError(f"{file} is stored column by column. Save np.ascontiguousarray(X), or download it.")
    row_bytes = shape[1] * dtype.itemsize
    sizes = split(shape[0], request.block_rows(row_bytes))

    def blocks() -> list[Delayed]:
        return [sealed("read", read_npy, snapshot, header, *span, request.nodata) for span in spans(sizes)]

    task_bytes = 2 * sizes[0] * row_bytes
    return Features(RowIndex(sizes), unnamed(shape[1]), blocks, task_bytes, store=file, files=(snapshot,))


def npy_header(file: Location) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """The shape, whether it is in Fortran order, the dtype and the offset of the data."""
    npy = np.lib.format
    with file.open() as stream:
        read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        return *read(stream), stream.tell()


def read_npy(snapshot: Snapshot, header: Any, start: int, stop: int, nodata: tuple[float, ...]) -> np.ndarray:
    file, ((_, width), _, dtype, offset) = snapshot.location, header

    def read() -> np.ndarray:
        if file.is_local:
            return np.load(file.url, mmap_mode="r")[start:stop]
        raw = file.read_bytes(*(offset + row * width * dtype.itemsize for row in (start, stop)))
        return np.frombuffer(raw, dtype)

    return snapshot.read(lambda: as_block(read().reshape(stop - start, width), nodata))
