"""Labels given as one value for each row, most of them blank, or as a mapping."""

import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any

import dask
import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.passes.tasks import fetch, sealed
from hidegl_dask.reading.labels.blanks import Blanks, hashable
from hidegl_dask.reading.labels.entries import Entries, rows_at, rows_named
from hidegl_dask.storage.row_index import RowIndex
from hidegl_dask.storage.source import Source


def from_object(source: Source, index: RowIndex, blanks: Blanks) -> Entries:
    read = _from_mapping if isinstance(source.data, Mapping) else from_array
    return read(source.data, index, blanks)


def load_npy(source: Source, _blanks: Blanks | None) -> np.ndarray:
    with (file := source.locate()).attempt(file.open) as stream:
        return file.attempt(lambda: np.load(stream))


def from_array(y: Any, index: RowIndex, blanks: Blanks) -> Entries:
    if not hasattr(y, "shape") or not (dask.is_dask_collection(y) or isinstance(y, np.ndarray)):
        y = np.asarray(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if y.ndim == 0:
        raise InputError(f"y should be a 1d array, a mapping from row to class or a path, not {y.item()!r}.")
    cells, values, shape = labelled_cells(y, blanks)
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


def _from_mapping(y: Mapping[Any, Any], index: RowIndex, blanks: Blanks) -> Entries:
    """Keys are positions, or ids if they are text. -1 is a class."""
    values = np.fromiter(y.values(), object, len(y))
    labelled = ~blanks.mask(values)
    keys = [key for key, is_labelled in zip(y, labelled, strict=True) if is_labelled]
    blanks.vet(count(values[labelled]))

    def where(i: int) -> str:
        return f"y[{keys[i]!r}]"

    find = rows_named if all(isinstance(key, str) for key in keys) else rows_at
    return Entries(find(keys, index, where), values[labelled], where)


def labelled_cells(
    y: Any, blanks: Blanks, fill: Any = None
) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """The (ndim, m) indices and the values of the cells that hold a label, and the array's shape.

    The classes are counted first, so that a background never reaches the driver. `fill` is a value that the
    store may or may not mean as no data: it is a blank if it covers most of the array, and else refused.
    """
    blanks, is_lazy = blanks.for_array(), dask.is_dask_collection(y)
    chunks = y.to_delayed() if is_lazy else np.empty((1,) * y.ndim)

    def each(function: Any, blanks: Blanks) -> Any:
        if not is_lazy:
            return [function(blanks, y)]
        return fetch(*(sealed("labels", function, blanks, chunk) for chunk in chunks.ravel()))

    tallies, is_map = each(_tally, blanks), sum(size > 1 for size in y.shape) > 1
    counts: Counter = sum((tally for tally, _ in tallies), Counter())
    if any(uses_minus_one for _, uses_minus_one in tallies):  # then 0 is a class, as in scikit-learn
        counts.pop(0, None)
    if fill in blanks.suspects(counts, is_map, fill) and 2 * counts[fill] > counts.total():
        blanks, counts[fill] = blanks.also(fill), 0
    blanks.vet(+counts, is_map, fill)

    found = each(_scan, blanks)
    # Chunk sizes may be unknown until now.
    shapes = np.reshape([shape for _, _, shape in found], (*chunks.shape, y.ndim))
    ends = np.stack([shapes[..., axis].cumsum(axis) for axis in range(y.ndim)], axis=-1).reshape(-1, y.ndim)
    corners = ends - shapes.reshape(-1, y.ndim)
    cells = np.hstack([part[0] + corner[:, None] for part, corner in zip(found, corners, strict=True)])
    return cells, np.concatenate([part[1] for part in found]), tuple(ends[-1].tolist())


def count(values: np.ndarray) -> Counter:
    if values.dtype.kind in "OT":
        return Counter(hashable(values))
    return Counter(dict(zip(*(part.tolist() for part in np.unique(values, return_counts=True)), strict=True)))


def _values(chunk: Any) -> np.ndarray:
    values = np.asarray(chunk)
    return np.char.decode(values) if values.dtype.kind == "S" else values


def _tally(blanks: Blanks, chunk: Any) -> tuple[Counter, bool]:
    values, blank = _values(chunk), blanks.mask(chunk)
    marks = set(values[blank].tolist()) if values.dtype == object else values[blank]
    return count(values[~blank]), -1 in marks


def _scan(blanks: Blanks, chunk: Any) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    labelled = ~blanks.mask(chunk)
    return np.array(np.nonzero(labelled)), _values(chunk)[labelled], labelled.shape
