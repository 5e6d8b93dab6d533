"""NumPy arrays, in memory or in a .npy file."""

from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import rows_per_block, spans, split
from hidegl_dask.passes.tasks import sealed
from hidegl_dask.reading.blocks import as_block
from hidegl_dask.reading.features import Features
from hidegl_dask.reading.ids import as_ids, ids_dtype
from hidegl_dask.reading.index import RowIndex
from hidegl_dask.reading.location import Location
from hidegl_dask.reading.source import Source, as_tuple

SPARSE_ADVICE = (
    "Reduce it to 50 or so dense columns first, with sklearn.decomposition.TruncatedSVD or scanpy.pp.pca."
)
_NO_DATA_ATTRS = ("_FillValue", "missing_value", "nodata", "nodatavals")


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


def no_data_values(source: Source, attrs: Any = ()) -> tuple[float, ...]:
    """The values that the user, or the array's own attributes, declare to be missing."""
    try:
        return (*map(float, as_tuple(source.nodata)), *declared_no_data(attrs))
    except ValueError:
        raise InputError(f"The no-data value must be a number, not {source.nodata!r}.") from None


def declared_no_data(attrs: Any) -> tuple[float, ...]:
    values = [value for name in _NO_DATA_ATTRS if name in attrs for value in np.ravel(attrs[name]).tolist()]
    return tuple(value for value in values if isinstance(value, int | float) and not np.isnan(value))


def open_array(source: Source, block_bytes: int, ids: Any = None) -> Features:
    """Anything that NumPy can turn into a matrix."""
    array, nodata = _numbers(source.data), no_data_values(source)
    check_matrix(array.shape, array.dtype)
    if nodata or np.ma.isMaskedArray(array) or array.dtype == bool or not array.dtype.isnative:
        array = as_block(array, nodata)
    array = np.asarray(array)
    row_bytes = array.shape[1] * array.itemsize
    sizes = split(len(array), rows_per_block(row_bytes, block_bytes))
    return Features(
        RowIndex(sizes, lazy=False, **held_ids(ids, sizes)),
        array.shape[1],
        lambda: [sealed("read", as_block, array[start:stop]) for start, stop in spans(sizes)],
        task_bytes=sizes[0] * row_bytes,
        array=array,
    )


def held_ids(values: Any, sizes: tuple[int, ...]) -> dict[str, Any]:
    """The fields of a RowIndex for ids that are in memory."""
    if values is None:
        return {}
    ids = np.asarray(values)
    blocks = tuple(sealed("ids", as_ids, ids[start:stop]) for start, stop in spans(sizes))
    return {"ids": blocks, "id_dtype": ids_dtype(ids.dtype)}


def _numbers(data: Any) -> np.ndarray:
    if hasattr(data, "nnz"):
        raise InputError(f"Sparse input is not supported. {SPARSE_ADVICE}")
    try:
        array = data if isinstance(data, np.ndarray) else np.asarray(data)
        return array.astype(np.float64) if array.dtype == object else array
    except ValueError as error:
        raise InputError(f"The features must be rows of numbers, all of one length: {error}") from None


def open_npy(source: Source, block_bytes: int) -> Features:
    file, nodata = source.locate(), no_data_values(source)
    header = file.attempt(lambda: _npy_header(file))
    shape, by_column, dtype, _ = header
    check_matrix(shape, dtype)
    if by_column and not file.is_local:
        raise InputError(f"{file} is stored column by column. Save np.ascontiguousarray(X), or download it.")
    row_bytes = shape[1] * dtype.itemsize
    sizes = split(shape[0], rows_per_block(row_bytes, block_bytes))

    def blocks() -> list[Delayed]:
        return [sealed("read", _read_npy, file, header, *span, nodata) for span in spans(sizes)]

    return Features(RowIndex(sizes), shape[1], blocks, task_bytes=2 * sizes[0] * row_bytes, store=file)


def _npy_header(file: Location) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """The shape, whether it is in Fortran order, the dtype and the offset of the data."""
    npy = np.lib.format
    with file.open() as stream:
        read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        return *read(stream), stream.tell()


def _read_npy(file: Location, header: Any, start: int, stop: int, nodata: tuple[float, ...]) -> np.ndarray:
    (_, width), _, dtype, offset = header

    def read() -> np.ndarray:
        if file.is_local:
            return np.load(file.url, mmap_mode="r")[start:stop]
        raw = file.read_bytes(*(offset + row * width * dtype.itemsize for row in (start, stop)))
        return np.frombuffer(raw, dtype)

    return as_block(file.attempt(lambda: read().reshape(stop - start, width)), nodata)
