"""Labels given as one value per row, most of them blank."""

import warnings
from collections.abc import Sequence
from typing import Any

import dask
import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.passes.tasks import fetch, task
from hidegl_dask.reading.index import RowIndex
from hidegl_dask.reading.label_entries import Entries

# An array of fixed-width text has no way to hold -1, NaN or None but to spell them.
_SPELLED_BLANKS = ("", "-1", "-1.0", "nan", "None", "<NA>")


def is_blank(value: Any) -> bool:
    """None, NaN, pandas' NA or empty text."""
    return value is None or type(value).__name__ == "NAType" or value != value or value == ""


def from_array(y: Any, index: RowIndex, nodata: Sequence[Any] = ()) -> Entries:
    if not hasattr(y, "shape") or not (dask.is_dask_collection(y) or isinstance(y, np.ndarray)):
        y = np.asarray(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if y.ndim == 0:
        raise InputError(f"y should be a 1d array, a mapping from row to class or a path, not {y.item()!r}.")
    cells, values, shape = labelled_cells(y, nodata)
    if shape == (index.n_rows, 1) != index.shape:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
    elif shape not in (index.shape, (index.n_rows,)):
        raise InputError(
            f"y should be a 1d array with one label for each row: it has shape {shape}, and the rows have "
            f"shape {index.shape}. Mark unlabelled rows with -1, or give a mapping from row to class."
        )
    return Entries(index.rows(np.ravel_multi_index(tuple(cells), shape)), values)


def labelled_cells(y: Any, nodata: Sequence[Any]) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """The (ndim, m) indices and the values of the cells that hold a label, and the array's shape."""
    if not dask.is_dask_collection(y):
        return _scan(y, nodata)
    chunks = y.to_delayed()
    found = fetch(*(task(_scan, chunk, nodata) for chunk in chunks.ravel()))
    # Chunk sizes may be unknown until now.
    shapes = np.reshape([shape for _, _, shape in found], (*chunks.shape, y.ndim))
    ends = np.stack([shapes[..., axis].cumsum(axis) for axis in range(y.ndim)], axis=-1).reshape(-1, y.ndim)
    corners = ends - shapes.reshape(-1, y.ndim)
    cells = np.hstack([part[0] + corner[:, None] for part, corner in zip(found, corners, strict=True)])
    return cells, np.concatenate([part[1] for part in found]), tuple(ends[-1].tolist())


def _scan(chunk: Any, nodata: Sequence[Any]) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    values = np.asarray(chunk)
    values = values.astype(str) if values.dtype.kind == "S" else values
    if values.dtype.kind in "biuf":
        blank = (values == -1) | (values != values) | np.isin(values, [float(value) for value in nodata])
    elif values.dtype.kind == "U":
        blank = np.isin(values, [*_SPELLED_BLANKS, *map(str, nodata)])
    else:
        marks = (-1, "-1", *nodata)
        flags = [is_blank(value) or value in marks for value in values.ravel().tolist()]
        blank = np.array(flags, bool).reshape(values.shape)
    labelled = ~(blank | np.ma.getmask(chunk))
    return np.array(np.nonzero(labelled)), values[labelled], values.shape
